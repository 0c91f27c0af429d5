"""The one decoder: reading, training and the served graph all turn bytes into pixels here."""

from __future__ import annotations

import tensorflow as tf

from .headers import (
    ONE_FILE,
    by_format,
    bytes_at,
    gif_blocks_end,
    gif_frame,
    little_endian,
    read_header,
    require,
)


@tf.function(input_signature=ONE_FILE, autograph=False)
def decode_image(data: tf.Tensor) -> tf.Tensor:
    """An image file's bytes as upright RGB, uint8 `[H, W, 3]`.

    Grey, palette and CMYK become RGB, alpha is dropped, 16 bits keep their high byte, and an
    animation gives its first frame.
    """
    image_format, height, width, orientation = read_header(data)
    decoders = [_jpeg, _png, lambda data: _gif(data, tf.stack([height, width])), _bmp, _webp]
    pixels = tf.ensure_shape(by_format(image_format, data, decoders), [None, None, 3])
    return tf.cond(orientation > 1, lambda: _turn_upright(pixels, orientation), lambda: pixels)


@tf.function(input_signature=ONE_FILE, autograph=False)
def decode_mask(data: tf.Tensor) -> tf.Tensor:
    """A grey PNG of class ids as int32 `[H, W]`."""
    depth, colour_type = tf.unstack(bytes_at(data, 24, 2))
    is_png = tf.equal(tf.strings.substr(data, 0, 4), b"\x89PNG")
    data = require(
        # TensorFlow would return a palette's brightness, and rescale depths under 8.
        is_png & tf.equal(colour_type, 0) & (depth >= 8),
        ["A stored mask must be an 8- or 16-bit grey PNG; `shardsmith convert` makes these."],
        data,
    )
    ids = tf.cond(
        tf.equal(depth, 16),
        lambda: tf.cast(tf.io.decode_png(data, 1, tf.uint16), tf.int32),
        lambda: tf.cast(tf.io.decode_png(data, 1), tf.int32),
    )
    return tf.squeeze(ids, -1)


def _jpeg(data: tf.Tensor) -> tf.Tensor:
    # The accurate DCT is libjpeg's and Pillow's default; TensorFlow's is a grey level off.
    return tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE")


def _png(data: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_png(data, 3)


def _gif(data: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    # TensorFlow inflates every frame whatever its size, so hand it a file of only the first.
    frame = gif_frame(data)
    length = tf.cast(tf.strings.length(data), tf.int64)

    def part(start: tf.Tensor | int, end: tf.Tensor) -> tf.Tensor:
        first = tf.minimum(tf.cast(start, tf.int64), length)
        return tf.strings.substr(data, first, end - first)

    at_origin = b",\0\0\0\0"
    body = part(frame.start + 5, gif_blocks_end(data, frame.pixels_start))
    pixels = tf.io.decode_gif(tf.strings.join([part(0, frame.screen_end), at_origin, body, ";"]))[0]
    before = tf.cast(frame.corner, tf.int32)
    after = size - before - tf.shape(pixels)[:2]
    return tf.pad(pixels, [[before[0], after[0]], [before[1], after[1]], [0, 0]])


def _bmp(data: tf.Tensor) -> tf.Tensor:
    header_bytes, depth, compression = (
        little_endian(bytes_at(data, start, count)) for start, count in [(14, 4), (28, 2), (30, 4)]
    )
    usual_fields = tf.reduce_all(
        tf.equal(
            little_endian(tf.reshape(bytes_at(data, 54, 12), [3, 4])), [0xFF0000, 0xFF00, 0xFF]
        )
    )
    data = require(
        (header_bytes >= 40)
        & tf.reduce_any(tf.equal(depth, [8, 24, 32]))
        & (tf.equal(compression, 0) | (tf.equal(compression, 3) & usual_fields)),
        ["Only uncompressed BMP of 8, 24 or 32 bits can be decoded; send this image as PNG."],
        data,
    )
    pixels = tf.io.decode_bmp(data, 3)

    def coloured() -> tf.Tensor:  # TensorFlow returns a palette's indices as if they were grey
        palette = tf.reshape(bytes_at(data, 14 + header_bytes, 1024), [256, 4])[:, 2::-1]
        return tf.gather(tf.cast(palette, tf.uint8), tf.cast(pixels[..., 0], tf.int32))

    return tf.cond(tf.equal(depth, 8), coloured, lambda: pixels)


def _webp(data: tf.Tensor) -> tf.Tensor:
    def with_alpha_flag() -> tf.Tensor:
        # TensorFlow scrambles an animation's channels unless its header announces alpha.
        return tf.strings.join(
            [tf.strings.substr(data, 0, 20), b"\x12", tf.strings.substr(data, 21, -1)]
        )

    start = bytes_at(data, 15, 6)
    animated = tf.equal(start[0], ord("X")) & tf.equal(start[5] // 2 % 2, 1)
    file = tf.cond(animated, with_alpha_flag, lambda: data)
    return tf.io.decode_image(file, expand_animations=False)[..., :3]


def _turn_upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    # Orientations 5 to 8 are 1 to 4 after swapping rows and columns.
    flips = tf.constant([[0, 0], [0, 1], [1, 1], [1, 0]])[(orientation - 1) % 4]
    pixels = tf.cond(orientation > 4, lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)
    return tf.ensure_shape(tf.reverse(pixels, tf.where(flips)[:, 0]), [None, None, 3])
