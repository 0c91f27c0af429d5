"""Checks and decodes plain PNGs, several times as fast as TensorFlow and Pillow do.

A plain PNG is whole, has 8 or 16 bits a channel, and has no palette, transparent colour or
interlacing. Every other file, damaged or not, is for the graph's decoder to judge.
"""

import struct
from typing import Any

import imagecodecs
import numpy as np

_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}
_MAX_SIDE, _LAST_FILTER, _FULL_WINDOW = 65535, 4, 0x78
_SIGNATURE, _HEADER_END, _DEPTH_AT = b"\x89PNG\r\n\x1a\n", 33, 24


def is_sound(data: bytes, *, inflate: bool = True) -> bool:
    """Whether the file is plain. This proves that it decodes, since its filters cannot fail.

    Without `inflate` it shows only that the file is as it was written.
    """
    return (_rows if inflate else _deflated)(data) is not None


def plain_pixels(data: bytes) -> np.ndarray | None:
    """Uint8 `[H, W, C]` in the file's own channels, or None unless it is plain and of 8 bits."""
    rows = _rows(data) if data[_DEPTH_AT : _DEPTH_AT + 1] == b"\x08" else None
    if rows is None:
        return None
    # libpng inflates slowly, and heeds optional chunks. It gets the bare rows, only to unfilter.
    room = np.empty(len(rows) + len(rows) // 512 + 64, np.uint8).data  # spares the encoder a copy
    stream = imagecodecs.deflate_encode(rows, 0, out=room)
    file = b"".join([data[:_HEADER_END], *_chunk(b"IDAT", stream), *_chunk(b"IEND", b"")])
    return np.atleast_3d(imagecodecs.png_decode(file))


def _rows(data: bytes) -> bytes | None:
    """A plain file's inflated rows, each behind the number of its filter."""
    if (found := _deflated(data)) is None:
        return None
    pieces, height, row_bytes = found
    try:
        rows: Any = imagecodecs.deflate_decode(stream := b"".join(pieces), out=height * row_bytes)
    except (ValueError, imagecodecs.DeflateError):
        return None
    is_whole = len(rows) == height * row_bytes and stream[0] == _FULL_WINDOW
    return rows if is_whole and max(rows[::row_bytes]) <= _LAST_FILTER else None


def _deflated(data: bytes) -> tuple[list[memoryview], int, int] | None:
    """The pieces of a plain file's stream, how many rows it should hold, and the bytes of each."""
    try:
        (kind, header), *chunks, (last, _) = _chunks(data)
        width, height, depth, colour, *methods = struct.unpack(">IIBBBBB", header)
    except (ValueError, struct.error):
        return None
    # One run of IDAT, with only optional chunks (in lower case) around it.
    kinds = b"".join(b"D" if k == b"IDAT" else b" " if k[:1].islower() else b"?" for k, _ in chunks)
    if (
        (data[: len(_SIGNATURE)], kind, last) != (_SIGNATURE, b"IHDR", b"IEND")
        or set(kinds.strip()) != {ord("D")}
        or not all(name.isalpha() and name != b"tRNS" for name, _ in chunks)
        or (depth not in (8, 16) or colour not in _CHANNELS or any(methods))
        or not (0 < width <= _MAX_SIDE and 0 < height <= _MAX_SIDE)
    ):
        return None
    pieces = [body for name, body in chunks if name == b"IDAT"]
    return pieces, height, 1 + width * _CHANNELS[colour] * depth // 8


def _chunks(data: bytes) -> list[tuple[bytes, memoryview]]:
    view, at, chunks = memoryview(data), len(_SIGNATURE), []
    while at < len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        end = at + 8 + length
        if (imagecodecs.deflate_crc32(view[at + 4 : end]),) != struct.unpack_from(">I", data, end):
            raise ValueError("wrong checksum")
        chunks.append((name, view[at + 8 : end]))
        at = end + 4
    return chunks


def _chunk(name: bytes, body: Any) -> list[bytes]:
    checksum = imagecodecs.deflate_crc32(body, imagecodecs.deflate_crc32(name))
    return [struct.pack(">I", len(body)), name, body, struct.pack(">I", checksum)]
