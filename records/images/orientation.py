"""Which way is up. The rule: a file's own EXIF tag decides, in any format, and nothing else does.

An image, a mask and an annotation all stand in the upright frame. `headers.orientation` is the
same rule in graph ops.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

import numpy as np
import PIL.Image

TAG = 0x0112
JPEG, PNG = b"\xff\xd8\xff", b"\x89PNG"
# For each orientation: whether to swap rows and columns, then flip the rows, and the columns.
STEPS = {
    1: (0, 0, 0),
    2: (0, 0, 1),
    3: (0, 1, 1),
    4: (0, 1, 0),
    5: (1, 0, 0),
    6: (1, 0, 1),
    7: (1, 1, 1),
    8: (1, 1, 0),
}
Picture = TypeVar("Picture", np.ndarray, PIL.Image.Image)

_SHORT, _LONG = 3, 4
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_SCAN, _APP1 = b"\xda", b"\xe1"
# Some tools put the chunk after the pixels. The graph finds it by a search, and so does this.
_BLOCK = rb"(?=(Exif\0\0)?(II\*\0|MM\0\*))"
_CHUNKS = {
    b"eXIf": re.compile(rb"eXIf" + _BLOCK),
    b"EXIF": re.compile(rb"EXIF.{4}" + _BLOCK, re.DOTALL),
}


def orientation_of(data: bytes) -> int:
    """The orientation of a JPEG, PNG or WebP file, 1 to 8. It is 1 for any other bytes."""
    if data.startswith(JPEG):
        blocks = (body for kind, body in jpeg_segments(data) if kind == _APP1)
        return in_exif(bytes(next((body for body in blocks if body[:6] == b"Exif\0\0"), b"")))
    name = b"eXIf" if data.startswith(PNG) else b"EXIF" if data[8:12] == b"WEBP" else None
    data = _without_pixels(data) if name == b"eXIf" else data
    found = _CHUNKS[name].search(data) if name and name in data else None
    return in_exif(data[found.end() : found.end() + 65535]) if found else 1


def _without_pixels(png: bytes) -> bytes:
    """Searching them would cost a third as much as inflating them."""
    start = end = png.find(b"IDAT") - 4
    while start > 0 and png[end + 4 : end + 8] == b"IDAT":
        end += 12 + int.from_bytes(png[end : end + 4])
    return png[:start] + png[end:] if 0 < start < end <= len(png) else png


def in_exif(block: bytes) -> int:
    """The orientation in an EXIF block's first directory; 1 if it is absent or broken."""
    tiff, found = block.removeprefix(b"Exif\0\0"), 1
    if order := {b"II*\0": "<", b"MM\0*": ">"}.get(tiff[:4]):
        with suppress(struct.error):
            (start,) = struct.unpack_from(f"{order}I", tiff, 4)
            for index in range(*struct.unpack_from(f"{order}H", tiff, start)):
                entry = struct.unpack_from(f"{order}HHI4s", tiff, start + 2 + 12 * index)
                tag, kind, _, raw = entry
                if tag == TAG and kind in (_SHORT, _LONG):
                    (value,) = struct.unpack_from(order + "HI"[kind - _SHORT], raw)
                    found = max(found, value) if value in STEPS else found
    return found


def jpeg_segments(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """The marker and body of each segment before the pixels. A library would double the cost."""
    at = 2
    while (segment := _SEGMENT.search(data, at)) and segment[1] != _SCAN:
        at = segment.end() + max(int.from_bytes(segment[2]) - 2, 0)
        yield segment[1], memoryview(data)[segment.end() : at]


def upright(picture: Picture, orientation: int) -> Picture:
    """Stored pixels, with rows first, as a viewer shows them."""
    swaps, flips_rows, flips_columns = STEPS[orientation]
    if isinstance(picture, np.ndarray):
        rows = picture.swapaxes(0, 1) if swaps else picture
        return np.ascontiguousarray(rows[:: 1 - 2 * flips_rows, :: 1 - 2 * flips_columns])
    turns = PIL.Image.Transpose
    methods = turns.TRANSPOSE, turns.FLIP_TOP_BOTTOM, turns.FLIP_LEFT_RIGHT
    for method, is_needed in zip(methods, STEPS[orientation], strict=True):
        picture = picture.transpose(method) if is_needed else picture
    return picture


def loaded_upright(image: PIL.Image.Image) -> PIL.Image.Image:
    """An image that Pillow has opened, as a viewer shows it."""
    if image.format == "TIFF":  # Pillow turns it as it loads, by XMP if it has no tag
        image.info.pop("xmp", None)
    image.load()
    block = image.info.get("exif")
    return upright(image, in_exif(block)) if isinstance(block, bytes) else image


def upright_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """A stored height and width, as a viewer shows them."""
    return (size[1], size[0]) if STEPS[orientation][0] else size


def upright_bounds(
    bounds: tuple[float, float, float, float], orientation: int
) -> tuple[float, float, float, float]:
    """A box on the stored pixels, as xmin, ymin, xmax, ymax in 0..1, on the upright ones."""
    (xmin, ymin, xmax, ymax), (swaps, flips_rows, flips_columns) = bounds, STEPS[orientation]
    if swaps:
        xmin, ymin, xmax, ymax = ymin, xmin, ymax, xmax
    if flips_rows:
        ymin, ymax = 1 - ymax, 1 - ymin
    if flips_columns:
        xmin, xmax = 1 - xmax, 1 - xmin
    return xmin, ymin, xmax, ymax
