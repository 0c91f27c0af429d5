"""The stock Evaluator's configuration, and the TFMA metric that it computes."""

from __future__ import annotations

import gc
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma

from ..components.executor import release
from ..components.inference.model import task_answering
from ..components.inference.tally import Tally
from ..components.judging.gates import Gates
from ..components.tasks import TASKS
from ..records.errors import ShardsmithError
from ..records.targets.registry import target_of

CANDIDATE, BASELINE = "candidate", "baseline"
_LARGEST_DROP, _NOT_FINITE = "largest_drop", "not_finite"


def eval_config(settings: Gates) -> tfma.EvalConfig:
    """Has the stock Evaluator score an exported model of any task, and bless it by the gates.

    It needs no data, so that compiling does not. Blessing takes every floor in `settings`, finite
    answers, and no more than `max_drop` below a `baseline_model` with the same classes.

    Raises:
        ShardsmithError: for `allow` or `strict`, since only Judge has warnings, and for a gate
            on one class.
    """
    if settings.allow or settings.strict:
        raise ShardsmithError("Evaluator has no warnings, so use Judge for `allow` and `strict`.")
    if any(":" in name for name in settings.min):
        raise ShardsmithError("Evaluator knows classes only by id, so use Judge for a gate on one.")
    bounds: dict[str, dict[str, Any]] = {
        name: {"lower_bound": {"value": floor}} for name, floor in settings.min.items()
    }
    # TFMA fails a change threshold on a metric that the task lacks, so this one stands for all.
    bounds[_LARGEST_DROP] = {"upper_bound": {"value": settings.allowed_drop}}
    bounds[_NOT_FINITE] = {"upper_bound": {"value": 0}}
    thresholds = {name: tfma.MetricThreshold(value_threshold=b) for name, b in bounds.items()}
    models = [
        tfma.ModelSpec(
            name=name,
            is_baseline=name == BASELINE,
            model_type=tfma.TF_GENERIC,
            signature_name="serve_examples",
            preprocessing_function_names=["transform_features"],
        )
        for name in (CANDIDATE, BASELINE)
    ]
    metric = tfma.MetricConfig(
        class_name=TaskScores.__name__,
        module=__name__,
        # The name puts our version into the Evaluator's cache key.
        config=json.dumps({"name": str(release())}),
    )
    return tfma.EvalConfig(
        model_specs=models,
        metrics_specs=[tfma.MetricsSpec(metrics=[metric], thresholds=thresholds)],
        slicing_specs=[tfma.SlicingSpec()],
    )


class TaskScores(tfma.metrics.Metric):
    """The metrics of whichever task a model answers, overall and by class id."""

    def __init__(self, name: str = "task_scores") -> None:
        super().__init__(_computations, name=name)


def _computations(name: str, model_names: list[str]) -> list[tfma.metrics.MetricComputation]:
    return [
        tfma.metrics.MetricComputation(
            keys=[_key(_LARGEST_DROP, model) for model in model_names],
            preprocessors=[_PickAnswers(model_names)],
            combiner=_Score(model_names),
        )
    ]


def _key(name: str, model: str, class_id: int | None = None) -> tfma.metrics.MetricKey:
    sub_key = None if class_id is None else tfma.metrics.SubKey(class_id=class_id)
    # Thresholds given by a metric's name look for a key that leaves the weighting open.
    return tfma.metrics.MetricKey(name, model, sub_key=sub_key, example_weighted=None)


@dataclass(frozen=True, repr=False)  # TFMA's errors would print the whole record
class _Answered:
    """One model's answer to one record."""

    model: str
    record: bytes
    answer: dict[str, np.ndarray]
    ignore_id: int | None


class _PickAnswers(tfma.metrics.Preprocessor):
    """Passes on the answers that belong to the data's task. Those of an own detector do not."""

    def __init__(self, models: list[str]) -> None:
        super().__init__(name="pick_answers")
        self._models = models

    def process(self, extracts: dict[str, Any]) -> Iterator[_Answered]:
        gc.collect(1)  # TFMA leaves each batch's pixels in a cycle, and these would pile up
        (record,) = np.ravel(extracts[tfma.constants.INPUT_KEY])
        for model in self._models:
            features, answer = (
                extracts[key][model] if model else extracts[key]
                for key in (tfma.constants.TRANSFORMED_FEATURES_KEY, tfma.constants.PREDICTIONS_KEY)
            )
            if not (target := target_of(features)):
                continue
            task = TASKS[target.task]
            if not isinstance(answer, dict):  # TFMA drops the name of a lone output
                answer = {task.scorer.needs[0]: answer}
            if task_answering(answer) is task:
                ignore_id = np.asarray(features.get("mask_ignore_id")).item()
                yield _Answered(model, record, answer, ignore_id)


_Tallies = dict[str, Tally]  # by the model's name


class _Score(beam.CombineFn):
    def __init__(self, models: list[str]) -> None:
        self._models = models

    def create_accumulator(self) -> _Tallies:
        return {}

    def add_input(self, tallies: _Tallies, answered: _Answered) -> _Tallies:
        if answered.model not in tallies:
            tallies[answered.model] = Tally(ignore_id=answered.ignore_id)
        tallies[answered.model].add(answered.record, answered.answer)
        return tallies

    def merge_accumulators(self, accumulators: Iterable[_Tallies]) -> _Tallies:
        merged: _Tallies = {}
        for tallies in accumulators:
            for model, tally in tallies.items():
                merged.setdefault(model, Tally())
                merged[model] += tally
        return merged

    def extract_output(self, tallies: _Tallies) -> dict[tfma.metrics.MetricKey, Any]:
        results = {model: result for model, tally in tallies.items() if (result := tally.result())}
        before = results[BASELINE].metrics if BASELINE in results else {}
        values: dict[tfma.metrics.MetricKey, Any] = {
            _key(name, model): 0 for name in (_LARGEST_DROP, _NOT_FINITE) for model in self._models
        }
        for model, result in results.items():
            metrics, guarded = result.metrics, TASKS[result.task].guarded
            drops = [before[name] - metrics[name] for name in guarded if name in before]
            overall = {
                **metrics,
                _LARGEST_DROP: max(drops, default=0),
                _NOT_FINITE: result.not_finite,
            }
            values |= {_key(name, model): value for name, value in overall.items()}
            for class_id, figures in result.by_class.items():
                values |= {_key(name, model, class_id): value for name, value in figures.items()}
        return values
