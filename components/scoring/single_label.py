"""Scorers for one class an image, and for one class a pixel."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from ...records.errors import ShardsmithError
from .base import (
    LEAST_LEAD,
    NOTHING,
    ByClass,
    Confusion,
    Scorer,
    Scores,
    Values,
    class_figures,
    mean_of,
)


class LabelScorer(Scorer):
    """Scores the served `class_id` and `probabilities` `[classes]` against `label`."""

    metrics = ("accuracy", "f1")
    needs = ("class_id", "class_name", "probabilities")

    def result(self, only: Collection[int] | None = None) -> Scores:
        by_class = class_figures(self.confusion, only)
        accuracy = _accuracy(self.confusion, by_class)
        return Scores({"accuracy": accuracy, "f1": mean_of("f1", by_class)}, by_class)

    def guessing(self, scores: Scores) -> str | None:
        return _guessing(self, scores, "accuracy", "f1")

    def annotation(self, answer: Values) -> dict[str, np.ndarray]:
        return {"label": self.match.to_data(answer["class_id"])}

    def columns(self, answer: Values) -> dict[str, Any]:
        return {
            "class_name": answer["class_name"].decode(),
            "probability": float(np.max(answer["probabilities"])),
            "class_id": int(answer["class_id"]),
        }

    def _score(self, truth: Values, answer: Values) -> tuple[Confusion, dict[str, Any]]:
        if np.size(truth.get("label", ())) != 1:
            raise ShardsmithError("It must have exactly one label.")
        true = np.asarray(truth["label"]).item()
        said = self.match.to_data(answer["class_id"]).item()
        probabilities = np.nan_to_num(np.ravel(answer["probabilities"])).clip(0, 1)
        is_true = self.match.to_data(np.arange(len(probabilities))) == true
        margin = probabilities[is_true].sum() - probabilities[~is_true].max(initial=0)
        return Counter([(true, said)]), {
            "truth": self.match.name(true),
            "predicted": self.match.name(said),
            "probability": float(probabilities.max()),
            "correct": true == said,
            "error": float(1 - margin) / 2,  # above one half for a wrong answer
        }


class MaskScorer(Scorer):
    """Scores an answer's `mask` against a true `mask` of the same size, but for `ignore_id`.

    Where the answer holds `NOTHING`, the model did not see the pixel, and it is `unscored`.
    """

    metrics = ("pixel_accuracy", "mean_iou")
    needs = ("mask", "mask_png_bytes")

    def result(self, only: Collection[int] | None = None) -> Scores:
        return _mask_scores(self.confusion, only)

    def guessing(self, scores: Scores) -> str | None:
        return _guessing(self, scores, "pixel_accuracy", "mean_iou")

    def annotation(self, answer: Values) -> dict[str, np.ndarray]:
        return {"mask": self.match.to_data(answer["mask"])}

    def columns(self, answer: Values) -> dict[str, Any]:
        ids = np.ravel(answer["mask"])
        return {"class_names": self._names(said for _, said, _ in _count_pairs(ids, ids))}

    def _score(self, truth: Values, answer: Values) -> tuple[Confusion, dict[str, Any]]:
        true, said = np.ravel(truth.get("mask", ())), np.ravel(answer["mask"])
        if true.size != said.size:
            raise ShardsmithError("It has no mask of its image's size.")
        confusion: Confusion = Counter()
        for true_id, said_id, count in _count_pairs(true, said):
            if true_id != self.ignore_id:
                if said_id == NOTHING:
                    self.unscored += count
                else:
                    confusion[true_id, self.match.to_data(said_id).item()] += count
        metrics = _mask_scores(confusion).metrics
        error = 1 - metrics["mean_iou"] if confusion else 0.0
        return confusion, {**metrics, "pixels": confusion.total(), "error": error}


def _guessing(scorer: Scorer, scores: Scores, accuracy: str, averaged: str) -> str | None:
    """Sets the two named metrics beside those of always answering the commonest class.

    Random answers beat that in the `averaged` one. So a model that is also no more accurate, as
    one that favours rare classes may be, must recall the classes better than chance does.
    """
    support = {i: of["support"] for i, of in scores.by_class.items() if of["support"]}
    if not support:
        return None
    commonest, said = max(support, key=support.__getitem__), Counter[int]()
    constant = type(scorer)()
    constant.confusion.update({(i, commonest): int(count) for i, count in support.items()})
    own, base = scores.metrics, constant.result().metrics
    for (_, said_id), count in scorer.confusion.items():
        said[said_id] += count
    # By chance, a class is recalled as often as it is answered.
    shares = np.array([said[i] for i in support]) / said.total()
    lead = sum(scores.by_class[i]["recall"] for i in support) - shares.sum()
    deviation = np.sqrt(np.sum(shares * (1 - shares) / list(support.values())))
    is_chance = lead <= max(1.645 * deviation, LEAST_LEAD * len(support))  # one-sided, at 95%
    if own[averaged] <= base[averaged] + LEAST_LEAD:
        name = averaged
    elif own[accuracy] <= base[accuracy] and is_chance:
        name = accuracy
    else:
        return None
    answer = f"always answering {scorer.match.name(commonest)!r}"
    return f"{name} is {own[name]:.3f}, and {answer} would give {base[name]:.3f}"


def _count_pairs(true: np.ndarray, said: np.ndarray) -> list[list[int]]:
    """Each pair of ids that occurs, and how often. It sorts runs, which are few, and not pixels."""
    starts = np.flatnonzero(np.append(True, (true[1:] != true[:-1]) | (said[1:] != said[:-1])))
    true, said, lengths = true[starts], said[starts], np.diff(starts, append=len(true))
    keys = (true.astype(np.int64) << 32) + said
    _, first, index = np.unique(keys, return_index=True, return_inverse=True)
    return np.column_stack(
        [true[first], said[first], np.bincount(index, lengths).astype(int)]
    ).tolist()


def _mask_scores(confusion: Confusion, only: Collection[int] | None = None) -> Scores:
    by_class = class_figures(confusion, only)
    accuracy = _accuracy(confusion, by_class)
    return Scores({"pixel_accuracy": accuracy, "mean_iou": mean_of("iou", by_class)}, by_class)


def _accuracy(confusion: Confusion, by_class: ByClass) -> float:
    support = sum(figures["support"] for figures in by_class.values())
    return sum(confusion[i, i] for i in by_class) / max(support, 1)
