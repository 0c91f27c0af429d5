"""Tells the areas of a mask from the shades that smoothing or compression left along its edges."""

import itertools
from collections.abc import Collection

import numpy as np

from .mask_files import DIMMEST_WHITE, NOISE, RINGING, MaskIds

_WIDEST_EDGE, _DARK, _SPECK_PIXELS = 6, 32, 8
# Among so few colours, one that is no mix of two areas is a thin class, such as a lane marking.
_FEW_COLORS = 32


def is_soft(mask: MaskIds) -> bool:
    """Whether it is black and white, but for greys that compression or resizing left."""
    counts = mask.counts
    bright = [value for value in counts if value > 127]
    if mask.form in ("lossy", "color") or len(bright) < 2 or max(bright) > 255 or len(counts) < 4:
        return mask.form == "lossy"
    white = max(bright, key=counts.__getitem__)
    greys = mask.ids.size - counts.get(0, 0) - counts[white]
    if greys * 2 >= mask.ids.size:
        return False
    # Wide or enlarged edges look solid, but they spread over many levels that white outweighs.
    most = max(count for value, count in counts.items() if value not in (0, white))
    if len(counts) > 24 and 4 * most < min(greys, counts[white]):
        return True
    solid = _solid_counts(mask)
    return bool((solid[1:].sum() - solid[white]) * 3 < greys)


def areas_of(mask: MaskIds) -> set[int]:
    """The values that fill areas, if the mask has smoothed edges; otherwise all of its values.

    A picture that is mostly not flat, such as a photo, has none.
    """
    if len(mask.counts) < 5:
        return set(mask.counts)
    solid = _solid_counts(mask, reach=2)
    areas = {value for value, count in mask.counts.items() if solid[value] >= 4 + count / 5}
    if mask.colors and areas and len(mask.counts) <= _FEW_COLORS:
        colors = np.array([mask.colors[value] for value in areas])
        lines = (value for value, count in mask.counts.items() if count > _SPECK_PIXELS)
        areas |= {value for value in lines if not _is_blend(mask.colors[value], colors)}
    if len(mask.counts) <= 2 * len(areas):
        return set(mask.counts)
    return areas if 2 * sum(mask.counts[value] for value in areas) > mask.ids.size else set()


def _is_blend(color: tuple[int, ...], areas: np.ndarray) -> bool:
    """Whether a colour is nearly a mix of two of the colours `[N, 3]`."""
    shares = np.linspace(0, 1, 33)[:, None, None, None]
    mixes = shares * areas[:, None] + (1 - shares) * areas
    return bool(np.abs(mixes - color).max(-1).min() <= 2 * NOISE)


def as_shown(mask: MaskIds) -> MaskIds | None:
    """The grey levels that a viewer shows. None if it is in colour, but for tinted specks."""
    tints = {v: tint for v, c in mask.colors.items() if (tint := max(c) - min(c)) > 2 * NOISE}
    if tints and (max(tints.values()) > RINGING or not are_specks(mask, tints)):
        return None
    levels = {value: max(color) for value, color in mask.colors.items()}
    return mask.renumbered(levels) if levels else mask


def white_pixels(shown: MaskIds) -> np.ndarray | None:
    """Where a black and white mask is white. None if it holds a third shade, or a dark one."""
    top = max(shown.counts)
    if top > 1 and not is_soft(shown):
        others = [value for value in shown.counts if 0 < value < top - NOISE]
        is_white = DIMMEST_WHITE <= top <= 255 or top == 2**16 - 1
        are_few = 20 * sum(shown.counts[value] for value in others) <= np.count_nonzero(shown.ids)
        if not (is_white and are_few) or (others and _solid_counts(shown)[others].any()):
            return None
    return shown.ids > top // 2


def has_two_whites(shown: MaskIds) -> bool:
    """Whether, beside its white, it has more than a speck of 1, or an area of a dimmer white.

    Each is the white of other masks, so here it can be neither black nor white. A mask of many
    values is not judged, since compression and smoothing leave these too.
    """
    counts, top = shown.counts, max(shown.counts)
    if not 2 < len(counts) < 5 or is_soft(shown):
        return False
    dimmer = [value for value in counts if DIMMEST_WHITE <= value < top - NOISE]
    return bool(counts.get(1, 0) + _solid_counts(shown)[dimmer].sum() > _SPECK_PIXELS)


def are_specks(mask: MaskIds, values: Collection[int]) -> bool:
    """Whether the values, each dark or on a few pixels, cover next to nothing of a bright mask."""
    is_dark = {value: max(mask.color_of(value)) < _DARK for value in mask.counts}
    are_slight = all(is_dark[value] or mask.counts[value] <= _SPECK_PIXELS for value in values)
    covered = sum(mask.counts[value] for value in values)
    return are_slight and 200 * covered <= mask.ids.size and not all(is_dark.values())


def is_specked(shown: MaskIds) -> bool:
    """Whether it is black and white but for specks, and for levels from 2 that look black."""
    greys = [value for value in shown.counts if value == 1 or NOISE < value < DIMMEST_WHITE]
    return max(shown.counts) <= 255 and are_specks(shown, greys)


def sharpened(mask: MaskIds, known: Collection[int]) -> MaskIds | None:
    """The mask with only the `known` values. None if other values fill more than thin edges.

    Each other pixel joins a known value that it nearly equals, or else the likest one beside it.
    """
    looks = np.zeros((max(mask.counts) + 1, 3), np.int32)
    looks[list(mask.counts)] = [mask.color_of(value) for value in mask.counts]
    is_known, same = np.isin(np.arange(len(looks)), list(known)), np.arange(len(looks))
    for value in known:
        same[~is_known & (np.abs(looks - looks[value]).max(1) <= NOISE)] = value
    ids, (height, width) = same[mask.ids], mask.ids.shape
    rows, columns = np.nonzero(~is_known[ids])
    for _ in range(_WIDEST_EDGE):
        own, best = mask.ids[rows, columns], ids[rows, columns]
        least = np.full(len(rows), np.inf)
        for down, right in itertools.product((-2, -1, 0, 1, 2), repeat=2):
            other = ids[(rows + down).clip(0, height - 1), (columns + right).clip(0, width - 1)]
            distance = np.where(is_known[other], np.abs(looks[other] - looks[own]).sum(1), np.inf)
            best, least = np.where(distance < least, other, best), np.minimum(distance, least)
        ids[rows, columns] = best
        rows, columns = rows[np.isinf(least)], columns[np.isinf(least)]
    return None if len(rows) else MaskIds.of(ids)


def stands_apart(mask: MaskIds, value: int) -> bool:
    """Whether the value's pixels lie in one piece, with the ground along most of its sides."""
    ids, inside = mask.ids, mask.ids == value
    if any((np.diff(np.flatnonzero(inside.any(axis))) > 1).any() for axis in (0, 1)):
        return False
    beside = np.r_[ids[:, 1:][inside[:, :-1]], ids[:, :-1][inside[:, 1:]]]
    beside = beside[beside != value]
    return bool(2 * np.isin(beside, (0, 255)).sum() > len(beside))


def _solid_counts(mask: MaskIds, reach: int = 1) -> np.ndarray:
    """By value, the pixels that equal those above and to the left, as pixels of an edge do not."""
    ids, inner = mask.ids, mask.ids[reach:, reach:]
    solid = inner[(inner == ids[:-reach, reach:]) & (inner == ids[reach:, :-reach])]
    return np.bincount(solid, minlength=max(mask.counts) + 1)
