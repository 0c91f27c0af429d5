"""Sums up each mask in a few facts, from which `mask_values` guesses what their values mean."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ...errors import ShardsmithError
from ...targets.classes import Color
from ...targets.example import Example
from ...targets.mask_colors import BLACK
from ...targets.mask_edges import areas_of, as_shown, is_soft, stands_apart, white_pixels
from ...targets.mask_files import MaskIds, read_mask_alone


class Look(NamedTuple):
    """What one mask holds. `colors` leaves out the shades of smoothed edges."""

    form: str
    values: frozenset[int]
    colors: frozenset[Color]
    palette: frozenset[tuple[int, Color]]
    is_blank: bool
    is_black_and_white: bool
    is_soft: bool
    is_smoothed: bool
    has_separate_objects: bool

    @classmethod
    def of(cls, mask: MaskIds) -> "Look":
        shown = as_shown(mask)
        soft = shown is not None and is_soft(shown)
        is_white = shown is not None and max(shown.counts) > 1 and white_pixels(shown) is not None
        values = frozenset({0, 255} if soft else () if mask.form == "color" else mask.counts)
        colors = frozenset(map(mask.color_of, areas_of(mask)))
        palette = frozenset(mask.colors.items() if mask.form == "palette" else ())
        objects = sorted(values - {0, 255})
        apart = [stands_apart(mask, value) for value in objects[:: len(objects) // 5 + 1]]
        is_blank = colors == {BLACK} and not any(values)
        facts = is_white, soft, len(colors) < len(mask.counts), 2 * sum(apart) > len(apart)
        return cls(mask.form, values, colors, palette, is_blank, *facts)


def survey(examples: Sequence[Example]) -> list[Look]:
    """The looks of the examples' masks. A bad one is passed over, and reported when converted."""
    with ThreadPoolExecutor(8) as pool:  # whatever the cores, as a bucket's reads mostly wait
        return list(filter(None, pool.map(_look_of, examples)))


def _look_of(example: Example) -> Look | None:
    try:
        return Look.of(read_mask_alone(example))
    except ShardsmithError:
        return None
