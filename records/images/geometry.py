"""How an image is brought to one size, and how its mask and boxes follow it there and back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import tensorflow as tf

from .choices import Fit, Region


class Window(NamedTuple):
    """A rectangle of pixels in a frame. Each field is int32 `[2]`: rows, then columns."""

    corner: tf.Tensor
    extent: tf.Tensor
    frame: tf.Tensor


@dataclass(frozen=True)
class Resizing:
    """One image's move: its pixels in `source` land on `target`.

    `whole` says that each window fills its frame, so that boxes stay as they are. `back` says that
    it leads to the upright image, which is usually the larger.
    """

    source: Window
    target: Window
    whole: bool
    back: bool = False

    def mask(self, ids: tf.Tensor, fill: int) -> tf.Tensor:
        """Class ids `[H, W]` in the new frame, by nearest neighbour; padding is `fill`."""
        part = ids if self.whole else tf.slice(ids, self.source.corner, self.source.extent)
        rows, columns = map(_nearest, tf.unstack(tf.shape(part), 2), tf.unstack(self.target.extent))
        # What tf.image.resize gives, but sooner: columns are picked where there are fewer rows.
        if self.back:
            resized = tf.gather(tf.gather(part, columns, axis=1), rows)
        else:
            resized = tf.gather(tf.gather(part, rows), columns, axis=1)
        if self.whole:
            return resized
        return tf.squeeze(_placed(tf.expand_dims(resized, -1), self.target, fill), -1)

    def boxes(self, boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Boxes `[N, 4]` in 0..1 of the new frame, clipped, and bool `[N]`: which still show."""
        if self.whole:
            return boxes, tf.ones(tf.shape(boxes)[:1], tf.bool)
        source, target = (
            Window(*(tf.cast(part, tf.float32) for part in window))
            for window in (self.source, self.target)
        )
        corners = tf.reshape(boxes, [-1, 2, 2]) * source.frame
        inside = tf.clip_by_value((corners - source.corner) / source.extent, 0.0, 1.0)
        moved = tf.reshape((inside * target.extent + target.corner) / target.frame, [-1, 4])
        return moved, tf.reduce_all(inside[:, 1] > inside[:, 0], axis=1)

    def reversed(self) -> Resizing:
        """The move back, from the resized image to the upright one."""
        return Resizing(self.target, self.source, self.whole, not self.back)


@dataclass(frozen=True)
class Geometry:
    """Brings `region` of an image, or all of it, to `size`, which is (height, width).

    The fits `pad` and `crop` keep the aspect ratio, and centre the image. Wherever a method takes
    `upright_size`, that is the height and width of the upright image at full size, int `[2]`.
    """

    size: tuple[int, int]
    fit: Fit = "stretch"
    region: Region | None = None

    whole_numbers: ClassVar[tf.DType] = tf.int64  # in which sides are multiplied

    def move(self, upright_size: tf.Tensor) -> Resizing:
        """What happens to an image of this size, for its mask and boxes to follow."""
        upright, size = tf.cast(upright_size, tf.int32), tf.constant(self.size)
        corner, extent = self._region_of(upright)
        if self.fit == "crop":
            used = _largest_within(size, extent, self.whole_numbers)
            corner, extent = corner + (extent - used) // 2, used
        target = Window(tf.constant([0, 0]), size, size)
        if self.fit == "pad":
            covered = _largest_within(extent, size, self.whole_numbers)
            target = Window((size - covered) // 2, covered, size)
        is_whole = self.fit == "stretch" and self.region is None
        return Resizing(Window(corner, extent, upright), target, is_whole)

    def shrinkage(self, upright_size: tf.Tensor) -> tf.Tensor:
        """How many whole times smaller the image could be, and still need no enlarging."""
        move = self.move(upright_size)
        return tf.reduce_min(move.source.extent // move.target.extent)

    def image(self, pixels: tf.Tensor, upright_size: tf.Tensor | None = None) -> tf.Tensor:
        """Uint8 `[H, W, 3]` at this size: bilinear, antialiased, rounded; padding is black.

        Give `upright_size` if the pixels were decoded at less than that.
        """
        size = tf.shape(pixels)[:2]
        move = self.move(size if upright_size is None else upright_size)
        source, target = move.source, move.target
        if upright_size is not None:
            source = _rescaled(source, size)
        if self.fit == "crop" or self.region:
            corner, extent = tf.concat([source.corner, [0]], 0), tf.concat([source.extent, [3]], 0)
            pixels = tf.slice(pixels, corner, extent)
        # What tf.image.resize(antialias=True) runs; it accepts uint8 without a float copy.
        resized = tf.raw_ops.ScaleAndTranslate(
            images=tf.expand_dims(pixels, 0),
            size=target.extent,
            scale=tf.cast(target.extent, tf.float32) / tf.cast(source.extent, tf.float32),
            translation=[0.0, 0.0],
            kernel_type="triangle",
            antialias=True,
        )
        rounded = tf.cast(tf.math.rint(tf.squeeze(resized, 0)), tf.uint8)
        placed = _placed(rounded, target, 0) if self.fit == "pad" else rounded
        return tf.ensure_shape(placed, [*self.size, 3])

    def restore_mask(self, ids: tf.Tensor, upright_size: tf.Tensor, fill: int) -> tf.Tensor:
        """Class ids at this size, back in the upright image. What was cut away is `fill`."""
        return self.move(upright_size).reversed().mask(ids, fill)

    def restore_boxes(self, boxes: tf.Tensor, upright_size: tf.Tensor) -> tf.Tensor:
        """Boxes `[N, 4]` in 0..1 of the resized image, as 0..1 of the upright one.

        Each is clipped to the part of the image that was used, so one on the padding has no area.
        """
        return self.move(upright_size).reversed().boxes(tf.clip_by_value(boxes, 0.0, 1.0))[0]

    def _region_of(self, upright: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The region's corner and extent, rounded to whole pixels and at least one pixel large."""
        if self.region is None:
            return tf.constant([0, 0]), upright
        start, end = tf.unstack(self._edges_of_region(upright))
        start = tf.minimum(start, upright - 1)
        return start, tf.maximum(end - start, 1)

    def _edges_of_region(self, upright: tf.Tensor) -> tf.Tensor:
        corners = tf.constant(self.region, tf.float64, [2, 2]) * tf.cast(upright, tf.float64)
        return tf.cast(corners + 0.5, tf.int32)


def _nearest(count: tf.Tensor, new_count: tf.Tensor) -> tf.Tensor:
    """Which of `count` rows or columns each of `new_count` is taken from."""
    line = tf.reshape(tf.range(count), [1, -1, 1, 1])
    taken = tf.raw_ops.ResizeNearestNeighbor(
        images=line, size=[new_count, 1], half_pixel_centers=True
    )
    return tf.reshape(taken, [-1])


def _largest_within(shape: tf.Tensor, bounds: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """`shape` scaled to just fit `bounds`, in whole numbers so that every machine agrees."""
    shape, bounds = tf.cast(shape, dtype), tf.cast(bounds, dtype)
    other_shape, other_bounds = tf.gather(shape, [1, 0]), tf.gather(bounds, [1, 0])
    rounded = (2 * shape * other_bounds + other_shape) // (2 * other_shape)
    return tf.cast(tf.maximum(tf.minimum(rounded, bounds), 1), tf.int32)


def _rescaled(window: Window, frame: tf.Tensor) -> Window:
    """The same part of a smaller copy of the image, to the nearest pixel."""
    edges = tf.cast([window.corner, window.corner + window.extent], tf.float64)
    start, end = tf.unstack(tf.cast(edges * (frame / window.frame) + 0.5, tf.int32))
    return Window(start, end - start, frame)


def _placed(pixels: tf.Tensor, window: Window, fill: int) -> tf.Tensor:
    margins = tf.stack([window.corner, window.frame - window.corner - window.extent], axis=1)
    return tf.pad(pixels, tf.concat([margins, [[0, 0]]], 0), constant_values=fill)
