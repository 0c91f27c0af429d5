"""Reads an image file's format, size and orientation with stock graph ops, decoding nothing.

These ops are part of every served graph, whose first request takes time for each op and far more
for each branch. That is why they unstack and multiply where slicing and branching would be plainer.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from .arrays import MAX_PIXELS
from .branching import choose, require
from .orientation import JPEG, PNG, TAG

SIZE = tf.TensorSpec([2], tf.int32)
file_function = tf.function(input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
_NOT_AN_IMAGE = "Not an image: send the bytes of a JPEG, PNG, GIF, BMP or WebP file, not in base64."
_MAX_JPEG_SEGMENTS = 4096
_MAX_CHUNK_NAMES = 8
_TIFF_STARTS = [b"II*\0", b"MM\0*"]
# Where each format's signature lies.
_SIGNATURES = {
    "jpeg": (0, JPEG),
    "png": (0, PNG),
    "gif": (0, b"GIF8"),
    "bmp": (0, b"BM"),
    "webp": (8, b"WEBP"),
}


def upright_size(data: tf.Tensor, only_jpegs_turn: bool = False) -> tf.Tensor:
    """Height and width, int32 `[2]`, of what `decode_image` returns for a file's bytes."""
    return turned(_stored_size(data), orientation(data, only_jpegs_turn))


@file_function
def _stored_size(data: tf.Tensor) -> tf.Tensor:
    sizes = {
        "jpeg": jpeg_size,
        "png": png_size,
        "gif": lambda data: gif_frame(data).canvas,
        "bmp": bmp_size,
        "webp": webp_size,
    }
    return by_format(data, sizes, SIZE)


def by_format(
    data: tf.Tensor, readers: Mapping[str, Callable[..., Any]], specs: Any, *more: tf.Tensor
) -> Any:
    """What `reader(data, *more)` returns for the file's format, as `specs`. Fails for no image."""
    matches = _formats(data)
    index = tf.argmax(tf.cast(matches, tf.int32), output_type=tf.int32)
    branches = [_branch(readers[name]) for name in _SIGNATURES]
    return choose(index, branches, (data, tf.reduce_any(matches), *more), specs)


def _formats(data: tf.Tensor) -> tf.Tensor:
    """Whether the file has each of the signatures."""
    starts, texts = zip(*_SIGNATURES.values(), strict=True)
    found = tf.strings.substr(
        data, tf.minimum(starts, tf.strings.length(data)), [len(text) for text in texts]
    )
    return tf.equal(found, texts)


@functools.lru_cache(maxsize=32)  # tracing the readers takes a second, and most never change
def _branch(reader: Callable[..., Any]) -> Callable[..., Any]:
    @tf.function(autograph=False)
    def read(data: tf.Tensor, is_image: tf.Tensor, *more: tf.Tensor) -> Any:
        return reader(require(is_image, [_NOT_AN_IMAGE], data), *more)

    return read


def pieces(data: tf.Tensor, separator: tf.Tensor | bytes, most: int) -> tf.Tensor:
    """The bytes before, between and after the first `most` places that hold `separator`."""
    return tf.raw_ops.StringSplitV2(input=[data], sep=separator, maxsplit=most).values


def within_limit(data: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """`data`, once the `size` that its header declares has been found safe to decode."""
    pixels = tf.reduce_prod(tf.cast(tf.maximum(size, 0), tf.int64), 0)
    return require(
        (pixels > 0) & (pixels <= MAX_PIXELS),
        [f"An image must have 1 to {MAX_PIXELS:,} pixels; this header declares", size],
        data,
    )


def part(data: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """Up to `length` bytes from `start`. A short file gives fewer, and never raises here."""
    return tf.strings.substr(data, tf.minimum(start, tf.strings.length(data)), length)


def numbers_at(
    data: tf.Tensor, start: tf.Tensor | int, count: int, dtype: tf.DType = tf.uint8
) -> tf.Tensor:
    """`count` little-endian numbers as int32. Zeros stand in past the file's end."""
    length = count * dtype.size
    numbers = tf.io.decode_raw(part(data, start, length), dtype, fixed_length=length)
    return tf.cast(numbers, tf.int32)


def turned(size: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """A stored height and width, once EXIF's `orientation` has been applied."""
    return tf.where(orientation > 4, tf.reverse(size, [0]), size)


def jpeg_size(data: tf.Tensor) -> tf.Tensor:
    """The stored height and width, int32 `[2]`."""
    return tf.slice(tf.io.extract_jpeg_shape(data), [0], [2])


def png_size(data: tf.Tensor) -> tf.Tensor:
    """Height and width, int32 `[2]`."""
    # Big-endian width and height, reversed whole, are little-endian height and width.
    digits = tf.io.decode_raw(part(data, 16, 8), tf.uint8, fixed_length=8)
    return tf.bitcast(tf.reshape(tf.reverse(digits, [0]), [2, 4]), tf.int32)


def bmp_size(data: tf.Tensor) -> tf.Tensor:
    """Height and width, int32 `[2]`. A negative height in the file means top row first."""
    return tf.abs(tf.reverse(numbers_at(data, 18, 2, tf.int32), [0]))


def webp_size(data: tf.Tensor) -> tf.Tensor:
    """Height and width, int32 `[2]`."""
    # Each variant holds them as bit fields, within the four bytes at these positions.
    starts, shifts, masks, added = (
        [[26, 26], [21, 21], [26, 24]],
        [[16, 0], [14, 0], [8, 0]],
        [[2**14 - 1], [2**14 - 1], [2**24 - 1]],
        [[0], [1], [1]],
    )
    words = tf.io.decode_raw(part(data, starts, [[4, 4]] * 3), tf.int32, fixed_length=4)
    sizes = (tf.bitwise.right_shift(tf.squeeze(words, -1), shifts) & masks) + added
    is_variant = tf.equal(part(data, 15, 1), [[b" "], [b"L"], [b"X"]])
    return tf.reduce_max(tf.where(is_variant, sizes, 0), 0)


class GifFrame(NamedTuple):
    """The first frame: positions in the file, then its (top, left) on a `canvas` that holds it.

    `clear` is the index of its transparent colour, or -1.
    """

    screen_end: tf.Tensor
    start: tf.Tensor
    pixels_start: tf.Tensor
    corner: tf.Tensor
    canvas: tf.Tensor
    clear: tf.Tensor


def gif_frame(data: tf.Tensor) -> GifFrame:
    """Finds a GIF's first frame, past any extensions before it."""

    def skip(at: tf.Tensor, inside: tf.Tensor, clear: tf.Tensor, _: tf.Tensor) -> tuple[Any, ...]:
        byte, kind, _, flags, _, _, index = tf.unstack(numbers_at(data, at, 7))
        opens = ~inside & tf.equal(byte, ord("!"))
        step = tf.where(inside, byte + 1, tf.where(opens, 2, 0))
        clear = tf.where(opens & tf.equal(kind, 0xF9) & tf.equal(flags & 1, 1), index, clear)
        return at + step, opens | (inside & (byte > 0)), clear, step > 0

    screen_end = 13 + _gif_palette_bytes(data, 10)
    start, _, clear, _ = tf.while_loop(
        lambda *state: state[-1], skip, (screen_end, False, -1, True)
    )
    # As (top, left) and (height, width); the file has them the other way round.
    corner, size = tf.unstack(
        tf.gather(numbers_at(data, start + 1, 4, tf.uint16), [[1, 0], [3, 2]])
    )
    canvas = tf.maximum(tf.reverse(numbers_at(data, 6, 2, tf.uint16), [0]), corner + size)
    pixels_start = start + 11 + _gif_palette_bytes(data, start + 9)
    return GifFrame(screen_end, start, pixels_start, corner, canvas, clear)


def gif_blocks_end(data: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
    """The position after a chain of length-prefixed blocks."""

    def skip(at: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        length = _byte_at(data, at)
        return at + length + 1, length > 0

    return tf.while_loop(lambda _, more: more, skip, (start, True))[0]


def orientation(data: tf.Tensor, only_jpegs_turn: bool = False) -> tf.Tensor:
    """What `orientation.orientation_of` gives, as an int32 scalar."""
    return _orientation(only_jpegs_turn)(data)


@functools.cache
def _orientation(only_jpegs_turn: bool) -> Callable[[tf.Tensor], tf.Tensor]:
    @file_function
    def read(data: tf.Tensor) -> tf.Tensor:
        is_jpeg, is_png, _, _, is_webp = tf.unstack(_formats(data))
        has_chunks = (is_png | is_webp) & (not only_jpegs_turn)
        block = tf.cond(
            is_jpeg,
            lambda: _jpeg_exif(data),
            lambda: _chunk_exif(tf.where(has_chunks, data, ""), is_png),
        )
        return tf.cond(
            tf.equal(block, ""), lambda: tf.constant(1), lambda: _tiff_orientation(block)
        )

    return read


def _chunk_exif(data: tf.Tensor, is_png: tf.Tensor) -> tf.Tensor:
    """The EXIF block of a PNG or WebP file, or "". Its chunk's name may also occur by chance."""
    after = pieces(data, tf.where(is_png, b"eXIf", b"EXIF"), _MAX_CHUNK_NAMES)[1:]
    bodies = part(after, tf.where(is_png, 0, 4), tf.fill(tf.shape(after), 65535))
    blocks = tf.strings.regex_replace(bodies, r"^Exif\x00\x00", "")
    starts = tf.expand_dims(tf.strings.substr(blocks, 0, 4), 1)
    is_block = tf.reduce_any(tf.equal(starts, _TIFF_STARTS), 1)
    return tf.strings.reduce_join(tf.where(is_block, blocks, ""))


def _jpeg_exif(data: tf.Tensor) -> tf.Tensor:
    """The EXIF block of a JPEG file, or ""."""
    exif_start = [0xFFE1, 0, *(int.from_bytes(pair) for pair in (b"Ex", b"if", b"\0\0"))]

    def skip(at: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, ...]:
        words = _words(numbers_at(data, at, 10), [5], [256, 1])
        marker, length, *_rest = tf.unstack(words)
        is_exif = tf.reduce_all(tf.equal(words * [1, 0, 1, 1, 1], exif_start), 0)
        # Decoders pass over fill and stray bytes between segments, one at a time.
        at += tf.where((marker >= 0xFFC0) & (marker < 0xFFFF), 2 + length, 1)
        goes_on = ~is_exif & tf.not_equal(marker, 0xFFDA) & (at < tf.strings.length(data))
        return at, tf.where(is_exif, length - 8, 0), goes_on

    end, length, _ = tf.while_loop(
        lambda *state: state[-1], skip, (2, 0, True), maximum_iterations=_MAX_JPEG_SEGMENTS
    )
    return part(data, end - length, tf.maximum(length, 0))


def _tiff_orientation(tiff: tf.Tensor) -> tf.Tensor:
    """The orientation in an EXIF block's first directory; 1 if it is absent or broken."""
    intel, motorola = tf.unstack(tf.equal(tf.strings.substr(tiff, 0, 4), _TIFF_STARTS))
    places = tf.where(intel, [1, 256], [256, 1])

    def long(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        """The 32-bit number in two words, or 65,535 if it is larger: no block is that long."""
        low, high = tf.where(intel, first, second), tf.where(intel, second, first)
        return tf.where(high > 0, 0xFFFF, low)

    directory = long(*tf.unstack(_words(numbers_at(tiff, 4, 4), [2], places)))
    body = part(tiff, directory + 2, 12 * _words(numbers_at(tiff, directory, 2), [], places))
    whole = tf.strings.substr(body, 0, tf.strings.length(body) // 12 * 12)
    entries = _words(tf.cast(tf.io.decode_raw(whole, tf.uint8), tf.int32), [-1, 6], places)
    tag, kind, _, _, first, second = tf.unstack(entries, axis=1)
    value = tf.where(tf.equal(kind, 3), first, tf.where(tf.equal(kind, 4), long(first, second), 0))
    usable = (intel | motorola) & tf.equal(tag, TAG) & (value <= 8)
    return tf.maximum(tf.reduce_max(tf.where(usable, value, 1), 0), 1)


def _words(digits: tf.Tensor, shape: list[int], places: Any) -> tf.Tensor:
    """Pairs of bytes as 16-bit numbers in `shape`; `places` is what each byte is worth."""
    return tf.reduce_sum(tf.reshape(digits, [*shape, 2]) * places, -1)


def _byte_at(data: tf.Tensor, at: tf.Tensor | int) -> tf.Tensor:
    return tf.squeeze(numbers_at(data, at, 1), 0)


def _gif_palette_bytes(data: tf.Tensor, flags_at: tf.Tensor | int) -> tf.Tensor:
    """The length of the palette that the byte of flags at a position announces."""
    lengths = [flags // 128 * 6 * 2 ** (flags % 8) for flags in range(256)]
    return tf.gather(lengths, _byte_at(data, flags_at))
