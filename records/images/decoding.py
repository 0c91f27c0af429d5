"""The one decoder: reading, training and the served graph all turn bytes into pixels here."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from . import headers, png
from .branching import require
from .headers import file_function, numbers_at, part, within_limit

_RATIOS = (1, 2, 4, 8)
Decoded = tuple[tf.Tensor, tf.Tensor]


@file_function
def decode_image(data: tf.Tensor) -> tf.Tensor:
    """An image file's bytes as upright RGB, uint8 `[H, W, 3]`.

    Grey, palette and CMYK become RGB, alpha is dropped, 16 bits keep their high byte, and an
    animation gives its first frame. Anything but a JPEG, PNG, GIF, BMP or WebP file of at most
    `MAX_PIXELS` raises `tf.errors.InvalidArgumentError`, which names the cause.
    """
    return decode_scaled(data, None)[0]


def decode_scaled(
    data: tf.Tensor, shrinkage: Callable[[tf.Tensor], tf.Tensor] | None, *, in_python: bool = False
) -> Decoded:
    """What `decode_image` gives, though a JPEG may be smaller, and the full upright size.

    Args:
        data: an image file's bytes.
        shrinkage: from an upright size, int32 `[2]`, to how many times smaller the image may be
            decoded. None keeps the full size.
        in_python: leaves plain PNGs to `png.plain_pixels`, which gives the same pixels in half the
            time. Such a graph cannot be saved.
    """
    decoders: dict[str, Callable[[tf.Tensor], Decoded]] = {
        "jpeg": functools.partial(_jpeg, shrinkage=shrinkage) if shrinkage else _jpeg,
        "png": _png_in_python if in_python else _png,
        "gif": _gif,
        "bmp": _bmp,
        "webp": _webp,
    }
    specs = (tf.TensorSpec([None, None, 3], tf.uint8), headers.SIZE)
    return headers.by_format(data, decoders, specs)


@file_function
def decode_mask(data: tf.Tensor) -> tf.Tensor:
    """A grey PNG of class ids as int32 `[H, W]`. Raises InvalidArgumentError for any other file."""
    is_narrow, is_wide = tf.unstack(tf.equal(part(data, 24, 2), [b"\x08\0", b"\x10\0"]))
    data = require(
        # TensorFlow would return a palette's brightness, and rescale depths under 8.
        tf.equal(tf.strings.substr(data, 0, 4), b"\x89PNG") & (is_narrow | is_wide),
        ["A stored mask must be an 8- or 16-bit grey PNG; `shardsmith convert` makes these."],
        data,
    )
    ids = tf.cond(
        is_wide,
        lambda: tf.cast(tf.io.decode_png(data, 1, tf.uint16), tf.int32),
        lambda: tf.cast(tf.io.decode_png(data, 1), tf.int32),
    )
    return tf.squeeze(ids, -1)


def _jpeg(data: tf.Tensor, shrinkage: Callable[[tf.Tensor], tf.Tensor] | None = None) -> Decoded:
    stored, orientation = headers.jpeg_size(data), headers.jpeg_orientation(data)
    data, size = within_limit(data, stored), headers.turned(stored, orientation)
    # The accurate DCT is libjpeg's and Pillow's default; TensorFlow's is a grey level off.
    decoders = [
        functools.partial(tf.io.decode_jpeg, data, 3, ratio, dct_method="INTEGER_ACCURATE")
        for ratio in _RATIOS
    ]
    if shrinkage is None:
        pixels = decoders[0]()
    else:
        halvings = tf.reduce_sum(tf.cast(shrinkage(size) >= _RATIOS[1:], tf.int32))
        pixels = tf.switch_case(halvings, decoders)
    return tf.cond(orientation > 1, lambda: _upright(pixels, orientation), lambda: pixels), size


def _upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    # Orientations 5 to 8 are 1 to 4 after swapping rows and columns.
    pixels = tf.transpose(pixels, tf.where(orientation > 4, [1, 0, 2], [0, 1, 2]))
    flips = tf.gather([[0, 0], [0, 1], [1, 1], [1, 0]] * 2, orientation - 1)
    return tf.reverse(pixels, tf.squeeze(tf.where(flips), 1))


def _png(data: tf.Tensor) -> Decoded:
    size = headers.png_size(data)
    return tf.io.decode_png(within_limit(data, size), 3), size


def _png_in_python(data: tf.Tensor) -> Decoded:
    def rgb(file: bytes) -> np.ndarray:
        pixels = png.plain_pixels(file)
        if pixels is None:
            return np.empty((0, 0, 3), np.uint8)
        return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, 2)

    size = headers.png_size(data)
    data = within_limit(data, size)
    pixels = tf.numpy_function(rgb, [data], tf.uint8, stateful=False)
    pixels.set_shape([None, None, 3])
    return tf.cond(tf.size(pixels) > 0, lambda: pixels, lambda: tf.io.decode_png(data, 3)), size


def _gif(data: tf.Tensor) -> Decoded:
    # TensorFlow inflates every frame whatever its size, so hand it a file of only the first.
    frame = headers.gif_frame(data)
    data = within_limit(data, frame.canvas)
    after_corner, at_origin = frame.start + 5, b",\0\0\0\0"
    body = part(data, after_corner, headers.gif_blocks_end(data, frame.pixels_start) - after_corner)
    file = tf.strings.join([tf.strings.substr(data, 0, frame.screen_end), at_origin, body, ";"])
    pixels = tf.squeeze(tf.io.decode_gif(file), 0)
    after = frame.canvas - frame.corner - tf.shape(pixels)[:2]
    margins = tf.concat([tf.stack([frame.corner, after], 1), [[0, 0]]], 0)
    return tf.pad(pixels, margins), frame.canvas


def _bmp(data: tf.Tensor) -> Decoded:
    size = headers.bmp_size(data)
    header_bytes, _, _, planes_and_depth, compression = tf.unstack(
        numbers_at(data, 14, 5, tf.int32)
    )
    depth = planes_and_depth // 2**16
    usual_fields = tf.equal(part(data, 54, 12), bytes.fromhex("0000ff00 00ff0000 ff000000"))
    data = require(
        (header_bytes >= 40)
        & tf.reduce_any(tf.equal(depth, [8, 24, 32]))
        & (tf.equal(compression, 0) | (tf.equal(compression, 3) & usual_fields)),
        ["Only uncompressed BMP of 8, 24 or 32 bits can be decoded; send this image as PNG."],
        within_limit(data, size),
    )
    pixels = tf.io.decode_bmp(data, 3)

    def coloured() -> tf.Tensor:  # TensorFlow returns a palette's indices as if they were grey
        stored = tf.io.decode_raw(part(data, 14 + header_bytes, 1024), tf.uint8, fixed_length=1024)
        palette = tf.reshape(stored, [256, 4])[:, 2::-1]
        return tf.gather(palette, tf.cast(pixels[..., 0], tf.int32))

    return tf.cond(tf.equal(depth, 8), coloured, lambda: pixels), size


def _webp(data: tf.Tensor) -> Decoded:
    size = headers.webp_size(data)
    data = within_limit(data, size)
    variant, *_, flags = tf.unstack(numbers_at(data, 15, 6))
    animated = tf.equal(variant, ord("X")) & tf.equal(flags & 2, 2)
    # TensorFlow scrambles an animation's channels unless its header announces alpha.
    with_alpha = tf.strings.join([tf.strings.substr(data, 0, 20), b"\x12", part(data, 21, -1)])
    file = tf.where(animated, with_alpha, data)
    return tf.io.decode_image(file, expand_animations=False)[..., :3], size
