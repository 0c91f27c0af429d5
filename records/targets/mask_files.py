"""Reads a mask file's values or colours. What they mean is for `mask_rules` to say."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import PIL.Image

from ..errors import ShardsmithError
from ..images.checking import CheckedImage, check_size, opened, to_png
from ..images.orientation import loaded_upright, orientation_of, upright, upright_size
from ..images.png import plain_pixels
from ..images.tiff import is_tiff, pages_of
from .classes import MAX_ID, Color
from .example import Blob, Example, read_blob

SAVE_AGAIN = "export it again from its source as a PNG of class ids"
_NPY = b"\x93NUMPY"
# How far lossy compression moves a level, in a flat area and at an edge.
NOISE, RINGING = 8, 48
DIMMEST_WHITE = 192

CheckSize = Callable[[tuple[int, int]], object]


class MaskIds(NamedTuple):
    """Uint8 or uint16 ids `[H, W]`, and the number of pixels of each.

    In the form "color" the ids are this file's own, and only `colors` tells what they mean. In
    "rgb" the channels were equal. `png` is the file itself, if it can be stored as it is.
    """

    ids: np.ndarray
    counts: dict[int, int]
    form: Literal["grey", "bit", "palette", "rgb", "color", "lossy", "array"] = "grey"
    colors: Mapping[int, Color] = {}
    png: bytes | None = None

    @classmethod
    def of(cls, ids: np.ndarray) -> MaskIds:
        if ids.dtype != np.uint8:
            ids = ids.astype(np.uint16 if ids.max() > 255 else np.uint8)
        counts = _histogram(ids.ravel()) if ids.dtype == np.uint8 else np.bincount(ids.ravel())
        (values,) = counts.nonzero()
        return cls(ids, dict(zip(values.tolist(), counts[values].tolist(), strict=True)))

    def color_of(self, value: int) -> Color:
        """How a value looks in an image viewer."""
        level = 255 * value if self.form == "bit" else value
        return self.colors.get(value, (level, level, level))

    def renumbered(self, new_ids: Mapping[int, int]) -> MaskIds:
        """With the ids in `new_ids` replaced."""
        table = np.arange(max(self.counts) + 1, dtype=np.uint16)
        table[list(self.counts)] = [new_ids.get(value, value) for value in self.counts]
        return MaskIds.of(table[self.ids])

    def scaled(self, size: tuple[int, int]) -> MaskIds:
        """At this height and width, each pixel with the id of the nearest."""
        if size == self.ids.shape:
            return self
        image = PIL.Image.fromarray(self.ids).resize(size[::-1], PIL.Image.Resampling.NEAREST)
        return MaskIds.of(np.asarray(image))._replace(form=self.form, colors=self.colors)

    def encoded(self) -> bytes:
        return self.png or to_png(PIL.Image.fromarray(self.ids))


def _histogram(values: np.ndarray) -> np.ndarray:
    """Counted as four channels: along a run of one id, each count would wait for the one before."""
    lanes = PIL.Image.frombuffer("RGBA", (len(values) // 4, 1), values, "raw", "RGBA", 0, 1)
    rest = np.bincount(values[4 * lanes.width :], minlength=256)
    return np.reshape(lanes.histogram(), (4, 256)).sum(0) + rest


def read_mask(data: bytes, check: CheckSize = lambda size: None) -> MaskIds:
    """The upright content of an image or `.npy` file. `check` may refuse its size beforehand."""
    return _read_page(mask_pages(data, 1)[0] if is_tiff(data) else data, check)


def _read_page(data: bytes, check: CheckSize) -> MaskIds:
    """As `read_mask`, for a file that is known to have one page."""
    if data.startswith(_NPY):
        return mask_of_array(_array_in(data), check)
    with opened(data) as file:
        orientation = orientation_of(data)
        check(upright_size((file.height, file.width), orientation))
        if _is_lossy(file, data):
            return _from_lossy(loaded_upright(file), file.format)
        depth = data[24] if file.format == "PNG" else 8
        is_plain = file.format == "PNG" and depth >= 8 and "transparency" not in file.info
        is_plain = is_plain and orientation == 1
        if is_plain and file.mode == "L" and (pixels := plain_pixels(data)) is not None:
            return MaskIds.of(pixels[..., 0])._replace(png=data)
        if file.format == "PNG":
            PIL.Image.open(io.BytesIO(data)).verify()  # decoding alone ignores the checksums
        image = loaded_upright(file)
        if depth == 16 and not image.mode.startswith("I"):
            raise ShardsmithError(f"has several channels of 16 bits; {SAVE_AGAIN}")
        if len(image.getbands()) > 1:
            return _from_channels(np.asarray(image.convert("RGBA")))
        ids = np.asarray(image)
        if image.mode == "1":
            return MaskIds.of((ids.view(np.uint8) > 0).astype(np.uint8))._replace(form="bit")
        if image.mode == "L" and depth < 8:
            ids = ids // (255 // (2**depth - 1))  # Pillow stretches these to 0..255
        mask = _from_numbers(ids)
        if image.mode == "P":
            levels = iter(image.getpalette() or [])
            colors = enumerate(zip(levels, levels, levels, strict=True))
            return mask._replace(
                form="palette", colors={i: c for i, c in colors if i in mask.counts}
            )
        return mask._replace(png=data) if is_plain else mask


def mask_pages(data: bytes, count: int | None = None) -> list[bytes]:
    """Each page of a TIFF, or of an array `[pages, H, W]`, as a file. `count` is the image's."""
    if data.startswith(_NPY) and (values := _array_in(data).squeeze()).ndim == 3:
        pages = [_as_npy(page) for page in values]
    else:
        pages = pages_of(data, of_mask=True)
    if count not in (None, len(pages)):
        raise ShardsmithError(
            f"has {len(pages):,} page{'s' * (len(pages) > 1)}, and the image has {count:,}; give "
            "each page of the image a page of the mask"
        )
    return pages


class TurnedMask(NamedTuple):
    """A `Blob` for a mask that was drawn on an image's stored pixels, and must turn with them."""

    stored: Blob
    orientation: int
    version: str = ""
    block: str = ""

    @property
    def path(self) -> str:
        return self.stored.path

    @property
    def size(self) -> int:
        return self.stored.size

    def read(self) -> bytes:
        with opened(self.stored.read()) as image:
            image.load()
            image.info.pop("exif", None)
            return to_png(upright(image, self.orientation))


def read_mask_for(blob: Blob, image: CheckedImage) -> MaskIds:
    """An image's mask, which must have the image's size or be a scaled copy of it."""
    return read_mask(read_blob(blob), lambda s: _fits(s, image.size) or image.require_size(s))


def _fits(mask: Sequence[int], image: Sequence[int]) -> bool:
    """Whether the proportions agree to a pixel and to 1%, at a scale of at most 16 either way."""
    gap, scale = abs(mask[0] * image[1] - mask[1] * image[0]), mask[0] / image[0]
    return gap <= min(max(*mask, *image), mask[0] * image[1] / 100) and 1 / 16 <= scale <= 16


def read_mask_alone(example: Example) -> MaskIds:
    """An example's mask, or some of its pages one below the other, for a guess at their values.

    The image is opened only to refuse a huge mask of another size.
    """

    def check(size: tuple[int, int]) -> None:
        if size[0] * size[1] > 2**24 and example.image:
            with opened(read_blob(example.image)) as image:
                if not _fits(sorted(size), sorted(image.size)):
                    raise ShardsmithError("is not of its image's size")

    assert example.mask is not None
    first, *rest = (_read_page(page, check) for page in mask_pages(read_blob(example.mask)))
    if not rest:
        return first
    # Pages often start blank. Those that bring a new value show all that there are.
    shown, seen = [first], set(map(first.color_of, first.counts))
    for page in rest:
        if page.ids.shape[1] == first.ids.shape[1] and not seen.issuperset(
            colors := set(map(page.color_of, page.counts))
        ):
            shown.append(page)
            seen |= colors
    if any(page.form == "color" for page in shown):
        return _from_channels(np.vstack([_as_rgba(page) for page in shown]))
    palette = {value: color for page in shown for value, color in page.colors.items()}
    return MaskIds.of(np.vstack([p.ids for p in shown]))._replace(form=first.form, colors=palette)


def _as_rgba(mask: MaskIds) -> np.ndarray:
    colors = [(*mask.color_of(value), 255) for value in range(max(mask.counts) + 1)]
    return np.array(colors, np.uint8)[mask.ids]


def _from_numbers(ids: np.ndarray) -> MaskIds:
    if ids.dtype != np.uint8 and not ((ids >= 0) & (ids <= MAX_ID) & (ids % 1 == 0)).all():
        raise ShardsmithError(f"has values that are not ids from 0 to {MAX_ID}; {SAVE_AGAIN}")
    return MaskIds.of(ids)


def _array_in(data: bytes) -> np.ndarray:
    stream, npy = io.BytesIO(data), np.lib.format
    try:
        is_first = npy.read_magic(stream)[0] == 1
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(stream)
        # Not `np.load`, which would allocate whatever size the header claims.
        values = np.frombuffer(data, dtype, offset=stream.tell())
        return values.reshape(shape, order="F" if is_fortran else "C")
    except ValueError as error:
        raise ShardsmithError(f"is no whole array of numbers ({error}); save it again") from error


def _as_npy(values: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def mask_of_array(values: np.ndarray, check: CheckSize = lambda size: None) -> MaskIds:
    """The mask that an array of ids is. Raises `ShardsmithError` for any other array."""
    ids = values if values.ndim == 2 else values.squeeze()
    if ids.ndim != 2 or values.dtype.kind not in "biuf" or not ids.size:
        raise ShardsmithError(
            f"is {values.dtype} of shape {values.shape}; save one class id for each pixel, as "
            "[height, width]"
        )
    check_size(*ids.shape)
    check((ids.shape[0], ids.shape[1]))
    return _from_numbers(np.ascontiguousarray(ids, np.float32))._replace(form="array")


def _is_lossy(image: PIL.Image.Image, data: bytes) -> bool:
    return (
        image.format in ("JPEG", "MPO", "AVIF")
        or (image.format == "WEBP" and b"VP8L" not in data)
        or "jpeg" in str(image.info.get("compression"))
    )


def _from_lossy(image: PIL.Image.Image, kind: str | None) -> MaskIds:
    """Only white on black survives such a file: ids such as 0 and 1 are lost in its noise."""
    bands = np.array(image.convert("RGB").split())  # far quicker to compare than a last axis
    levels = bands.max(0).astype(np.int16)
    brightest_grey = max(int(levels.max()) - RINGING, DIMMEST_WHITE - 2 * NOISE)
    is_grey = (levels > RINGING) & (levels < brightest_grey)
    corners = levels[2:, 2:], levels[:-2, :-2], levels[2:, :-2], levels[:-2, 2:]
    is_flat = np.all([np.abs(each - levels[1:-1, 1:-1]) <= NOISE for each in corners], 0)
    if (
        (levels - bands.min(0) > RINGING).any()
        or np.count_nonzero(is_flat & is_grey[1:-1, 1:-1]) * 4 > np.count_nonzero(is_grey) + 16
        or 0 < levels.max() < 128
    ):
        raise ShardsmithError(
            f"is a lossy {kind} that is not just black and white, so its values are not "
            f"exact; {SAVE_AGAIN}"
        )
    return MaskIds.of(levels)._replace(form="lossy")


def _from_channels(rgba: np.ndarray) -> MaskIds:
    flat = np.ascontiguousarray(rgba).view("<u4").ravel() & 0xFFFFFF
    alpha = rgba[..., 3].ravel()
    if alpha.min() < max(alpha.max(), 1):  # a transparent ground becomes black, and black ink white
        is_one_color = flat.min() == flat.max()
        is_drawn = alpha > (alpha.max() // 2 if is_one_color else 0)
        if is_one_color or is_drawn.any():
            flat = (flat if flat[is_drawn].any() else np.uint32(0xFFFFFF)) * is_drawn
    # Masks are made of long runs, so look up one colour a run.
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    values, which = np.unique(flat[starts], return_inverse=True)
    if len(values) > MAX_ID:
        raise ShardsmithError(f"has {len(values):,} colours, as a photo does; {SAVE_AGAIN}")
    colors = [(value & 255, value >> 8 & 255, value >> 16) for value in values.tolist()]
    if all(red == green == blue for red, green, blue in colors):
        return MaskIds.of(flat.astype(np.uint8).reshape(rgba.shape[:2]))._replace(form="rgb")
    ids = np.repeat(which.astype(np.uint16), np.diff(starts, append=flat.size))
    mask = MaskIds.of(ids.reshape(rgba.shape[:2]))
    return mask._replace(form="color", colors=dict(enumerate(colors)))
