"""What every feature type does, and the checks of its arguments."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from ..errors import ShardsmithError
from ..lazy import tf
from .stacks import Dimensions
from .stored import Stored
from .wire import Column

Parsed = Mapping[str, Any]

INTEGERS = {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"}
RAW = {"float16", "bfloat16", "float64", "complex64", "complex128"}
_DTYPES = INTEGERS | RAW | {"float32", "string"}


class Feature(ABC):
    """How one field is stored in an Example and read back. A field may use several keys."""

    tag: ClassVar[str]

    @abstractmethod
    def spec(self, name: str) -> dict[str, Any]:
        """The `tf.io.parse_example` spec of each stored key."""

    @abstractmethod
    def encode(self, name: str, batch: Any) -> dict[str, Column]:
        """The column of each stored key. Raises RowError for a row that does not fit."""

    @abstractmethod
    def decode(self, name: str, parsed: Parsed) -> Any:
        """The value, from one parsed record."""

    @abstractmethod
    def decode_numpy(self, name: str, stored: Stored) -> Any:
        """The same value without TensorFlow. Raises ValueError for a record that does not fit."""

    @property
    @abstractmethod
    def form(self) -> tuple[str, Dimensions | None]:
        """The dtype and shape of one value."""

    @property
    def element_spec(self) -> tf.TypeSpec:
        """The TensorFlow type of one value."""
        dtype, shape = self.form
        return tf.TensorSpec(shape, dtype)

    @property
    def decodes_batches(self) -> bool:
        """Whether `decode_batch` works; other features are decoded singly and then batched."""
        return False

    def decode_batch(self, name: str, parsed: Parsed) -> Any:
        raise NotImplementedError

    def domains(self, name: str) -> dict[str, dict[str, Any]]:
        """Fields of the schema's entry, by stored key, beyond what `spec` implies."""
        return {}

    def _set(self, **fields: Any) -> None:
        for field, value in fields.items():
            object.__setattr__(self, field, value)


def dtype_name(dtype: Any) -> str:
    if type(dtype) is str and dtype in _DTYPES:  # as in a manifest, which opens without TensorFlow
        return dtype
    try:
        name = "string" if dtype in (str, bytes) else tf.as_dtype(dtype).name
    except TypeError:
        name = repr(dtype)
    if name not in _DTYPES:
        raise ShardsmithError(f"dtype {name} cannot be stored; use one of {sorted(_DTYPES)}")
    return name


def shape_tuple(shape: Any) -> Dimensions | None:
    if shape is None:
        return None
    if isinstance(shape, list | tuple) and all(
        n is None or (type(n) is int and n >= 0) for n in shape
    ):
        return tuple(shape)
    try:
        known = tf.TensorShape(shape)
    except (TypeError, ValueError) as error:
        raise ShardsmithError(f"{shape!r} is no shape; give sizes, with None for any") from error
    return None if known.rank is None else tuple(known.as_list())


def class_names(names: Iterable[str]) -> tuple[str, ...]:
    result = tuple(names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in result):
        raise ShardsmithError(f"class names must be a list of strings, not {names!r}")
    return tuple(map(str, result))
