"""The model here calls an image by its colour, so the labels decide how good it is."""

import shutil

import numpy as np
import pytest
from PIL.ImageEnhance import Brightness

from shardsmith import records
from shardsmith.components.judging.gates import Gates
from shardsmith.components.judging.verdict import Verdict, judge
from shardsmith.components.serving.description import ModelDescription
from shardsmith.components.serving.versions import find_baseline
from shardsmith.records import ShardsmithError

from ...records.auditing.test_audit import form, saved
from ..inference.models import CLASSES, png, save_model, stripes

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

    def copy(*classes, untrained=()):
        folder = str(shutil.copytree(model, tmp_path / f"{classes}{untrained}"))
        changes = {"classes": classes, "untrained": untrained}
        ModelDescription.find(folder).model_copy(update=changes).save(folder)
        return folder

    return copy


def judged(model, data, baseline=None, **gates):
    return judge(str(model), str(data), Gates(**gates), baseline_dir=baseline)


def kinds(verdict):
    """Each kind of warning, and whether it stops the push."""
    return {warning.kind: warning.stops for warning in verdict.warnings}


def test_the_test_split_is_scored_and_never_gated(model, tmp_path):
    data = write(tmp_path, test=[("red", "blue")])
    verdict = judged(model, data, min={"accuracy": 1, "f1": 1}, strict=True)
    assert (verdict.reasons, verdict.warnings, verdict.scored) == ([], [], {"eval": 3, "test": 1})
    assert (verdict.metrics["accuracy"], verdict.test_metrics["accuracy"]) == (1, 0)
    low, high = verdict.intervals["accuracy"]
    assert low < 0.5 and high == 1, "three right answers prove little"
    verdict.save(tmp_path)
    assert Verdict.load(tmp_path).evaluation == verdict.evaluation


def test_guessing_stops_the_push_unless_it_is_allowed(model, tmp_path):
    data = write(tmp_path, eval=[("red", "red"), ("red", "green"), ("red", "blue")])
    verdict = judged(model, data)
    assert kinds(verdict) == {"no_better_than_guessing": True, "class_never_found": False}
    assert "never finds 'green', 'blue'" in verdict.warnings[1].message
    (reason,) = verdict.reasons
    assert "always answering 'red'" in reason and "allow='no_better_than_guessing'" in reason
    assert not judged(model, data, allow="no_better_than_guessing").reasons
    strict = judged(model, data, allow="no_better_than_guessing", strict=True)
    assert kinds(strict) == {"no_better_than_guessing": False, "class_never_found": True}


@pytest.mark.parametrize("task", ["multilabel", "segmentation", "detection"])
@pytest.mark.parametrize("shift", [0, 1])
def test_every_task_is_held_to_more_than_guessing(model_for, tmp_path, task, shift):
    """With a shift, each image is annotated as the next colour."""
    ids = records.Label(CLASSES, (None,))
    features = {
        "multilabel": {"labels": ids},
        "segmentation": {"mask": records.Mask(CLASSES, 255)},
        "detection": {"boxes": records.Boxes(), "box_labels": ids},
    }[task] | {"image": records.Image()}
    rows = [
        {
            "image": png(stripes(colour)),
            "mask": np.full((8, 8), (i := (number + shift) % 3), np.uint8),
            "boxes": [[0, 0, 1.0, 1.0]],
            "labels": [i],
            "box_labels": [i],
        }
        for number, colour in enumerate(CLASSES)
    ]
    rows = [{key: row[key] for key in features} for row in rows]
    records.write(rows, tmp_path, split="eval", features=features)
    assert kinds(judged(model_for(task), tmp_path)).get("no_better_than_guessing", False) == shift


@pytest.mark.parametrize(
    ("splits", "kind", "named"),
    [
        ({"train": [*RIGHT, COPY], "eval": [*RIGHT, COPY]}, "leak", "eval/3.png in eval"),
        ({"train": [*RIGHT, COPY], "test": [COPY]}, "leak", "1 of the 1 images of test"),
        ({"train": [*RIGHT, COPY, ("red", "blue", 99)]}, "label_conflict", "train/4.png"),
        ({"eval": RIGHT[:2]}, "class_without_eval", "'blue'"),
    ],
)
def test_doubtful_data_is_named(model, tmp_path, splits, kind, named):
    verdict = judged(model, write(tmp_path, **splits))
    assert (kinds(verdict), verdict.reasons) == ({kind: False}, [])
    assert named in verdict.warnings[0].message


@pytest.mark.parametrize(("copies", "stops"), [(4, False), (5, True)])
def test_leaked_images_are_not_scored_and_over_half_stop_the_push(model, tmp_path, copies, stops):
    fresh, leaked = [*RIGHT, ("red", "blue")], [COPY] * copies
    data = write(tmp_path, train=[*RIGHT, COPY], eval=leaked + fresh, test=[COPY, ("red", "blue")])
    verdict = judged(model, data, model)
    assert verdict.metrics["accuracy"] == 0.75 and verdict.test_metrics["accuracy"] == 0
    assert (verdict.scored, kinds(verdict)) == ({"eval": 4, "test": 1}, {"leak": stops})
    assert verdict.baseline_metrics == verdict.metrics


def test_an_eval_split_of_nothing_but_copies_gives_no_scores(model, tmp_path):
    verdict = judged(model, write(tmp_path, train=[COPY], eval=[COPY]))
    assert (kinds(verdict), verdict.metrics) == ({"leak": True, "not_scored": False}, {})


def test_only_true_copies_are_left_out(model, tmp_path):
    brighter, smaller = Brightness(form(0)).enhance(1.05), form(1).resize((200, 267))
    pages = {"train": [form(0), form(1), form(2)], "eval": [brighter, smaller, form(3), form(4)]}
    features = {"image": records.Image(), "label": records.Label(CLASSES)}
    for split, images in pages.items():
        rows = [{"image": saved(image), "label": 0} for image in images]
        records.write(rows, tmp_path, split=split, features=features, num_shards=2)
    scored = judged(model, tmp_path).evaluation.worst
    assert len(scored) == 2 and all("00001-of" in case.id for case in scored)


def test_copies_within_train_or_outside_it_are_no_leak(model, tmp_path):
    twice = [("blue", "blue", 98)] * 2
    data = write(tmp_path, train=RIGHT + twice, eval=[*RIGHT, COPY], test=[COPY])
    assert not judged(model, data).warnings


def test_a_drop_stops_the_push_whatever_the_order_of_the_classes(model, renamed, tmp_path):
    data = write(tmp_path, ["blue", "red", "green"])
    verdict = judged(renamed("green", "red", "blue"), data, model)
    assert verdict.baseline_metrics["accuracy"] == 1
    assert "accuracy 0.333 is below the last pushed model's 1.000" in verdict.reasons[0]
    allowed = {"max_drop": 1, "allow": "no_better_than_guessing"}
    assert not judged(renamed("red", "blue", "green"), data, model, **allowed).reasons


def test_a_new_class_is_left_out_of_the_comparison(model, renamed, tmp_path):
    data = write(tmp_path)
    for earlier in [renamed("red", "green"), renamed(*CLASSES, untrained=(2,))]:
        same = judged(model, data, earlier, min={"f1": 1})
        assert (same.reasons, same.baseline_metrics["accuracy"]) == ([], 1)
        assert "the 2 classes that it shares" in same.notes[-1]
    worse = judged(renamed("red", "blue", "green"), data, earlier)
    assert kinds(worse)["worse_on_shared_classes"]
    assert "accuracy 0.500 is below" in worse.reasons[-1]


def test_a_lost_class_stops_the_push(model, renamed, tmp_path):
    data, without_blue = write(tmp_path, eval=RIGHT[:2]), renamed(*CLASSES, untrained=(2,))
    for served, lost in [(model, "'blue'"), (renamed("red", "green", "violet"), "'violet'")]:
        verdict = judged(without_blue, data, served)
        assert kinds(verdict) == {"class_lost": True} and f"knows {lost}, of" in verdict.reasons[0]
    assert not judged(without_blue, data, model, allow=["class_lost"]).reasons
    assert not judged(without_blue, data, without_blue).warnings, "neither has ever learnt it"


def test_a_baseline_that_cannot_be_compared_stops_the_push(model, model_for, renamed, tmp_path):
    data, damaged = write(tmp_path), tmp_path / "damaged"
    damaged.mkdir()
    (damaged / "saved_model.pb").write_bytes(b"not a graph")
    strangers = renamed("cat", "dog", "eel"), renamed("0", "1", "2")
    for baseline in (damaged, model_for("segmentation"), *strangers):
        verdict = judged(model, data, str(baseline))
        assert kinds(verdict) == {"no_baseline": True} and verdict.reasons
        assert len(verdict.warnings[0].message) < 500


def test_answers_that_are_not_finite_stop_the_push(tmp_path):
    verdict = judged(save_model(tmp_path / "1", "classification", white=0.0), write(tmp_path))
    assert "not finite" in verdict.reasons[0] and not verdict.metrics


def test_a_model_without_scores_passes_no_gate_and_replaces_none(model, model_for, tmp_path):
    data, own = write(tmp_path), model_for(None)
    verdict = judged(own, data)
    assert (kinds(verdict), verdict.reasons) == ({"not_scored": False}, [])
    assert "cannot be applied" in judged(own, data, min="accuracy=0.1").reasons[0]
    assert kinds(judged(own, data, model))["no_baseline"]


def test_examples_without_eval_are_refused(model, tmp_path):
    records.write([{"image": png(stripes("red")), "label": 0}], tmp_path)
    with pytest.raises(ShardsmithError, match="needs a split 'eval'"):
        judged(model, tmp_path)


def test_the_baseline_is_the_newest_version_of_another_model(model, model_for, tmp_path):
    assert find_baseline(str(tmp_path), model) is None
    for version, source in [("9", model_for("segmentation")), ("11", model)]:
        shutil.copytree(source, tmp_path / version)
    shutil.copytree(tmp_path / "9", tmp_path / "10")
    shutil.copytree(tmp_path / "9", tmp_path / "backup")
    assert find_baseline(str(tmp_path), model) == str(tmp_path / "10")
