"""Opens Parquet files, and refers to the pictures inside them."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...errors import ShardsmithError
from ..files.file import File

BINARY, LISTS = (pa.binary(), pa.large_binary()), (pa.ListType, pa.LargeListType)
_reading = threading.Lock()
# Kept, since a footer may be as large as each of the row groups that it is needed for.
_footer = functools.lru_cache(maxsize=32)(lambda file: pq.read_metadata(file.open(ahead=False)))


class Cell(NamedTuple):
    """A picture in a Parquet file. `size` is its row group's average, and `name` may be empty."""

    path: str
    size: int
    version: str
    block: str
    file: File
    group: int
    column: str
    position: int
    name: str

    def read(self) -> bytes:
        with _reading:  # or every thread would load the same row group at once
            data = _pictures_in(self.file, self.group, self.column)[self.position].as_py()
        if data is None:
            raise ShardsmithError(f"has no bytes under {self.column!r}; embed the images")
        return bytes(data)


@contextlib.contextmanager
def opened(file: File) -> Iterator[pq.ParquetFile]:
    """The file, of which only what is asked for is fetched. Raises if it is damaged."""
    try:
        with file.open(ahead=False) as stream:
            yield pq.ParquetFile(stream, metadata=_footer(file))
    except (pa.ArrowException, OSError, ShardsmithError) as error:
        if isinstance(error, OSError) and error.__cause__:
            raise  # the storage failed; Arrow's own complaints about the content have no cause
        remedy = "Fetch it again; in a Git clone, run `git lfs pull`."
        raise ShardsmithError(f"{file.path} is not whole Parquet ({error}). {remedy}") from error


def values_in(file: File) -> tuple[pa.Table, dict[bytes, bytes]]:
    """The columns that hold no bytes, and the file's metadata."""
    with opened(file) as parquet:
        columns = [field.name for field in parquet.schema_arrow if not _holds_bytes(field.type)]
        return parquet.read(columns, use_threads=False), parquet.schema_arrow.metadata or {}


def stored_names(parquet: pq.ParquetFile, group: int, column: str) -> list[list[str | None]]:
    """The file name of each picture in each row, read without the bytes; None for no picture."""
    if (leaf := _leaf(parquet, column, "path")) is None:
        return [[""]] * parquet.metadata.row_group(group).num_rows
    values = parquet.read_row_group(group, [leaf])[0]
    rows = [v if isinstance(values.type, LISTS) else [v] for v in values.to_pylist()]
    return [[each and (each["path"] or "") for each in row or []] for row in rows]


@functools.lru_cache(maxsize=4)
def _pictures_in(file: File, group: int, column: str) -> pa.ChunkedArray:
    with opened(file) as parquet:
        values = parquet.read_row_group(group, [_leaf(parquet, column, "bytes") or column])[0]
    values = pc.list_flatten(values) if isinstance(values.type, LISTS) else values
    return values if values.type in BINARY else pc.struct_field(values, "bytes")


def _leaf(parquet: pq.ParquetFile, column: str, field: str) -> str | None:
    leaves = (parquet.schema.column(index).path for index in range(len(parquet.schema)))
    return next((p for p in leaves if p.startswith(f"{column}.") and p.endswith(f".{field}")), None)


def _holds_bytes(kind: pa.DataType) -> bool:
    return kind in BINARY or any(_holds_bytes(kind.field(i).type) for i in range(kind.num_fields))
