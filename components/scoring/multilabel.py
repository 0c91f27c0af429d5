"""The scorer for several labels an image."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from .base import (
    LEAST_LEAD,
    NOTHING,
    Confusion,
    Scorer,
    Scores,
    Values,
    class_figures,
    found_and_missed,
    mean_of,
)
from .ranking import Ranking


class MultilabelScorer(Scorer):
    """Scores the served `probabilities` `[classes]` against `labels`, the class ids `[N]`.

    Classes that only the model knows are not scored, since nobody looked for them in the data. It
    keeps four bytes for each class and example, because average precision ranks them all.
    """

    metrics = ("map", "f1")
    needs = ("probabilities",)
    decision, has_class_thresholds = "present", True

    def result(self, only: Collection[int] | None = None) -> Scores:
        by_class = class_figures(self.confusion, only)
        rows_with = defaultdict(list)
        for row, (labels, _) in enumerate(self._kept):
            for label in labels:
                rows_with[label].append(row)
        probabilities = np.array([scores for _, scores in self._kept], ndmin=2)
        ids = self.match.to_data(np.arange(probabilities.shape[1])).tolist()
        columns = dict(zip(ids, probabilities.T, strict=True))
        for i in by_class.keys() & rows_with.keys():
            by_class[i]["ap"] = _average_precision(columns[i], rows_with[i]) if i in columns else 0
        return Scores({"map": mean_of("ap", by_class), "f1": mean_of("f1", by_class)}, by_class)

    def ranking(self) -> Ranking:
        scores, is_right = self._table()
        return Ranking(scores.ravel(), is_right.ravel(), sum(len(true) for true, _ in self._kept))

    def thresholds(self) -> tuple[float, ...]:
        columns = zip(*(each.T for each in self._table()), strict=True)
        rankings = (Ranking(scores, is_right, is_right.sum()) for scores, is_right in columns)
        return tuple(ranking.best_threshold(self.usual_threshold) for ranking in rankings)

    def decided(self, answer: Values, threshold: float) -> dict[str, Any]:
        return {**answer, "present": np.ravel(answer["probabilities"]) >= threshold}

    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of the classes that are scored, and whether each label is true."""
        scores = np.array([scores for _, scores in self._kept], ndmin=2)
        ids = self.match.to_data(np.arange(scores.shape[1]))
        scored = ~np.isin(ids, self.match.model_only)
        return scores[:, scored], np.array([np.isin(ids[scored], true) for true, _ in self._kept])

    def guessing(self, scores: Scores) -> str | None:
        # Equal scores give a class its share of the images as its average precision. Random ones
        # give more, by `luck` of the remainder, which matters on few images.
        present = {i: figures for i, figures in scores.by_class.items() if "ap" in figures}
        share = mean_of("support", present) / self.examples
        luck = np.sum(1 / np.arange(2, self.examples + 1)) / max(self.examples - 1, 1)
        own, chance = scores.metrics["map"], share + (1 - share) * luck
        if own > chance + LEAST_LEAD:
            return None
        return f"map is {own:.3f}, and random scores would give {chance:.3f}"

    def annotation(self, answer: Values) -> dict[str, np.ndarray]:
        if "present" not in answer:
            answer = self.decided(answer, self.usual_threshold)
        ids = self.match.to_data(np.flatnonzero(answer["present"]))
        return {"labels": np.setdiff1d(ids, self.match.model_only)}

    def columns(self, answer: Values) -> dict[str, Any]:
        names = self._names(self.annotation(answer)["labels"].tolist())
        return {"class_names": names, "probabilities": answer["probabilities"]}

    def _score(self, truth: Values, answer: Values) -> tuple[Confusion, dict[str, Any]]:
        probabilities = np.nan_to_num(np.ravel(answer["probabilities"]).astype(np.float32))
        true = {int(label) for label in np.ravel(truth.get("labels", ()))} - {NOTHING}
        said = set(self.annotation(answer)["labels"].tolist())
        self._kept.append((tuple(true), probabilities))
        confusion, row = found_and_missed(
            (i if i in true else NOTHING, i if i in said else NOTHING) for i in true | said
        )
        return confusion, {"truth": self._names(true), "predicted": self._names(said), **row}


def _average_precision(scores: np.ndarray, positives: list[int]) -> float:
    """The mean, over the positive rows, of the precision among rows that score at least as high."""
    positive = np.sort(scores[positives])
    right = len(positive) - np.searchsorted(positive, positive)
    taken = len(scores) - np.searchsorted(np.sort(scores), positive)
    return float(np.mean(right / taken))
