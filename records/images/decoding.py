"""The graph's decoder: `read`, training and the served model all turn bytes into pixels here."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from . import headers
from .branching import require
from .headers import file_function, numbers_at, part, within_limit
from .orientation import JPEG, PNG, STEPS
from .rendering import FULL_RANGE, USUAL, Rendering

_RATIOS = (1, 2, 4, 8)
Decoded = tuple[tf.Tensor, tf.Tensor]
Shrinkage = Callable[[tf.Tensor], tf.Tensor]


def decode_image(data: tf.Tensor | bytes, rendering: Rendering = USUAL) -> tf.Tensor:
    """An image file's bytes as upright RGB, uint8 `[H, W, 3]`.

    Grey, palette and CMYK become RGB, 16 bits and transparency go as `rendering` says, and an
    animation gives its first frame. Anything but a JPEG, PNG, GIF, BMP or WebP file of at most
    `MAX_PIXELS` raises `tf.errors.InvalidArgumentError`, which names the cause.
    """
    return _decoder(rendering)(data)


@functools.lru_cache(maxsize=8)
def _decoder(rendering: Rendering) -> Callable[[tf.Tensor], tf.Tensor]:
    return file_function(lambda data: decode_scaled(data, rendering, None)[0])


def decode_scaled(data: tf.Tensor, rendering: Rendering, shrinkage: Shrinkage | None) -> Decoded:
    """What `decode_image` gives, though a JPEG may be smaller, and the full upright size.

    Args:
        data: an image file's bytes.
        rendering: as for `decode_image`.
        shrinkage: from an upright size, int32 `[2]`, to how many times smaller the image may be
            decoded. None keeps the full size.
    """
    # Each gives uint8 RGB or RGBA as it is stored, and the stored size.
    decoders: dict[str, Callable[..., Decoded]] = {
        "jpeg": functools.partial(_jpeg, shrinkage=shrinkage) if shrinkage else _jpeg,
        "png": _png_decoder(rendering),
        "gif": _gif_decoder(rendering.background),
        "bmp": _bmp,
        "webp": _webp,
    }
    orientation = headers.orientation(data, rendering.only_jpegs_turn)
    specs = (tf.TensorSpec([None] * 3, tf.uint8), headers.SIZE)
    stored, size = headers.by_format(data, decoders, specs, orientation)
    rgb = tf.cond(tf.shape(stored)[2] > 3, lambda: _flattened(stored, rendering), lambda: stored)
    pixels = tf.cond(orientation > 1, lambda: _upright(rgb, orientation), lambda: rgb)
    return tf.ensure_shape(pixels, [None, None, 3]), headers.turned(size, orientation)


def decode_channels(data: tf.Tensor, channels: int, dtype: str) -> tf.Tensor:
    """A PNG or JPEG file as it is stored, `[H, W, channels]`. With 0 it keeps its own channels."""
    if dtype != "uint8" or channels > 3:
        return tf.io.decode_png(data, channels, dtype)
    return tf.cond(
        tf.equal(tf.strings.substr(data, 0, 3), JPEG),
        lambda: tf.io.decode_jpeg(data, channels, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_png(data, channels),
    )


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


def decode_masks(files: tf.Tensor, size: tuple[int | None, ...]) -> tf.Tensor:
    """As `decode_mask`, for a batch of files of one `size`."""

    def each(decode: Callable[[tf.Tensor], tf.Tensor], dtype: tf.DType) -> tf.Tensor:
        plain = tf.autograph.experimental.do_not_convert(lambda data: decode(data))
        return tf.map_fn(plain, files, fn_output_signature=tf.TensorSpec(None, dtype))

    # One look at all headers spares each file its checks and branches.
    starts = tf.io.decode_raw(files, tf.uint8, fixed_length=26)
    are_narrow = tf.gather(starts, [0, 1, 2, 3, 24, 25], axis=1) == [*PNG, 8, 0]
    ids = tf.cond(
        tf.reduce_all(are_narrow) & (tf.size(files) > 0),
        lambda: tf.cast(
            tf.squeeze(each(lambda data: tf.io.decode_png(data, 1), tf.uint8), 3), tf.int32
        ),
        lambda: each(decode_mask, tf.int32),
    )
    return tf.ensure_shape(ids, [None, *size])


def _upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    swaps, flips = tf.split(tf.gather(list(STEPS.values()), orientation - 1), [1, 2])
    pixels = tf.transpose(pixels, tf.where(swaps > 0, [1, 0, 2], [0, 1, 2]))
    return tf.reverse(pixels, tf.squeeze(tf.where(flips), 1))


def _bands(rendering: Rendering) -> tuple[int, ...]:
    """Which of four channels are red, green, blue and, if there is a fourth, alpha."""
    return rendering.bands if rendering.bands and max(rendering.bands) < 4 else (0, 1, 2, 3)


def _flattened(pixels: tf.Tensor, rendering: Rendering) -> tf.Tensor:
    """Four channels as three. Whole numbers give the same result on every machine."""
    channels = tf.unstack(pixels, 4, axis=2)
    colours = [channels[band] for band in _bands(rendering)]
    if len(colours) == 3:
        return tf.stack(colours, 2)
    *colours, alpha = colours

    def mixed() -> tf.Tensor:
        share = tf.cast(alpha, tf.int32)
        return tf.cast(
            [
                tf.truncatediv((tf.cast(own, tf.int32) - behind) * share + behind * 255 + 127, 255)
                for own, behind in zip(colours, rendering.background, strict=True)
            ],
            tf.uint8,
        )

    planes = tf.cond(tf.reduce_min(alpha) < 255, mixed, lambda: tf.stack(colours))
    return tf.transpose(planes, [1, 2, 0])


def _levelled(values: tf.Tensor, ranges: list[tuple[int, int]]) -> tf.Tensor:
    """Uint16 as uint8, with a range for each channel or one for all."""
    low, high = np.array(ranges, np.int32).T
    steps = tf.minimum(tf.maximum(tf.cast(values, tf.int32), low), high) - low
    return tf.cast(tf.truncatediv(steps * 510 + (high - low), 2 * (high - low)), tf.uint8)


def _jpeg(data: tf.Tensor, orientation: tf.Tensor, shrinkage: Shrinkage | None = None) -> Decoded:
    size = headers.jpeg_size(data)
    data = within_limit(data, size)
    # The accurate DCT is libjpeg's and Pillow's default; TensorFlow's is a grey level off.
    decoders = [
        functools.partial(tf.io.decode_jpeg, data, 3, ratio, dct_method="INTEGER_ACCURATE")
        for ratio in _RATIOS
    ]
    if shrinkage is None:
        return decoders[0](), size
    times = shrinkage(headers.turned(size, orientation))
    return tf.switch_case(tf.reduce_sum(tf.cast(times >= _RATIOS[1:], tf.int32)), decoders), size


@functools.lru_cache(maxsize=8)
def _png_decoder(rendering: Rendering) -> Callable[..., Decoded]:
    levels = rendering.levels or FULL_RANGE
    with_alpha = [FULL_RANGE if (band,) == _bands(rendering)[3:] else levels for band in range(4)]

    def decode(data: tf.Tensor, _: tf.Tensor) -> Decoded:
        size = headers.png_size(data)
        data = within_limit(data, size)

        def deep() -> tf.Tensor:
            own = _levelled(tf.io.decode_png(data, 0, tf.uint16), [levels])
            return tf.tile(own, [1, 1, 3 // tf.shape(own)[2]])

        depth, colour_type = tf.unstack(numbers_at(data, 24, 2))
        # A chunk's name that occurs by chance costs only time: the alpha is then opaque.
        is_clear = (colour_type > 3) | (tf.size(headers.pieces(data, b"tRNS", 1)) > 1)
        decoders = [
            lambda: tf.io.decode_png(data, 3),
            lambda: tf.io.decode_png(data, 4),
            deep,
            lambda: _levelled(tf.io.decode_png(data, 4, tf.uint16), with_alpha),
        ]
        return tf.switch_case(
            tf.where(depth > 8, 2, 0) + tf.cast(is_clear, tf.int32), decoders
        ), size

    return decode


@functools.lru_cache(maxsize=8)
def _gif_decoder(background: tuple[int, int, int]) -> Callable[..., Decoded]:
    def decode(data: tf.Tensor, _: tf.Tensor) -> Decoded:
        frame = headers.gif_frame(data)
        data = within_limit(data, frame.canvas)
        # TensorFlow gives no alpha, so the transparent entry of the palette gets the background.
        own_start, own_end = frame.start + 10, frame.pixels_start - 1
        has_own = own_end > own_start
        entry = tf.where(has_own, own_start, 13) + 3 * tf.maximum(frame.clear, 0)
        is_clear = (frame.clear >= 0) & (entry < tf.where(has_own, own_end, frame.screen_end))
        ground = tf.where(is_clear, bytes(background), part(data, entry, 3))
        data = tf.strings.join([part(data, 0, entry), ground, part(data, entry + 3, -1)])
        # TensorFlow inflates every frame whatever its size, so hand it a file of only the first.
        after_corner, at_origin = frame.start + 5, b",\0\0\0\0"
        length = headers.gif_blocks_end(data, frame.pixels_start) - after_corner
        parts = [part(data, 0, frame.screen_end), at_origin, part(data, after_corner, length), ";"]
        pixels = tf.squeeze(tf.io.decode_gif(tf.strings.join(parts)), 0)
        after = frame.canvas - frame.corner - tf.shape(pixels)[:2]
        margins = tf.concat([tf.stack([frame.corner, after], 1), [[0, 0]]], 0)
        # What the frame leaves uncovered has that entry's colour, or the first's.
        fill = tf.io.decode_raw(ground, tf.uint8, fixed_length=3)
        return tf.pad(pixels - fill, margins) + fill, frame.canvas

    return decode


def _bmp(data: tf.Tensor, _: tf.Tensor) -> Decoded:
    size = headers.bmp_size(data)
    header_bytes, _, _, planes_and_depth, compression = tf.unstack(
        numbers_at(data, 14, 5, tf.int32)
    )
    depth, has_fields = planes_and_depth // 2**16, tf.equal(compression, 3)
    usual_fields = tf.equal(part(data, 54, 12), bytes.fromhex("0000ff00 00ff0000 ff000000"))
    data = require(
        (header_bytes >= 40)
        & tf.reduce_any(tf.equal(depth, [8, 24, 32]))
        & (tf.equal(compression, 0) | (has_fields & usual_fields)),
        ["Only uncompressed BMP of 8, 24 or 32 bits can be decoded; send this image as PNG."],
        within_limit(data, size),
    )
    # A fourth byte is alpha only if the header names it.
    has_alpha = has_fields & (header_bytes >= 56) & tf.equal(part(data, 66, 4), b"\0\0\0\xff")
    own = tf.io.decode_bmp(data)

    def coloured() -> tf.Tensor:  # TensorFlow returns a palette's indices as if they were grey
        stored = tf.io.decode_raw(part(data, 14 + header_bytes, 1024), tf.uint8, fixed_length=1024)
        palette = tf.reshape(stored, [256, 4])[:, 2::-1]
        return tf.gather(palette, tf.cast(own[..., 0], tf.int32))

    return tf.cond(
        tf.equal(depth, 8), coloured, lambda: own[..., : tf.where(has_alpha, 4, 3)]
    ), size


def _webp(data: tf.Tensor, _: tf.Tensor) -> Decoded:
    size = headers.webp_size(data)
    data = within_limit(data, size)
    variant, *_, flags = tf.unstack(numbers_at(data, 15, 6))
    animated = tf.equal(variant, ord("X")) & tf.equal(flags & 2, 2)
    # TensorFlow scrambles an animation's channels unless its header announces alpha.
    with_alpha = tf.strings.join([tf.strings.substr(data, 0, 20), b"\x12", part(data, 21, -1)])
    file = tf.where(animated, with_alpha, data)
    return tf.io.decode_image(file, expand_animations=False), size
