"""How an image is brought to one size, and how its mask and boxes follow it."""

from __future__ import annotations

from dataclasses import dataclass

import tensorflow as tf

from .choices import Fit


@dataclass(frozen=True)
class Geometry:
    """`size` is (height, width). `pad` and `crop` keep the aspect ratio, and centre the image."""

    size: tuple[int, int]
    fit: Fit = "stretch"

    def image(self, pixels: tf.Tensor) -> tf.Tensor:
        """Uint8 `[H, W, 3]` at this size: bilinear, antialiased, rounded; padding is black."""
        source, target = self._windows(tf.shape(pixels)[:2])
        pixels = self._cut(pixels, source)
        # What tf.image.resize(antialias=True) runs; it accepts uint8 without a float copy.
        resized = tf.raw_ops.ScaleAndTranslate(
            images=pixels[tf.newaxis],
            size=target[1],
            scale=tf.cast(target[1], tf.float32) / tf.cast(source[1], tf.float32),
            translation=[0.0, 0.0],
            kernel_type="triangle",
            antialias=True,
        )
        rounded = tf.cast(tf.round(tf.clip_by_value(resized[0], 0.0, 255.0)), tf.uint8)
        return tf.ensure_shape(_placed(rounded, target[0], self.size, 0), [*self.size, 3])

    def mask(self, ids: tf.Tensor, fill: int) -> tf.Tensor:
        """Class ids `[H, W]` at this size, by nearest neighbour; padding is `fill`."""
        source, target = self._windows(tf.shape(ids))
        return tf.ensure_shape(_moved(ids, source, target, self.size, fill), self.size)

    def restore_mask(self, ids: tf.Tensor, upright_size: tf.Tensor, fill: int) -> tf.Tensor:
        """The inverse of `mask`. What a crop cut away is `fill`."""
        source, target = self._windows(upright_size)
        return _moved(ids, target, source, upright_size, fill)

    def boxes(
        self, boxes: tf.Tensor, labels: tf.Tensor, upright_size: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Boxes `[N, 4]` in 0..1 of the resized image. A crop clips them, or drops them whole."""
        if self.fit == "stretch":
            return boxes, labels
        upright_size = tf.cast(upright_size, tf.int32)
        source, target = (tf.cast(w, tf.float32) for w in self._windows(upright_size))
        corners = tf.reshape(boxes, [-1, 2, 2]) * tf.cast(upright_size, tf.float32)
        inside = tf.clip_by_value((corners - source[0]) / source[1], 0.0, 1.0)
        moved = tf.reshape((inside * target[1] + target[0]) / self.size, [-1, 4])
        visible = tf.reduce_all(inside[:, 1] > inside[:, 0], axis=1)
        return tf.boolean_mask(moved, visible), tf.boolean_mask(labels, visible)

    def _windows(self, upright_size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The part of the image that is used, and where it lands: each `[corner, extent]`."""
        size = tf.constant(self.size)
        used = _largest_within(size, upright_size) if self.fit == "crop" else upright_size
        covered = _largest_within(upright_size, size) if self.fit == "pad" else size
        return tf.stack([(upright_size - used) // 2, used]), tf.stack(
            [(size - covered) // 2, covered]
        )

    def _cut(self, pixels: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
        if self.fit != "crop":
            return pixels
        (top, left), (height, width) = (tf.unstack(row) for row in tf.unstack(window))
        return tf.slice(pixels, [top, left, 0], [height, width, 3])


def _largest_within(shape: tf.Tensor, bounds: tf.Tensor) -> tf.Tensor:
    """`shape` scaled to just fit `bounds`, in whole numbers so that every machine agrees."""
    shape, bounds = tf.cast(shape, tf.int64), tf.cast(bounds, tf.int64)
    other_shape, other_bounds = shape[::-1], bounds[::-1]
    rounded = (2 * shape * other_bounds + other_shape) // (2 * other_shape)
    return tf.cast(tf.clip_by_value(rounded, 1, bounds), tf.int32)


def _moved(
    ids: tf.Tensor, source: tf.Tensor, target: tf.Tensor, size: tf.Tensor, fill: int
) -> tf.Tensor:
    part = tf.slice(ids, source[0], source[1])[..., tf.newaxis]
    resized = tf.image.resize(part, target[1], method="nearest")
    return tf.squeeze(_placed(resized, target[0], size, fill), -1)


def _placed(pixels: tf.Tensor, corner: tf.Tensor, size: tf.Tensor, fill: int) -> tf.Tensor:
    margins = tf.stack([corner, size - corner - tf.shape(pixels)[:2]], axis=1)
    return tf.pad(pixels, tf.concat([margins, [[0, 0]]], 0), constant_values=fill)
