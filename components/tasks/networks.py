"""The built-in networks, which are small enough to train on a CPU. Images are HWC."""

from __future__ import annotations

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

# Keras's usual momentum needs thousands of steps before inference matches training.
_MOMENTUM = 0.9


def classifier(input_shape: tuple[int, int, int], num_classes: int) -> keras.Model:
    """A network without pretraining that returns logits `[B, classes]`."""
    x = inputs = keras.Input(input_shape)
    x = _convolve(x, 16, strides=2)
    for filters in (32, 64):
        x = _convolve(layers.MaxPooling2D(padding="same")(x), filters)
    x = _convolve(x, 96, strides=2)
    x = layers.Concatenate()([layers.GlobalAveragePooling2D()(x), layers.GlobalMaxPooling2D()(x)])
    return keras.Model(inputs, layers.Dense(num_classes)(layers.Dropout(0.2)(x)), name="classifier")


def unet(input_shape: tuple[int, int, int], num_classes: int) -> keras.Model:
    """A network without pretraining that returns logits `[B, H, W, classes]`."""
    inputs = keras.Input(input_shape)
    *levels, x = encode(inputs)
    for level in reversed(levels):
        x = layers.Concatenate()([enlarge(x, level.shape[1:3], "nearest"), level])
        x = _convolve(x, max(level.shape[-1], 24))
    logits = layers.Conv2D(num_classes, 1)(x)
    return keras.Model(inputs, enlarge(logits, input_shape[:2]), name="unet")


def encode(images: KerasTensor) -> list[KerasTensor]:
    """Feature maps at a half, a quarter, an eighth and a sixteenth of the images' size."""
    levels = [images]
    for filters in (16, 32, 64, 96):
        levels.append(_convolve(_convolve(levels[-1], filters, strides=2), filters))
    return levels[1:]


def linear(vectors: Sequence[KerasTensor], class_count: int) -> KerasTensor:
    """Logits from a few vectors an image. Starting at zero, they hold no noise to unlearn.

    The last vector tells left from right. Few datasets need that, so it weighs less.
    """
    # On one scale, the features of every backbone suit one learning rate.
    *scaled, sides = (
        layers.LayerNormalization(epsilon=1e-5, center=False, scale=False)(v) for v in vectors
    )
    x = layers.Dropout(0.2)(layers.Concatenate()([*scaled, 0.5 * sides]))
    return layers.Dense(class_count, kernel_initializer="zeros")(x)


def per_cell(x: KerasTensor, count: int, start: float = 0.0) -> KerasTensor:
    """`count` outputs for each cell of a feature map, which all begin at `start`."""
    bias = keras.initializers.Constant(start)
    return layers.Conv2D(count, 1, kernel_initializer="zeros", bias_initializer=bias)(x)


def pyramid(levels: Sequence[KerasTensor], grid: tuple[int, int], filters: int) -> KerasTensor:
    """Feature maps, given from fine to coarse, merged into one of `grid`'s size.

    The first may be the images themselves, whose edges a transformer's patches are too coarse for.
    """
    if levels[0].shape[-1] == 3:
        images, patches = levels
        details = _activate(layers.Conv2D(24, 4, strides=4, padding="same", use_bias=False)(images))
        details = _convolve(details, 32, strides=round(details.shape[1] / grid[0]))
        patches = layers.Conv2D(filters, 1, use_bias=False)(layers.SpatialDropout2D(0.1)(patches))
        levels = [details, separable(_activate(patches))]
    *finer, x = (_activate(layers.Conv2D(filters, 1, use_bias=False)(level)) for level in levels)
    for level in reversed(finer):
        x = separable(enlarge(x, level.shape[1:3]) + level)
    return x if finer and x.shape[1:3] == grid else separable(enlarge(x, grid))


def separable(x: KerasTensor) -> KerasTensor:
    """A cheap 3x3 convolution that keeps the shape."""
    return _activate(layers.SeparableConv2D(x.shape[-1], 3, padding="same", use_bias=False)(x))


def enlarge(x: KerasTensor, size: tuple[int, int], method: str = "bilinear") -> KerasTensor:
    """Feature maps at another height and width."""
    return layers.Resizing(*size, interpolation=method)(x)


def _convolve(x: KerasTensor, filters: int, strides: int = 1) -> KerasTensor:
    return _activate(layers.Conv2D(filters, 3, strides=strides, padding="same", use_bias=False)(x))


def _activate(x: KerasTensor) -> KerasTensor:
    return layers.ReLU()(layers.BatchNormalization(momentum=_MOMENTUM)(x))
