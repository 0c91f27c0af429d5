"""The stock Evaluator's executor, on models that answer with what their records tell them to."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
from tfx import v1 as tfx
from tfx.components.evaluator.executor import Executor
from tfx.types import standard_artifacts
from tfx.utils import proto_utils

from shardsmith import records
from shardsmith.components.judging.verdict import Verdict
from shardsmith.pipelines import (
    Settings,
    beam_args,
    create_pipeline,
    eval_config,
    generate_demo_boxes,
)
from shardsmith.records import ShardsmithError

from ..components import running
from ..components.inference.models import png, stripes
from ..components.running import write_classes, write_pairs


def save(folder, answer, target_keys):
    """`answer` takes each record's `hint`, float32 `[B, 2]`."""

    def hints(examples):
        return tf.io.parse_example(examples, {"hint": tf.io.FixedLenFeature([2], tf.float32)})

    signatures = {
        "serve_examples": lambda examples: answer(hints(examples)["hint"]),
        "transform_features": lambda examples: dict.fromkeys(target_keys, hints(examples)["hint"]),
    }
    spec = tf.TensorSpec([None], tf.string, "examples")
    traced = {
        name: tf.function(function, autograph=False).get_concrete_function(spec)
        for name, function in signatures.items()
    }
    tf.saved_model.save(tf.Module(), str(folder / "Format-Serving"), traced)
    return artifact(standard_artifacts.Model, folder)


def artifact(kind, folder):
    made = kind()
    made.uri = str(folder)
    return made


def scores_in(evaluation_uri, names):
    return {
        entry.key.name: entry.value.double_value.value
        for whole in tfma.load_metrics(evaluation_uri)
        for entry in whole.metric_keys_and_values
        if entry.key.name in names and entry.key.model_name != "baseline"
        if not (entry.key.HasField("sub_key") or entry.key.is_diff)
    }


@pytest.fixture
def evaluate(tmp_path):
    """Returns the thresholds that the model missed, and its scores."""
    rows = [
        {"id": str(i), "image": png(stripes("red")), "labels": np.array([i]), "hint": hint}
        for i, hint in enumerate(np.eye(2, dtype=np.float32))
    ]
    features = {"image": records.Image(), "labels": records.Label(["a", "b"], (None,))}
    records.write(rows, tmp_path / "data", split="eval", features=features)
    examples = artifact(standard_artifacts.Examples, tmp_path / "data")
    examples.split_names = '["eval"]'

    def run(settings, **models):
        evaluation = artifact(standard_artifacts.ModelEvaluation, tmp_path / "evaluation")
        blessing = artifact(standard_artifacts.ModelBlessing, tmp_path / "blessing")
        Executor(Executor.Context(beam_pipeline_args=beam_args())).Do(
            {"examples": [examples], **{key: [model] for key, model in models.items()}},
            {"evaluation": [evaluation], "blessing": [blessing]},
            {"eval_config": proto_utils.proto_to_json(eval_config(settings))},
        )
        validation = tfma.load_validation_result(evaluation.uri)
        failures = [f for of in validation.metric_validations_per_slice for f in of.failures]
        assert bool(blessing.get_int_custom_property("blessed")) == (not failures)
        scores = scores_in(evaluation.uri, ["map", "f1"])
        return {failure.metric_key.name for failure in failures}, scores

    return run


def test_floors_and_the_baseline_decide_the_blessing(evaluate, tmp_path):
    right = save(tmp_path / "right", lambda hint: {"probabilities": hint}, ["labels"])
    wrong = save(tmp_path / "wrong", lambda hint: {"probabilities": 1 - hint}, ["labels"])
    failed, scores = evaluate(Settings(min={"f1": 1}), model=right)
    assert (failed, scores) == (set(), {"map": 1, "f1": 1})
    failed, scores = evaluate(Settings(min={"f1": 1}), model=wrong, baseline_model=right)
    assert (failed, scores) == ({"f1", "largest_drop"}, {"map": 0.5, "f1": 0})


def test_answers_that_are_not_finite_are_not_blessed(evaluate, tmp_path):
    model = save(tmp_path / "nan", lambda hint: {"probabilities": hint / hint}, ["labels"])
    assert evaluate(Settings(), model=model)[0] == {"not_finite"}


def test_an_own_detector_is_blessed_unscored(evaluate, tmp_path):
    model = save(tmp_path / "own", lambda hint: {"outputs": hint}, ["boxes", "box_labels"])
    assert evaluate(Settings(), model=model) == (set(), {})


def test_what_only_judge_can_do_is_refused():
    with pytest.raises(ShardsmithError, match="use Judge"):
        eval_config(Settings(strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("write", [write_classes, write_pairs, generate_demo_boxes])
def test_an_exported_model_gets_the_scores_that_judge_gives(tmp_path, write):
    settings = Settings(data=str(write(tmp_path / "data")), size=32, steps=20, backbone="none")
    steps = {s.id: s for s in create_pipeline(settings, pipeline_root=str(tmp_path)).components}
    inputs = {key: steps["Judge"].inputs[key] for key in ("examples", "model")}
    evaluator = tfx.components.Evaluator(**inputs, eval_config=eval_config(settings))
    results = running.run(tmp_path, *steps.values(), evaluator)
    judged = Verdict.load(results["Judge"]["blessing"]).metrics
    assert len(judged) == 2
    assert scores_in(results["Evaluator"]["evaluation"], judged) == pytest.approx(judged, abs=1e-4)
