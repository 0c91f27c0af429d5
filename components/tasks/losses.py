"""Cross-entropies under which rare classes are learnt. Unlike the tasks, they need Keras.

Each takes `counts`, the number of examples or pixels of each class, or none if that is not known.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

_MOST_WEIGHT = 20


class WithMargins(keras.losses.Loss):
    """In training a rare class must win by more, so the model takes all for equally common.

    Weights would change little, since good features part a few examples without any loss.
    """

    def __init__(self, counts: Sequence[int], logits: bool) -> None:
        super().__init__(reduction="mean_with_sample_weight")
        self._margins, self._logits = np.log(_rarity(counts)), logits

    def call(self, truth: Any, scores: Any) -> Any:
        logits = scores if self._logits else keras.ops.log(keras.ops.maximum(scores, 1e-7))
        return keras.losses.sparse_categorical_crossentropy(truth, logits - self._margins, True)


class WithWeights(keras.losses.Loss):
    """A pixel weighs the root of its class's rarity. Margins would paint thin things too wide."""

    def __init__(self, counts: Sequence[int], logits: bool) -> None:
        super().__init__(reduction="mean_with_sample_weight")
        weights = np.minimum(np.sqrt(_rarity(counts)), _MOST_WEIGHT)
        mean = np.average(weights, weights=counts) if any(counts) else 1
        self._weights, self._logits = (weights / mean).astype(np.float32), logits

    def call(self, truth: Any, scores: Any) -> Any:
        losses = keras.losses.sparse_categorical_crossentropy(truth, scores, self._logits)
        ids = keras.ops.minimum(keras.ops.cast(truth, "int32"), len(self._weights) - 1)
        return losses * keras.ops.take(self._weights, ids)


def _rarity(counts: Sequence[int]) -> np.ndarray:
    """How many times rarer each class is than the commonest; 1 if it has no example."""
    most = max(counts, default=0) or 1
    return np.array([most / (count or most) for count in counts or [0]], np.float32)
