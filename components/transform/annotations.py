"""Batches of any `Target`'s features, in each of the forms that they take around the graph.

A feature is one of three kinds: a `Mask`, a list with an entry for each object or label, or a
single value. Nothing here knows a task or a key by name.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ...records.features import Feature, Mask
from ...records.features.parsing import as_written
from ...records.images.branching import choose, require
from ...records.images.decoding import decode_mask
from ...records.images.geometry import Geometry
from ...records.targets.base import Target
from ...records.targets.classes import Classes
from .columns import lists, scalars

Tensors = dict[str, Any]

# Bounds how many full-size images one request or batch holds in memory.
_PARALLEL_DECODES = 4


def is_list(feature: Feature) -> bool:
    """Whether an example has any number of the feature's entries."""
    return not isinstance(feature, Mask) and feature.element_spec.shape[:1].as_list() == [None]


def each(function: Callable[[Any], Any], rows: Any, signature: Any) -> Any:
    """`tf.map_fn` over a few rows at a time."""
    return tf.map_fn(
        as_written(function),
        rows,
        fn_output_signature=signature,
        parallel_iterations=_PARALLEL_DECODES,
    )


def resized_target(
    target: Target,
    features: Mapping[str, Feature],
    inputs: Mapping[str, Any],
    upright_sizes: tf.Tensor,
    geometry: Geometry,
    classes: Classes,
) -> Tensors:
    """A target's `features` from raw `inputs`, after their images have been resized.

    Lists are ragged, and masks are `[B, H, W]` of `classes.mask_dtype`.
    """
    raw = {
        key: lists(inputs[key]) if is_list(feature) else scalars(inputs[key])
        for key, feature in features.items()
    }
    if not target.moves:
        return raw
    specs = {
        key: tf.TensorSpec(geometry.size, classes.mask_dtype)
        if isinstance(feature, Mask)
        else feature.element_spec
        for key, feature in features.items()
    }

    def moved(row: Tensors, size: tf.Tensor) -> Tensors:
        values = {key: _decoded(features[key], row[key], size) for key in features}
        for key in (key for key in features if key not in target.keys):
            # Older records lack it, so it may be shorter than the lists that it goes with.
            count = tf.shape(values[target.class_key])[0]
            values[key] = tf.pad(values[key], [[0, count]])[:count]
        values = target.moved(values, geometry.move(size), classes)
        return {key: tf.cast(values[key], spec.dtype) for key, spec in specs.items()}

    def unannotated(*_: Any) -> Tensors:
        return {
            key: tf.fill([n or 0 for n in spec.shape], tf.cast(classes.fill, spec.dtype))
            for key, spec in specs.items()
        }

    def one(pair: tuple[Tensors, tf.Tensor]) -> Tensors:
        is_absent = _is_absent(features[target.keys[0]], pair[0][target.keys[0]])
        return choose(tf.cast(is_absent, tf.int32), [moved, unannotated], pair, specs)

    signature = {
        key: tf.RaggedTensorSpec(spec.shape, spec.dtype, 0) if is_list(features[key]) else spec
        for key, spec in specs.items()
    }
    return each(one, (raw, upright_sizes), signature)


def flattened(batch: tf.RaggedTensor) -> tf.SparseTensor:
    """Lists as TensorFlow Transform can return them: flat, sparse, and float32 or int64."""
    flat = batch.merge_dims(1, -1)
    return (flat if flat.dtype.is_floating else tf.cast(flat, tf.int64)).to_sparse()


def _is_absent(feature: Feature, value: tf.Tensor) -> tf.Tensor:
    """For a feature that a request leaves out, TensorFlow Transform feeds "" or a single zero."""
    if isinstance(feature, Mask):
        return tf.equal(value, "")
    return tf.size(value) < feature.element_spec.shape[1:].num_elements()


def _decoded(feature: Feature, value: tf.Tensor, upright_size: tf.Tensor) -> tf.Tensor:
    if not isinstance(feature, Mask):
        spec = feature.element_spec
        return tf.cast(tf.reshape(value, [size or -1 for size in spec.shape]), spec.dtype)
    ids = decode_mask(value)
    return require(
        tf.reduce_all(tf.equal(tf.shape(ids), upright_size)),
        ["A mask must have its image's size, not", tf.shape(ids), "beside", upright_size],
        ids,
    )
