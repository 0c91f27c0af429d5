"""Dense tensors, and the labels and boxes built on them."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..lazy import tf
from .base import INTEGERS, RAW, Feature, Parsed, class_names, dtype_name, shape_tuple
from .stacks import Dimensions, Stack, each_row, numpy_dtype, rows_of, to_array, to_stack
from .stored import Stored
from .wire import Column, RowError, cut, offsets_of


@dataclass(frozen=True)
class Tensor(Feature):
    """A dense tensor. None in `shape` is a size that varies; `shape=None` is any rank.

    An `optional` value may be missing. It is read with one more leading axis, of length 0 or 1.
    `dtype` is any number type, bool or "string", by name or as NumPy's or TensorFlow's; another
    raises ShardsmithError. A float type rounds wider floats, and any other change is refused.
    """

    dtype: Any
    shape: Dimensions | None = ()
    _: KW_ONLY
    optional: bool = False

    tag: ClassVar[str] = "tensor"

    def __post_init__(self) -> None:
        self._set(dtype=dtype_name(self.dtype), shape=shape_tuple(self.shape))

    @property
    def form(self) -> tuple[str, Dimensions | None]:
        return self.dtype, self._read_shape

    @property
    def decodes_batches(self) -> bool:
        shape = self._read_shape
        return self._fixed or (
            shape is not None and not self._raw and all(shape[1:]) and shape[0] is None
        )

    def spec(self, name: str) -> dict[str, Any]:
        specs = {}
        if self._raw:
            specs[self._raw_key(name)] = (
                tf.io.VarLenFeature(tf.string)
                if self.optional
                else tf.io.FixedLenFeature([], tf.string)
            )
        if name not in specs:
            dtype = tf.as_dtype(self._list_dtype)
            specs[name] = (
                tf.io.FixedLenFeature(list(self.shape or ()), dtype)
                if self._fixed
                else tf.io.VarLenFeature(dtype)
            )
        if self._stores_shape:
            specs[f"{name}__shape"] = tf.io.VarLenFeature(tf.int64)
        return specs

    def domains(self, name: str) -> dict[str, dict[str, Any]]:
        # Only the image domain keeps a value out of TFDV's top-k counting.
        return {self._raw_key(name): {"image_domain": {}}} if self._raw else {}

    def encode(self, name: str, batch: Any) -> dict[str, Column]:
        stack = self._optional_stack(batch) if self.optional else self._stack(batch)
        present = stack.dims[offsets_of(stack.ranks)[:-1]] == 1 if self.optional else None
        columns = {}
        if self._raw:
            raw = cut(stack.values, offsets_of(stack.counts) * stack.values.itemsize)
            kept = raw if present is None else raw[present]
            columns[self._raw_key(name)] = Column.of_bytes(kept, present)
        if name not in columns:
            with np.errstate(all="ignore"):
                values = stack.values.astype(numpy_dtype(self._list_dtype), copy=False)
            columns[name] = Column(values, stack.counts, present)
        if self._stores_shape:
            columns[f"{name}__shape"] = Column(stack.dims, stack.ranks)
        return columns

    def decode(self, name: str, parsed: Parsed) -> tf.Tensor:
        stored = parsed[self._raw_key(name) if self._raw else name]
        if isinstance(stored, tf.SparseTensor):
            stored = tf.strings.reduce_join(stored.values) if self._raw else stored.values
        shape = parsed[f"{name}__shape"].values if self._stores_shape else self._open_shape
        return tf.ensure_shape(tf.reshape(self._restore(stored), shape), self._read_shape)

    def decode_numpy(self, name: str, stored: Stored) -> Any:
        dtype = numpy_dtype(self.dtype)
        if self._raw:
            raw = bytearray().join(stored.values(self._raw_key(name), "string"))
            values = np.frombuffer(raw, dtype)
        else:
            values = stored.values(name, self._list_dtype).astype(dtype, copy=False)
        shape = stored.values(f"{name}__shape", "int64") if self._stores_shape else self._open_shape
        return values.reshape(shape)[()]

    def decode_batch(self, name: str, parsed: Parsed) -> tf.Tensor | tf.RaggedTensor:
        shape = self._read_shape or ()
        if self._raw:
            return tf.reshape(self._restore(parsed[self._raw_key(name)]), [-1, *shape])
        stored = parsed[name]
        if self._fixed:
            return self._restore(stored)
        values = tf.reshape(self._restore(stored.values), [-1, *shape[1:]])
        rows = stored.indices[:: math.prod(size or 1 for size in shape), 0]
        return tf.RaggedTensor.from_value_rowids(
            values, rows, stored.dense_shape[0], validate=False
        )

    def _stack(self, batch: Any) -> Stack:
        stack = to_stack(batch, self.dtype)
        shape = self.shape
        if shape and len(shape) > 1 and shape[0] is None and (stack.counts == 0).any():
            # A bare [] cannot spell out the inner sizes of "no boxes".
            empty = np.empty([size or 0 for size in shape], stack.values.dtype)
            rows = [empty if np.shape(row) == (0,) else row for row in stack.rows()]
            stack = to_stack(rows, self.dtype)
        stack.check_shape(shape)
        return stack

    def _optional_stack(self, batch: Any) -> Stack:
        rows = rows_of(batch)
        present = np.fromiter((row is not None for row in rows), bool)
        try:
            given = self._stack([row for row in rows if row is not None])
        except RowError as error:
            raise RowError(np.flatnonzero(present)[error.row], error.problem) from None
        absent = [0, *(size or 0 for size in self.shape or ())]
        counts, ranks = np.zeros(len(rows), np.int64), np.full(len(rows), len(absent))
        counts[present], ranks[present] = given.counts, given.ranks + 1
        dims, of_present = np.empty(ranks.sum(), np.int64), np.repeat(present, ranks)
        dims[of_present] = np.insert(given.dims, offsets_of(given.ranks)[:-1], 1)
        dims[~of_present] = np.tile(absent, len(rows) - len(given))
        return Stack(given.values, counts, dims, ranks)

    def _restore(self, stored: tf.Tensor) -> tf.Tensor:
        if self._raw:
            return tf.io.decode_raw(stored, self.dtype)
        return (
            tf.bitcast(stored, tf.uint64) if self.dtype == "uint64" else tf.cast(stored, self.dtype)
        )

    def _raw_key(self, name: str) -> str:
        # Under its own name a float64 has a float32 copy, so that stock tools see numbers.
        return f"{name}__float64" if self.dtype == "float64" else name

    @property
    def _raw(self) -> bool:
        return self.dtype in RAW or (self.dtype in ("uint8", "uint16") and self.shape != ())

    @property
    def _list_dtype(self) -> str:
        if self.dtype in INTEGERS:
            return "int64"
        return "string" if self.dtype == "string" else "float32"

    @property
    def _read_shape(self) -> Dimensions | None:
        return (None, *self.shape) if self.optional and self.shape is not None else self.shape

    @property
    def _open_shape(self) -> list[int]:
        return [-1 if size is None else size for size in self._read_shape or ()]

    @property
    def _fixed(self) -> bool:
        return self._read_shape is not None and all(self._read_shape)

    @property
    def _stores_shape(self) -> bool:
        """Whether the number of values leaves the shape open."""
        shape = self._read_shape
        return shape is None or shape.count(None) > 1 or (None in shape and 0 in shape)


class TensorView(Feature):
    """A feature that is stored and read as a plain tensor, with a meaning of its own."""

    @property
    @abstractmethod
    def _tensor(self) -> Tensor: ...

    @property
    def form(self) -> tuple[str, Dimensions | None]:
        return self._tensor.form

    @property
    def decodes_batches(self) -> bool:
        return self._tensor.decodes_batches

    def spec(self, name: str) -> dict[str, Any]:
        return self._tensor.spec(name)

    def encode(self, name: str, batch: Any) -> dict[str, Column]:
        return self._tensor.encode(name, batch)

    def decode(self, name: str, parsed: Parsed) -> Any:
        return self._tensor.decode(name, parsed)

    def decode_numpy(self, name: str, stored: Stored) -> Any:
        return self._tensor.decode_numpy(name, stored)

    def decode_batch(self, name: str, parsed: Parsed) -> Any:
        return self._tensor.decode_batch(name, parsed)


@dataclass(frozen=True)
class Label(TensorView):
    """Class ids of `shape`, written as ids or as `names` and read as int64.

    With `names`, writing any other id or name raises ShardsmithError.
    """

    names: tuple[str, ...] = ()
    shape: Dimensions | None = ()

    tag: ClassVar[str] = "label"

    def __post_init__(self) -> None:
        self._set(names=class_names(self.names), shape=shape_tuple(self.shape))

    @property
    def _tensor(self) -> Tensor:
        return Tensor("int64", self.shape)

    def domains(self, name: str) -> dict[str, dict[str, Any]]:
        limits = {"min": 0, "max": len(self.names) - 1} if self.names else {}
        return {name: {"int_domain": {"is_categorical": True, **limits}}}

    def encode(self, name: str, batch: Any) -> dict[str, Column]:
        try:
            stack = to_stack(batch, "int64")
        except RowError:
            stack = to_stack(each_row(self._to_ids, rows_of(batch)), "int64")
        if self.names:
            for position in np.flatnonzero((stack.values < 0) | (stack.values >= len(self.names))):
                raise RowError(
                    stack.row_of(int(position)),
                    f"id {stack.values[position]} is outside the {len(self.names)} classes; "
                    "correct it or add to names",
                )
        return self._tensor.encode(name, stack)

    @cached_property
    def _ids(self) -> dict[bytes, int]:
        return {name.encode(): index for index, name in enumerate(self.names)}

    def _to_ids(self, row: Any) -> Any:
        try:
            names = to_array(row, numpy_dtype("string"))
        except ValueError:
            return row
        for unknown in (name for name in names.flat if name not in self._ids):
            raise ValueError(
                f"{unknown.decode(errors='replace')!r} is not in {self.names[:20]}; "
                "correct it or add it to names"
            )
        return np.array([self._ids[name] for name in names.flat], np.int64).reshape(names.shape)


@dataclass(frozen=True)
class Boxes(TensorView):
    """float32 [N, 4]: ymin, xmin, ymax, xmax, in 0..1. Stored as one flat list."""

    tag: ClassVar[str] = "boxes"

    @property
    def _tensor(self) -> Tensor:
        return Tensor("float32", (None, 4))
