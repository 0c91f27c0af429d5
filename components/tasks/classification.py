"""One class for each image, or any number of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..scoring import LabelScorer, MultilabelScorer
from .task import Pace, Request, Task, Tensors

_KEEP_VALUES = {"Cast", "EnsureShape", "Identity", "Reshape", "Squeeze"}


class Classification(Task):
    """Answers `class_id` and `class_name` `[B]`, and `probabilities` `[B, classes]`."""

    name = "classification"
    scorer = LabelScorer
    guarded = ("accuracy", "f1")
    head_pace = Pace(batch_size=32, learning_rate=1.5e-3, steps=500)

    def answer(self, outputs: Any, request: Request) -> Tensors:
        scores = tf.cast(outputs, tf.float32)
        class_id = tf.argmax(scores, -1)
        return {
            "class_id": class_id,
            "class_name": tf.gather(request.names(scores.shape[-1]), class_id),
            "probabilities": tf.nn.softmax(scores) if request.logits else scores,
        }


class Multilabel(Task):
    """Answers `probabilities` `[B, classes]`, each independent of the others, and `present`."""

    name = "multilabel"
    scorer = MultilabelScorer
    guarded = ("map",)
    head_pace = Pace(batch_size=32, learning_rate=5e-3, steps=500)

    def for_training(self, batch: Tensors, class_count: int) -> Tensors:
        ids = batch["labels"]
        hits = tf.one_hot(ids.values, class_count)
        summed = tf.math.unsorted_segment_sum(hits, ids.value_rowids(), ids.nrows())
        return batch | {"labels": tf.ensure_shape(tf.minimum(summed, 1.0), [None, class_count])}

    def truth(self, batch: Tensors, ignore_id: int) -> tuple[tf.Tensor, ...]:
        return (batch["labels"],)

    def loss(self, logits: bool, class_counts: Sequence[int]) -> Any:
        import keras

        return keras.losses.BinaryCrossentropy(logits)

    def answer(self, outputs: Any, request: Request) -> Tensors:
        scores = tf.cast(outputs, tf.float32)
        probabilities = tf.sigmoid(scores) if request.logits else scores
        thresholds = request.thresholds or self.scorer.usual_threshold
        return {"probabilities": probabilities, "present": probabilities >= thresholds}

    def gives_probabilities(self, forward: Callable[[], Any]) -> bool:
        # Small logits lie in 0..1 too, so only the last operation can tell.
        last = tf.function(forward, autograph=False).get_concrete_function().outputs[0].op
        while last.type in _KEEP_VALUES:
            last = last.inputs[0].op
        return last.type in ("Sigmoid", "Softmax")
