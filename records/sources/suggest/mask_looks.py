"""Tells masks from photographs, by their names and by their looks."""

import functools
import io
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import PIL.Image

from ...errors import ShardsmithError
from ..files.file import MEBIBYTE, File
from .patterns import grouped, unwrapper
from .words import means_images, means_masks, mentions_masks, without_split, words

_MAX_BYTES, _MAX_PIXELS, _GLANCE = 64 * MEBIBYTE, 2**26, (128, 128)
_MASK_COLORS, _FLAT_SHARE, _SERIES, _RARE = 16, 0.9, 8, 10
_NUMBERED = re.compile(r"[^\W_]*\d[^\W_]*")


def find_masks(files: list[File]) -> list[File]:
    """The files that their folder, their name or their looks mark as masks."""
    arrays = [file for file in files if file.path.endswith(".npy")]
    if arrays and not look_like_masks(arrays):  # they hold depths or features
        files = [file for file in files if file.extension != "npy"]
    folders = Counter(file.folder for file in files)
    own = unwrapper(folders, 0.9)
    inner = {folder for folder in folders if _holds_masks(own(folder))}
    outer = {folder for folder in folders if any(map(means_masks, own(folder)))}  # masks/img/
    by_name = any(mentions_masks(file.stem) for file in files[:100] + files[-100:])
    named = [file for file in files if by_name and mentions_masks(file.stem)]
    if len(named) * _RARE < len(files):  # `matte_black_tap.jpg`, among many, is a photo
        named = [file for file in named if file.extension not in ("jpg", "jpeg")]
    few: list[File] = []
    for masks in (
        [file for file in files if inner and file.folder in inner],
        [file for file in files if outer and file.folder in outer],
        named,
    ):
        if _RARE * len(few) < len(masks) < len(files) and _are_masks(masks, files):
            few = masks
        if len(few) * _RARE >= len(files):
            return few
    # A few may be figures, beside a dataset whose masks are named otherwise.
    flat = _by_looks(files)
    return flat if _RARE * len(few) < len(flat) else few


def look_like_masks(files: Sequence[File]) -> bool:
    """Whether, in most of a sample, a few colours cover nearly all of the picture."""
    sample = [look for look in map(_look, files[:: len(files) // 5 + 1]) if look]
    return sum(is_flat for is_flat, _ in sample) * 2 > len(sample)


def size_of(file: File) -> tuple[int, int] | None:
    """A picture's width and height; None if it cannot be opened."""
    return look[1] if (look := _look(file)) else None


def glance(file: File) -> np.ndarray | None:
    """The pixels that a mask of one thing on black covers, as bool `[128, 128]`; else None."""
    if (image := _opened(file)) is None:
        return None
    image = image.resize(_GLANCE, PIL.Image.Resampling.NEAREST)
    levels = np.asarray(image.convert("RGB") if len(image.getbands()) > 1 else image)
    levels = levels.max(axis=2) if levels.ndim == 3 else levels
    top = int(levels.max())
    is_between = (levels > top // 8) & (levels < top - top // 8)
    return None if is_between.mean() > 0.05 else levels > top // 2


def _are_masks(masks: list[File], files: list[File]) -> bool:
    """Whether files that are named as masks are masks. Photos in a folder `target` are a class.

    Those that do not look it, as damaged ones do not, count if they are named after other images,
    or if folders such as `images` hold enough for them.
    """
    if look_like_masks(masks):
        return True
    others, first = {*files} - {*masks}, masks[0]
    is_plain = any(map(means_masks, first.folders)) or mentions_masks(first.stem)
    is_beside = sum(any(map(means_images, file.folders)) for file in others) * 4 > len(masks)
    return is_plain and (is_beside or first.stem.rpartition("_")[0] in {f.stem for f in others})


def _by_looks(files: list[File]) -> list[File]:
    """Series of flat pictures that are named after photos of their own size."""
    stems = [file.stem for file in files]
    first = dict(zip(reversed(stems), reversed(files), strict=True))
    last = dict(zip(stems, files, strict=True))

    def namesakes(file: File) -> list[File]:
        shorter = (file.stem[: cut.start()] for cut in re.finditer(r"[-_. ]", file.stem))
        found = [first[file.stem], last[file.stem], *filter(None, map(first.get, shorter))]
        return [other for other in found if other != file]

    sample = files[:: len(files) // 500 + 1 | 1]  # an odd step, since series alternate
    if sum(bool(namesakes(file)) for file in sample) * 4 < len(sample):
        return []

    def series(file: File) -> tuple[str, str, str]:
        folder = without_split(_NUMBERED.sub("", file.folder.rpartition("/")[2]))
        return folder, re.sub(r"^.*\d|^[^\W_]+", "", file.stem), file.extension

    masks = []
    for each in sorted(grouped(files, series), key=len, reverse=True)[:_SERIES]:
        pairs = [(file, namesakes(file)) for file in each[:: len(each) // 3 + 1]]
        if all(any(_is_mask_of(file, other) for other in others) for file, others in pairs):
            masks += each
    return sorted(masks)


def _is_mask_of(mask: File, image: File) -> bool:
    one, other = _look(mask), _look(image)
    return bool(one and other and one[0] and not other[0] and one[1] == other[1])


@functools.lru_cache(maxsize=128)
def _look(file: File) -> tuple[bool, tuple[int, int]] | None:
    """Whether a few colours cover nearly all of a picture, and its size."""
    if (image := _opened(file)) is None:
        return None
    small = image.resize(_GLANCE, PIL.Image.Resampling.NEAREST) if image.width > 128 else image
    pixels = np.asarray(small).reshape(small.width * small.height, -1)
    if image.format == "JPEG":  # whose noise blurs the levels, and leaves only black and white
        levels = pixels.max(axis=1)
        return bool(((levels < 16) | (levels > 239)).mean() > _FLAT_SHARE), image.size
    counts = np.sort(np.unique(pixels, axis=0, return_counts=True)[1])
    is_flat = counts[-_MASK_COLORS:].sum() > _FLAT_SHARE * len(pixels)
    if is_flat or pixels.shape[1] != 1:
        return bool(is_flat), image.size
    # Numbered objects have many values, in runs.
    return bool((pixels[1:] == pixels[:-1]).mean() > 0.75), image.size


def _opened(file: File) -> PIL.Image.Image | None:
    """None for a file that is too large for a glance, or bad, which converting it will report."""
    try:
        data = file.read() if file.size <= _MAX_BYTES else b""
    except ShardsmithError:
        return None
    try:
        if file.extension == "npy":
            ids = np.load(io.BytesIO(data)).squeeze()
            if ids.ndim == 3 and len(ids) < min(ids.shape[1:]):  # the pages of a stack
                ids = ids.max(0)
            is_ids = ids.ndim == 2 and not (ids.astype(float) % 1).any()
            return PIL.Image.fromarray(ids.astype(np.int32)) if is_ids else None
        image = PIL.Image.open(io.BytesIO(data))
        return image if image.width * image.height <= _MAX_PIXELS and image.load() else None
    except Exception:  # decoders raise errors of every kind
        return None


def _holds_masks(parts: list[str]) -> bool:
    """The innermost folder with a telling name decides: `seg_train/images` holds images."""
    for part in reversed(parts):
        if means_images(part):
            return any(map(means_masks, parts)) and words(part) in [("rgb",), ("raw",)]
        if mentions_masks(part):
            return True
    return False
