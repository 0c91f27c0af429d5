"""A dict of arrays, an Arrow table or a DataFrame as batches."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from ..errors import ShardsmithError
from ..features import Feature, Ragged, Tensor
from ..features.stacks import Dimensions, as_array, rows_of
from ..features.structure import check_depth, describe, rebuild
from .batches import BATCH_BYTES, BATCH_ROWS, Batches, check_declared, fitted, follow
from .from_rows import rough_size, spread, template_of
from .inference import infer


@dataclass(frozen=True)
class _Column:
    feature: Callable[[str, Feature | None], Feature]  # from the field's name and any declared one
    rows: Callable[[slice], Any]
    length: int
    size: int


def is_table(data: Any) -> bool:
    return isinstance(data, Mapping | pa.Table | pa.RecordBatch) or _is_frame(data)


def _is_frame(data: Any) -> bool:
    return hasattr(data, "reset_index") and hasattr(data, "columns")


def table_rows(data: Any) -> Iterator[Any]:
    """Each row as a dict, for a user's own `encode`."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        return (row for batch in pa.table(data).to_batches(256) for row in batch.to_pylist())
    data = data if isinstance(data, Mapping) else _by_name(data)
    structure, paths = describe(data, lambda node: isinstance(node, Mapping))
    columns = {name: _cells(name, follow(data, path)) for name, path in paths.items()}
    _common_length({name: len(column) for name, column in columns.items()})
    rows = zip(*columns.values(), strict=True)
    return (rebuild(structure, dict(zip(columns, row, strict=True))) for row in rows)


def _cells(name: str, column: Any) -> Any:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column.to_pylist()
    return column if hasattr(column, "isna") else rows_of(_checked(name, column))


def _checked(name: str, values: Any) -> Any:
    """The column, with any library's array as NumPy's. Refuses a single value."""
    values = as_array(values)
    kinds = list | tuple | range | np.ndarray | tf.RaggedTensor | tf.SparseTensor
    if not isinstance(values, kinds) or getattr(values, "ndim", 1) == 0:
        raise ShardsmithError(
            f"field {name!r} is a {type(values).__name__}, not a column of values; to write a "
            "single row, put it in a list"
        )
    return values


def column_batches(data: Any, declared: Mapping[str, Feature]) -> Batches:
    if not isinstance(data, Mapping):
        data = _by_name(data)
    nested = _columns(data, declared, ())
    structure, paths = describe(nested, lambda node: not isinstance(node, _Column))
    check_declared(declared, paths)
    columns: dict[str, _Column] = {name: follow(nested, path) for name, path in paths.items()}
    count = _common_length({name: column.length for name, column in columns.items()})
    features = {name: column.feature(name, declared.get(name)) for name, column in columns.items()}
    size = 1 + sum(column.size for column in columns.values())
    step = max(1, min(BATCH_ROWS, BATCH_BYTES * count // size))
    batches = (
        {name: column.rows(slice(start, start + step)) for name, column in columns.items()}
        for start in range(0, count, step)
    )
    return Batches(features, structure, batches, count)


def _common_length(lengths: dict[str, int]) -> int:
    if len(set(lengths.values())) != 1:
        raise ShardsmithError(
            f"the columns differ in length: {lengths}; give each one value for every row"
        )
    return next(iter(lengths.values()))


def _by_name(table: Any) -> dict[Any, Any]:
    if _is_frame(table):
        # A named index is data; an unnamed one only numbers the rows.
        named = [name for name in table.index.names if name not in (None, *table.columns)]
        pairs = list((table.reset_index(named) if named else table).items())
    else:
        pairs = list(zip(table.schema.names, table.columns, strict=True))
    if len(dict(pairs)) < len(pairs):
        raise ShardsmithError(f"the columns {[name for name, _ in pairs]} repeat a name; rename it")
    return dict(pairs)


def _columns(values: Any, declared: Mapping[str, Feature], labels: tuple[Any, ...]) -> Any:
    """A column, or several nested in dicts."""
    check_depth(len(labels))
    name = "/".join(map(str, labels))
    if isinstance(values, Mapping):
        return {key: _columns(value, declared, (*labels, key)) for key, value in values.items()}
    try:
        values = _from_series(values) if hasattr(values, "isna") else values
        if isinstance(values, pa.Array | pa.ChunkedArray):
            return _of_arrow(values)
    except (pa.ArrowException, ShardsmithError) as error:
        raise ShardsmithError(f"field {name!r}: {error}; convert or drop the column") from None
    values = _checked(name, values)
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, np.ndarray) and values.dtype != object:
        if values.dtype.kind in "Mm":
            return _of_arrow(pa.array(values))
        dtype = "string" if values.dtype.kind in "SU" else values.dtype.name
        feature = partial(_typed, partial(Tensor, dtype, values.shape[1:]), dtype, values.shape[1:])
        return _Column(feature, values.__getitem__, len(values), values.nbytes)
    rows = rows_of(values)
    template = template_of(rows, declared, labels)
    return _of_lists(template, spread(rows, template, 0, labels), labels)


def _of_lists(template: Any, columns: Mapping[Any, list[Any]], path: tuple[Any, ...]) -> Any:
    if isinstance(template, Mapping):
        return {key: _of_lists(item, columns, (*path, key)) for key, item in template.items()}
    if template is not None:
        items = [_of_lists(item, columns, (*path, index)) for index, item in enumerate(template)]
        return getattr(template, "_make", tuple)(items)
    rows = columns[path]
    step = 1 + len(rows) // 256
    return _Column(
        lambda name, declared: infer(name, rows, declared, whole=True),
        rows.__getitem__,
        len(rows),
        sum(map(rough_size, rows[::step])) * step,
    )


def _typed(
    own: Callable[[], Feature], dtype: str, shape: Dimensions, name: str, declared: Feature | None
) -> Feature:
    if declared:
        return fitted(name, declared, dtype, shape)
    try:
        return own()
    except ShardsmithError as error:
        raise ShardsmithError(f"field {name!r}: {error}") from None


def _from_series(series: Any) -> Any:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biufc":
        return series.to_numpy()  # Arrow would turn NaN into a missing value.
    if series.dtype.name.startswith("period"):
        return pa.array(series.astype("string"))  # Arrow would count the periods since 1970.
    if series.dtype == object:
        rows = [None if gap else row for row, gap in zip(series, series.isna(), strict=True)]
        first = next((row for row in rows if row is not None), None)
        if type(first).__module__.split(".")[0] not in ("datetime", "decimal", "pandas"):
            return rows
    return pa.array(series)


def _of_arrow(column: Any) -> Any:
    if isinstance(column.type, pa.FixedShapeTensorType):
        whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        if not whole.null_count:
            return _columns(whole.to_numpy_ndarray(), {}, ())
    column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    return _arrow_fields(column.cast(_plain_type(column.type, 0)))


def _plain_type(kind: pa.DataType, depth: int) -> pa.DataType:
    """`kind` in numbers, strings, lists and structs. Times and decimals become exact text."""
    check_depth(depth)
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return _plain_type(kind.storage_type, depth + 1)
    if types.is_dictionary(kind):
        return _plain_type(kind.value_type, depth + 1)
    if types.is_struct(kind):
        return pa.struct([(field.name, _plain_type(field.type, depth + 1)) for field in kind])
    if types.is_map(kind):
        return pa.large_list(_plain_type(pa.struct([kind.key_field, kind.item_field]), depth + 1))
    if types.is_fixed_size_list(kind):
        return pa.list_(_plain_type(kind.value_type, depth + 1), kind.list_size)
    if _is_list(kind):
        return pa.large_list(_plain_type(kind.value_type, depth + 1))
    if types.is_duration(kind):
        return pa.int64()
    if types.is_temporal(kind) or types.is_decimal(kind) or types.is_null(kind):
        return pa.large_string()
    if types.is_nested(kind):
        raise ShardsmithError(f"the Arrow type {kind} cannot be stored")
    return kind


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _arrow_fields(column: pa.ChunkedArray) -> Any:
    """The column, or for structs, and lists of them, a column for each of their fields."""
    kind = column.type
    while _is_list(kind):
        kind = kind.value_type
    if not pa.types.is_struct(kind):
        return _arrow_column(column, kind)
    chunks = column.chunks or [pa.array([], column.type)]
    return {
        field.name: _arrow_fields(pa.chunked_array([_field(chunk, index) for chunk in chunks]))
        for index, field in enumerate(kind)
    }


def _field(array: pa.Array, index: int) -> pa.Array:
    if pa.types.is_struct(array.type):
        return array.flatten()[index]
    offsets = np.cumsum([0, *pc.list_value_length(array).fill_null(0).to_pylist()])
    values = _field(array.flatten(), index)
    return pa.LargeListArray.from_arrays(offsets, values, mask=array.is_null())


def _arrow_column(column: pa.ChunkedArray, leaf: pa.DataType) -> _Column:
    numeric = pa.types.is_primitive(leaf)
    dtype = np.dtype(leaf.to_pandas_dtype()).name if numeric else "string"
    # Each level that holds a null gets an axis of length 0 or 1, as an optional tensor does.
    level, nullable, sizes = column, [column.null_count > 0], []
    while _is_list(level.type):
        sizes.append(getattr(level.type, "list_size", None))
        level = pc.list_flatten(level)
        nullable.append(level.null_count > 0)
        sizes += [None] * nullable[-1]
    is_ragged = None in sizes[1:]
    shape = (None, *sizes) if is_ragged and nullable[0] else tuple(sizes)
    dense = partial(Tensor, dtype, shape, optional=nullable[0])
    nullable[0] &= is_ragged

    def rows(span: slice) -> Any:
        part = column[span]
        if numeric and not sizes and not part.null_count:
            return part.to_numpy()
        values = part.to_pylist()
        return [_boxed(value, nullable) for value in values] if any(nullable) else values

    own = partial(Ragged, dtype, shape) if is_ragged else dense
    return _Column(partial(_typed, own, dtype, shape), rows, len(column), column.nbytes)


def _boxed(value: Any, nullable: list[bool]) -> Any:
    if value is None:
        return [] if nullable[0] else None
    if len(nullable) > 1:
        value = [_boxed(item, nullable[1:]) for item in value]
    return [value] if nullable[0] else value
