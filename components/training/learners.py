"""What is trained, and how examples reach it: as images, or as a frozen backbone's features."""

from __future__ import annotations

import abc
import functools
import itertools
import pickle
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ...records.features.parsing import as_written
from ...records.store.memo import Memo
from ..tasks import Task
from ..transform.preprocessing import Tensors
from .augmentation import mirrored
from .feeding import feed
from .progress import Progress
from .training_set import TrainingSet

# A head sees each image as it is, and mirrored or else in three randomly changed views.
_PLAIN, _MIRRORED, _RANDOM = 0, 1, (2, 3, 4)
_BYTES_AT_HAND = 32 << 20  # of features, which are drawn many times


class Learner(abc.ABC):
    """A network, with the examples in the form that it takes.

    Attributes:
        network: The Keras model whose weights change.
        spec: The TensorSpecs of one of `batches`.
    """

    network: keras.Model
    spec: Any

    def __init__(self, examples: TrainingSet, task: Task, seed: int) -> None:
        self.examples, self.task = examples, task
        self._random = np.random.default_rng(seed)
        self._at_once = max(examples.preprocessing.batch_size // 2, 1)

    def prepare(self, positions: np.ndarray, changes: Collection[str], seconds: float) -> int:
        """Readies the first of these examples, for at most `seconds`. Returns how many."""
        return len(positions)

    def for_loss(self, outputs: Any) -> Any:
        """The network's outputs in the form that the truth in `batches` has."""
        return outputs

    @abc.abstractmethod
    def batches(self, draws: np.ndarray, size: int, changes: Collection[str]) -> Iterable[Any]:
        """The examples at `draws`, with random `changes`, as batches of (inputs, *truth)."""

    @abc.abstractmethod
    def outputs(self, positions: np.ndarray, *, is_mirrored: bool = False) -> Iterator[Any]:
        """What the whole model returns for these examples, in batches."""

    def _pairs(
        self,
        model: keras.Model,
        truth: Callable[..., Any],
        stored: tf.data.Dataset,
        changes: Collection[str] = (),
    ) -> tf.data.Dataset:
        @as_written
        def pair(batch: Tensors) -> tuple[Any, ...]:
            return feed(model, batch), *truth(batch, self.examples.preprocessing.fill)

        seed = int(self._random.integers(2**31))
        return self.examples.for_training(stored, changes, seed).map(pair).prefetch(1)

    def _stored(self, positions: np.ndarray, is_mirrored: bool) -> tf.data.Dataset:
        stored = self.examples.stored(positions, self._at_once)
        mirror = as_written(lambda batch: mirrored(batch, self.examples.preprocessing))
        return stored.map(mirror) if is_mirrored else stored


class WholeNetwork(Learner):
    """A model that learns from freshly changed images."""

    def __init__(self, model: keras.Model, examples: TrainingSet, task: Task, seed: int) -> None:
        super().__init__(examples, task, seed)
        self.network = model
        self.spec = self.batches(np.arange(0), 1, ()).element_spec
        self._forward = tf.function(
            lambda inputs: self.for_loss(model(inputs, training=False)),
            input_signature=self.spec[:1],
            autograph=False,
        )
        self._shown: dict[tuple[bytes, bool], tf.data.Dataset] = {}

    def for_loss(self, outputs: Any) -> Any:
        known = self.examples.preprocessing
        return self.task.as_expected(outputs, known.size, len(known.classes))

    def batches(self, draws: np.ndarray, size: int, changes: Collection[str]) -> tf.data.Dataset:
        stored = self.examples.stored(draws, size)
        return self._pairs(self.network, self.task.truth, stored, changes)

    def outputs(self, positions: np.ndarray, *, is_mirrored: bool = False) -> Iterator[Any]:
        if (key := (positions.tobytes(), is_mirrored)) not in self._shown:  # tracing takes long
            stored = self._stored(positions, is_mirrored)
            self._shown[key] = self._pairs(self.network, self.task.truth, stored)
        return (self._forward(inputs) for inputs, *_ in self._shown[key])


class HeadOnBackbone(Learner):
    """A head that learns from the features of a few views of each image.

    The features are found in `memo` by the pixels that they come from. Those that it has no room
    for are computed again each time that they are drawn.
    `seconds_an_image` is how long the backbone has taken for one.
    """

    def __init__(
        self,
        backbone: keras.Model,
        head: keras.Model,
        memo: Memo,
        examples: TrainingSet,
        task: Task,
        seed: int,
    ) -> None:
        super().__init__(examples, task, seed)
        self.network, self._backbone, self._memo = head, backbone, memo
        self._kept: dict[tuple[int, int], tuple[str, str]] = {}  # the keys of features and truth
        self._is_hurried, self.seconds_an_image = False, 0.0
        images, *truth = self._view(np.arange(0), _PLAIN, ()).element_spec
        features = tuple(tf.TensorSpec(each.shape, tf.float16) for each in backbone.outputs)
        self.spec = (features, *truth)
        row_bytes = sum(2 * each.shape[1:].num_elements() for each in features)
        self._recall = functools.lru_cache(_BYTES_AT_HAND // row_bytes)(memo.get)

        size = examples.preprocessing.size
        finished = keras.Model(head.inputs, task.finished(head.output, size))
        self._compute = feature_function(backbone, images)
        self._forward = tf.function(
            lambda features: finished(list(features), training=False),
            input_signature=[features],
            autograph=False,
        )

    def prepare(self, positions: np.ndarray, changes: Collection[str], seconds: float) -> int:
        views, started = _views(changes), time.monotonic()
        missing = [(p, v) for v in views for p in positions.tolist() if (p, v) not in self._kept]
        progress = Progress("Computing features")
        for done, _ in enumerate(self._rows(missing, changes), 1):
            spent = time.monotonic() - started
            progress.reach(min(max(done / len(missing), spent / seconds), 1))
            if self._memo.room <= 0:
                break
            if spent > seconds:
                self._is_hurried = True
                return sum((position, _PLAIN) in self._kept for position in positions.tolist()) or 1
        return len(positions)

    def batches(self, draws: np.ndarray, size: int, changes: Collection[str]) -> Iterator[Any]:
        views = self._random.choice(_views(changes), len(draws)).tolist()
        keys = list(zip(draws.tolist(), views, strict=True))
        if self._is_hurried:
            keys = [key if key in self._kept else (key[0], _PLAIN) for key in keys]
        return _batched(self._rows(keys, changes), size)

    def outputs(self, positions: np.ndarray, *, is_mirrored: bool = False) -> Iterator[Any]:
        keys = [(position, _MIRRORED if is_mirrored else _PLAIN) for position in positions.tolist()]
        return (self._forward(batch[0]) for batch in _batched(self._rows(keys, ()), self._at_once))

    def _rows(self, wanted: list[tuple[int, int]], changes: Collection[str]) -> Iterator[Any]:
        """(features, *truth) for each (position, view). Only those that are not kept are read."""
        are_new = [each not in self._kept for each in wanted]
        new = list(itertools.compress(wanted, are_new))
        read = {
            view: self._read([p for p, v in new if v == view], view, changes)
            for view in sorted({view for _, view in new})
        }
        for (position, view), is_new in zip(wanted, are_new, strict=True):
            if is_new:
                yield next(read[view])
                continue
            features, truth = map(self._recall, self._kept[position, view])
            is_lost = features is None or truth is None
            yield next(self._read([position], view, changes)) if is_lost else (features, *truth)

    def _read(self, positions: list[int], view: int, changes: Collection[str]) -> Iterator[Any]:
        places, memo = iter(positions), self._memo
        for batch in self._view(np.array(positions), view, changes):
            images, *truths = (np.ascontiguousarray(each) for each in batch)
            found = memo.each(images, functools.partial(self._features, images))
            for index, features in enumerate(found):
                truth = [each[index] for each in truths]
                keys, place = (memo.key(images[index]), memo.key(pickle.dumps(truth))), next(places)
                if memo.get(keys[1]) is None:
                    memo.put(keys[1], truth)
                if all(map(memo.has, keys)):
                    self._kept[place, view] = keys
                yield features, *truth

    def _features(self, images: np.ndarray, chosen: list[int]) -> list[Any]:
        started = time.monotonic()
        features = [each.numpy() for each in self._compute(images[chosen])]
        self.seconds_an_image = (time.monotonic() - started) / len(chosen)
        return list(zip(*features, strict=True))

    def _view(self, positions: np.ndarray, view: int, changes: Collection[str]) -> tf.data.Dataset:
        stored = self._stored(positions, view == _MIRRORED)
        return self._pairs(
            self._backbone, self.task.head_truth, stored, changes if view in _RANDOM else ()
        )


def feature_function(backbone: keras.Model, images: tf.TensorSpec) -> Any:
    """The graph from a batch of `images` to the backbone's features, in float16."""

    @tf.function(input_signature=[images], autograph=False)
    def compute(images: tf.Tensor) -> tuple[tf.Tensor, ...]:
        found = tf.nest.flatten(backbone(images, training=False))
        return tuple(tf.saturate_cast(feature, tf.float16) for feature in found)

    return compute


def _views(changes: Collection[str]) -> tuple[int, ...]:
    return (_PLAIN, *((_MIRRORED,) if set(changes) == {"flip"} else _RANDOM if changes else ()))


def _batched(rows: Iterator[Any], size: int) -> Iterator[Any]:
    while batch := list(itertools.islice(rows, size)):
        yield tf.nest.map_structure(_stacked, *batch)


def _stacked(*values: np.ndarray) -> np.ndarray:
    """Lists of different lengths are padded with zeros."""
    if len({np.shape(value) for value in values}) == 1:
        return np.stack(values)
    batch = np.zeros((len(values), *max(value.shape for value in values)), values[0].dtype)
    for row, value in zip(batch, values, strict=True):
        row[: len(value)] = value
    return batch
