"""The scorer for boxes: COCO's average precision."""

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

_OVERLAPS, _RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
# `hit` and `counted` hold one bit for each of the overlaps.
_DETECTION = np.dtype([("class_id", "i4"), ("score", "f4"), ("hit", "u2"), ("counted", "u2")])
_BITS = 1 << np.arange(len(_OVERLAPS))


class BoxScorer(Scorer):
    """Scores the served `boxes`, `scores`, `class_id` and `count` against the stored boxes.

    The truth has `boxes` `[N, 4]` in the answer's frame and `box_labels` `[N]`, where -1 is
    padding. Boxes marked in `box_ignored` are COCO's crowds: none has to be found, and a detection
    inside one does not count. Equal scores rank by the truth's `id`, as they do by image id in
    pycocotools. Classes that only the model knows are not scored. It keeps 12 bytes a detection.
    Only the `confident` boxes are drawn and counted as found; average precision takes all.
    """

    metrics = ("map", "ap50")
    needs = ("boxes", "scores", "class_id", "class_name", "count")
    decision, usual_threshold = "confident", 0.25

    def result(self, only: Collection[int] | None = None) -> Scores:
        by_class = class_figures(self.confusion, only)
        detections = np.frombuffer(b"".join(kept for _, kept in sorted(self._kept)), _DETECTION)
        detections = detections[np.lexsort((-detections["score"], detections["class_id"]))]
        ids = np.ascontiguousarray(detections["class_id"])
        for class_id, figures in by_class.items():
            del figures["iou"]  # beside boxes, it would be read as their overlap
            if figures["support"]:
                ranked = detections[slice(*ids.searchsorted([class_id, class_id + 1]))]
                precisions = [_average_precision(ranked, bit, figures["support"]) for bit in _BITS]
                figures.update(ap=float(np.mean(precisions)), ap50=precisions[0])
        return Scores({"map": mean_of("ap", by_class), "ap50": mean_of("ap50", by_class)}, by_class)

    def ranking(self) -> Ranking:
        detections = np.frombuffer(b"".join(kept for _, kept in self._kept), _DETECTION)
        counted = detections[detections["counted"] & 1 > 0]
        support = sum(count for (true, _), count in self.confusion.items() if true != NOTHING)
        return Ranking(counted["score"], counted["hit"] & 1 > 0, support)

    def thresholds(self) -> tuple[float, ...]:
        return (self.ranking().best_threshold(self.usual_threshold),)

    def decided(self, answer: Values, threshold: float) -> dict[str, Any]:
        scores = np.ravel(answer["scores"])[: np.asarray(answer["count"]).item()]
        return {**answer, "confident": np.count_nonzero(scores >= threshold)}

    def guessing(self, scores: Scores) -> str | None:
        ap50 = scores.metrics["ap50"]
        return f"it finds next to nothing, with ap50 {ap50:.3f}" if ap50 <= LEAST_LEAD else None

    def annotation(self, answer: Values) -> dict[str, np.ndarray]:
        boxes, _, ids, confident = self._ranked(answer)
        return {"boxes": boxes[:confident], "box_labels": ids[:confident]}

    def columns(self, answer: Values) -> dict[str, Any]:
        *ranked, confident = self._ranked(answer)
        boxes, scores, ids = (np.asarray(values)[:confident] for values in ranked)
        return {
            "class_names": self._names(ids.tolist()),
            "boxes": boxes.tolist(),
            "box_classes": [self.match.name(i) for i in ids.tolist()],
            "scores": scores,
        }

    def _score(self, truth: Values, answer: Values) -> tuple[Confusion, dict[str, Any]]:
        labels = np.ravel(truth.get("box_labels", ())).astype(int)
        real = labels != NOTHING
        crowd = np.ravel(truth.get("box_ignored", np.zeros_like(real))).astype(bool)[real]
        labels = labels[real]
        boxes, scores, ids, confident = self._ranked(answer)
        overlaps = _overlaps(boxes, np.reshape(truth.get("boxes", ()), (-1, 4))[real], crowd)
        own_class = np.where(ids[:, None] == labels, overlaps, 0)

        hit = _matches(own_class[:, ~crowd], _OVERLAPS) != NOTHING
        in_crowd = own_class[:, crowd].max(1, initial=0)[:, None] >= _OVERLAPS
        detections = np.rec.fromarrays(
            [ids, scores, hit @ _BITS, (hit | ~in_crowd) @ _BITS], dtype=_DETECTION
        )
        self._kept.append((truth.get("id", ""), detections.tobytes()))

        # Here a box may also take an object of another class, if none of its own is free.
        preferred = np.where(own_class >= _OVERLAPS[0], 1 + overlaps, overlaps)
        taken = _matches(preferred[:confident][:, ~crowd], _OVERLAPS[:1])[:, 0]
        objects = labels[~crowd]
        pairs = [(label, NOTHING) for label in np.delete(objects, taken[taken != NOTHING]).tolist()]
        for rank, index in enumerate(taken):
            if index != NOTHING:
                pairs.append((int(objects[index]), int(ids[rank])))
            elif not in_crowd[rank, 0]:
                pairs.append((NOTHING, int(ids[rank])))
        return found_and_missed(pairs)

    def _ranked(self, answer: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """The boxes, scores and the data's class ids of the detections that count, best first.

        Last comes how many of those are confident.
        """
        if "confident" not in answer:
            answer = self.decided(answer, self.usual_threshold)
        count = np.asarray(answer["count"]).item()
        scores = np.nan_to_num(np.ravel(answer["scores"])[:count])
        order = np.argsort(-scores, kind="stable")
        ids = self.match.to_data(np.ravel(answer["class_id"])[order])
        counted = ~np.isin(ids, self.match.model_only)
        confident = int(counted[: np.asarray(answer["confident"]).item()].sum())
        order = order[counted]
        return np.reshape(answer["boxes"], (-1, 4))[order], scores[order], ids[counted], confident


def _overlaps(said: np.ndarray, true: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    """IoU `[said, true]`. With a crowd, it is the share of the detection that lies inside."""
    said, true = said.astype(float)[:, None], true.astype(float)[None]
    sides = np.minimum(said[..., 2:], true[..., 2:]) - np.maximum(said[..., :2], true[..., :2])
    shared = sides.clip(0).prod(-1)
    said_area, true_area = ((boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (said, true))
    union = np.where(crowd, said_area, said_area + true_area - shared)
    return np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)


def _matches(overlaps: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The object that each detection takes at each threshold, or `NOTHING`: `[said, thresholds]`.

    In turn, each takes the free object that it overlaps most, and of equals the last.
    """
    matches = np.full((len(overlaps), len(thresholds)), NOTHING)
    free = np.ones((len(thresholds), overlaps.shape[1]), bool)
    for rank in np.flatnonzero(overlaps.max(1, initial=0) >= thresholds[0]):
        offered = overlaps[rank] * free
        best = free.shape[1] - 1 - offered[:, ::-1].argmax(1)
        enough = offered.max(1) >= thresholds
        matches[rank, enough] = best[enough]
        free[enough, best[enough]] = False
    return matches


def _average_precision(ranked: np.ndarray, bit: int, support: float) -> float:
    """The mean, over 101 recalls, of the best precision that reaches each."""
    hits = np.cumsum(ranked["hit"][ranked["counted"] & bit > 0] & bit > 0)
    precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best_from_here[np.searchsorted(hits / support, _RECALLS)].mean())
