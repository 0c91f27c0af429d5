"""The feature that fits a column of Python values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import PIL.Image
import tensorflow as tf

from ..errors import ShardsmithError
from ..features import Feature, Image, Ragged, Sparse, Tensor
from ..features.stacks import Dimensions, as_array
from ..features.structure import check_depth
from .batches import fitted

_SCALARS = {bool: "bool", float: "float64", complex: "complex128", str: "string", bytes: "string"}


@dataclass(frozen=True)
class _Form:
    dtype: str | None = None  # None until a value is seen
    shape: Dimensions = ()
    open: bool = True  # only empty lists were seen, which may nest deeper than `shape`
    ragged: bool = False
    sparse: bool = False


def infer(name: str, values: Sequence[Any], declared: Feature | None, whole: bool) -> Feature:
    """The feature for `values`, which are the `whole` column or its start.

    Where values disagree the first decides, so that encoding names the row that does not fit.
    """
    given = [value for value in values if value is not None]
    form = _form_of_all(given, 0)
    is_picture = bool(given) and isinstance(given[0], PIL.Image.Image)
    if declared or is_picture:
        # Pictures that are yet to come may have other sizes.
        shape = form.shape if whole else (None, None, *form.shape[2:])[: len(form.shape)]
        return fitted(name, declared or Image("png"), form.dtype, shape)
    dtype = form.dtype or ("float32" if given else "string")
    try:
        if form.sparse:
            return Sparse(dtype, form.shape)
        if form.ragged:
            return Ragged(dtype, (None, None, *form.shape[2:]))
        return Tensor(dtype, form.shape, optional=len(given) < len(values))
    except ShardsmithError as error:
        raise ShardsmithError(f"field {name!r}: {error}") from None


def _form_of_all(values: Sequence[Any], depth: int) -> _Form:
    types = set(map(type, values))
    if types == {int}:
        return _form(max(values), depth)
    if len(types) == 1 and types <= _SCALARS.keys():
        return _form(values[0], depth)
    return _merge_all(_form(value, depth) for value in values)


def _merge_all(forms: Iterable[_Form]) -> _Form:
    return reduce(_merge, dict.fromkeys(forms), _Form())


def _form(value: Any, depth: int) -> _Form:
    check_depth(depth)
    if type(value) in _SCALARS:
        return _Form(_SCALARS[type(value)], (), False)
    if isinstance(value, int):
        return _Form("uint64" if value >= 2**63 else "int64", (), False)
    if isinstance(value, tf.SparseTensor):
        return _Form(value.dtype.name, tuple(value.shape), False, sparse=True)
    if isinstance(value, tf.Tensor | tf.RaggedTensor):
        ragged = isinstance(value, tf.RaggedTensor)
        return _Form(value.dtype.name, tuple(value.shape), False, ragged)
    if isinstance(value, PIL.Image.Image):
        # Other modes vary from file to file, and all of them fit the RGB that Image reads.
        if value.mode not in ("RGBA", "LA", "I;16"):
            return _Form("string", (), False)
        value = np.asarray(value)
    value = as_array(value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        return _Form("string" if value.dtype.kind in "SU" else value.dtype.name, value.shape, False)
    if isinstance(value, list | tuple | range):
        items = _form_of_all(value, depth + 1)
        ragged = items.ragged or None in items.shape
        return replace(items, shape=(len(value), *items.shape), ragged=ragged)
    return _Form() if value is None else _Form("string", (), False)


def _merge(first: _Form, second: _Form) -> _Form:
    short, long = sorted((first, second), key=lambda form: len(form.shape))
    if len(short.shape) != len(long.shape) and not short.open:
        return first
    shared = (a if a == b else None for a, b in zip(short.shape, long.shape, strict=False))
    return _Form(
        _wider(first.dtype, second.dtype),
        (*shared, *long.shape[len(short.shape) :]),
        first.open and second.open,
        first.ragged or second.ragged,
        first.sparse or second.sparse,
    )


def _wider(first: str | None, second: str | None) -> str | None:
    if first is None or second is None or first == second or "string" in (first, second):
        return first or second
    if "uint64" in (first, second) and "int" in first and "int" in second:
        return "uint64"
    try:
        return np.promote_types(first, second).name
    except TypeError:
        return first
