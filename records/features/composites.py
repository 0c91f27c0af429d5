"""Ragged and sparse features, each stored as a few plain lists."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from itertools import chain, pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..errors import ShardsmithError
from ..lazy import tf
from .base import Feature, Parsed, dtype_name, shape_tuple
from .stacks import MISSING, Dimensions, Parts, each_row, rows_of
from .stored import Stored
from .tensors import Tensor
from .wire import Column, offsets_of

_INT_LIST = Tensor("int64", (None,))


class SparseArray(NamedTuple):
    """A sparse value in NumPy, with the parts of a `tf.SparseTensor`."""

    indices: np.ndarray  # int64 [N, rank]
    values: np.ndarray  # [N]
    dense_shape: np.ndarray  # int64 [rank]


def split_rows(values: Any, splits: Any) -> list[Any]:
    """One more level of a ragged value in NumPy: row `i` is `values[splits[i]:splits[i + 1]]`."""
    return [values[start:end] for start, end in pairwise(splits)]


def ragged_parts(row: Any, ragged_rank: int) -> list[Any]:
    """The flat values of a ragged tensor or nested lists, then the row lengths, outermost first."""
    if row is None:
        raise ValueError("the value is missing, which a ragged feature cannot hold; give []")
    if isinstance(row, tf.RaggedTensor):
        if row.ragged_rank == ragged_rank:
            return [row.flat_values, *row.nested_row_lengths()]
        row = row.to_list()
    lengths = []
    for _ in range(ragged_rank):
        if isinstance(row, bytes | str) or any(isinstance(item, bytes | str) for item in row):
            raise ValueError(f"expected lists nested {ragged_rank + 1} deep")
        lengths.append([len(item) for item in row])
        row = list(chain.from_iterable(row))
    return [row, *lengths]


def _transpose(rows: list[list[Any]], width: int) -> list[list[Any]]:
    return [[row[index] for row in rows] for index in range(width)]


class _Composite(Feature):
    dtype: Any
    shape: Dimensions | None

    @property
    def form(self) -> tuple[str, Dimensions | None]:
        return self.dtype, self.shape

    def _parts(self, name: str) -> dict[str, Tensor]:
        """The tensor stored for each part, in the order that `Parts` has them."""
        raise NotImplementedError

    def spec(self, name: str) -> dict[str, Any]:
        return {k: v for key, part in self._parts(name).items() for k, v in part.spec(key).items()}

    def domains(self, name: str) -> dict[str, dict[str, Any]]:
        return self._parts(name)[name].domains(name)

    def _encode_parts(self, name: str, batches: Any) -> dict[str, Column]:
        columns = {}
        for (key, part), batch in zip(self._parts(name).items(), batches, strict=True):
            columns.update(part.encode(key, batch))
        return columns

    def _decode_parts(self, name: str, parsed: Parsed) -> list[tf.Tensor]:
        return [part.decode(key, parsed) for key, part in self._parts(name).items()]

    def _numpy_parts(self, name: str, stored: Stored) -> list[np.ndarray]:
        return [part.decode_numpy(key, stored) for key, part in self._parts(name).items()]


@dataclass(frozen=True)
class Ragged(_Composite):
    """A `tf.RaggedTensor`, written from one or from nested lists.

    `dtype` and `shape` are as in `Tensor`. `ragged_rank` defaults to reach the last None in
    `shape`, and one that the shape cannot hold raises ShardsmithError. In NumPy it is read as
    lists of arrays, nested `ragged_rank` deep.
    """

    dtype: Any
    shape: Dimensions | None = (None, None)
    _: KW_ONLY
    ragged_rank: Any = None
    row_splits_dtype: Any = "int64"

    tag: ClassVar[str] = "ragged"

    def __post_init__(self) -> None:
        shape, rank = shape_tuple(self.shape), self.ragged_rank
        if rank is None:
            rank = max((axis for axis, size in enumerate(shape or ()) if size is None), default=0)
        if rank < 0 or (shape is not None and rank >= len(shape)):
            raise ShardsmithError(f"shape {shape} is too short for a ragged rank of {rank}")
        self._set(dtype=dtype_name(self.dtype), shape=shape, ragged_rank=int(rank))
        self._set(row_splits_dtype=dtype_name(self.row_splits_dtype))

    @property
    def element_spec(self) -> tf.RaggedTensorSpec:
        return tf.RaggedTensorSpec(self.shape, self.dtype, self.ragged_rank, self.row_splits_dtype)

    def _parts(self, name: str) -> dict[str, Tensor]:
        shape, rank = self.shape, self.ragged_rank
        values = shape if shape is None or not rank else (None, *shape[rank + 1 :])
        lengths = {f"{name}__lengths_{level}": _INT_LIST for level in range(rank)}
        return {name: Tensor(self.dtype, values), **lengths}

    def encode(self, name: str, batch: Any) -> dict[str, Column]:
        rank = self.ragged_rank
        if not rank:
            return self._encode_parts(name, [batch])
        if isinstance(batch, Parts) and not batch.sparse and len(batch.stacks) == rank + 1:
            parts: Any = batch.stacks
        else:
            rows = each_row(lambda row: ragged_parts(row, rank), rows_of(batch))
            parts = _transpose(rows, rank + 1)
        if self.shape and any(size is not None for size in self.shape[: rank + 1]):
            each_row(self._check_lengths, zip(*map(rows_of, parts[1:]), strict=True))
        return self._encode_parts(name, parts)

    def _check_lengths(self, lengths: tuple[Any, ...]) -> None:
        for size, found in zip(self.shape or (), [len(lengths[0]), *lengths], strict=False):
            if size is not None and np.any(np.asarray(found) != size):
                raise ValueError(f"its lengths do not fit {self.shape}; use None where they vary")

    def decode(self, name: str, parsed: Parsed) -> tf.Tensor | tf.RaggedTensor:
        values, *lengths = self._decode_parts(name, parsed)
        lengths = [tf.cast(level, self.row_splits_dtype) for level in lengths]
        return tf.RaggedTensor.from_nested_row_lengths(values, lengths, validate=False)

    def decode_numpy(self, name: str, stored: Stored) -> Any:
        rows: Any
        rows, *lengths = self._numpy_parts(name, stored)
        for level in reversed(lengths):
            rows = split_rows(rows, offsets_of(level))
        return rows


@dataclass(frozen=True)
class Sparse(_Composite):
    """A `tf.SparseTensor` of `dtype` and `shape`, as in `Tensor`. Its indices keep their order.

    In NumPy it is read as a named tuple of `indices`, `values` and `dense_shape`.
    """

    dtype: Any
    shape: Dimensions | None = (None,)

    tag: ClassVar[str] = "sparse"

    def __post_init__(self) -> None:
        self._set(dtype=dtype_name(self.dtype), shape=shape_tuple(self.shape))

    @property
    def element_spec(self) -> tf.SparseTensorSpec:
        return tf.SparseTensorSpec(self.shape, self.dtype)

    def _parts(self, name: str) -> dict[str, Tensor]:
        rank = None if self.shape is None else len(self.shape)
        return {
            name: Tensor(self.dtype, (None,)),
            f"{name}__indices": Tensor("int64", (None, rank)),
            f"{name}__dense_shape": Tensor("int64", (rank,)),
        }

    def encode(self, name: str, batch: Any) -> dict[str, Column]:
        if isinstance(batch, Parts) and batch.sparse:
            parts: Any = batch.stacks
        else:
            parts = _transpose(each_row(self._split, rows_of(batch)), 3)
        if self.shape and any(size is not None for size in self.shape):
            each_row(tf.TensorShape(self.shape).assert_is_compatible_with, rows_of(parts[2]))
        return self._encode_parts(name, parts)

    @staticmethod
    def _split(row: Any) -> list[Any]:
        if not isinstance(row, tf.SparseTensor):
            raise ValueError(MISSING if row is None else "expected a tf.SparseTensor")
        return [row.values, row.indices, row.dense_shape.numpy()]

    def decode(self, name: str, parsed: Parsed) -> tf.SparseTensor:
        values, indices, shape = self._decode_parts(name, parsed)
        return tf.SparseTensor(indices, values, shape)

    def decode_numpy(self, name: str, stored: Stored) -> SparseArray:
        values, indices, shape = self._numpy_parts(name, stored)
        return SparseArray(indices, values, shape)
