"""What one cell may hold: text, a number in any spreadsheet's spelling, or a list."""

import ast
import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any

from ...errors import ShardsmithError
from ...targets.example import Scalar

_GAPS = {"", "na", "n/a", "nan", "null", "none", "#n/a"}
_FLAGS = {"true": True, "yes": True, "false": False, "no": False, "": False}
# A leading zero marks a code, such as a postcode, which must stay text.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]{0,17})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?"),
    ".": re.compile(r"[-+]?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]*)?"),
}
_NO_BREAK = re.compile(r"(?<=[0-9])[\xa0\u202f](?=[0-9]{3})")
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")


def scalar_of(value: Any) -> Scalar:
    """A value that a record can hold. Lists and mappings become JSON text."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value if isinstance(value, int | float | str | None) else str(value)


def text_of(value: Any) -> str:
    """Any value as stripped text; empty for None."""
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else str(scalar_of(value))


def is_gap(value: Any) -> bool:
    """Whether a cell is blank, or holds one of the words that programs write for a blank."""
    return value is None or (not isinstance(value, list | dict) and str(value).lower() in _GAPS)


def flag_of(value: Any) -> bool | None:
    """True for 1 or `true`; False for 0, -1, `false` or a blank; None for anything else."""
    with contextlib.suppress(ValueError):
        return {1.0: True, 0.0: False, -1.0: False}.get(float(text_of(value).replace(",", ".")))
    return _FLAGS.get(text_of(value).lower())


def unpacked(value: Any) -> Any:
    """The list or mapping that text spells in JSON or Python; any other value as it is."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        for load in (json.loads, ast.literal_eval):
            with contextlib.suppress(*_UNREADABLE):
                return load(value)
    return value


def as_list(value: Any) -> list[Any]:
    """A list as it is, and any other value as a list of one."""
    return value if isinstance(value, list) else [value]


def listed(value: Any) -> list[Any] | None:
    """The items of a list, or of its text as JSON, Python or NumPy print it; else None."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else None
    if value.startswith('{"choices":'):  # Label Studio
        value = value.removeprefix('{"choices":').strip(" }")
    if not (value.startswith("[") and value.endswith("]")):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        return list(json.loads(value))
    quoted = ["".join(groups) for groups in _QUOTED.findall(value)]
    return quoted or cut(value[1:-1], "," if "," in value else " ")


def cut(text: str, mark: str) -> list[str]:
    """The stripped parts between the marks, without empty ones."""
    return [part for part in map(str.strip, text.split(mark)) if part]


def thousands_mark(cells: Iterable[str], where: str) -> str:
    """The mark that groups the digits of these numbers, or none if any comma is a decimal mark.

    Raises `ShardsmithError` if every comma could be either, as in 1,200.
    """
    with_comma = sorted({cell for cell in cells if "," in cell})
    for cell in with_comma:
        if "." in cell or cell.count(",") > 1:
            return "." if _GROUPED["."].fullmatch(cell) else ","
    if with_comma and all(map(_GROUPED[","].fullmatch, with_comma)):
        question = f"is the comma in {with_comma[0]} a decimal mark or a separator of thousands?"
        raise ShardsmithError(f"{where}: {question} Use a point for decimals, and no other mark.")
    return ""


def plain_number(cell: str, mark: str) -> str:
    """A number as Python spells it, given its column's `thousands_mark`. Text stays no number."""
    cell = cell if cell.isascii() else _NO_BREAK.sub("", cell)
    if mark and _GROUPED[mark].fullmatch(cell):
        cell = cell.replace(mark, "")
    return cell if mark == "," else cell.replace(",", ".")


def typed_cells(cells: list[str], where: str) -> list[Scalar]:
    """Numbers if every filled cell is one, else the text. A blank is missing, never zero."""
    filled = {cell for cell in cells if not is_gap(cell)}
    if filled and all(any(_DECIMAL.fullmatch(plain_number(c, m)) for m in ".,") for c in filled):
        mark = thousands_mark(filled, where)
        numbers = {cell: plain_number(cell, mark) for cell in filled}
        for pattern, kind in ((_INTEGER, int), (_DECIMAL, float)):
            if all(map(pattern.fullmatch, numbers.values())):
                return [kind(numbers[cell]) if cell in filled else None for cell in cells]
    return [cell or None for cell in cells]
