"""Two small networks that train on a CPU in a minute. Both take HWC images and return logits."""

from __future__ import annotations

import keras
from keras import layers


def classifier(input_shape: tuple[int, int, int], num_classes: int) -> keras.Model:
    x = inputs = keras.Input(input_shape)
    x = _convolve(x, 16, strides=2)
    for filters in (32, 64):
        x = _convolve(layers.MaxPooling2D(padding="same")(x), filters)
    x = _convolve(x, 96, strides=2)
    x = layers.Concatenate()([layers.GlobalAveragePooling2D()(x), layers.GlobalMaxPooling2D()(x)])
    return keras.Model(inputs, layers.Dense(num_classes)(layers.Dropout(0.2)(x)), name="classifier")


def unet(input_shape: tuple[int, int, int], num_classes: int) -> keras.Model:
    x = inputs = keras.Input(input_shape)
    levels = []
    for filters in (16, 32, 64, 96):
        x = _convolve(_convolve(x, filters, strides=2), filters)
        levels.append(x)
    for level in reversed(levels[:-1]):
        x = layers.Concatenate()([_enlarge(x, level.shape[1:3], "nearest"), level])
        x = _convolve(x, max(level.shape[-1], 24))
    logits = layers.Conv2D(num_classes, 1)(x)
    return keras.Model(inputs, _enlarge(logits, input_shape[:2], "bilinear"), name="unet")


def _convolve(x: keras.KerasTensor, filters: int, strides: int = 1) -> keras.KerasTensor:
    x = layers.Conv2D(filters, 3, strides=strides, padding="same", use_bias=False)(x)
    # Keras's usual momentum needs thousands of steps before inference matches training.
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))


def _enlarge(x: keras.KerasTensor, size: tuple[int, int], method: str) -> keras.KerasTensor:
    return layers.Resizing(*size, interpolation=method)(x)
