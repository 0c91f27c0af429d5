"""A Parquet file's rows, and references to the pictures inside it."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...errors import ShardsmithError
from ..files.file import File
from ..files.words import means_images, means_masks

_reading = threading.Lock()


class Cell(NamedTuple):
    """A picture inside a Parquet file. `size` is its row group's average."""

    path: str
    size: int
    file: File
    group: int
    column: str
    position: int

    @property
    def version(self) -> str:
        return self.file.version

    @property
    def block(self) -> str:
        return f"{self.file.path}#{self.group}"

    def read(self) -> bytes:
        with _reading:  # or every thread would load the same row group at once
            data = _pictures_in(self.file, self.group, self.column)[self.position].as_py()
        if data is None:
            raise ShardsmithError(
                f"has no bytes under {self.column!r}; embed the images in the file"
            )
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
        raise ShardsmithError(
            f"{file.path} is not whole Parquet ({error}). Fetch it again; in a Git clone, run "
            "`git lfs pull`."
        ) from error


def picture_columns(schema: pa.Schema) -> list[str]:
    """The hub's structs of `bytes` and `path`, or else plain bytes under a name such as `image`."""
    structs = [field.name for field in schema if _is_picture(field.type)]
    names = {f.name: f.name.removesuffix("bytes") for f in schema if _is_binary(f.type)}
    return structs or [
        key for key, name in names.items() if means_images(name) or means_masks(name)
    ]


def value_columns(schema: pa.Schema) -> list[str]:
    """The columns that hold no bytes."""
    return [field.name for field in schema if not _holds_bytes(field.type)]


def values_in(parquet: pq.ParquetFile) -> list[dict[str, Any]]:
    """Each row's cells under the `value_columns`."""
    columns = value_columns(parquet.schema_arrow)
    if not columns:
        return [{} for _ in range(parquet.metadata.num_rows)]
    rows: list[dict[str, Any]] = parquet.read(columns, use_threads=False).to_pylist()
    return rows


def stored_names(parquet: pq.ParquetFile, group: int, column: str) -> list[list[str | None]]:
    """The file name of each picture in each row, read without the bytes; None for no picture."""
    if (leaf := _leaf(parquet, column, "path")) is None:
        return [[""]] * parquet.metadata.row_group(group).num_rows
    values = parquet.read_row_group(group, [leaf]).column(0)
    rows = values.to_pylist() if is_list(values.type) else [[v] for v in values.to_pylist()]
    return [[each and (each["path"] or "") for each in row or []] for row in rows]


def is_list(kind: pa.DataType) -> bool:
    """Whether a column of this type has a list in each row."""
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind))


@functools.lru_cache(maxsize=32)
def _footer(file: File) -> pq.FileMetaData:
    """Kept, since it may be as large as each of the row groups that it is needed for."""
    with file.open(ahead=False) as stream:
        return pq.read_metadata(stream)


@functools.lru_cache(maxsize=4)
def _pictures_in(file: File, group: int, column: str) -> pa.ChunkedArray:
    with opened(file) as parquet:
        values = parquet.read_row_group(group, [_leaf(parquet, column, "bytes") or column]).column(
            0
        )
    values = pc.list_flatten(values) if is_list(values.type) else values
    return values if _is_binary(values.type) else pc.struct_field(values, "bytes")


def _leaf(parquet: pq.ParquetFile, column: str, field: str) -> str | None:
    leaves = (parquet.schema.column(index).path for index in range(len(parquet.schema)))
    return next((p for p in leaves if p.startswith(f"{column}.") and p.endswith(f".{field}")), None)


def _is_picture(kind: pa.DataType) -> bool:
    kind = kind.value_type if is_list(kind) else kind
    return pa.types.is_struct(kind) and {field.name for field in kind} == {"bytes", "path"}


def _is_binary(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _holds_bytes(kind: pa.DataType) -> bool:
    return _is_binary(kind) or any(_holds_bytes(kind.field(i).type) for i in range(kind.num_fields))
