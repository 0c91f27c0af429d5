"""Whether a model is fit to push, and what its user should know either way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import pydantic

from ...components.inference.evaluation import score
from ...components.inference.tally import Evaluation
from ...records.errors import ShardsmithError, option
from ...records.jobs.runner import Runner
from ...records.store import storage
from ...records.store.manifest import Manifest
from .baseline import Comparison, compare
from .data_warnings import StoredPixels, data_warnings
from .gates import STAND_INS, Gates

_FILE_NAME = "verdict.json"


class RunWarning(pydantic.BaseModel):
    """A reason to doubt a model, which stops its push only under `strict`."""

    kind: Literal[
        "no_better_than_guessing",
        "leak",
        "label_conflict",
        "class_without_eval",
        "worse_on_shared_classes",
        "no_baseline",
        "not_scored",
    ]
    message: str


class Verdict(pydantic.BaseModel):
    """What `judge` found. A model is fit to push if there are no `reasons` against it."""

    reasons: list[str] = []
    warnings: list[RunWarning] = []
    notes: list[str] = []
    metrics: dict[str, float] = {}
    baseline_metrics: dict[str, float] = {}
    test_metrics: dict[str, float] = {}
    class_metrics: dict[str, dict[str, float]] = {}

    @classmethod
    def load(cls, folder: str) -> Verdict:
        """Reads what `save` wrote."""
        return cls.model_validate_json(storage.read_bytes(storage.join(folder, _FILE_NAME)))

    def save(self, folder: str) -> None:
        """Writes `verdict.json` in `folder`."""
        text = self.model_dump_json(indent=2)
        storage.write_bytes(storage.join(folder, _FILE_NAME), text.encode())

    def warn(self, kind: str, message: str) -> None:
        """Adds a warning."""
        self.warnings.append(RunWarning.model_validate({"kind": kind, "message": message}))


def judge(
    model_dir: str,
    examples_uri: str,
    evaluation: Evaluation | None,
    gates: Gates,
    *,
    pixels: StoredPixels | None = None,
    baseline_dir: str | None = None,
    problems: Sequence[str] = (),
    runner: Runner | None = None,
    scratch: str | None = None,
) -> Verdict:
    """Holds a model to `gates`.

    Args:
        model_dir: The SavedModel.
        examples_uri: The raw records that it was trained and scored on.
        evaluation: Its scores on their eval split, with the classes named. None if it has none.
        pixels: The same examples, transformed. Without them, copies must have the same bytes.
        baseline_dir: The last pushed model, if there is one.
        problems: What SkewValidator holds against the model. With any, it is not run again.
        runner, scratch: Those of `map_shards`, for the passes over the examples.
    """

    def scored(model: str, only: list[str] | None = None, split: str = "eval") -> Evaluation:
        return score(model, examples_uri, split, only, runner=runner, scratch=scratch)

    verdict = Verdict(reasons=list(problems))
    for kind, message in data_warnings(examples_uri, runner, scratch, pixels):
        verdict.warn(kind, message)
    if evaluation and (
        evaluation.not_finite or not all(map(math.isfinite, evaluation.metrics.values()))
    ):
        verdict.reasons.append("The model's scores on eval are not finite; look for NaN in it.")
    elif evaluation:
        _take_scores(verdict, evaluation)
    if verdict.reasons:
        return verdict

    verdict.reasons += gates.missed_floors(verdict.metrics)
    if evaluation is None:
        verdict.warn("not_scored", "The model's outputs are served as they are, and not scored.")
    if baseline_dir:
        try:
            if evaluation is None:
                raise ShardsmithError("The new model has no scores.")
            _take_comparison(verdict, compare(evaluation, model_dir, baseline_dir, scored), gates)
        except ShardsmithError as error:
            verdict.warn("no_baseline", f"Not compared with {baseline_dir}. {error}")
    test = Manifest.load(examples_uri).splits.get("test")
    if evaluation and test and test.count:
        try:
            verdict.test_metrics = scored(model_dir, split="test").metrics
        except ShardsmithError as error:  # such as a test split without annotations
            verdict.notes.append(f"The test split is not scored. {error}")
    if gates.strict and verdict.warnings:
        kinds = ", ".join(warning.kind for warning in verdict.warnings)
        verdict.reasons.append(f"{option('strict', True)} allows no warning: {kinds}.")
    return verdict


def _take_scores(verdict: Verdict, evaluation: Evaluation) -> None:
    verdict.metrics, verdict.class_metrics = evaluation.metrics, evaluation.class_metrics
    verdict.notes += evaluation.notes
    accuracy = verdict.metrics.get("accuracy", verdict.metrics.get(STAND_INS["accuracy"]))
    support = {name: figures["support"] for name, figures in verdict.class_metrics.items()}
    if accuracy is not None and any(support.values()):
        commonest = max(support, key=support.__getitem__)
        if accuracy <= (guessing := support[commonest] / sum(support.values())):
            verdict.warn(
                "no_better_than_guessing",
                f"The accuracy is {accuracy:.3f}, and always answering {commonest!r} would give "
                f"{guessing:.3f}. Try more {option('steps')}, or a {option('backbone')}.",
            )


def _take_comparison(verdict: Verdict, both: Comparison, gates: Gates) -> None:
    verdict.baseline_metrics = both.baseline
    drops = gates.drops(both.candidate, both.baseline, both.guarded)
    if not both.by_name:
        verdict.notes.append("For want of names, classes were matched to the last push's by id.")
    if both.shared is None:
        verdict.reasons += drops
        return
    scope = f"the {len(both.shared)} classes that it shares with the last pushed model"
    verdict.notes.append(f"The classes have changed, so the model was compared only on {scope}.")
    if drops:
        verdict.warn("worse_on_shared_classes", f"On {scope}, {' '.join(drops)}")
