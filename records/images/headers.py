"""Reads an image file's format, size and orientation with stock graph ops, decoding nothing."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

MAX_PIXELS = 100_000_000
ONE_FILE = [tf.TensorSpec([], tf.string)]
_MAX_JPEG_SEGMENTS = 4096
_ORIENTATION_TAG = 0x0112


class Format(enum.IntEnum):
    JPEG = 0
    PNG = 1
    GIF = 2
    BMP = 3
    WEBP = 4


# Where each format's signature lies, in the order of `Format`.
_SIGNATURES = [(0, b"\xff\xd8\xff"), (0, b"\x89PNG"), (0, b"GIF8"), (0, b"BM"), (8, b"WEBP")]


class Header(NamedTuple):
    """Int32 scalars. The size is as stored; `orientation` is EXIF's 1 to 8."""

    format: tf.Tensor
    height: tf.Tensor
    width: tf.Tensor
    orientation: tf.Tensor


def read_header(data: tf.Tensor) -> Header:
    """Fails, naming the cause, unless `data` is a known image of at most `MAX_PIXELS`."""
    starts = tf.minimum([start for start, _ in _SIGNATURES], tf.strings.length(data))
    found = tf.strings.substr(data, starts, [len(text) for _, text in _SIGNATURES])
    matches = tf.equal(found, [text for _, text in _SIGNATURES])
    image_format = require(
        tf.reduce_any(matches),
        ["Not an image: send the bytes of a JPEG, PNG, GIF, BMP or WebP file, not in base64."],
        tf.argmax(tf.cast(matches, tf.int32), output_type=tf.int32),
    )
    size = by_format(image_format, data, [_jpeg_size, _png_size, _gif_size, _bmp_size, _webp_size])
    height, width = tf.unstack(size, 2)
    pixels = tf.cast(height, tf.float64) * tf.cast(width, tf.float64)
    image_format = require(
        (pixels > 0) & (pixels <= MAX_PIXELS),
        [f"An image must have 1 to {MAX_PIXELS:,} pixels; this header declares", size],
        image_format,
    )
    orientation = tf.cond(
        tf.equal(image_format, Format.JPEG), lambda: _jpeg_orientation(data), lambda: tf.constant(1)
    )
    return Header(image_format, tf.cast(height, tf.int32), tf.cast(width, tf.int32), orientation)


@tf.function(input_signature=ONE_FILE, autograph=False)
def upright_size(data: tf.Tensor) -> tf.Tensor:
    """Height and width, int32 `[2]`, of what `decode_image` returns."""
    _, height, width, orientation = read_header(data)
    return tf.where(orientation > 4, [width, height], [height, width])


def require(condition: tf.Tensor, message: list[object], value: tf.Tensor) -> tf.Tensor:
    """`value`, available only once `condition` has been found to hold."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=message)]):
        return tf.identity(value)


def by_format(
    image_format: tf.Tensor, data: tf.Tensor, readers: Sequence[Callable[[tf.Tensor], tf.Tensor]]
) -> tf.Tensor:
    return tf.switch_case(image_format, [lambda read=read: read(data) for read in readers])


def bytes_at(data: tf.Tensor, start: tf.Tensor | int, count: int) -> tf.Tensor:
    """`count` bytes as int64. Zeros stand in past the end, so a short file never raises here."""
    start = tf.minimum(tf.cast(start, tf.int64), tf.cast(tf.strings.length(data), tf.int64))
    chunk = tf.strings.substr(data, start, tf.constant(count, tf.int64))
    return tf.cast(
        tf.reshape(tf.io.decode_raw(chunk, tf.uint8, fixed_length=count), [count]), "int64"
    )


def little_endian(digits: tf.Tensor) -> tf.Tensor:
    """The unsigned numbers whose bytes lie along the last axis."""
    places = tf.constant([256**place for place in range(digits.shape[-1])], tf.int64)
    return tf.reduce_sum(digits * places, axis=-1)


def _numbers(data: tf.Tensor, start: tf.Tensor | int, count: int, size: int) -> tf.Tensor:
    return little_endian(tf.reshape(bytes_at(data, start, count * size), [count, size]))


def _jpeg_size(data: tf.Tensor) -> tf.Tensor:
    return tf.io.extract_jpeg_shape(data, tf.int64)[:2]


def _png_size(data: tf.Tensor) -> tf.Tensor:
    # Big-endian width and height, reversed whole, are little-endian height and width.
    return little_endian(tf.reshape(tf.reverse(bytes_at(data, 16, 8), [0]), [2, 4]))


def _bmp_size(data: tf.Tensor) -> tf.Tensor:
    unsigned = _numbers(data, 18, 2, 4)[::-1]
    return tf.minimum(unsigned, 2**32 - unsigned)  # a negative height means top row first


def _webp_size(data: tf.Tensor) -> tf.Tensor:
    variant = bytes_at(data, 15, 1)[0]
    lossy = _numbers(data, 26, 2, 2) % 2**14
    lossless = _numbers(data, 21, 1, 4) // tf.constant([1, 2**14], tf.int64) % 2**14 + 1
    extended = _numbers(data, 24, 2, 3) + 1
    simple = tf.where(tf.equal(variant, ord("L")), lossless, lossy)
    return tf.where(tf.equal(variant, ord("X")), extended, simple)[::-1]


class GifFrame(NamedTuple):
    """The first frame. `corner` is (top, left); the rest are positions in the file."""

    screen_end: tf.Tensor
    start: tf.Tensor
    pixels_start: tf.Tensor
    corner: tf.Tensor
    size: tf.Tensor


def gif_frame(data: tf.Tensor) -> GifFrame:
    screen_end = 13 + _gif_palette_bytes(bytes_at(data, 10, 1)[0])
    (start,) = tf.while_loop(
        lambda at: tf.equal(bytes_at(data, at, 1)[0], ord("!")),
        lambda at: (gif_blocks_end(data, at + 2),),
        (screen_end,),
    )
    left, top, width, height = tf.unstack(_numbers(data, start + 1, 4, 2))
    pixels_start = start + 11 + _gif_palette_bytes(bytes_at(data, start + 9, 1)[0])
    return GifFrame(
        screen_end, start, pixels_start, tf.stack([top, left]), tf.stack([height, width])
    )


def gif_blocks_end(data: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
    """The position after a chain of length-prefixed blocks."""

    def skip(at: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        length = bytes_at(data, at, 1)[0]
        return at + length + 1, length > 0

    return tf.while_loop(lambda _, more: more, skip, (start, tf.constant(True)))[0]


def _gif_palette_bytes(flags: tf.Tensor) -> tf.Tensor:
    return flags // 128 * 6 * 2 ** (flags % 8)


def _gif_size(data: tf.Tensor) -> tf.Tensor:
    frame = gif_frame(data)
    return tf.maximum(_numbers(data, 6, 2, 2)[::-1], frame.corner + frame.size)


def _jpeg_orientation(data: tf.Tensor) -> tf.Tensor:
    exif_start = tf.constant([0xFF, 0xE1, *b"Exif\0\0"], tf.int64)
    end = tf.cast(tf.strings.length(data), tf.int64)

    def is_exif(segment: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all(tf.equal(tf.gather(segment, [0, 1, 4, 5, 6, 7, 8, 9]), exif_start))

    def goes_on(at: tf.Tensor, segment: tf.Tensor) -> tf.Tensor:
        pixels_begin = tf.equal(segment[0] * 256 + segment[1], 0xFFDA)
        return (at < end) & ~pixels_begin & ~is_exif(segment)

    def skip(at: tf.Tensor, segment: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        lead, marker, high, low = tf.unstack(segment[:4])
        # Decoders pass over fill and stray bytes between segments, one at a time.
        is_segment = tf.equal(lead, 0xFF) & (marker >= 0xC0) & (marker < 0xFF)
        at += tf.where(is_segment, 2 + high * 256 + low, 1)
        return at, bytes_at(data, at, 10)

    first = tf.constant(2, tf.int64)
    at, segment = tf.while_loop(
        goes_on, skip, (first, bytes_at(data, first, 10)), maximum_iterations=_MAX_JPEG_SEGMENTS
    )
    length = tf.maximum(segment[2] * 256 + segment[3] - 8, 0)
    return tf.cond(
        is_exif(segment),
        lambda: _tiff_orientation(tf.strings.substr(data, tf.minimum(at + 10, end), length)),
        lambda: tf.constant(1),
    )


def _tiff_orientation(tiff: tf.Tensor) -> tf.Tensor:
    """The orientation in an EXIF block's first directory; 1 if it is absent or broken."""
    start = bytes_at(tiff, 0, 8)
    intel = tf.reduce_all(tf.equal(start[:4], tf.constant(list(b"II*\0"), tf.int64)))
    motorola = tf.reduce_all(tf.equal(start[:4], tf.constant(list(b"MM\0*"), tf.int64)))

    def number(digits: tf.Tensor) -> tf.Tensor:
        return little_endian(tf.where(intel, digits, tf.reverse(digits, [-1])))

    directory = number(start[4:])
    body = tf.io.decode_raw(tiff, tf.uint8)[directory + 2 :]
    count = tf.minimum(number(bytes_at(tiff, directory, 2)), tf.size(body, tf.int64) // 12)
    entries = tf.cast(tf.reshape(body[: count * 12], [count, 12]), tf.int64)
    kind = number(entries[:, 2:4])
    is_short, is_long = tf.equal(kind, 3), tf.equal(kind, 4)
    value = tf.where(is_short, number(entries[:, 8:10]), number(entries[:, 8:12]))
    usable = (
        (intel | motorola)
        & tf.equal(number(entries[:, :2]), _ORIENTATION_TAG)
        & (is_short | is_long)
        & (value <= 8)
    )
    return tf.cast(tf.maximum(tf.reduce_max(tf.where(usable, value, 1)), 1), tf.int32)
