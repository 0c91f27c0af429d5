"""What the components chose for a run, in sentences for the terminal and the report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tfx.utils import path_utils

from ..components.training.log import TrainingLog
from ..components.transform.preprocessing import Preprocessing
from ..records.images.rendering import FULL_RANGE
from .report.charts import as_range


def choices_in(outputs: Mapping[str, str]) -> list[str]:
    """Those of ImageTransform and of the Trainer, given the URIs of a step's outputs by key."""
    lines: list[str] = []
    if "transform_graph" in outputs:
        lines += of_transform(Preprocessing.load(outputs["transform_graph"]))
    if "model" in outputs:
        lines += of_training(TrainingLog.find(path_utils.serving_model_path(outputs["model"])))
    return lines


def of_transform(preprocessing: Preprocessing) -> Iterator[str]:
    """The size, if it was chosen, and the levels."""
    recipe, (height, width) = preprocessing.recipe, preprocessing.size
    if preprocessing.size_reason:
        yield f"Size {height}x{width}, by {recipe.fit}: {preprocessing.size_reason}."
    if recipe.levels and recipe.levels != FULL_RANGE:
        yield "Of 16 bits, {:,} to {:,} become 0 to 255, and the rest is clipped.".format(
            *recipe.levels
        )


def of_training(log: TrainingLog | None) -> Iterator[str]:
    """The backbone, the steps, and what the held-out slice decided."""
    if log is None:
        return
    start = f"on the backbone {log.backbone}" if log.backbone else "without a backbone"
    yield f"{log.steps:,} steps {start}, on {log.images_seen:,} images."
    if kept := next((point for point in log.curve if point.step == log.kept_step), None):
        then = ", and then learnt from them too" if log.curve[-1].score is None else ""
        yield (
            f"Step {kept.step:,} was kept, with {log.metric} {kept.score:.3f} on {log.held_out:,} "
            f"images held out of train{then}."
        )
    yield from log.reasons
    if log.thresholds and log.held_out:
        scores = as_range(log.thresholds)
        yield f"Answers count from a score of {scores}, which gave the best held-out F1."
