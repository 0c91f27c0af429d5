"""One class as a file gives it, and the ways in which a colour is written."""

import re
from typing import NamedTuple

GAP = r"""[\s,;:|=()\[\]"']"""
"""A character that may stand between the names and numbers of a line."""

_HEX = re.compile(r"#([0-9a-fA-F]{2})([0-9a-fA-F]{2})([0-9a-fA-F]{2})\b")


class Entry(NamedTuple):
    """Without an `id`, its position is its id. `is_top_line` marks what might be a title."""

    name: str
    id: int | None = None
    color: tuple[int, ...] | None = None
    is_top_line: bool = False


def color_of(text: str) -> tuple[int, ...]:
    """The levels in `#FAAA1E`, `rgb(250, 170, 30)` or `250 170 30`. Raises `ValueError`."""
    text = "#" + text if re.fullmatch(r"[0-9a-fA-F]{6}", text) else text
    levels = re.split(f"{GAP}+", spell_out_hex(text).lower().removeprefix("rgb"))
    return tuple(int(level) for level in levels if level)


def spell_out_hex(text: str) -> str:
    """The text with each `#FAAA1E` written as `250 170 30`."""
    return _HEX.sub(lambda match: " ".join(str(int(pair, 16)) for pair in match.groups()), text)
