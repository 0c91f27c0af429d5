"""A frozen backbone's features, computed once and kept on disk while a head learns from them."""

from __future__ import annotations

import operator
import os
import pickle
import shutil
import tempfile
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

MOST_BYTES = 16 << 30


class FeatureCache:
    """Rows of NumPy arrays by key. It fills at most `MOST_BYTES`, or half of the free room.

    The file lies in `folder`, or in the system's temporary one. It has no name, so it goes with
    the process, however that ends.
    """

    def __init__(self, folder: str | None = None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115  `close` ends it
        self._room = min(MOST_BYTES, shutil.disk_usage(folder or tempfile.gettempdir()).free // 2)
        self._places: dict[Hashable, tuple[int, int]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._places

    def __getitem__(self, key: Hashable) -> Any:
        # Read and not mapped, so that the file never counts as this process's memory.
        return pickle.loads(os.pread(self._file.fileno(), *self._places[key]))

    @property
    def is_full(self) -> bool:
        """Whether `add` would keep no more."""
        return self._file.tell() >= self._room

    def add(self, key: Hashable, row: Any) -> None:
        """Keeps a row, if there is room."""
        if not self.is_full:
            start = self._file.tell()
            pickle.dump(row, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
            self._places[key] = self._file.tell() - start, start

    def close(self) -> None:
        """Frees the file."""
        self._file.close()


def feature_rows(compute: Callable[[tf.Tensor], Any], batches: tf.data.Dataset) -> Iterator[Any]:
    """For batches of (images, *truth), yields each image's (features, *truth) in NumPy."""
    for images, *truth in batches:
        arrays = tf.nest.map_structure(lambda tensor: tensor.numpy(), (compute(images), *truth))
        for index in range(len(images)):
            yield tf.nest.map_structure(operator.itemgetter(index), arrays)


def stacked(rows: Sequence[Any]) -> Any:
    """Rows as one batch. Lists of different lengths are padded with zeros."""

    def stack(*values: np.ndarray) -> np.ndarray:
        if len({np.shape(value) for value in values}) == 1:
            return np.stack(values)
        batch = np.zeros((len(values), *max(value.shape for value in values)), values[0].dtype)
        for row, value in zip(batch, values, strict=True):
            row[: len(value)] = value
        return batch

    return tf.nest.map_structure(stack, *rows)
