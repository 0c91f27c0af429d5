import random
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf

from shardsmith.records.images.arrays import plain_array
from shardsmith.records.images.decoding import (
    decode_image,
)
from shardsmith.records.images.png import is_sound, plain_pixels

from ...pictures import encoded, noise


def png(*chunks):
    parts = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def decode_in_python(data):
    pixels = plain_array(data)
    return decode_image(data) if pixels is None else tf.constant(pixels)


def test_ordinary_files_are_proven():
    assert all(is_sound(encoded(noise().convert(mode))) for mode in ["L", "LA", "RGB", "RGBA"])


def test_without_inflating_a_file_must_be_as_it_was_written():
    data = encoded(noise())
    assert is_sound(data, inflate=False) and not is_sound(data[:-1], inflate=False)
    for at in range(len(data)):
        assert not is_sound(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :], inflate=False)


def test_nothing_is_proven_that_does_not_decode():
    draw, proven, tails = random.Random(0), 0, [b""] * 7 + [b"\0more"]

    def mutated(data):
        at = draw.randrange(len(data))
        changes = [data, data, data[:at], data[:at] + draw.randbytes(1) + data[at + 1 :]]
        return draw.choice(changes)

    for _ in range(1500):
        stream = mutated(zlib.compress(mutated(b"\x01abcdef" * 3) + draw.choice(tails)))
        stream += draw.choice(tails)
        header = b"IHDR" + mutated(struct.pack(">IIBBBBB", 2, 3, 8, 2, 0, 0, 0))
        other = [draw.choice([b"tEXta\0b", b"ABCDx", b"gAMA", b"tRNS\1", b"a1b2", b"IDAT"])]
        middle = [b"IDAT" + stream[:5], b"IDAT" + stream[5:]]
        at = draw.randrange(4)
        data = png(header, *middle[:at], *other[: at < 3], *middle[at:], b"IEND")
        if is_sound(data):
            np.testing.assert_array_equal(plain_pixels(data), decode_image(data))
            proven += 1
    assert 30 < proven < 1000


def test_any_plain_file_gives_the_pixels_of_the_graphs_decoder():
    draw = random.Random(0)
    for _ in range(300):
        width, height = draw.randint(1, 40), draw.randint(1, 9)
        colour, channels = draw.choice([(0, 1), (2, 3), (4, 2), (6, 4)])
        rows = [
            bytes([draw.randrange(5)]) + draw.randbytes(width * channels) for _ in range(height)
        ]
        optional = [b"gAMA\0\0\x30\0", b"sBIT" + b"\5" * channels, b"tRNS" + bytes(2 * channels)]
        data = png(
            b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, colour, 0, 0, 0),
            *draw.sample(optional, draw.randrange(4)),
            b"IDAT" + zlib.compress(b"".join(rows), draw.randrange(10)),
            b"IEND",
        )
        assert b"tRNS" in data or plain_pixels(data).shape == (height, width, channels)
        np.testing.assert_array_equal(decode_in_python(data), decode_image(data))


def test_other_files_are_left_to_the_graphs_decoder():
    palette = encoded(noise().convert("P"))
    assert plain_pixels(palette) is None
    np.testing.assert_array_equal(decode_in_python(palette), decode_image(palette))
    with pytest.raises(tf.errors.InvalidArgumentError):
        decode_in_python(encoded(noise())[:-40])


def test_both_decoders_agree_on_the_png_suite(real_data):
    def outcome(decode, data):
        try:
            return decode(data).numpy().tolist()
        except tf.errors.InvalidArgumentError:
            return None

    files = [path.read_bytes() for path in sorted((real_data / "pngsuite").rglob("*.png"))]
    assert 3 < sum(plain_pixels(data) is not None for data in files) < len(files)
    for data in files:
        assert outcome(decode_in_python, data) == outcome(decode_image, data)
