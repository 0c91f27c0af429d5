"""Whether a model is fit to push, and what its user should know either way."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Collection

import pydantic

from ...records.auditing.examination import Examination
from ...records.errors import ShardsmithError, option
from ...records.jobs.runner import Runner
from ...records.reading.discovery import Paths, find_records
from ...records.sources.files.spans import has_spans
from ...records.store import storage
from ...records.store.memo import Memo
from ..inference.evaluation import score_splits, some_of
from ..inference.model import Model
from ..inference.tally import Evaluation
from ..serving.provenance import Provenance
from ..serving.versions import fingerprint
from .baseline import Baseline, learnt_classes
from .drift import Drift, drift_of, observe, profile_of
from .gates import Gates, Kind
from .leaks import Leaks

_VERDICT_FILE, _EVALUATION_FILE = "verdict.json", "evaluation.json"
_Score = Callable[[Model, str, list[str] | None], Evaluation]
"""Scores a model on a split: on the examples of the named classes, or on all."""


class RunWarning(pydantic.BaseModel):
    """A reason to doubt a model, and whether it stops the push."""

    kind: Kind
    message: str
    stops: bool


class Verdict(pydantic.BaseModel):
    """What `judge` found. A model is fit to push if there are no `reasons` against it."""

    reasons: list[str] = []
    warnings: list[RunWarning] = []
    notes: list[str] = []
    metrics: dict[str, float] = {}
    intervals: dict[str, tuple[float, float]] = {}
    baseline_metrics: dict[str, float] = {}
    test_metrics: dict[str, float] = {}
    test_intervals: dict[str, tuple[float, float]] = {}
    class_metrics: dict[str, dict[str, float]] = {}
    scored: dict[str, int] = {}
    drift: list[Drift] = []
    provenance: Provenance | None = pydantic.Field(default=None, exclude=True)
    # For the report. With its pictures, it would make verdict.json unreadable.
    evaluation: Evaluation | None = pydantic.Field(default=None, exclude=True)

    @classmethod
    def load(cls, folder: str) -> Verdict:
        """Reads what `save` wrote."""
        verdict = cls.model_validate_json(storage.read_bytes(storage.join(folder, _VERDICT_FILE)))
        if verdict.metrics:
            saved = storage.read_bytes(storage.join(folder, _EVALUATION_FILE))
            verdict.evaluation = Evaluation.model_validate_json(saved)
        return verdict

    def save(self, folder: str) -> None:
        """Writes `verdict.json` in `folder`, and any evaluation and provenance."""
        if self.provenance:
            self.provenance.save(folder)
        if self.evaluation:
            details = self.evaluation.model_dump_json()
            storage.write_bytes(storage.join(folder, _EVALUATION_FILE), details.encode())
        text = self.model_dump_json(indent=2)
        storage.write_bytes(storage.join(folder, _VERDICT_FILE), text.encode())

    def warn(self, kind: Kind, message: str, stops: bool = False) -> None:
        """Adds a warning. `stops` is its default, which the gates may overrule."""
        self.warnings.append(RunWarning(kind=kind, message=message, stops=stops))


def judge(
    model_dir: str,
    examples_uri: Paths,
    gates: Gates,
    *,
    baseline_dir: str | None = None,
    origin: Provenance | None = None,
    withdrawn: Collection[str] = (),
    runner: Runner | None = None,
    scratch: str | None = None,
    memo: Memo | None = None,
) -> Verdict:
    """Scores a SavedModel, and holds it to `gates`.

    Args:
        model_dir: The SavedModel.
        examples_uri: The raw records, with the split that it was trained on and `eval`.
        baseline_dir: The model that it would replace, if there is one.
        origin: What the caller knows of the provenance. Its `inputs` stand for all but the data.
        withdrawn: The fingerprints and inputs of the models that rollbacks have withdrawn.
        runner, scratch: Those of `map_shards`, for the passes over the examples.
        memo: Keeps the images' fingerprints, and the answers that a model gives again as baseline.

    Raises:
        ShardsmithError: if the model or the examples cannot be read, or do not fit each other.
    """
    model, listing, verdict = Model.find(model_dir), find_records(examples_uri), Verdict()
    if "eval" not in listing.splits:
        raise ShardsmithError(f"Judge needs a split 'eval', and has only {list(listing.splits)}.")
    examination = Examination(listing, runner or Runner(), scratch, memo)
    leaks, origin = Leaks(examination), _with_data(origin or Provenance(), examination)

    def score(model: Model, split: str, only: list[str] | None) -> Evaluation:
        return score_splits(
            model,
            listing,
            [split],
            only,
            but=leaks.positions,
            runner=runner,
            scratch=scratch,
            memo=memo,
        ).evaluation

    for warning in leaks.warnings():
        verdict.warn(*warning)
    if not model.task:
        verdict.warn("not_scored", "The model's outputs are served as they are, and not scored.")
    elif not leaks.remaining("eval"):
        verdict.warn("not_scored", "No example of eval is left to score.")
    else:
        evaluation = score(model, "eval", None)
        if evaluation.not_finite or not all(map(math.isfinite, evaluation.metrics.values())):
            verdict.reasons.append("The model's scores on eval are not finite; look for NaN in it.")
        else:
            _take_scores(verdict, evaluation, model)
    if not verdict.reasons:
        verdict.reasons += gates.missed_floors(verdict.metrics, verdict.class_metrics)
        if baseline_dir:
            try:
                _compare(verdict, model, Baseline(baseline_dir, model), score, gates, origin)
            except ShardsmithError as error:
                message = f"The served model {baseline_dir} cannot be compared. {error}"
                verdict.warn("no_baseline", message, stops=True)
    if verdict.metrics and leaks.remaining("test"):
        try:
            test = score(model, "test", None)
            verdict.test_metrics, verdict.scored["test"] = test.metrics, test.examples
            verdict.test_intervals = test.intervals
        except ShardsmithError as error:  # such as a test split without annotations
            verdict.notes.append(f"The test split is not scored. {error}")
    if served := baseline_dir and Provenance.find(baseline_dir):
        _look_for_drift(verdict, served, examination)
    if {fingerprint(model_dir), origin.inputs} & {*withdrawn}:
        verdict.reasons.append(
            "A model of this data and these options was rolled back. Change either, or give its "
            "version to `shardsmith rollback` to serve it again."
        )
    scores = verdict.model_dump(include={"metrics", "intervals", "test_metrics"})
    verdict.provenance = origin.model_copy(update=scores)
    for found in verdict.warnings:
        found.stops = (found.stops or gates.strict) and found.kind not in gates.allow
        if found.stops:
            remedy = option("allow", found.kind)
            verdict.reasons.append(f"{found.message} To push all the same, give {remedy}.")
    return verdict


def _with_data(origin: Provenance, found: Examination) -> Provenance:
    shards = [digest for digest, _ in found.shards()]
    inputs = origin.inputs, sorted(shards)
    known = {
        "inputs": hashlib.sha256(ascii(inputs).encode()).hexdigest(),
        "shards": shards,
        "splits": {name: len(positions) for name, positions in found.positions.items()},
        "profile": profile_of(observe(found, found.positions.get("train", ()))),
    }
    return origin.model_copy(update=known)


def _look_for_drift(verdict: Verdict, served: Provenance, found: Examination) -> None:
    known = set(served.shards)
    new = [p for shard, each in found.shards() if shard not in known for p in each]
    verdict.drift = drift_of(served.profile, observe(found, new))
    if moved := [f"{r.what} went from {r.before} to {r.now}" for r in verdict.drift if r.has_moved]:
        where = f"From the served model's training data to the {len(new):,} new examples"
        verdict.warn("drift", f"{where}, {'; '.join(moved)}.")


def _take_scores(verdict: Verdict, evaluation: Evaluation, model: Model) -> None:
    verdict.evaluation, verdict.scored["eval"] = evaluation, evaluation.examples
    verdict.metrics, verdict.intervals = evaluation.metrics, evaluation.intervals
    verdict.class_metrics = evaluation.class_metrics
    verdict.notes += evaluation.notes
    if evaluation.guessing:
        remedies = (
            f"more {option('steps')}, a larger {option('size')} or another {option('backbone')}"
        )
        message = f"The model is no better than guessing: {evaluation.guessing}. Try {remedies}."
        verdict.warn("no_better_than_guessing", message, stops=True)
    recalls = {name: of["recall"] for name, of in verdict.class_metrics.items() if of["support"]}
    if missed := [name for name, recall in recalls.items() if not recall]:
        verdict.warn("class_never_found", f"In eval, the model never finds {some_of(missed)}.")
    if unscored := [name for name in learnt_classes(model) if name not in recalls]:
        message = f"Train has {some_of(unscored)}, which eval lacks and cannot score."
        verdict.warn("class_without_eval", message)


def _compare(
    verdict: Verdict,
    model: Model,
    baseline: Baseline,
    score: _Score,
    gates: Gates,
    origin: Provenance,
) -> None:
    """Raises ShardsmithError, saying why, if the two cannot be scored on the same examples."""
    if baseline.lost:
        lost = some_of(baseline.lost)
        message = f"The served model knows {lost}, of which the new one has no training example."
        if has_spans(origin.data or "") and origin.options.get("spans") != "all":
            message += f" To train on more spans, give {option('spans', 'all')} or a larger number."
        verdict.warn("class_lost", message, stops=True)
    if not (model.task and verdict.metrics):
        raise ShardsmithError("The new model has no scores.")
    before = score(baseline.model, "eval", baseline.shared)
    if before.not_finite:
        raise ShardsmithError("Its answers are not finite.")
    if not any(figures["support"] for figures in before.by_class.values()):
        raise ShardsmithError("The eval split has none of its classes.")
    now = score(model, "eval", baseline.shared).metrics if baseline.shared else verdict.metrics
    verdict.baseline_metrics = before.metrics
    drops = gates.drops(now, before.metrics, model.task.guarded)
    if not baseline.by_name:
        verdict.notes.append("For want of names, classes were matched to the last push's by id.")
    if not baseline.shared:
        verdict.reasons += drops
        return
    shared = "class" if len(baseline.shared) == 1 else f"{len(baseline.shared):,} classes"
    scope = f"the {shared} that it shares with the last pushed model"
    verdict.notes.append(f"The classes have changed, so the model was compared only on {scope}.")
    if drops:
        verdict.warn("worse_on_shared_classes", f"On {scope}, {' '.join(drops)}", stops=True)
