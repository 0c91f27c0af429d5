"""ImageTransform's first pass: decodes each image once, stores its pixels and adds them up."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata import schema_utils

from ...records.converting.sharding import runs_of
from ...records.errors import ShardsmithError
from ...records.features import Feature, Tensor
from ...records.features.encoding import encode_batch
from ...records.features.stored import Stored
from ...records.images.branching import require
from ...records.images.choices import MeanAndStd
from ...records.jobs.threads import in_threads
from ...records.reading.discovery import ShardFile
from ...records.reading.source import shard_chunks
from ...records.store.manifest import Shard
from ...records.store.memo import Memo
from ...records.store.shards import write_shard
from .. import user_code
from ..graphs import BAD_INPUT, reason_of
from .annotations import is_list
from .columns import lists
from .decoded import pixels_of
from .preprocessing import Preprocessing, Tensors
from .recipe import geometry_of

_LABELLED_SPLITS = ("train", "eval")
_BATCH_BYTES = 4 << 20


@dataclass(frozen=True)
class RawShard:
    """One file of raw examples, the split that it belongs to, and where its pixels are kept."""

    split: str
    file: ShardFile
    memo: Memo


class Moments:
    """Pixel counts, sums and sums of squares, by channel.

    Whole numbers add up to the same result in any order, so it does not depend on the runner.
    """

    def __init__(self, pixels: np.ndarray | None = None) -> None:
        """Those of a batch, uint8 `[B, H, W, 3]`, or of nothing."""
        self._totals = np.zeros((3, 3), object)
        if pixels is not None:
            rows = pixels.reshape(-1, pixels.shape[2] * 3)
            columns = [rows.sum(0, np.uint32), np.square(rows, dtype=np.uint16).sum(0, np.uint32)]
            sums = np.array(columns, np.int64).reshape(2, -1, 3).sum(1)
            self._totals[:] = [[pixels.size // 3] * 3, *sums.tolist()]

    def __iadd__(self, other: Moments) -> Moments:
        self._totals += other._totals
        return self

    def statistics(self) -> MeanAndStd:
        """Means and deviations for pixels in 0..1. Raises ShardsmithError if there were none."""
        counts, sums, squares = self._totals
        if not counts[0]:
            raise ShardsmithError(
                "The train split is empty, so it has no statistics to normalise by."
            )
        variances = ((squares * counts - sums * sums) / (counts * counts)).astype(float)
        # A flat channel is only centred.
        deviations = np.where(variances > 0, np.sqrt(variances), 1)
        return tuple(sums / counts / 255), tuple(deviations / 255)


def pixel_features(preprocessing: Preprocessing) -> dict[str, Feature]:
    """What `resize_shard` stores."""
    image = Tensor("uint8", (*preprocessing.size, 3))
    return {"id": Tensor("string"), "image": image, **preprocessing.target_features}


def is_measured(preprocessing: Preprocessing, split: str) -> bool:
    """Whether the pixels of a split decide how all are normalised."""
    return split == "train" and preprocessing.recipe.normalize == "dataset"


def resize_shard(
    preprocessing: Preprocessing, schema: bytes, source: RawShard, uri: str | None
) -> tuple[Shard | None, Moments]:
    """Resizes a shard's examples, and stores them at `uri` unless that is None.

    Raises:
        ShardsmithError: naming the first example that cannot be used, and why.
    """
    pixel_fn = preprocessing.recipe.pixel_fn and user_code.load(preprocessing.recipe.pixel_fn)
    resize = _resizer(preprocessing, schema, pixel_fn)
    features, recipe = pixel_features(preprocessing), preprocessing.recipe
    memo = source.memo.about("pixels", geometry_of(recipe), preprocessing.rendering, recipe.decode)
    measures, total = is_measured(preprocessing, source.split), Moments()
    may_lack_labels = tf.constant(source.split not in _LABELLED_SPLITS)

    def work(records: list[bytes]) -> tuple[list[bytes], Moments]:
        try:
            with tf.device("/CPU:0"):
                files = list(map(_image_file, records))
                rows = memo.each(
                    files, lambda missing: pixels_of(preprocessing, [files[i] for i in missing])
                )
                known = (tf.constant(np.stack(values)) for values in zip(*rows, strict=True))
                batch = resize(tf.constant(records), may_lack_labels, *known)
                encoded = encode_batch(features, batch) if uri else []
        except (*BAD_INPUT, ShardsmithError) as error:
            if len(records) == 1:
                raise _unusable(records[0], source.file, error) from None
            for record in records:  # finds the one to blame
                work([record])
            raise
        return encoded, Moments(batch["image"].numpy() if measures else None)

    def resized() -> Iterator[bytes]:
        nonlocal total
        # A batch is bounded both by the bytes that go in, and by the pixels that come out.
        least = _BATCH_BYTES // preprocessing.batch_size
        records = itertools.chain.from_iterable(shard_chunks(source.file))
        batches = runs_of(records, lambda record: max(len(record), least), _BATCH_BYTES)
        for encoded, moments in in_threads(work, batches):
            total += moments
            yield from encoded

    if uri is None:
        collections.deque(resized(), maxlen=0)
        return None, total
    return write_shard(uri, resized()), total


@functools.lru_cache(maxsize=1)
def _resizer(preprocessing: Preprocessing, schema: bytes, _pixel_fn: Any) -> Any:
    """The graph from records and their pixels to a stored batch.

    It is kept between shards, since optimising it takes as long as a thousand images.
    `_pixel_fn` is only a key: a notebook may define another function under the same name.
    """
    raw_spec = schema_utils.schema_as_feature_spec(
        schema_pb2.Schema.FromString(schema)
    ).feature_spec
    spec = {name: raw_spec[name] for name in pixel_features(preprocessing) if name in raw_spec}
    if isinstance(spec.get("id"), tf.io.FixedLenFeature):  # otherwise the image may name it
        del spec["image"]
    single = [key for key, feature in preprocessing.target_features.items() if not is_list(feature)]

    @tf.function(autograph=False)
    def resize(records: tf.Tensor, may_lack_labels: tf.Tensor, *known: tf.Tensor) -> Tensors:
        raw = tf.io.parse_example(records, spec)
        batch = preprocessing.resize(raw, known)
        for key in single:
            if key in preprocessing.masks:  # even the quickest compression shrinks one tenfold
                batch[key] = tf.io.encode_png(batch[key][..., tf.newaxis], compression=1)
            elif not isinstance(raw[key], tf.Tensor):  # the schema lets it be missing
                is_present = tf.reduce_all(lists(raw[key]).row_lengths() > 0)
                batch[key] = require(is_present | may_lack_labels, [f"It has no {key}"], batch[key])
        return batch

    strings = tf.TensorSpec([None], tf.string)
    known = (
        tf.TensorSpec([None, *preprocessing.size, 3], "uint8"),
        tf.TensorSpec([None, 2], "int32"),
    )
    return resize.get_concrete_function(strings, tf.TensorSpec([], "bool"), *known)


def _image_file(record: bytes) -> bytes:
    try:
        return Stored(record).file("image")
    except ValueError:  # the graph says what is wrong
        return b""


def _unusable(record: bytes, source: ShardFile, error: Exception) -> ShardsmithError:
    ids = tf.train.Example.FromString(record).features.feature["id"].bytes_list.value
    name = ids[0].decode(errors="replace") if ids else "an example"
    reason = reason_of(error) if isinstance(error, tf.errors.OpError) else f"{error}."
    return ShardsmithError(f"Cannot use {name} in {source.uri}: {reason} Repair or remove it.")
