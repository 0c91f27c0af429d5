"""A batch of arrays of any shapes in one flat array, and exact conversion to a dtype."""

from __future__ import annotations

import datetime
import reprlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np

from ..lazy import tf
from .wire import RowError, offsets_of

Dimensions = tuple[int | None, ...]
T = TypeVar("T")

MISSING = "the value is missing; give one, or declare Tensor(..., optional=True)"


@dataclass(frozen=True)
class Stack:
    values: np.ndarray  # every row's values, flat
    counts: np.ndarray  # values in each row
    dims: np.ndarray  # every row's shape, flat
    ranks: np.ndarray  # dims in each row

    @classmethod
    def of_array(cls, array: np.ndarray) -> Stack:
        """The rows along the first axis."""
        rows, shape = len(array), np.array(array.shape[1:], np.int64)
        counts, ranks = np.full(rows, shape.prod()), np.full(rows, len(shape))
        return cls(array.reshape(-1), counts, np.tile(shape, rows), ranks)

    @classmethod
    def of_rows(cls, rows: Sequence[np.ndarray], dtype: np.dtype) -> Stack:
        return cls(
            np.concatenate([np.empty(0, dtype), *(row.reshape(-1) for row in rows)]),
            np.fromiter((row.size for row in rows), np.int64),
            np.fromiter(chain.from_iterable(row.shape for row in rows), np.int64),
            np.fromiter((row.ndim for row in rows), np.int64),
        )

    @classmethod
    def concat(cls, stacks: Sequence[Stack]) -> Stack:
        fields = zip(*((s.values, s.counts, s.dims, s.ranks) for s in stacks), strict=True)
        return stacks[0] if len(stacks) == 1 else cls(*map(np.concatenate, fields))

    def __len__(self) -> int:
        return len(self.counts)

    def rows(self) -> list[Any]:
        """Each row as an array, or as a scalar where it has no axis."""
        spans = pairwise(offsets_of(self.counts)), pairwise(offsets_of(self.ranks))
        return [
            self.values[a:b].reshape(self.dims[c:d])[()]
            for (a, b), (c, d) in zip(*spans, strict=True)
        ]

    def row_of(self, position: int) -> int:
        """The row that holds `values[position]`."""
        return int(np.searchsorted(offsets_of(self.counts), position, "right")) - 1

    def check_shape(self, shape: Dimensions | None) -> None:
        if shape is None:
            return
        wrong = self.ranks != len(shape)
        if not wrong.any():
            wanted = np.array([-1 if size is None else size for size in shape])
            wrong = ((self.dims.reshape(len(self), len(shape)) != wanted) & (wanted >= 0)).any(1)
        for row in np.flatnonzero(wrong)[:1]:
            raise RowError(
                row,
                f"shape {np.shape(self.rows()[row])} does not fit {shape}; correct the row, or "
                "declare the feature with None for each size that varies",
            )


@dataclass(frozen=True)
class Parts:
    """A batch of composite tensors, as one stack for each of their parts.

    Ragged: the flat values, then the row lengths, outermost first.
    Sparse: the values, the indices and the dense shape.
    """

    stacks: tuple[Stack, ...]
    sparse: bool

    def __len__(self) -> int:
        return len(self.stacks[0])

    def rows(self) -> list[Any]:
        rows = zip(*(stack.rows() for stack in self.stacks), strict=True)
        if self.sparse:
            return [tf.SparseTensor(indices, values, shape) for values, indices, shape in rows]
        return [tf.RaggedTensor.from_nested_row_lengths(values, rest) for values, *rest in rows]


def rows_of(batch: Any) -> list[Any]:
    """Any accepted batch as a list with one item a row."""
    if isinstance(batch, Stack | Parts):
        return batch.rows()
    if isinstance(batch, tf.SparseTensor):
        return list(tf.data.Dataset.from_tensor_slices(batch))
    if isinstance(batch, tf.RaggedTensor):
        return list(batch.numpy() if batch.ragged_rank == 1 else batch)
    return list(batch.numpy() if isinstance(batch, tf.Tensor) else batch)


def as_array(value: Any) -> Any:
    """Another library's array, such as a PyTorch tensor, as NumPy's. Anything else as it is."""
    is_foreign = hasattr(value, "__array__") and not isinstance(value, np.ndarray | np.generic)
    return np.asarray(value) if is_foreign else value


def size_of(array: np.ndarray) -> int:
    """The bytes in an array of numbers or of bytes objects."""
    return sum(map(len, array.flat)) if array.dtype == object else array.nbytes


def count_rows(batch: Any) -> int:
    if isinstance(batch, tf.SparseTensor):
        return int(batch.dense_shape[0])
    return int(batch.nrows()) if isinstance(batch, tf.RaggedTensor) else len(batch)


def each_row(convert: Callable[[Any], T], rows: Iterable[Any]) -> list[T]:
    """`convert` of every row, with the row's number added to what it raises."""
    results: list[T] = []
    for row in rows:
        try:
            results.append(convert(row))
        except (ValueError, TypeError, OverflowError) as error:
            problem = error.problem if isinstance(error, RowError) else str(error)
            raise RowError(len(results), problem) from error
    return results


def numpy_dtype(dtype: str) -> np.dtype:
    if dtype == "bfloat16":
        import ml_dtypes  # NumPy lacks this type; TensorFlow and JAX both bring the package

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(object if dtype == "string" else dtype)


def to_stack(batch: Any, dtype: str) -> Stack:
    """Any accepted batch of dense rows as a stack of `dtype`."""
    target = numpy_dtype(dtype)
    if isinstance(batch, tf.Tensor):
        batch = batch.numpy()
    if isinstance(batch, np.ndarray) and (batch.dtype != object or batch.ndim > 1):
        batch = Stack.of_array(batch)
    if not isinstance(batch, Stack):
        rows = rows_of(batch)
        types = set(map(type, rows))
        if types <= {bytes, str}:
            batch = Stack.of_array(np.fromiter(rows, object))
        elif types in ({float}, {bool}) or (types == {int} and max(map(abs, rows)) < 2**63):
            batch = Stack.of_array(np.array(rows))
        else:
            return Stack.of_rows(each_row(lambda row: to_array(row, target), rows), target)
    try:
        return replace(batch, values=_cast(batch.values, target))
    except RowError as error:
        raise RowError(batch.row_of(error.row), error.problem) from None


def to_array(value: Any, dtype: np.dtype) -> np.ndarray:
    """One row as an array of `dtype`."""
    if value is None:
        raise ValueError(MISSING)
    if np.ma.is_masked(value):
        raise ValueError("some values are masked; fill them, and give the mask as its own field")
    if isinstance(value, tf.SparseTensor):
        raise ValueError("the value is sparse; declare the feature as Sparse")
    if isinstance(value, tf.RaggedTensor):
        value = value.to_list()
    if isinstance(value, tf.Tensor):
        value = value.numpy()
    if isinstance(value, bytearray | memoryview):
        value = bytes(value)
    try:
        # NumPy's own string types would drop trailing zero bytes.
        array = np.asarray(value, object if dtype.kind == "O" else None)
    except ValueError:
        raise ValueError("its lists differ in length; declare the feature as Ragged") from None
    if (
        array.dtype == np.float64
        and isinstance(value, list | tuple)
        and (abs(array) >= 2**53).any()
    ):
        array = np.asarray(value, object)  # NumPy rounds large integers in a mix of types.
    return _cast(array.reshape(-1), dtype).reshape(array.shape)


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Flat `values` as `dtype`. Floats may round to a narrower float; nothing else may change."""
    if not len(values):
        return np.empty(0, dtype)
    if dtype.kind == "O":
        values = values.astype(object, copy=False)
        if set(map(type, values)) == {bytes}:
            return values
        return np.fromiter(each_row(_to_bytes, values), object)
    if values.dtype == dtype:
        return values
    if values.dtype.kind in "OSUMm":
        return np.array(each_row(lambda value: _to_number(value, dtype), values), dtype)
    with np.errstate(all="ignore"):
        source = values if dtype.kind == "c" else values.real
        result = source.astype(dtype)
        if values.dtype.kind in "biu" or dtype.kind in "biu":
            changed = result.real.astype(source.dtype) != source
            changed |= (result.real < 0) != (source < 0)
        else:
            changed = np.isfinite(source) & ~np.isfinite(result)
    if source.dtype != values.dtype:
        changed |= values.imag != 0
    for position in np.flatnonzero(changed)[:1]:
        raise RowError(position, _misfit(values[position], dtype.name))
    return result


def _to_bytes(value: Any) -> bytes:
    if isinstance(value, tf.Tensor):
        value = value.numpy()
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, datetime.date | datetime.time | Decimal):
        return str(value).encode()
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    raise ValueError(_misfit(value, "string"))


def _to_number(value: Any, dtype: np.dtype) -> Any:
    number = np.array([value])
    if number.ndim != 1 or number.dtype.kind in "OSUMm":
        raise ValueError(_misfit(value, dtype.name))
    return _cast(number, dtype)[0]


def _misfit(value: Any, dtype: str) -> str:
    shown = reprlib.repr(value.item() if isinstance(value, np.generic) else value)
    return f"{shown} does not fit {dtype}; correct the row, or declare another type in features="
