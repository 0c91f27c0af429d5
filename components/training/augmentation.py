"""Random changes to training images. One draw moves an image with its mask and boxes."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import tensorflow as tf

from ...records.features.parsing import as_written
from ...records.targets.registry import targets_in
from ..transform.preprocessing import Preprocessing, Tensors

_DRAWS = 8  # numbers an image: five for its move and three for its colour
_SMALLEST_WINDOW = 0.75
_COLOR_CHANGE = 0.3
_LUMA = (0.299, 0.587, 0.114)


class _RandomMove(NamedTuple):
    """Cuts out `window` (top, left, bottom, right in 0..1), flips each axis, then swaps them."""

    window: tf.Tensor | None
    flips: tf.Tensor
    swaps: tf.Tensor | None

    def pixels(self, values: tf.Tensor, method: str) -> tf.Tensor:
        shape = values.shape
        if self.window is not None:
            inside = tf.minimum(self.window, 1 - 1e-6)  # rounding must not step off the edge
            cut = tf.image.crop_and_resize(values[tf.newaxis], [inside], [0], shape[:2], method)
            values = tf.cast(cut[0], values.dtype)
        flipped = tf.reverse(values, tf.where(self.flips)[:, 0])
        if self.swaps is not None:
            return tf.cond(self.swaps, lambda: tf.transpose(flipped, [1, 0, 2]), lambda: flipped)
        return flipped

    def mask(self, ids: tf.Tensor, fill: int) -> tf.Tensor:
        return self.pixels(ids[..., tf.newaxis], "nearest")[..., 0]

    def boxes(self, boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        corners = tf.reshape(boxes, [-1, 2, 2])
        if self.window is not None:
            start, end = self.window[:2], self.window[2:]
            corners = tf.clip_by_value((corners - start) / (end - start), 0.0, 1.0)
        corners = tf.where(self.flips, 1 - corners, corners)
        if self.swaps is not None:
            corners = tf.where(self.swaps, corners[..., ::-1], corners)
        low, high = tf.reduce_min(corners, 1), tf.reduce_max(corners, 1)
        return tf.concat([low, high], 1), tf.reduce_all(high > low, 1)


def augmented(
    batch: Tensors, seed: tf.Tensor, names: Collection[str], preprocessing: Preprocessing
) -> Tensors:
    """A batch of normalised images and their targets, each changed by its own draw from `seed`."""
    draws = tf.random.stateless_uniform([_DRAWS, tf.shape(batch["image"])[0]], seed)
    return _changed(batch, tf.transpose(draws), names, preprocessing)


def mirrored(batch: Tensors, preprocessing: Preprocessing) -> Tensors:
    """A batch with left and right swapped in every image and its targets."""
    return _changed(batch, tf.ones([tf.shape(batch["image"])[0], _DRAWS]), ["flip"], preprocessing)


def _changed(
    batch: Tensors, draws: tf.Tensor, names: Collection[str], preprocessing: Preprocessing
) -> Tensors:
    channels_first = preprocessing.recipe.layout == "CHW"
    images = tf.transpose(batch["image"], [0, 2, 3, 1]) if channels_first else batch["image"]

    @as_written
    def change(pair: tuple[Tensors, tf.Tensor]) -> Tensors:
        example, draw = pair
        move = _draw_move(draw[:5], names, preprocessing.size)
        image = move.pixels(example["image"], "bilinear")
        if "color" in names:
            image = _recolored(image, draw[5:], preprocessing)
        changed = example | {"image": image}
        for target in targets_in(preprocessing.targets):
            changed |= target.moved(example, move, preprocessing.known_classes)
        return changed

    examples = {key: batch[key] for key in preprocessing.targets if key in batch}
    examples["image"] = images
    rows = {key: _row_spec(column) for key, column in examples.items()}
    changed = tf.map_fn(change, (examples, draws), fn_output_signature=rows)
    if channels_first:
        changed["image"] = tf.transpose(changed["image"], [0, 3, 1, 2])
    return batch | changed


def _draw_move(draw: tf.Tensor, names: Collection[str], size: tuple[int, int]) -> _RandomMove:
    side, top, left, coin, turn = tf.unstack(draw)
    side = 1 - side * (1 - _SMALLEST_WINDOW)
    top, left = top * (1 - side), left * (1 - side)
    window = tf.stack([top, left, top + side, left + side]) if "zoom" in names else None
    flips, swaps = tf.stack([False, (coin >= 0.5) & ("flip" in names)]), None
    if "turn" in names:
        # An image that is not square keeps its shape only in a half turn.
        square = size[0] == size[1]
        quarters = tf.floor(turn * 4) if square else tf.floor(turn * 2) * 2
        flips ^= tf.stack([quarters >= 2, (quarters > 0) & (quarters < 3)])
        swaps = tf.equal(quarters % 2, 1) if square else None
    return _RandomMove(window, flips, swaps)


def _recolored(image: tf.Tensor, draw: tf.Tensor, preprocessing: Preprocessing) -> tf.Tensor:
    offset, scale = (
        tf.constant(v, tf.float32) for v in (preprocessing.offset, preprocessing.scale)
    )
    brightness, contrast, saturation = tf.unstack(1 + (2 * draw - 1) * _COLOR_CHANGE)
    pixels = image / scale + offset
    grey = tf.reduce_sum(pixels * _LUMA, -1, keepdims=True)
    pixels = grey + (pixels - grey) * saturation
    pixels = (pixels * contrast + tf.reduce_mean(grey) * (1 - contrast)) * brightness
    return (tf.clip_by_value(pixels, 0.0, 255.0) - offset) * scale


def _row_spec(column: Any) -> tf.TypeSpec:
    if isinstance(column, tf.RaggedTensor):
        return tf.RaggedTensorSpec(column.shape[1:], column.dtype, ragged_rank=0)
    return tf.TensorSpec(column.shape[1:], column.dtype)
