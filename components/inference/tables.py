"""Rows of results, held compactly and written as CSV, JSON Lines or Parquet."""

import csv
import io
import itertools
import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from ...records.store import storage

EXTENSIONS = (".csv", ".jsonl", ".parquet")
_ROWS_AT_ONCE = 1024
# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def in_tables(rows: Iterable[dict[str, Any]]) -> list[pa.Table]:
    """The rows as Arrow tables. A row may lack columns that others have."""
    stream, tables = iter(rows), []
    while some := list(itertools.islice(stream, _ROWS_AT_ONCE)):
        names = dict.fromkeys(name for row in some for name in row)
        tables.append(pa.table({name: [row.get(name) for row in some] for name in names}))
    return tables


def joined(tables: list[pa.Table]) -> pa.Table:
    """One table of all their rows and columns, without copying them."""
    return pa.concat_tables(tables, promote_options="permissive") if tables else pa.table({})


def rows_of(table: pa.Table) -> Iterator[dict[str, Any]]:
    """Each row as Python values."""
    for batch in table.to_batches(_ROWS_AT_ONCE):
        yield from batch.to_pylist()


def extension_of(uri: storage.Uri) -> str:
    """In lower case, with its dot."""
    return os.path.splitext(uri)[1].lower()


def table_file(table: pa.Table, uri: storage.Uri) -> Iterator[bytes]:
    """The file's bytes, block by block, in the format of its extension: one of `EXTENSIONS`."""
    if extension_of(uri) == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(table, file := io.BytesIO())
        yield file.getvalue()
    elif extension_of(uri) == ".jsonl":
        yield from (f"{_as_json(row)}\n".encode() for row in rows_of(table))
    else:
        for cells in itertools.chain([table.column_names], map(dict.values, rows_of(table))):
            csv.writer(line := io.StringIO()).writerow(map(_as_cell, cells))
            yield line.getvalue().encode()


def _as_cell(value: Any) -> Any:
    value = _as_json(value) if isinstance(value, list) else _as_text(value)
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_as_text)


def _as_text(value: Any) -> Any:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
