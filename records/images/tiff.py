"""The pages of a TIFF file, and every bit and band of a page."""

from __future__ import annotations

import contextlib
import io
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ..errors import ShardsmithError
from .arrays import MAX_PIXELS
from .orientation import STEPS, TAG, upright

MAX_PAGES, MAX_BYTES = 10_000, 2**31
_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_NEAR = 4  # a smaller copy lies within so many pages of a larger one


class Page(NamedTuple):
    """Upright pixels `[H, W, bands]`, and whether they are grey or RGB with perhaps alpha last."""

    pixels: np.ndarray
    is_picture: bool


def is_tiff(data: bytes) -> bool:
    """Whether a file starts as a TIFF does."""
    return data.startswith(_SIGNATURES)


def pages_of(data: bytes, *, of_mask: bool = False, as_bands: bool = False) -> list[bytes]:
    """Each page of a TIFF as a file of its own; any other file is its own one page.

    Thumbnails and the lower levels of a pyramid are no pages. Where the file says that its pages
    are channels, as ImageJ's and OME's do, they become the bands of one.

    Args:
        of_mask: Channels are pages too, and values that a program saved as an array are kept,
            though the file says that 0 is white.
        as_bands: The pages of an array whose axes have no names are the bands of one.
    """
    if not is_tiff(data):
        return [data]
    with _opened(data) as file:
        if len(file.pages) > MAX_PAGES:
            raise ShardsmithError(f"has over {MAX_PAGES:,} pages, which is the limit; split it")
        # tifffile only logs that a page points to a next one that is not there.
        end = file.pages.next_page_offset or 0
        if data[end : end + file.tiff.offsetsize] != bytes(file.tiff.offsetsize):
            raise ValueError("its last pages are missing")
        stacks = [each for page in file.pages for each in (page, *(page.pages or ()))]
        is_array = file.is_imagej or file.is_ome or file.is_shaped
        if is_array:  # these say what their pages are
            stacks = [level for series in file.series for level in series.levels]
        as_numbers, first = of_mask and is_array, file.pages.first
        is_alone = len(file.pages) == len(stacks) == 1 and stacks[0].shape == first.shape[-3:]
        if is_alone and not (as_numbers and first.photometric == PHOTOMETRIC.MINISWHITE):
            return [data]
        stacks = [s for s in stacks if not (s.keyframe.is_reduced or s.keyframe.is_mask)] or stacks
        _check_size([stack.keyframe for stack in stacks], sum(stack.nbytes for stack in stacks))
        runs = [_frames(stack, of_mask, as_bands) for stack in stacks]
        return [
            _as_file(frame, stack.keyframe, as_numbers)
            for at, (stack, run) in enumerate(zip(stacks, runs, strict=True))
            if not any(_is_copy(run[0], near[0]) for near in runs[max(at - _NEAR, 0) : at + _NEAR])
            for frame in run
        ]


def bands_of(page: bytes) -> Page | None:
    """The values of a page, or None if they are indices, inks or bits, which Pillow reads."""
    with _opened(page) as file:
        tags = file.pages.first
        if tags.photometric not in _PLAIN or tags.bitspersample < 8:
            return None
        _check_size([tags], tags.nbytes)
        pixels = _rows_first(tags.asarray(), tags.axes)[0]
        colours = 3 if tags.photometric == PHOTOMETRIC.RGB else 1
        alpha = tags.extrasamples[0] if pixels.shape[2] == colours + 1 and tags.extrasamples else 0
        if pixels.dtype.kind == "u":
            full = 2**tags.bitspersample - 1
            if tags.photometric == PHOTOMETRIC.MINISWHITE:
                pixels[..., 0] = full - pixels[..., 0]
            if alpha == EXTRASAMPLE.ASSOCALPHA:  # the colours have been multiplied by it
                shares = np.maximum(pixels[..., -1:], 1).astype(np.float32) / full
                pixels[..., :-1] = np.rint(pixels[..., :-1] / shares).clip(0, full)
        return Page(upright(pixels, _orientation(tags)), bool(alpha) or pixels.shape[2] in (1, 3))


@contextlib.contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            yield file
    except ShardsmithError:
        raise
    except Exception as error:  # each codec has errors of its own
        raise ShardsmithError(f"is a damaged TIFF ({error}); replace it") from error


def _check_size(pages: list[Any], size: int) -> None:
    if size > MAX_BYTES or any(page.imagelength * page.imagewidth > MAX_PIXELS for page in pages):
        raise ShardsmithError(
            f"is over the limit of {MAX_PIXELS:,} pixels a page, or of 2 GiB once unpacked; shrink "
            "or tile it"
        )


def _orientation(tags: Any) -> int:
    value = tags.tags.valueof(TAG)
    return int(value) if value in STEPS else 1


def _frames(stack: Any, of_mask: bool, as_bands: bool) -> np.ndarray:
    """A run of like pages as `[pages, H, W, bands]`."""
    axes = stack.axes.replace("C", "Z") if of_mask or "S" in stack.axes else stack.axes
    if axes == "QYX":
        # Given `[H, W, bands]` and no hint, tifffile and scikit-image write each row as a page.
        pages, rows, columns = stack.shape
        is_rows = columns < rows == pages or 2 * columns <= min(pages, rows)
        axes = "YXS" if is_rows else "SYX" if as_bands else axes
    return _rows_first(stack.asarray(), axes)


def _rows_first(values: np.ndarray, axes: str) -> np.ndarray:
    """Values with tifffile's `axes` as `[pages, H, W, bands]`."""
    last = [axes.index(axis) for axis in "YXCS" if axis in axes]
    moved = np.moveaxis(values, last, range(-len(last), 0))
    height, width, *bands = moved.shape[-len(last) :]
    return moved.reshape(-1, height, width, math.prod(bands))


def _is_copy(frame: np.ndarray, other: np.ndarray) -> bool:
    """Whether a frame is `other` at a smaller size, though the file does not say so."""
    (height, width), step = frame.shape[:2], round(len(other) / len(frame))
    if height >= other.shape[0] or width >= other.shape[1] or frame.min() == frame.max():
        return False
    if np.array_equal(frame, other[::step, ::step]):
        return True
    size, box = (min(width, 256), min(height, 256)), PIL.Image.Resampling.BOX
    greys = (PIL.Image.fromarray(each.mean(2, np.float32)) for each in (frame, other))
    small, large = (np.asarray(grey.resize(size, box)).ravel() for grey in greys)
    return bool(np.ptp(small) and np.ptp(large) and np.corrcoef(small, large)[0, 1] > 0.85)


def _as_file(frame: np.ndarray, tags: Any, as_numbers: bool) -> bytes:
    """A TIFF of one page, whose values mean what `tags` say."""
    photometric, count, bits = tags.photometric, frame.shape[2], tags.bitspersample
    is_own = count == tags.samplesperpixel and frame.shape[1] == tags.imagewidth
    colormap = None
    if photometric == PHOTOMETRIC.YCBCR and tags.compression == tifffile.COMPRESSION.JPEG:
        photometric = PHOTOMETRIC.RGB  # as it has been decoded
    elif photometric == PHOTOMETRIC.MINISWHITE and (as_numbers or 8 < bits < 16):
        photometric, frame = PHOTOMETRIC.MINISBLACK, frame if as_numbers else 2**bits - 1 - frame
    elif photometric == PHOTOMETRIC.PALETTE:
        frame, count, bits = frame[..., :1].astype(np.uint8 if bits <= 8 else np.uint16), 1, 8
        colormap = np.zeros((3, 256**frame.itemsize), np.uint16)
        colormap[:, : tags.colormap.shape[1]] = tags.colormap
    extra = tags.extrasamples if is_own else [EXTRASAMPLE.UNSPECIFIED] * (count - 1)
    tifffile.imwrite(
        file := io.BytesIO(),
        frame if count > 1 else frame[..., 0],
        photometric=photometric if is_own else PHOTOMETRIC.MINISBLACK,
        planarconfig="contig" if count > 1 else None,
        extrasamples=extra if count > 1 else None,
        bitspersample=bits if 1 < bits < 8 else None,
        colormap=colormap,
        extratags=[(TAG, "H", 1, _orientation(tags), True)],
        metadata=None,
    )
    return file.getvalue()
