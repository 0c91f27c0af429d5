"""Scores a model in training on the slice of `train` that it does not learn from."""

from __future__ import annotations

import functools
from collections import Counter
from typing import Any

import numpy as np
import tensorflow as tf

from ...records.features.parsing import as_written
from ...records.images.geometry import Geometry
from ..scoring import Scorer
from ..tasks import Request, Task
from .augmentation import mirrored
from .learners import Learner
from .training_set import TrainingSet

_MIXED_UP = 0.3  # of two classes, the share that is taken for the other


class HeldOut:
    """The examples at `positions`, and how a learner answers them.

    Attributes:
        metric: The name of the metric that decides between two models.
        margin: A difference in that metric which may well be luck.
    """

    def __init__(
        self,
        examples: TrainingSet,
        positions: np.ndarray,
        task: Task,
        logits: bool,
        most_boxes: int,
    ) -> None:
        self.positions, self.metric = positions, task.guarded[-1]
        self.margin = 0.01 if task.target.moves else max(1.5 / len(positions), 0.005)
        self._examples, self._task = examples, task
        self._truths = functools.cache(self._read_truths)
        known = examples.preprocessing

        @tf.function(autograph=False, reduce_retracing=True)
        def answer(outputs: Any) -> dict[str, tf.Tensor]:
            sizes = tf.tile([known.size], [tf.shape(tf.nest.flatten(outputs)[0])[0], 1])
            frame = known.classes, Geometry(known.size), sizes
            request = Request(*frame, logits, known.fill, known.mask_dtype, most_boxes=most_boxes)
            return task.answer(outputs, request)

        self._answer = answer

    def score(self, learner: Learner) -> float:
        """The learner's `metric` on the examples."""
        return self.scorer(learner).result().metrics[self.metric]

    def scorer(self, learner: Learner, *, is_mirrored: bool = False) -> Scorer:
        """A scorer that holds the learner's answers to the examples, or to their mirror images."""
        scorer = self._task.scorer(None, self._examples.preprocessing.fill)
        truths = iter(self._truths(is_mirrored))
        for outputs in learner.outputs(self.positions, is_mirrored=is_mirrored):
            answers = {key: values.numpy() for key, values in self._answer(outputs).items()}
            for row in zip(*answers.values(), strict=True):
                scorer.add(next(truths), dict(zip(answers, row, strict=True)))
        return scorer

    def against_mirroring(self, learner: Learner) -> str | None:
        """Why mirror images may teach a lie, as a learner shows that has met none; or None.

        They do if it finds a class in most images, and under half as often in their mirror images.
        """
        plain = self.scorer(learner)
        scores, other = plain.result(), self.scorer(learner, is_mirrored=True).result().by_class
        images = Counter(i for row in self._truths(False) for i in self._task.target.counts(row))
        for class_id, figures in scores.by_class.items():
            recall, then = figures["recall"], other.get(class_id, {}).get("recall", 0)
            if recall >= 0.5 and then < recall / 2 and (recall - then) * images[class_id] > 1.5:
                name = self._examples.preprocessing.classes[class_id]
                return f"it takes the recall of {name!r} from {recall:.2f} to {then:.2f}"
        # It may be just such a pair that the learner cannot tell apart yet.
        support = {i: figures["support"] for i, figures in scores.by_class.items()}
        for one, other_id in plain.confusion:
            if one != other_id and support.get(one) and support.get(other_id):
                mixed = plain.confusion[one, other_id] + plain.confusion[other_id, one]
                if mixed > max(_MIXED_UP * (support[one] + support[other_id]), 1):
                    names = (self._examples.preprocessing.classes[i] for i in (one, other_id))
                    return "the model could not yet tell {!r} from {!r}".format(*names)
        return "the model had learnt too little to try it" if plain.guessing(scores) else None

    def _read_truths(self, is_mirrored: bool) -> list[dict[str, np.ndarray]]:
        known = self._examples.preprocessing
        batches = self._examples.stored(self.positions, 1)
        if is_mirrored:
            batches = batches.map(as_written(lambda batch: mirrored(batch, known)))
        types = dict.fromkeys(
            known.masks, known.mask_dtype
        )  # int64 would take eight times the room
        return [
            {key: np.asarray(batch[key][0], types.get(key)) for key in known.targets}
            for batch in batches
        ]
