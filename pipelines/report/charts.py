"""What the `chart` macro draws: the learning curves, and precision against recall."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from ...components.inference.tally import Evaluation
from ...components.scoring import NOTHING

Chart = dict[str, Any]
_WIDTH, _HEIGHT = 300, 180


def learning_curves(training: dict[str, Any] | None) -> list[Chart]:
    """The loss and the held-out score by step, from a summary's `training`."""
    if not training or len(training["curve"]) < 2:
        return []
    charts = []
    for key, title in [("loss", "Training loss"), ("score", f"Held-out {training['metric']}")]:
        points = [point for point in training["curve"] if point[key] is not None]
        parts = itertools.groupby(points, lambda point: point["part"])
        lines = {name: [(p["step"], p[key]) for p in part] for name, part in parts}
        kept = [(p["step"], p[key]) for p in points if p["step"] == training["kept_step"]]
        if points:
            top = 1 if key == "score" else max(point[key] for point in points) or 1
            limits = training["curve"][-1]["step"], top
            charts.append(_chart(title.replace("_", " "), "step", lines, kept, limits, "kept"))
    return charts


def precision_and_recall(evaluation: Evaluation) -> Chart | None:
    """The curve of all classes together, and where the model's thresholds put it."""
    if not evaluation.curve:
        return None
    counts = evaluation.confusion
    found = sum(count for true, said, count in counts if true == said)
    true, said = (sum(row[2] for row in counts if row[side] != NOTHING) for side in (0, 1))
    label = (
        f"threshold {as_range(evaluation.thresholds)}" if evaluation.thresholds else "as answered"
    )
    marks = [(found / true, found / said)] if true and said else []
    return _chart("Precision", "recall", {"all classes": evaluation.curve}, marks, (1, 1), label)


def as_range(thresholds: Sequence[float]) -> str:
    """Such as "0.25 to 0.40", or one number if they are all alike."""
    return " to ".join(sorted({f"{end(thresholds):.2f}" for end in (min, max)}))


def _chart(
    title: str,
    across: str,
    lines: dict[str, Any],
    marks: Sequence[tuple[float, float]],
    limits: tuple[float, float],
    mark_label: str,
) -> Chart:
    def placed(points: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
        return [
            (round(x / limits[0] * _WIDTH, 1), round((1 - y / limits[1]) * _HEIGHT, 1))
            for x, y in points
        ]

    return {
        "title": title,
        "across": across,
        "size": (_WIDTH, _HEIGHT),
        "limits": limits,
        "lines": {name: placed(points) for name, points in lines.items()},
        "marks": placed(marks),
        "mark_label": mark_label,
    }
