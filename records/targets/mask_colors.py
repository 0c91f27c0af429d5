"""Reads a mask by a table of colours."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from ..errors import ShardsmithError, option
from .classes import Classes, Color
from .mask_edges import are_specks, areas_of, sharpened
from .mask_files import NOISE, MaskIds

BLACK, WHITE = (0, 0, 0), (255, 255, 255)


def as_hex(color: Color) -> str:
    return "#" + bytes(color).hex()


def as_color(text: str) -> Color:
    red, green, blue = bytes.fromhex(text[1:])
    return red, green, blue


def distinct(colors: Iterable[Color], uses: Mapping[Color, int], noise: int) -> list[Color]:
    """The colours in order, less those within `noise` of one that has more `uses`."""
    kept: list[Color] = []
    for color in sorted(colors, key=lambda color: (-uses[color], color)):
        if not noise or all(_distance(color, other) > noise for other in kept[:256]):
            kept.append(color)
    return sorted(kept)


def by_color(mask: MaskIds, classes: Classes, are_greys: bool) -> MaskIds:
    """The ids that `classes` gives the mask's colours. Smoothed edges join a class beside them."""
    table, colors = classes.colors, {value: mask.color_of(value) for value in mask.counts}
    ids = {value: table[color] for value, color in colors.items() if color in table}
    if len(ids) == len(colors):
        return mask.renumbered(ids)
    if not table:
        raise ShardsmithError(
            f"is in colour; pass {option('mask_values', 'colors')} if all masks are, or give "
            f"{option('classes')} a colour table with lines of name,r,g,b"
        )
    areas = areas_of(mask)
    is_smoothed = len(areas) < len(colors) and len(colors) - len(ids) > 2
    if is_smoothed and are_greys:  # an edge from black to white passes through every grey
        ids = {value: ids[value] for value in ids.keys() & areas}
    unknown = {}
    for value in (areas if is_smoothed and areas else colors.keys()) - ids.keys():
        nearest = min(table, key=lambda entry: _distance(entry, colors[value]))
        slack = are_greys and nearest != BLACK  # 127 may stand for 128, but 1 is an id
        if _distance(nearest, colors[value]) <= (NOISE if is_smoothed else slack):
            ids[value] = table[nearest]
        else:
            unknown[value] = nearest
    if (not unknown or are_specks(mask, unknown)) and (sharp := sharpened(mask, ids)):
        return sharp.renumbered(ids)
    parts = [
        f"{colors[value]} on {mask.counts[value]} pixels (nearest: "
        f"{classes.by_id.get(table[unknown[value]], 'ignored')} {unknown[value]})"
        for value in sorted(unknown, key=lambda value: -mask.counts[value])[:3]
    ]
    raise ShardsmithError(
        f"has colours that are not in {classes.origin}: {', '.join(parts) or 'blurred ones'}; "
        f"repaint it, or list every colour with {option('mask_colors')} or in a table given with "
        f"{option('classes')}"
    )


def palette_conflict(entries: Iterable[tuple[int, object]]) -> list[tuple[int, object]]:
    """Two entries that give one colour two indices, as after an optimiser renumbered palettes."""
    colors, indices = defaultdict(list), defaultdict(list)
    for index, color in sorted(entries):
        colors[index].append(color)
        indices[color].append(index)
    for color, found in indices.items():
        if len(found) > 1 and any(len(colors[index]) > 1 for index in found):
            return [(index, color) for index in found[:2]]
    return []


def _distance(one: Color, other: Color) -> int:
    return max(abs(one[0] - other[0]), abs(one[1] - other[1]), abs(one[2] - other[2]))
