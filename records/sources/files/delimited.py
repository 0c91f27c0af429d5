"""Rows of a CSV or TSV file, whichever separator the spreadsheet chose."""

import csv
import functools
import re
from collections import Counter
from typing import NamedTuple

from ...errors import ShardsmithError

_SEPARATORS = "\t;,|"
_HINT = re.compile(r'"?sep=(.)"?[\r\n]')
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")


class Line(NamedTuple):
    """The cells of a row, and the number of the line on which it ends."""

    line: int
    cells: list[str]


def separator_of(text: str) -> str:
    """The separator that cuts most of the first lines into the same number of cells."""
    if hint := _HINT.match(text):
        return hint[1]
    lines = [line[:10_000] for line in text[:1_000_000].splitlines() if line.strip()]

    def agreement(separator: str) -> tuple[int, int]:
        rows = csv.reader(lines[:13], delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return max(_SEPARATORS, key=agreement)


def read_rows(text: str, path: str) -> list[Line]:
    """The rows that are neither blank nor `sep=` hints, with their cells stripped.

    Raises `ShardsmithError`, naming `path` and the line, on quotation marks that do not pair.
    """
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # a cell may hold a whole mask
    lines = (line[0] for line in _LINE.finditer(text))
    reader = csv.reader(lines, delimiter=separator_of(text), skipinitialspace=True, strict=True)
    if _HINT.match(text):
        next(reader)
    rows = (Line(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    try:
        return [row for row in rows if any(row.cells)]
    except csv.Error as error:
        raise ShardsmithError(
            f"{path}, line {reader.line_num}: {error}. Check the quotation marks up to there."
        ) from error


def read_dicts(text: str, path: str) -> list[dict[str, str]]:
    """The rows below the first, by the names in it. A row of another width raises `ValueError`."""
    header, *rows = (row.cells for row in read_rows(text, path))
    names = [name.lstrip("# ") for name in header]
    return [dict(zip(names, row, strict=True)) for row in rows]


@functools.lru_cache(maxsize=4096)  # it is asked for each field of each drawn figure
def plain(name: str) -> str:
    """A column's name without regard to case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())
