"""`open`: a handle on a folder of records.

Every worker of a loader imports this module, so what only some methods need is imported there.
"""

from __future__ import annotations

import bisect
import operator
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, islice
from typing import Any, SupportsIndex

import numpy as np

from ..errors import ShardsmithError
from ..features import Feature, classes_of
from ..features.structure import rebuild
from ..features.wire import RowError
from ..lazy import is_tensorflow_inherited, tf
from ..store import storage
from .counting import class_counts
from .discovery import ShardFile, find_records
from .indexing import ShardIndex
from .source import StoredSplit, numbered_records


def open(path: storage.Uri, split: str | None = None, *, as_numpy: bool = False) -> Records:
    """A handle that gives records by their position, as `read` would give them.

    Args:
        path: A folder that `write` or `convert` made, or any TFRecord file, glob or folder.
        split: Without it, the handle covers all splits, one after another.
        as_numpy: Gives NumPy values and never imports TensorFlow, as the workers of PyTorch's and
            Grain's loaders need. A string is `bytes`, a ragged value is nested lists of arrays, and
            a sparse one is a named tuple of `indices`, `values` and `dense_shape`.

    Raises:
        ShardsmithError: `path` holds no records, or no such split.
    """
    listing = find_records(path)
    names = list(listing.splits) if split is None else [listing.split_name(split)]
    return Records([StoredSplit(listing, name) for name in names], as_numpy)


class Records:
    """A sequence of records, which can be pickled, and shows as a gallery in a notebook.

    An index gives one record, and a slice or a list of indexes gives a list. A damaged record
    raises ShardsmithError.
    """

    def __init__(self, splits: list[StoredSplit], as_numpy: bool) -> None:
        self._splits, self._as_numpy = splits, as_numpy

    @property
    def splits(self) -> dict[str, int]:
        """The number of records in each split."""
        counts = {split.name: 0 for split in self._splits}
        for split, index in self._shards:
            counts[split.name] += len(index)
        return counts

    @property
    def features(self) -> dict[str, Feature]:
        """The type of each field. Where splits disagree, the first split's."""
        features: dict[str, Feature] = {}
        for split in self._splits:
            features |= {name: f for name, f in split.features.items() if name not in features}
        return features

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names by id, if a label or mask has them."""
        return classes_of(self.features)[0]

    @property
    def ignore_id(self) -> int | None:
        """The id of the mask pixels that training leaves out."""
        return classes_of(self.features)[1]

    def class_counts(self) -> dict[str, list[int]]:
        """By split, the images, boxes or pixels of each class id; counted if no note has them."""
        return {split.name: class_counts(split, self.classes) for split in self._splits}

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: SupportsIndex | slice | Iterable[SupportsIndex]) -> Any:
        if isinstance(index, slice):
            index = range(len(self))[index]
        if isinstance(index, Iterable) and np.ndim(index):  # type: ignore[arg-type]
            return [self._at(operator.index(each)) for each in index]
        return self._at(operator.index(index))  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        return (self._value(split, *found) for split in self._splits for found in _all(split))

    def gallery(self, count: int = 24) -> str:
        """A self-contained HTML page with the first `count` records of each split."""
        from .gallery import render_gallery

        samples = {
            split.name: (split.features, map(split.arrays, *zip(*first, strict=True)))
            for split in self._splits
            if (first := list(islice(_all(split), count)))
        }
        return render_gallery(self._splits[0].listing.root, self.splits, samples)

    def _repr_html_(self) -> str:
        return self.gallery(12)

    def __repr__(self) -> str:
        return f"<Records {self._splits[0].listing.root} {self.splits}>"

    @cached_property
    def _shards(self) -> list[tuple[StoredSplit, ShardIndex]]:
        for split in self._splits:
            split.check_sizes()
        return [(s, ShardIndex(shard)) for s in self._splits for shard in s.shards]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(index) for _, index in self._shards)]

    def _at(self, wanted: int) -> Any:
        if not -len(self) <= wanted < len(self):
            raise IndexError(f"record {wanted} is outside the {len(self)} records")
        number = bisect.bisect(self._starts, wanted % len(self)) - 1
        (split, index), position = self._shards[number], wanted % len(self) - self._starts[number]
        return self._value(split, index.shard, position, index[position])

    def _value(self, split: StoredSplit, shard: ShardFile, position: int, record: bytes) -> Any:
        if self._as_numpy:
            fields = split.arrays(shard, position, record)
        elif is_tensorflow_inherited():
            fields = {k: _constant(k, v) for k, v in split.arrays(shard, position, record).items()}
        else:
            fields = _tensors(split, shard, position, record)
        return rebuild(split.structure if split.features else "record", fields)


def _all(split: StoredSplit) -> Iterator[tuple[ShardFile, int, bytes]]:
    return (found for shard in split.shards for found in numbered_records(shard))


def _constant(name: str, value: Any) -> tf.Tensor:
    """Making a constant runs no op, so it cannot wait for threads that a fork left behind."""
    if isinstance(value, list | tuple):
        raise ShardsmithError(
            f"TensorFlow would hang on the field {name!r} in a forked process; open the records "
            "with as_numpy=True"
        )
    return tf.constant(value, tf.string if np.asarray(value).dtype.kind in "OS" else None)


def _tensors(split: StoredSplit, shard: ShardFile, position: int, record: bytes) -> dict[str, Any]:
    from ..features.parsing import decode_record
    from .survey import check_records

    if not split.features:
        return {"record": tf.constant(record)}
    try:
        if not shard.listed:
            check_records([record], split.features, closed=True)
    except RowError as error:
        raise error.located(f"{shard.uri}, record", position) from None
    return decode_record(tf.constant(record), split.features)
