"""What every scorer does, and the figures that follow from confusion counts."""

from __future__ import annotations

import abc
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ...records.errors import ShardsmithError
from .class_match import ClassMatch
from .ranking import Ranking

Values = Mapping[str, Any]
ByClass = dict[int, dict[str, float]]
# Keyed by (true id, predicted id), which stays small however many classes there are.
Confusion = Counter[tuple[int, int]]
# In a confusion count, the truth of a false alarm and the prediction of a miss.
NOTHING = -1
# A model that leads the best constant answer by no more than this has learnt next to nothing.
LEAST_LEAD = 0.01


@dataclass(frozen=True)
class Scores:
    """A scorer's result: `metrics` by name, and `by_class` by class id and then by name."""

    metrics: dict[str, float]
    by_class: ByClass


class Scorer(abc.ABC):
    """Adds up how well a model's answers agree with the truth. It can be pickled and merged.

    Args:
        match: How the answers' class ids map to the truth's. By default they are the same.
        ignore_id: The id of pixels that are not scored.

    Attributes:
        examples: How many were added.
        not_finite: How many of their answers held NaN or an infinity.
        unscored: How many labelled pixels the model never saw.
        confusion: Counts by (true id, predicted id); either may be `NOTHING`.
    """

    metrics: ClassVar[tuple[str, ...]]  # the keys of `result().metrics`, each in 0..1
    needs: ClassVar[tuple[str, ...]]  # the served outputs by which an answer is known
    # Where an answer must reach a threshold: the output that says so, which older models lack, the
    # threshold unless one is chosen, and whether each class has its own.
    decision: ClassVar[str | None] = None
    usual_threshold: ClassVar[float] = 0.5
    has_class_thresholds: ClassVar[bool] = False

    def __init__(self, match: ClassMatch | None = None, ignore_id: int | None = None) -> None:
        self.match = match or ClassMatch()
        self.ignore_id = ignore_id
        self.examples = 0
        self.not_finite = 0
        self.unscored = 0
        self.confusion: Confusion = Counter()
        self._kept: list[Any] = []  # for metrics that rank all scores: one small entry an example

    def add(self, truth: Values, answer: Values) -> dict[str, Any]:
        """Scores one example, given its stored target and its row of each served output.

        Returns its row for a table. `error` is always there, from 0 (right) to 1 (worst).

        Raises:
            ShardsmithError: if the truth is missing, or does not fit the answer.
        """
        self.examples += 1
        outputs = map(np.asarray, answer.values())
        self.not_finite += any(v.dtype.kind == "f" and not np.isfinite(v).all() for v in outputs)
        confusion, row = self._score(truth, answer)
        self.confusion.update(confusion)
        return row

    def merge(self, other: Self) -> Self:
        """Takes in the examples of `other`, and returns itself. The order changes no result."""
        self.examples += other.examples
        self.not_finite += other.not_finite
        self.unscored += other.unscored
        self.confusion.update(other.confusion)
        self._kept += other._kept
        return self

    @abc.abstractmethod
    def result(self, only: Collection[int] | None = None) -> Scores:
        """The figures so far. With `only`, those for the truth of these classes alone."""

    def thresholds(self) -> tuple[float, ...]:
        """Those that would give the best F1 on the examples so far; none if the task has none."""
        return ()

    def ranking(self) -> Ranking | None:
        """All scored answers of all classes together, if the task has thresholds."""
        return None

    @classmethod
    def checked_thresholds(cls, given: Sequence[float], class_count: int) -> tuple[float, ...]:
        """As many thresholds as the task has, from one, from all or from none.

        Raises ShardsmithError for another number of them, or for one outside 0..1.
        """
        count = 0 if not cls.decision else class_count if cls.has_class_thresholds else 1
        if len(given) not in (0, min(count, 1), count) or not all(0 <= v <= 1 for v in given):
            raise ShardsmithError(
                f"This model takes {count or 'no'} threshold{'s' * (count != 1)} in 0..1, not "
                f"{list(given)}. Only boxes and several labels have any."
            )
        values = tuple(map(float, given)) or (cls.usual_threshold,)
        return values if len(values) == count else values * count

    def decided(self, answer: Values, threshold: float) -> dict[str, Any]:
        """The answer as it would be with this threshold for all classes."""
        return dict(answer)

    @abc.abstractmethod
    def guessing(self, scores: Scores) -> str | None:
        """If `scores` are no better than those of a constant answer, the figures that show it."""

    @abc.abstractmethod
    def annotation(self, answer: Values) -> dict[str, np.ndarray]:
        """What an answer claims, under the keys and with the ids of the truth."""

    @abc.abstractmethod
    def columns(self, answer: Values) -> dict[str, Any]:
        """An answer as a row of a table, for when there is no truth."""

    @abc.abstractmethod
    def _score(self, truth: Values, answer: Values) -> tuple[Confusion, dict[str, Any]]:
        """One example's confusion counts, and its row."""

    def _names(self, ids: Iterable[int]) -> list[str]:
        return [self.match.name(i) for i in sorted(set(ids) - {NOTHING})]


def class_figures(confusion: Confusion, only: Collection[int] | None = None) -> ByClass:
    """`iou`, `recall`, `precision`, `f1` and `support` of each class that is true or predicted.

    With `only`, other classes are left out, and so is whatever truly belongs to them.
    """
    wanted = None if only is None else {NOTHING, *only}
    true: Counter[int] = Counter()
    said: Counter[int] = Counter()
    for (true_id, said_id), count in confusion.items():
        if wanted is None or true_id in wanted:
            true[true_id] += count
            said[said_id] += count
    figures = {}
    for i in sorted((true.keys() | said.keys()) - {NOTHING}):
        if wanted is None or i in wanted:
            both = confusion[i, i]
            figures[i] = {
                "iou": both / (true[i] + said[i] - both),
                "recall": both / max(true[i], 1),
                "precision": both / max(said[i], 1),
                "f1": 2 * both / (true[i] + said[i]),
                "support": float(true[i]),
            }
    return figures


def mean_of(name: str, by_class: ByClass) -> float:
    """The mean of one figure over the classes that have it, or 0 if none has."""
    values = [figures[name] for figures in by_class.values() if name in figures]
    return float(np.mean(values)) if values else 0.0


def found_and_missed(pairs: Iterable[tuple[int, int]]) -> tuple[Confusion, dict[str, Any]]:
    """The counts and the row of an image with several things in it. Its error is 1 less its F1."""
    confusion = Counter(pairs)
    found = sum(count for (true, said), count in confusion.items() if true == said)
    missed, extra = (
        sum(count for pair, count in confusion.items() if pair[side] != NOTHING) - found
        for side in (0, 1)
    )
    error = (missed + extra) / max(2 * found + missed + extra, 1)
    return confusion, {"found": found, "missed": missed, "extra": extra, "error": error}
