"""The model here calls an image by its colour, so the labels decide how good it is."""

import shutil

import numpy as np
import pytest

from shardsmith import records
from shardsmith.components.inference.evaluation import score
from shardsmith.components.serving.description import ModelDescription
from shardsmith.components.transform.preprocessing import Preprocessing
from shardsmith.components.transform.recipe import Recipe
from shardsmith.pipelines import Settings
from shardsmith.pipelines.judging.data_warnings import StoredPixels, data_warnings
from shardsmith.pipelines.judging.verdict import judge
from shardsmith.pipelines.versions import find_baseline
from shardsmith.records.auditing import examination

from ...components.inference.models import CLASSES, png, stripes
from ...records.auditing.test_audit import scene

RIGHT = [(name, name) for name in CLASSES]
COPY = ("red", "red", 99)


def write(folder, classes=CLASSES, **splits):
    """Each split is a list of (colour, label), or of (colour, label, height) to repeat an image."""
    features, height = {"image": records.Image(), "label": records.Label(classes)}, 8
    for split, examples in ({"train": RIGHT, "eval": RIGHT} | splits).items():
        rows = [
            {
                "id": f"{split}/{number}.png",
                "image": png(stripes(colour, height=own[0] if own else (height := height + 1))),
                "label": classes.index(label),
            }
            for number, (colour, label, *own) in enumerate(examples)
        ]
        records.write(rows, folder / "data", split=split, features=features)
    return str(folder / "data")


@pytest.fixture
def model(model_for):
    return str(model_for("classification"))


@pytest.fixture
def renamed(model, tmp_path):
    """A copy of the model that has other names for red, green and blue."""

    def copy(*classes):
        folder = str(shutil.copytree(model, tmp_path / "-".join(classes)))
        ModelDescription.find(folder).model_copy(update={"classes": classes}).save(folder)
        return folder

    return copy


def judged(model, data, baseline=None, **gates):
    return judge(model, data, score(model, data, "eval"), Settings(**gates), baseline_dir=baseline)


def kinds(verdict):
    return [warning.kind for warning in verdict.warnings]


def test_the_test_split_is_scored_and_never_gated(model, tmp_path):
    data = write(tmp_path, test=[("red", "blue")])
    verdict = judged(model, data, min={"accuracy": 1, "f1": 1}, strict=True)
    assert (verdict.reasons, verdict.warnings) == ([], [])
    assert (verdict.metrics["accuracy"], verdict.test_metrics["accuracy"]) == (1, 0)


def test_guessing_is_a_warning_that_only_strict_stops(model, tmp_path):
    data = write(tmp_path, eval=[("red", "red"), ("red", "green"), ("red", "blue")])
    verdict = judged(model, data)
    assert (kinds(verdict), verdict.reasons) == (["no_better_than_guessing"], [])
    assert "no_better_than_guessing" in judged(model, data, strict=True).reasons[0]


@pytest.mark.parametrize(
    ("splits", "kind", "named"),
    [
        ({"train": [*RIGHT, COPY], "eval": [*RIGHT, COPY]}, "leak", "eval/3.png in eval"),
        ({"train": [*RIGHT, COPY], "test": [COPY]}, "leak", "test/0.png in test"),
        ({"train": [*RIGHT, COPY, ("red", "blue", 99)]}, "label_conflict", "train/4.png"),
        ({"eval": RIGHT[:2]}, "class_without_eval", "'blue'"),
    ],
)
def test_doubtful_data_is_named(model, tmp_path, monkeypatch, splits, kind, named):
    monkeypatch.delattr(examination, "upright_image")  # no image is decoded for it
    verdict = judged(model, write(tmp_path, **splits))
    assert (kinds(verdict), verdict.reasons) == ([kind], [])
    assert named in verdict.warnings[0].message


def test_a_brightened_copy_is_found_among_normalised_pixels(tmp_path):
    recipe = Recipe(size=(16, 16), layout="CHW")
    fitted = Preprocessing(recipe=recipe, task=None, targets=(), classes=(), ignore_id=None)
    fitted = fitted.with_statistics(((0.4, 0.5, 0.6), (0.2, 0.3, 0.1)))
    for split, seeds, light in [("train", [0, 1], 0), ("eval", [1, 2], 5)]:
        images = np.stack([scene(seed, recipe.size) for seed in seeds]) + light
        records.write(fitted.finish({"image": images}), tmp_path / "pixels", split=split)
    pixels = StoredPixels(str(tmp_path / "pixels"), fitted.as_pixels)
    ((kind, message),) = data_warnings(write(tmp_path), pixels=pixels)
    assert kind == "leak" and "eval/0 in eval is train/1 in train" in message


def test_copies_within_train_or_outside_it_are_no_leak(model, tmp_path):
    twice = [("blue", "blue", 98)] * 2
    data = write(tmp_path, train=RIGHT + twice, eval=[*RIGHT, COPY], test=[COPY])
    assert not judged(model, data).warnings


def test_a_drop_stops_the_push_whatever_the_order_of_the_classes(model, renamed, tmp_path):
    data = write(tmp_path, ["blue", "red", "green"])
    verdict = judged(renamed("green", "red", "blue"), data, model)
    assert verdict.baseline_metrics["accuracy"] == 1
    assert "accuracy 0.333 is below the last pushed model's 1.000" in verdict.reasons[0]
    assert not judged(renamed("red", "blue", "green"), data, model, max_drop=1).reasons


def test_changed_classes_are_compared_on_those_in_common(model, renamed, tmp_path):
    data, earlier = write(tmp_path), renamed("red", "green", "violet")
    same = judged(model, data, earlier)
    assert (same.warnings, same.baseline_metrics["accuracy"]) == ([], 1)
    assert "the 2 classes that it shares" in same.notes[-1]
    worse = judged(renamed("red", "blue", "green"), data, earlier)
    assert "worse_on_shared_classes" in kinds(worse) and not worse.reasons
    assert "accuracy 0.500 is below" in worse.warnings[-1].message


def test_a_baseline_that_cannot_be_compared_is_passed_over(model, model_for, renamed, tmp_path):
    data, damaged = write(tmp_path), tmp_path / "damaged"
    damaged.mkdir()
    (damaged / "saved_model.pb").write_bytes(b"not a graph")
    strangers = renamed("cat", "dog", "eel"), renamed("0", "1", "2")
    for baseline in (damaged, model_for("segmentation"), *strangers):
        verdict = judged(model, data, str(baseline))
        assert (kinds(verdict), verdict.reasons) == (["no_baseline"], [])
        assert len(verdict.warnings[0].message) < 500


def test_answers_that_are_not_finite_stop_the_push(model, tmp_path):
    data = write(tmp_path)
    evaluation = score(model, data, "eval").model_copy(update={"not_finite": 1})
    verdict = judge(model, data, evaluation, Settings())
    assert "not finite" in verdict.reasons[0] and not verdict.metrics


def test_a_model_without_scores_passes_no_gate(model, tmp_path):
    data = write(tmp_path)
    verdict = judge(model, data, None, Settings())
    assert (kinds(verdict), verdict.reasons) == (["not_scored"], [])
    assert "cannot be applied" in judge(model, data, None, Settings(min_accuracy=0.1)).reasons[0]


def test_the_baseline_is_the_newest_version_of_another_model(model, model_for, tmp_path):
    assert find_baseline(str(tmp_path), model) is None
    for version, source in [("9", model_for("segmentation")), ("11", model)]:
        shutil.copytree(source, tmp_path / version)
    shutil.copytree(tmp_path / "9", tmp_path / "10")
    shutil.copytree(tmp_path / "9", tmp_path / "backup")
    assert find_baseline(str(tmp_path), model) == str(tmp_path / "10")
