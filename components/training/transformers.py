"""A vision transformer's tokens as a grid, for images of any size."""

from __future__ import annotations

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

# Small images are enlarged to so many patches. A size that the user has not named gets at most so
# many, since attention costs with their square; the head still sees every pixel.
_FEWEST_PATCHES, _MOST_PATCHES = 144, 600


def patch_grid(backbone: Any, images: Any, is_limited: bool) -> tuple[Any, Any, Any]:
    """The class token `[B, C]` of Keras `images`, and their patches `[B, h, w, C]` midway and last.

    DINOv2 takes the images in their own shape. Other families get them at their preset's size.
    """
    if type(backbone).__name__ == "DINOV2Backbone":
        patch, size = backbone.patch_size, np.array(images.shape[1:3])
        count = size.prod() / patch**2
        wanted = np.clip(count, _FEWEST_PATCHES, _MOST_PATCHES if is_limited else None)
        grid = np.maximum(np.round(size * math.sqrt(wanted / count) / patch), 1).astype(int)
        embedded = _AnyShape(backbone.embeddings, grid.tolist())(_resized(images, grid * patch))
        last, stages = backbone.encoder(embedded)
        tokens = backbone.layernorm(last)
        midway = backbone.layernorm(list(stages.values())[len(stages) // 2])
    else:
        (own,) = backbone.inputs
        grid = np.floor_divide(own.shape[1:3], backbone.patch_size)
        tokens = midway = keras.Model(own, backbone.outputs[-1])(_resized(images, own.shape[1:3]))
    rows, columns = grid.tolist()
    as_grid = keras.layers.Reshape((rows, columns, -1))
    return tokens[:, 0], *(as_grid(each[:, -rows * columns :]) for each in (midway, tokens))


def _resized(images: Any, size: Any) -> Any:
    height, width = map(int, size)
    if (height, width) == images.shape[1:3]:
        return images
    # Averaging first does what antialiasing would, with ops that every runtime has.
    if (times := min(images.shape[1] // height, images.shape[2] // width)) > 1:
        images = keras.layers.AveragePooling2D(times)(images)
    return keras.layers.Resizing(height, width)(images)


class _AnyShape(keras.layers.Layer):
    """DINOv2's embeddings for a `grid` of patches that need not be square, as KerasHub's must."""

    def __init__(self, embeddings: Any, grid: list[int]) -> None:
        super().__init__()
        table = embeddings.position_embeddings.numpy()[0]
        side = math.isqrt(len(table) - 1)
        places = tf.image.resize(table[1:].reshape(side, side, -1), grid, "bicubic")
        first = [embeddings.cls_token.numpy() + table[:1]]
        first += [embeddings.register_tokens.numpy()] if embeddings.num_register_tokens else []
        self.project = embeddings.patch_embeddings
        self.places = keras.Variable(np.reshape(places, (-1, table.shape[1])), name="places")
        self.first = keras.Variable(np.concatenate(first, 1), name="first")
        self.built = True

    def call(self, images: Any) -> Any:
        first = keras.ops.tile(self.first, (keras.ops.shape(images)[0], 1, 1))
        return keras.ops.concatenate([first, self.project(images) + self.places], 1)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], self.first.shape[1] + self.places.shape[0], self.places.shape[1]
