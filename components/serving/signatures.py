"""The functions that an exported model serves, all of them around the one transform graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from ...records.images.headers import SIZE, upright_size
from ..tasks import TASKS, Request
from ..transform.annotations import each
from ..transform.columns import as_parsed, scalars
from ..transform.preprocessing import Preprocessing, Tensors
from ..transform.recipe import geometry_of
from .model_feed import ModelFeed


class Signatures:
    """Each public method is the signature of that name.

    Attributes:
        logits: whether the model's outputs are logits.
        is_answered: whether a task makes an answer of them.

    Raises:
        ShardsmithError: if the model's outputs do not have the shape that its task needs.
    """

    def __init__(
        self,
        feed: ModelFeed,
        graph: tft.TFTransformOutput,
        preprocessing: Preprocessing,
        logits: bool | None,
        thresholds: tuple[float, ...],
        most_boxes: int,
    ) -> None:
        self._feed, self._preprocessing = feed, preprocessing
        self._thresholds, self._most_boxes = thresholds, most_boxes
        self._layer, self._raw_spec = graph.transform_features_layer(), graph.raw_feature_spec()
        self._needed = {"image": self._raw_spec["image"], **feed.columns}
        task, shape = (
            TASKS.get(preprocessing.task or ""),
            (preprocessing.size, len(preprocessing.classes)),
        )

        def outputs(batch: Tensors) -> Any:
            return task.as_expected(feed.outputs(batch), *shape) if task else feed.outputs(batch)

        probed = outputs(feed.probe)
        self._task = task if task and task.answers(probed) else None
        if self._task:
            self._task.check(probed, *shape)
            if logits is None:
                logits = not self._task.gives_probabilities(lambda: outputs(feed.probe))
        self.logits, self.is_answered = bool(logits), bool(self._task)
        # Traced once, and shared by the signatures that call them.
        self._network: Callable[[Tensors], Any] = tf.function(outputs, autograph=False)
        self._answer: Callable[[Tensors], Tensors] = tf.function(self._answered, autograph=False)

    def serving_default(self, image_bytes: tf.Tensor, *columns: tf.Tensor) -> Tensors:
        """The answer to image files, and to the values of the feed's columns, in their order."""
        return self._answer(self._as_parsed(image_bytes, *columns))

    def serve_examples(self, examples: tf.Tensor) -> Tensors:
        """The answer to serialized Examples, which need no annotation."""
        return self._answer(tf.io.parse_example(examples, self._needed))

    def bulk_infer(self, examples: tf.Tensor) -> Tensors:
        """`serve_examples`, in the shapes that BulkInferrer can log and write into an Example."""
        return {name: _for_bulk(value) for name, value in self.serve_examples(examples).items()}

    def preprocess(self, image_bytes: tf.Tensor, *columns: tf.Tensor) -> Tensors:
        """The image and the other dense values that the model receives."""
        features = self._layer(self._as_parsed(image_bytes, *columns))
        wanted = {key: features[key] for key in ("image", *self._feed.keys)}
        return {key: value for key, value in wanted.items() if isinstance(value, tf.Tensor)}

    def model_outputs(self, *inputs: tf.Tensor) -> Tensors:
        """The model's own outputs, from the values of the feed's keys, in their order."""
        return _named(self._network(dict(zip(self._feed.keys, inputs, strict=True))))

    def transform_features(self, examples: tf.Tensor) -> Tensors:
        """All of the graph's outputs, for an Evaluator, which is configured before data is seen."""
        features = dict(self._layer(tf.io.parse_example(examples, self._raw_spec)))
        ignored = tf.fill(tf.shape(examples), self._preprocessing.fill)
        return features | {f"{key}_ignore_id": ignored for key in self._preprocessing.masks}

    def _as_parsed(self, *values: tf.Tensor) -> Tensors:
        specs = zip(self._needed.items(), values, strict=True)
        return {name: as_parsed(value, spec) for (name, spec), value in specs}

    def _answered(self, raw: Tensors) -> Tensors:
        features, known = self._layer(raw), self._preprocessing
        outputs = _even_if_empty(self._network, {key: features[key] for key in self._feed.keys})
        if self._task is None:
            return _named(outputs)
        sizes = None
        if self._task.target.moves:
            size = functools.partial(upright_size, only_jpegs_turn=known.only_jpegs_turn)
            sizes = each(size, scalars(raw["image"]), SIZE)
        request = Request(
            classes=known.classes,
            geometry=geometry_of(known.recipe),
            upright_sizes=sizes,
            logits=self.logits,
            fill=known.fill,
            mask_dtype=known.mask_dtype,
            thresholds=self._thresholds,
            most_boxes=self._most_boxes,
        )
        return self._task.answer(outputs, request)


def _even_if_empty(network: Callable[[Tensors], Any], batch: Tensors) -> Any:
    """oneDNN's convolution gives an empty batch the wrong shape, so that gets a row of zeros."""
    if not all(isinstance(value, tf.Tensor) for value in batch.values()):
        return network(batch)
    spare = tf.cast(tf.size(next(iter(batch.values()))) == 0, tf.int32)

    def padded(value: tf.Tensor) -> tf.Tensor:
        zeros = tf.zeros(tf.concat([[spare], tf.shape(value)[1:]], 0), value.dtype)
        return tf.ensure_shape(tf.concat([value, zeros], 0), [None, *value.shape[1:]])

    def cut(output: Any) -> Any:
        has_rows = isinstance(output, tf.Tensor) and output.shape.rank and output.shape[0] is None
        return output[spare:] if has_rows else output

    return tf.nest.map_structure(cut, network(tf.nest.map_structure(padded, batch)))


def _named(outputs: Any) -> Tensors:
    if isinstance(outputs, list | tuple):  # a signature's outputs cannot be nested
        return {f"output_{index}": output for index, output in enumerate(outputs)}
    return outputs if isinstance(outputs, dict) else {"outputs": outputs}


def _for_bulk(output: Any) -> Any:
    """BulkInferrer can neither log a row that is one string, nor write a matrix or a boolean."""
    if isinstance(output, tf.Tensor) and output.dtype == tf.bool:
        output = tf.cast(output, tf.int64)
    rank = output.shape.rank if isinstance(output, tf.Tensor) else None
    if not rank or rank == 2 or (rank == 1 and output.dtype != tf.string):
        return output
    shape = tf.shape(output)
    flat = tf.reshape(output, [shape[0], tf.reduce_prod(shape[1:])])
    return tf.ensure_shape(flat, [None, output.shape[1:].num_elements()])
