"""The columns and rows of a CSV, TSV, JSON Lines or Parquet file."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...errors import ShardsmithError
from ..files.delimited import Line, plain, read_rows
from ..files.file import File
from ..files.tree import Tree, has_image_extension
from .hub import ClassNames, class_names
from .parquet_files import values_in

IMAGE_AND_CLASS = re.compile(r"(.+\.(?:jpe?g|png|tiff?|bmp))_([^.]+)", re.IGNORECASE)
"""Some tables of masks join the two in one cell, as in `0a1b.jpg_3`."""
SURPLUS = "\0"  # the key of whatever a row has past the end of its header
Fields = dict[str, Any]  # a row's cells or an object's fields, as text or as JSON's values


class Table(NamedTuple):
    """A file's rows by line number, and the class `names` that it or its README declares."""

    file: File
    columns: list[str]
    rows: list[tuple[int, Fields]]
    names: ClassNames

    def cells(self, column: str) -> list[Any]:
        """Every cell of a column, which may be spelt in any letter case."""
        column = find_column(self.columns, column) or column
        return [cells.get(column) for _, cells in self.rows]


def find_column(columns: Iterable[str], name: str | None) -> str | None:
    """The column of this name, or else of this name in another letter case or punctuation."""
    alike = [column for column in columns if name and plain(column) == plain(name)]
    return name if name in alike else next(iter(alike), None)


def load_table(tree: Tree, file: File, column: str = "", names: Sequence[str] = ()) -> Table:
    """Any table, without columns of bytes. See `table_of` for CSV. Raises if it is malformed."""
    if file.extension in ("csv", "tsv"):
        table = table_of(file, read_rows(tree.text(file), file.path), column, names)
        return table._replace(names=class_names(tree, file, {}))
    if file.extension == "parquet":
        values, metadata = values_in(file)
        declared = class_names(tree, file, metadata)
        return Table(file, values.column_names, [*enumerate(values.to_pylist())], declared)
    rows: list[tuple[int, Fields]] = []
    for number, line in enumerate(re.split(r"\r\n?|\n", tree.text(file)), 1):
        try:
            rows += [(number, {**json.loads(line)})] if line.strip() else []
        except (ValueError, TypeError, RecursionError) as error:
            problem = f"{file.path}, line {number} is not a JSON object ({error})"
            raise ShardsmithError(f"{problem}. Write one object a line.") from error
    columns = [*dict.fromkeys(name for _, cells in rows for name in cells)]
    return Table(file, columns, rows, class_names(tree, file, {}))


def table_of(file: File, lines: list[Line], column: str, names: Sequence[str]) -> Table:
    """A CSV file under its header, which is the fullest row above the images that has `column`.

    Any rows above that are titles. Without such a row, the columns are `names`.
    """
    above = [*itertools.takewhile(lambda row: not any(map(has_image_extension, row.cells)), lines)]
    header, body = [*names], lines[len(above) :] or lines
    if headers := [row for row in above if find_column(row.cells, column)]:
        top, header = max(headers, key=lambda row: sum(map(bool, row.cells)))
        body = [row for row in lines if row.line > top and row.cells != header]  # joined files
    columns = [name for name in header if name]  # pandas adds a nameless one of row numbers
    if not columns:
        raise ShardsmithError(f"{file.path} has no column called {column!r}. Rename one.")
    for name, count in Counter(columns).items():
        if count > 1:
            raise ShardsmithError(f"{file.path} has {count} columns called {name!r}. Rename one.")
    rows = [(line, dict(zip(header, cells, strict=False))) for line, cells in body]
    for (_, cells), row in zip(rows, body, strict=True):
        cells[SURPLUS] = "".join(row.cells[len(header) :])
    joined = [IMAGE_AND_CLASS.fullmatch(cells.get(columns[0], "")) for _, cells in rows]
    if joined and all(joined) and "class" not in columns:
        for (_, cells), match in zip(rows, filter(None, joined), strict=True):
            cells[columns[0]], cells["class"] = match.groups()
        columns.append("class")
    return Table(file, columns, rows, {})
