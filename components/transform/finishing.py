"""ImageTransform's second pass, where needed: float32 pixels, and the user's own features."""

from __future__ import annotations

from collections.abc import Iterator

import tensorflow as tf
import tensorflow_transform as tft

from ...records.features import Feature, Tensor
from ...records.features.encoding import encode_batch
from ...records.features.parsing import as_written, decode_dataset
from ...records.features.specs import to_feature
from ...records.reading.discovery import ShardFile
from ...records.store.manifest import Shard
from ...records.store.shards import shard_records, write_shard
from .columns import as_parsed
from .preprocessing import Preprocessing, Tensors
from .resizing import RawShard, pixel_features


def stored_features(graph_uri: str, store: str) -> dict[str, Feature]:
    """As float32, these are exactly what the post-transform schema describes."""
    preprocessing = Preprocessing.load(graph_uri)
    features = pixel_features(preprocessing)
    if store == "float32":
        features["image"] = Tensor("float32", preprocessing.input_shape)
        features |= dict.fromkeys(preprocessing.masks, Tensor("int64", preprocessing.size))
    return features | added_features(graph_uri)


def added_features(graph_uri: str) -> dict[str, Feature]:
    """What the user's `preprocessing_fn` returns."""
    own = pixel_features(Preprocessing.load(graph_uri))
    specs = tft.TFTransformOutput(graph_uri).transformed_feature_spec()
    return {name: to_feature(name, specs[name]) for name in sorted(specs) if name not in own}


def pixels_uri(shard_uri: str) -> str:
    """Where the first pass leaves a shard's pixels for the second."""
    return f"{shard_uri}.pixels"


def finish_shard(graph_uri: str, store: str, source: RawShard, uri: str) -> tuple[Shard, list]:
    """Writes a shard of `stored_features` at `uri`, for `map_shards`. It counts nothing."""
    preprocessing, features = Preprocessing.load(graph_uri), stored_features(graph_uri, store)
    with tf.device("/CPU:0"):
        size = preprocessing.batch_size
        batches = decode_dataset(
            shard_records(pixels_uri(uri)), pixel_features(preprocessing), None, size, False
        )
        if store == "float32":
            batches = batches.map(preprocessing.finish)
        if names := list(added_features(graph_uri)):
            graph = tft.TFTransformOutput(graph_uri)
            added = _transformed_without_pixels(graph, names, source.file, preprocessing)
            batches = tf.data.Dataset.zip(batches, added).map(as_written(lambda a, b: a | b))

        def records() -> Iterator[bytes]:
            for batch in batches.prefetch(1):
                yield from encode_batch(features, batch)

        return write_shard(uri, records()), []


def _transformed_without_pixels(
    graph: tft.TFTransformOutput, names: list[str], file: ShardFile, preprocessing: Preprocessing
) -> tf.data.Dataset:
    layer, raw_spec = graph.transform_features_layer(), graph.raw_feature_spec()
    spec = {name: raw_spec[name] for name in raw_spec if name not in preprocessing.moved_keys}
    # The graph always runs whole, so it gets one pixel in place of the image that is already done.
    one_pixel = tf.io.encode_png(tf.zeros([1, 1, 3], tf.uint8))

    @as_written
    def transform(raw: Tensors, stand_ins: tf.Tensor) -> Tensors:
        outputs = layer(raw | {"image": as_parsed(stand_ins, raw_spec["image"])})
        return {name: _as_rows(outputs[name]) for name in names}

    records = shard_records(file.uri, file.compression)
    rows = records.map(as_written(lambda one: (tf.io.parse_single_example(one, spec), one_pixel)))
    return rows.ragged_batch(preprocessing.batch_size).map(transform)


def _as_rows(batch: tf.Tensor | tf.SparseTensor) -> tf.Tensor | tf.RaggedTensor:
    """TFT gives lists of varying length as a padded sparse tensor."""
    is_lists = isinstance(batch, tf.SparseTensor) and batch.shape.rank == 2
    return tf.RaggedTensor.from_sparse(batch) if is_lists else batch
