"""The stock Evaluator's configuration, and the TFMA metric that it computes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma

from .settings import Settings

CANDIDATE, BASELINE = "candidate", "baseline"
# Keyed by (count's name, class id), which stays small however many classes there are.
Counts = Counter[tuple[str, int]]


def eval_config(settings: Settings) -> tfma.EvalConfig:
    """One configuration for both tasks, since compiling must not need the data."""
    floors = {"accuracy": settings.min_accuracy, "mean_iou": settings.min_mean_iou}
    thresholds = {
        name: tfma.MetricThreshold(
            value_threshold=tfma.GenericValueThreshold(lower_bound={"value": floor}),
            change_threshold=tfma.GenericChangeThreshold(
                direction=tfma.MetricDirection.HIGHER_IS_BETTER,
                absolute={"value": -settings.max_drop - 1e-9},
            ),
        )
        for name, floor in floors.items()
    }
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
    metric = tfma.MetricConfig(class_name=ClassAgreement.__name__, module=__name__)
    return tfma.EvalConfig(
        model_specs=models,
        metrics_specs=[tfma.MetricsSpec(metrics=[metric], thresholds=thresholds)],
        slicing_specs=[tfma.SlicingSpec()],
    )


class ClassAgreement(tfma.metrics.Metric):
    """`accuracy` and `mean_iou` over images or pixels; `iou`, `recall` and `support` by class."""

    def __init__(self, name: str = "class_agreement") -> None:
        super().__init__(_computations, name=name)


def _computations(name: str, model_names: list[str]) -> list[tfma.metrics.MetricComputation]:
    return [
        tfma.metrics.MetricComputation(
            keys=[_key(key, model) for key in ("accuracy", "mean_iou")],
            preprocessors=[_CountOne(model)],
            combiner=_Summarize(model),
        )
        for model in model_names
    ]


def count_agreement(truth: np.ndarray, predicted: np.ndarray, ignore_id: int | None) -> Counts:
    counted = truth != ignore_id
    truth, predicted = truth[counted], predicted[counted]
    counts: Counts = Counter()
    for name, ids in [("true", truth), ("said", predicted), ("both", truth[truth == predicted])]:
        totals = np.bincount(ids)
        counts.update({(name, int(i)): int(totals[i]) for i in np.flatnonzero(totals)})
    return counts


class _CountOne(tfma.metrics.Preprocessor):
    """Reduces one example to counts at once, so that no pixels are shuffled."""

    def __init__(self, model: str) -> None:
        super().__init__(name=f"count_{model}")
        self._model = model

    def process(self, extracts: dict[str, Any]) -> Iterator[Counts]:
        features, outputs = (
            extracts[key][self._model] if self._model else extracts[key]
            for key in (tfma.constants.TRANSFORMED_FEATURES_KEY, tfma.constants.PREDICTIONS_KEY)
        )
        if "mask" in features:
            ignore_id = int(np.ravel(features["mask_ignore_id"])[0])
            yield count_agreement(np.ravel(features["mask"]), np.ravel(outputs["mask"]), ignore_id)
        else:
            yield count_agreement(np.ravel(features["label"]), np.ravel(outputs["class_id"]), None)


class _Summarize(beam.CombineFn):
    def __init__(self, model: str) -> None:
        self._model = model

    def create_accumulator(self) -> Counts:
        return Counter()

    def add_input(self, total: Counts, counts: Counts) -> Counts:
        total.update(counts)
        return total

    def merge_accumulators(self, totals: Iterable[Counts]) -> Counts:
        return sum(totals, Counter())

    def extract_output(self, counts: Counts) -> dict[tfma.metrics.MetricKey, float]:
        return {_key(name, self._model, i): value for (name, i), value in summarize(counts).items()}


def _key(name: str, model: str, class_id: int | None = None) -> tfma.metrics.MetricKey:
    sub_key = None if class_id is None else tfma.metrics.SubKey(class_id=class_id)
    # Thresholds given by a metric's name look for a key that leaves the weighting open.
    return tfma.metrics.MetricKey(name, model, sub_key=sub_key, example_weighted=None)


def summarize(counts: Counts) -> dict[tuple[str, int | None], float]:
    """Metrics by (name, class id). A class neither present nor predicted has no IoU."""
    classes = sorted({class_id for _, class_id in counts})
    true, said, both = (
        np.array([counts[name, i] for i in classes], float) for name in ("true", "said", "both")
    )
    iou = both / (true + said - both)
    metrics: dict[tuple[str, int | None], float] = {
        ("accuracy", None): float(both.sum() / max(true.sum(), 1)),
        ("mean_iou", None): float(iou.sum() / max(len(classes), 1)),
    }
    for name, values in [("iou", iou), ("recall", both / np.maximum(true, 1)), ("support", true)]:
        metrics |= {(name, i): float(value) for i, value in zip(classes, values, strict=True)}
    return metrics
