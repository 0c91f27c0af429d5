"""An iterable of dicts or tuples as batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import PIL.Image
import tensorflow as tf

from ..errors import ShardsmithError
from ..features import Feature
from ..features.stacks import as_array
from ..features.structure import Path, check_depth, describe
from .batches import BATCH_BYTES, BATCH_ROWS, Batches, check_declared
from .inference import infer

# A stream's features are inferred from this many batches at its start; a list's from all of it.
SAMPLE_BATCHES = 8

_NUMBERS = {int, float, bool, type(None)}


def row_batches(rows: Iterable[Any], declared: Mapping[str, Feature], count: int | None) -> Batches:
    groups = _groups(rows)
    if isinstance(rows, Sequence):
        sample, whole = rows, True
    else:
        start = [group for _, group in zip(range(SAMPLE_BATCHES), groups, strict=False)]
        sample, whole = list(chain.from_iterable(start)), len(start) < SAMPLE_BATCHES
        groups = chain((start.pop(0) for _ in range(len(start))), groups)
    if not len(sample):
        if not declared:
            raise ShardsmithError("there are no rows to infer features from; give features=")
        return Batches(dict(declared), None, [], 0)
    template = template_of(sample, declared)
    structure, paths = describe(template, lambda node: node is not None)
    # A declared field that the sample lacks may still appear in later rows.
    if structure is None and not whole:
        template |= dict.fromkeys(declared.keys() - template.keys())
        paths = {name: (name,) for name in template}
    check_declared(declared, paths)
    columns = spread(sample, template, 0)
    features = {k: infer(k, columns[path], declared.get(k), whole) for k, path in paths.items()}

    def batches() -> Iterator[dict[str, Any]]:
        first = 0
        for group in groups:
            columns = spread(group, template, first)
            yield {name: columns[path] for name, path in paths.items()}
            first += len(group)

    return Batches(features, structure, batches(), count)


def template_of(values: Sequence[Any], leaves: Iterable[str], labels: Path = ()) -> Any:
    """The nesting of `values`, with None for a field. Lists of dicts become dicts of lists."""
    check_depth(len(labels))
    found = _branches(values, len(labels))
    if not found or (labels and "/".join(map(str, labels)) in leaves):
        return None
    first = found[0]
    if isinstance(first, Mapping):
        dicts = [value for value in found if isinstance(value, Mapping)]
        keys = dict.fromkeys(chain.from_iterable(dicts))
        return {k: template_of([d.get(k) for d in dicts], leaves, (*labels, k)) for k in keys}
    names = getattr(first, "_fields", None)
    is_mixed = len({isinstance(item, bytes | str) for item in first}) > 1
    if labels and not names and not is_mixed and all(map(np.isscalar, first)):
        return None  # (3, 4) in a row is a short list, which (3, "a") cannot be.
    tuples = [value for value in found if isinstance(value, tuple) and len(value) == len(first)]
    items = [
        template_of(column, leaves, (*labels, names[index] if names else index))
        for index, column in enumerate(zip(*tuples, strict=True))
    ]
    return type(first)(*items) if names else tuple(items)


def _branches(values: Sequence[Any], depth: int) -> list[Any]:
    """The dicts or tuples in a column, and the dicts within its lists."""
    check_depth(depth)
    first = next((v for v in values if v is not None and not (isinstance(v, list) and not v)), None)
    if isinstance(first, Mapping | tuple):
        return [value for value in values if isinstance(value, Mapping | tuple)]
    if isinstance(first, list) and isinstance(first[0], Mapping | list):
        items = [item for value in values if isinstance(value, list) for item in value]
        return [item for item in _branches(items, depth + 1) if isinstance(item, Mapping)]
    return []


def spread(values: Sequence[Any], template: Any, first: int, path: Path = ()) -> dict[Path, Any]:
    """The column at each path of `template`. Errors count rows from `first`."""
    if template is None:
        return {path: values}
    keys = template.keys() if isinstance(template, Mapping) else range(len(template))
    for row, value in enumerate(values):
        if problem := _misfit(value, keys, path):
            raise ShardsmithError(f"row {first + row}{problem}")
    columns = {}
    for key in keys:
        column = [v.get(key) if type(v) is dict else _pick(v, key) for v in values]
        columns.update(spread(column, template[key], first, (*path, key)))
    return columns


def _pick(value: Any, key: Any) -> Any:
    if isinstance(value, list):
        return [_pick(item, key) for item in value]
    if isinstance(value, Mapping):
        return value.get(key)
    return None if value is None else value[key]


def _misfit(value: Any, keys: Any, path: Path) -> str | None:
    if isinstance(keys, range):
        if isinstance(value, tuple) and len(value) == len(keys):
            return None
    elif type(value) is dict or isinstance(value, Mapping):
        if value.keys() <= keys:
            return None
        name = "/".join(map(str, (*path, next(key for key in value if key not in keys))))
        return f", field {name!r}: the first rows lack it; declare it in features=, as optional"
    elif path and isinstance(value, list):
        return next(filter(None, (_misfit(item, keys, path) for item in value)), None)
    if value is None and path:
        return None
    where = f", field {'/'.join(map(str, path))!r}" if path else ""
    return f"{where}: this {type(value).__name__} is not nested as the first rows are; correct it"


def _groups(rows: Iterable[Any]) -> Iterator[list[Any]]:
    group, total = [], 0
    for row in rows:
        copy, size = _snapshot(row, 0)
        group.append(copy)
        total += size
        if len(group) >= BATCH_ROWS or total >= BATCH_BYTES:
            yield group
            group, total = [], 0
    if group:
        yield group


def _snapshot(value: Any, depth: int) -> tuple[Any, int]:
    """A copy and its rough size. A generator may refill one dict or array for every row."""
    if type(value) in _NUMBERS:
        return value, 8
    value = value.numpy() if isinstance(value, tf.Tensor) else as_array(value)
    if isinstance(value, bytes | str):
        return value, len(value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.copy(), value.nbytes
    if isinstance(value, bytearray | memoryview):
        return bytes(value), len(value)
    if isinstance(value, PIL.Image.Image):
        return value.copy(), value.width * value.height * 4
    if isinstance(value, list) and set(map(type, value)) <= _NUMBERS:
        return value.copy(), 32 * len(value)
    if isinstance(value, np.ndarray):
        return value.copy(), _snapshot(value.ravel().tolist(), depth)[1]
    if not isinstance(value, Mapping | list | tuple):
        return value, 64
    check_depth(depth)
    items = value.values() if isinstance(value, Mapping) else value
    pairs = [_snapshot(item, depth + 1) for item in items]
    copies, size = [pair[0] for pair in pairs], sum(pair[1] for pair in pairs)
    if isinstance(value, Mapping):
        return dict(zip(value, copies, strict=True)), size
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(copies), size
    return copies, size


def rough_size(value: Any) -> int:
    return _snapshot(value, 0)[1]
