"""A dataset of serialized records to a dataset of values."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ..errors import ShardsmithError
from . import Feature, parse_spec
from .specs import Steps
from .structure import rebuild

# For functions given to tf.data. AutoGraph would take a second to rewrite them, to no purpose.
as_written = tf.autograph.experimental.do_not_convert


def parse(serialized: tf.Tensor, features: Mapping[str, Feature]) -> dict[str, Any]:
    """The stored keys of one record, or of a batch of them."""
    context = parse_spec(features)
    lists = {name: f.spec(name)[name] for name, f in features.items() if isinstance(f, Steps)}
    if not lists:
        return tf.io.parse_example(serialized, context)
    single = serialized.shape.rank == 0
    parser = tf.io.parse_single_sequence_example if single else tf.io.parse_sequence_example
    parsed = parser(serialized, context, lists)
    return parsed[0] | parsed[1]


def decode_record(serialized: tf.Tensor, features: Mapping[str, Feature]) -> dict[str, Any]:
    parsed = parse(serialized, features)
    return {name: feature.decode(name, parsed) for name, feature in features.items()}


def decode_dataset(
    records: tf.data.Dataset,
    features: Mapping[str, Feature],
    structure: Any,
    batch_size: int | None,
    drop_remainder: bool,
) -> tf.data.Dataset:
    """Values nested as `structure`. In a batch, values whose size varies are ragged."""

    @as_written
    def decode_batch(serialized: tf.Tensor) -> Any:
        parsed = parse(serialized, features)
        values = {name: feature.decode_batch(name, parsed) for name, feature in features.items()}
        return rebuild(structure, values)

    @as_written
    def decode_one(serialized: tf.Tensor) -> Any:
        values = decode_record(serialized, features)
        return rebuild(structure, {k: _boxed(v, specs[k]) for k, v in values.items()})

    options = {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": True}
    if batch_size and all(feature.decodes_batches for feature in features.values()):
        return records.batch(batch_size, drop_remainder).map(decode_batch, **options)
    specs = {name: feature.element_spec for name, feature in features.items()}
    rows = records.map(decode_one, **options)
    # Tracing forgets the static sizes of ragged and sparse values, so the types are restated.
    declared = tf.nest.map_structure(
        lambda spec, traced: traced if spec is None else spec,
        rebuild(structure, specs),
        rows.element_spec,
    )
    if declared != rows.element_spec:
        rows = tf.data.experimental.from_variant(tf.data.experimental.to_variant(rows), declared)
    if not batch_size:
        return rows
    for name in (name for name, spec in specs.items() if spec.shape.rank is None):
        raise ShardsmithError(f"field {name!r} has no fixed rank; read it without batch_size")
    return rows.ragged_batch(batch_size, drop_remainder)


def _boxed(value: Any, spec: tf.TypeSpec) -> Any:
    """A row of a ragged matrix is a plain tensor, which tf.data nonetheless carries as ragged."""
    if isinstance(spec, tf.RaggedTensorSpec) and spec.ragged_rank == 0:
        return tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=[], rt_dense_values=value, batched_input=False
        )
    return value
