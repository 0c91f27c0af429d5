"""Features that follow the specs of `tf.io.parse_example`, so that those specs read them too."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..errors import ShardsmithError
from ..lazy import tf
from .base import Feature, Parsed, shape_tuple
from .composites import SparseArray, ragged_parts, split_rows
from .stacks import Dimensions, Stack, each_row, numpy_dtype, rows_of, to_array, to_stack
from .stored import Stored
from .tensors import Tensor, TensorView
from .wire import Column, offsets_of

_FROM_LENGTHS = {
    "row_lengths": lambda lengths: lengths,
    "row_splits": offsets_of,
    "row_starts": lambda lengths: offsets_of(lengths)[:-1],
    "row_limits": lambda lengths: offsets_of(lengths)[1:],
    "value_rowids": lambda lengths: np.repeat(np.arange(len(lengths)), lengths),
}
_TO_SPLITS = {
    "row_lengths": lambda part, count: offsets_of(part),
    "row_splits": lambda part, count: part,
    "row_starts": lambda part, count: [*part, count],
    "row_limits": lambda part, count: [0, *part],
    "value_rowids": lambda part, count: offsets_of(np.bincount(part)),
    "uniform_row_length": lambda length, count: range(0, count + 1, length or 1),
}
# By the name of the class in `tf.io.RaggedFeature`.
_PARTITIONS = {kind.replace("_", ""): kind for kind in _TO_SPLITS}


def to_feature(name: str, spec: Any) -> Feature:
    """One of our features as it is, or the feature that means the same as a parsing spec."""
    if isinstance(spec, Feature):
        return spec
    if isinstance(spec, tf.io.FixedLenFeature):
        if spec.default_value is None:
            return FixedLen(spec.dtype.name, spec.shape, None)
        values = to_array(spec.default_value, numpy_dtype(spec.dtype.name)).ravel().tolist()
        default = [v.decode("latin-1") if isinstance(v, bytes) else v for v in values]
        return FixedLen(spec.dtype.name, spec.shape, tuple(default))
    if isinstance(spec, tf.io.FixedLenSequenceFeature):
        return Tensor(spec.dtype, (None, *spec.shape))
    if isinstance(spec, tf.io.VarLenFeature):
        return VarLen(spec.dtype.name)
    if isinstance(spec, tf.io.RaggedFeature):
        if not spec.partitions and spec.value_key in (None, name):
            return Tensor(spec.dtype, (None,))
        partitions = tuple(
            (_PARTITIONS[type(part).__name__.lower()], part[0]) for part in spec.partitions
        )
        key = spec.value_key or name
        return Partitioned(spec.dtype.name, key, partitions, spec.row_splits_dtype.name)
    raise ShardsmithError(
        f"field {name!r}: {spec!r} is no feature; use one such as records.Tensor('int64'), or a "
        "FixedLenFeature, VarLenFeature or RaggedFeature"
    )


@dataclass(frozen=True)
class FixedLen(TensorView):
    """A FixedLenFeature. It takes its values flat too, and any default stands in for None."""

    dtype: str
    shape: Dimensions
    default: tuple[Any, ...] | None  # flat, with bytes as Latin-1 text

    tag: ClassVar[str] = "fixed_len"

    def __post_init__(self) -> None:
        self._set(shape=shape_tuple(self.shape), default=self.default and tuple(self.default))

    @property
    def _tensor(self) -> Tensor:
        return Tensor(self.dtype, self.shape)

    @property
    def _default(self) -> np.ndarray:
        values = [v.encode("latin-1") if isinstance(v, str) else v for v in self.default or ()]
        return np.resize(np.array(values, numpy_dtype(self.dtype)), [n or 0 for n in self.shape])

    def spec(self, name: str) -> dict[str, Any]:
        if not self.default:
            return super().spec(name)
        dtype = tf.as_dtype(self.dtype)
        return {name: tf.io.FixedLenFeature(list(self.shape), dtype, self._default.tolist())}

    def encode(self, name: str, batch: Any) -> dict[str, Column]:
        if self.default:
            default = self._default
            batch = [default if row is None else row for row in rows_of(batch)]
        stack, size = to_stack(batch, self.dtype), tf.TensorShape(self.shape).num_elements()
        if (stack.ranks <= 1).all() and (stack.counts == size).all():
            stack = Stack.of_array(stack.values.reshape(len(stack), *(n or 0 for n in self.shape)))
        return super().encode(name, stack)

    def decode_numpy(self, name: str, stored: Stored) -> Any:
        if self.default and not stored.values(name, self.dtype).size:
            return self._default[()]
        return super().decode_numpy(name, stored)


@dataclass(frozen=True)
class VarLen(TensorView):
    """A VarLenFeature: a plain list, read as a `tf.SparseTensor`."""

    dtype: str

    tag: ClassVar[str] = "var_len"

    @property
    def _tensor(self) -> Tensor:
        return Tensor(self.dtype, (None,))

    @property
    def element_spec(self) -> tf.SparseTensorSpec:
        return tf.SparseTensorSpec([None], self.dtype)

    def encode(self, name: str, batch: Any) -> dict[str, Column]:
        rows = rows_of(batch)
        column = super().encode(name, each_row(self._to_list, rows))[name]
        present = np.fromiter((row is not None for row in rows), bool)
        return {name: Column(column.values, column.counts, present)}

    def _to_list(self, row: Any) -> np.ndarray:
        if isinstance(row, tf.SparseTensor):
            if not np.array_equal(row.indices, np.arange(len(row.values))[:, None]):
                raise ValueError("a VarLenFeature would lose its indices; declare it as Sparse")
            row = row.values
        return np.atleast_1d(to_array([] if row is None else row, numpy_dtype(self.dtype)))

    def decode(self, name: str, parsed: Parsed) -> tf.SparseTensor:
        return parsed[name]

    def decode_numpy(self, name: str, stored: Stored) -> SparseArray:
        values = stored.values(name, self.dtype)
        return SparseArray(np.arange(len(values))[:, None], values, np.array([len(values)]))

    def decode_batch(self, name: str, parsed: Parsed) -> tf.SparseTensor:
        return parsed[name]


@dataclass(frozen=True)
class Partitioned(Feature):
    """A RaggedFeature, stored under the keys that it names."""

    dtype: str
    value_key: str
    partitions: tuple[tuple[str, Any], ...]  # outermost first: a kind, and a key or a length
    row_splits_dtype: str

    tag: ClassVar[str] = "partitioned"

    def __post_init__(self) -> None:
        self._set(partitions=tuple(map(tuple, self.partitions)))

    @property
    def form(self) -> tuple[str, Dimensions]:
        sizes = (None if kind in _FROM_LENGTHS else size for kind, size in self.partitions)
        return self.dtype, (None, *sizes)

    @property
    def element_spec(self) -> tf.TypeSpec:
        if not (rank := len(self.partitions)):
            return super().element_spec
        return tf.RaggedTensorSpec(self.form[1], self.dtype, rank, self.row_splits_dtype)

    def spec(self, name: str) -> dict[str, Any]:
        keys = (key for kind, key in self.partitions if kind in _FROM_LENGTHS)
        values = {self.value_key: tf.io.VarLenFeature(tf.as_dtype(self.dtype))}
        return values | dict.fromkeys(keys, tf.io.VarLenFeature(tf.int64))

    def encode(self, name: str, batch: Any) -> dict[str, Column]:
        rows = each_row(self._split, rows_of(batch))
        columns = {}
        for key, spec in self.spec(name).items():
            columns.update(Tensor(spec.dtype, (None,)).encode(key, [row[key] for row in rows]))
        return columns

    def _split(self, row: Any) -> dict[str, Any]:
        values, *levels = ragged_parts(row, len(self.partitions))
        stored = {self.value_key: values}
        for (kind, key), level in zip(self.partitions, levels, strict=True):
            lengths = np.asarray(level, np.int64)
            if kind == "value_rowids" and len(lengths) and not lengths[-1]:
                raise ValueError("ValueRowIds cannot hold an empty last row; use RowLengths")
            if kind in _FROM_LENGTHS:
                stored[key] = _FROM_LENGTHS[kind](lengths)
            elif (lengths != key).any():
                raise ValueError(f"its rows must all have the uniform length {key}")
        return stored

    def decode(self, name: str, parsed: Parsed) -> Any:
        result = parsed[self.value_key].values
        for kind, key in reversed(self.partitions):
            part = tf.cast(
                parsed[key].values if kind in _FROM_LENGTHS else key, self.row_splits_dtype
            )
            result = getattr(tf.RaggedTensor, f"from_{kind}")(result, part)
        return result

    def decode_numpy(self, name: str, stored: Stored) -> Any:
        rows: Any = stored.values(self.value_key, self.dtype)
        for kind, key in reversed(self.partitions):
            part = stored.values(key, "int64") if kind in _FROM_LENGTHS else key
            rows = split_rows(rows, _TO_SPLITS[kind](part, len(rows)))
        return rows


@dataclass(frozen=True)
class Steps(Feature):
    """A feature list of a SequenceExample, read as a ragged [steps, values]."""

    dtype: str
    key: str

    tag: ClassVar[str] = "steps"

    @property
    def form(self) -> tuple[str, Dimensions]:
        return self.dtype, (None, None)

    @property
    def element_spec(self) -> tf.RaggedTensorSpec:
        return tf.RaggedTensorSpec([None, None], self.dtype, 1, tf.int64)

    @property
    def decodes_batches(self) -> bool:
        return True

    def spec(self, name: str) -> dict[str, Any]:
        dtype = tf.as_dtype(self.dtype)
        return {name: tf.io.RaggedFeature(dtype, self.key, row_splits_dtype=tf.int64)}

    def encode(self, name: str, batch: Any) -> dict[str, Column]:
        raise ShardsmithError(f"field {name!r} is a feature list; write SequenceExamples")

    def decode(self, name: str, parsed: Parsed) -> tf.RaggedTensor:
        return parsed[name]

    def decode_numpy(self, name: str, stored: Stored) -> list[np.ndarray]:
        return stored.steps(self.key, self.dtype)

    def decode_batch(self, name: str, parsed: Parsed) -> tf.RaggedTensor:
        return parsed[name]
