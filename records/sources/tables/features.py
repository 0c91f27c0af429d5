"""The columns that are stored beside an image: their names, and one type for each."""

import math
from collections.abc import Iterable, Sequence

from ...targets.example import Example
from ..files.file import File
from .cells import text_of, typed_cells

_OUR_KEYS = "id image height width label mask boxes box_labels box_ignored"


def feature_names(columns: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """A column with the name of one of the records' keys, or of `taken`, gets `source_` first."""
    names, ours = {column: column for column in columns}, {*_OUR_KEYS.split(), *taken}
    for column in names:
        while names[column] in ours or [*names.values()].count(names[column]) > 1:
            names[column] = f"source_{names[column]}"
    return names


def settle_types(examples: list[Example], files: Sequence[File] = ()) -> dict[str, type]:
    """Gives each column one type over all rows, and every row every column.

    If the `files` that they come from are all CSV, text that spells numbers becomes numbers.
    Raises `ShardsmithError` if those can be read in two ways.
    """
    rows = [example.columns for example in examples if example.columns is not None]
    types: dict[str, type] = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [row.get(name) for row in rows]
        if files and all(file.extension in ("csv", "tsv") for file in files):
            cells = typed_cells([*map(text_of, cells)], f"{files[0].path}, column {name!r}")
        values = [cell for cell in cells if cell is not None]
        if values and all(isinstance(value, int) and abs(value) < 2**63 for value in values):
            types[name] = int
        elif values and all(isinstance(v, int | float) and _fits_float32(v) for v in values):
            types[name] = float
        else:
            types[name] = str
        for row, cell in zip(rows, cells, strict=True):
            row[name] = None if cell is None else types[name](cell)
    return types


def _fits_float32(value: float) -> bool:
    return abs(value) < 2**63 if isinstance(value, int) else not 3.4e38 < abs(value) < math.inf
