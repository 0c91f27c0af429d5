"""The train split by position, so that any part of it can be drawn in any order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import tensorflow as tf

from ...records.features.parsing import as_written, decode_dataset
from ...records.features.stored import Stored
from ...records.reading.discovery import find_records
from ...records.reading.indexing import Numbered
from ...records.reading.source import StoredSplit, numbered_records
from ...records.targets.registry import TARGETS
from ..transform.groups import groups_of
from .inputs import Path, StoredInputs

_NO_CLASS = -1


class TrainingSet:
    """The examples that `model_inputs` would read from `examples_uri`.

    Attributes:
        preprocessing: That of the transform graph.
        strata: The rarest class of each example; the same for all if they have masks.
        groups: A number for each example, which those that belong together share.
        most_objects: The largest number of labels or boxes that one example has.
    """

    def __init__(self, examples_uri: Path | Sequence[str], graph_uri: str) -> None:
        self._inputs = StoredInputs(examples_uri, graph_uri)
        self.preprocessing = self._inputs.preprocessing
        listing = find_records(self._inputs.uris)
        self._split = StoredSplit(listing, listing.split_name(self._inputs.split))
        self._records = Numbered(self._split.shards)
        key = TARGETS[str(self.preprocessing.task)].class_key
        ids, classes, self.most_objects = [], [], 0
        for *_, record in (row for shard in self._split.shards for row in numbered_records(shard)):
            stored, name = Stored(record), b""
            with suppress(ValueError):  # an id may be missing, or a number
                name = stored.file("id")
            labels = [] if key in self.preprocessing.masks else stored.values(key, "int64").tolist()
            ids.append(name.decode(errors="replace"))
            classes.append(set(labels))
            self.most_objects = max(self.most_objects, len(labels))
        counts = Counter(class_id for present in classes for class_id in present)
        rarest = (min(each, key=lambda i: (counts[i], i), default=_NO_CLASS) for each in classes)
        self.strata = np.fromiter(rarest, int)
        self.groups = np.array(groups_of(ids, self.strata, self.preprocessing, graph_uri), int)

    def __len__(self) -> int:
        return len(self.strata)

    def stored(self, positions: np.ndarray, batch_size: int) -> tf.data.Dataset:
        """Batches of these examples in this order, with their targets as they are stored."""

        # With `from_generator`, TensorFlow would undo what `tune_process` tells the allocator.
        @as_written
        def record(position: tf.Tensor) -> tf.Tensor:
            read = tf.numpy_function(
                lambda p: np.array(self._records[p], object), [position], tf.string
            )
            return tf.ensure_shape(read, [])

        records = tf.data.Dataset.from_tensor_slices(positions.astype(np.int64)).map(record)
        if not self._inputs.is_transformed:
            return self._inputs.finished(records.batch(batch_size))
        return self._inputs.finished(
            decode_dataset(records, self._split.features, None, batch_size, False)
        )

    def for_training(
        self, stored: tf.data.Dataset, changes: Collection[str] = (), seed: int = 0
    ) -> tf.data.Dataset:
        """Batches from `stored` as `model_inputs` yields them, with these random `changes`."""
        return self._inputs.for_training(stored, changes, seed)
