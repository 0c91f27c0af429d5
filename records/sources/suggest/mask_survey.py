"""Sums up each mask in a few facts, from which `mask_values` guesses what their values mean."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ...errors import ShardsmithError
from ...targets import mask_edges as edges
from ...targets.classes import Color
from ...targets.example import Example
from ...targets.mask_colors import BLACK
from ...targets.mask_files import MaskIds, read_mask_alone


class Look(NamedTuple):
    """What one mask holds. `colors` leaves out the shades of smoothed edges.

    `white_share` is that of 255 among the pixels that are not 0, to a tenth. `has_like_areas` says
    that several values cover about as much as each other, on a larger ground.
    """

    form: str
    values: frozenset[int]
    colors: frozenset[Color]
    palette: frozenset[tuple[int, Color]]
    is_blank: bool
    is_black_and_white: bool
    is_specked: bool
    is_soft: bool
    is_smoothed: bool
    has_separate_objects: bool
    has_like_areas: bool
    white_share: float

    @classmethod
    def of(cls, mask: MaskIds) -> "Look":
        shown, soft, is_white, specked = edges.as_shown(mask), False, False, False
        if shown is not None and max(shown.counts) > 1:
            soft, is_white = edges.is_soft(shown), edges.white_pixels(shown) is not None
            specked = not is_white and edges.is_specked(shown)
        values = frozenset({0, 255} if soft else () if mask.form == "color" else mask.counts)
        colors = frozenset(map(mask.color_of, edges.areas_of(mask)))
        palette = frozenset(mask.colors.items() if mask.form == "palette" else ())
        objects = [] if soft else sorted(mask.counts.keys() - {0, 255})
        apart = [edges.stands_apart(mask, value) for value in objects[:: len(objects) // 5 + 1]]
        is_blank = colors == {BLACK} and not any(values)
        marked = mask.ids.size - mask.counts.get(0, 0)
        share = 1 if is_white else round(mask.counts.get(255, 0) / max(marked, 1), 1)
        ground, *areas = sorted(mask.counts.values(), reverse=True)
        are_alike = len(areas) > 2 and areas[0] <= min(3 * areas[len(areas) // 2], ground / 3)
        facts = specked, soft, len(colors) < len(mask.counts), 2 * sum(apart) > len(apart)
        return cls(mask.form, values, colors, palette, is_blank, is_white, *facts, are_alike, share)


def survey(examples: Sequence[Example]) -> list[Look]:
    """The looks of the examples' masks. A bad one is passed over, and reported when converted."""
    with ThreadPoolExecutor(8) as pool:  # whatever the cores, as a bucket's reads mostly wait
        return list(filter(None, pool.map(_look_of, examples)))


def _look_of(example: Example) -> Look | None:
    try:
        return Look.of(read_mask_alone(example))
    except ShardsmithError:
        return None
