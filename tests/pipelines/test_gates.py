import pydantic
import pytest

from shardsmith.pipelines import Settings
from shardsmith.pipelines.preflight import check_task
from shardsmith.records.errors import ShardsmithError, spelling_flags


@pytest.mark.parametrize(
    "given",
    [
        {"mean_iou": 0.5},
        "Mean-IoU = .5",
        ["mean iou=0.50", "mean_iou=0.25"],
        ("mean_iou=5e-1",),
    ],
)
def test_floors_as_typed(given):
    assert Settings(min=given).min == {"mean_iou": 0.5}


@pytest.mark.parametrize("given", ["f1", "0.5", "f1=80", "f1=80%", "f1=nan", "f1=-1", {"f1": True}])
def test_a_malformed_floor_is_refused(given):
    with pytest.raises(pydantic.ValidationError, match="METRIC=VALUE"):
        Settings(min=given)


def test_allowed_kinds_as_typed():
    assert Settings(allow=["No-Baseline, leak", "leak"]).allow == ("leak", "no_baseline")
    assert Settings(allow="class_lost").allow == ("class_lost",)
    with pytest.raises(pydantic.ValidationError, match="'leaks' is none of no_better_than_g"):
        Settings(allow="leaks")


def test_a_missed_floor_names_its_option():
    gates = Settings(min={"pixel_accuracy": 0.9, "mean_iou": 0.5})
    assert gates.missed_floors({"pixel_accuracy": 0.9, "mean_iou": 0.5}) == []
    metrics = {"pixel_accuracy": 0.8, "mean_iou": float("nan")}
    assert gates.missed_floors(metrics)[0].endswith("0.800 is below min='pixel_accuracy=0.9'.")
    with spelling_flags():
        assert gates.missed_floors(metrics)[1] == "mean_iou nan is below --min mean_iou=0.5."


def test_a_gate_on_one_class_keeps_its_name_as_typed():
    gates = Settings(min=["Recall: Sea=lion:2 = 0.7"])
    assert gates.min == {"recall:Sea=lion:2": 0.7}
    figures = {"support": 4, "recall": 0.5, "precision": 1, "f1": 0.6}
    assert "0.500 is below" in gates.missed_floors({}, {"Sea=lion:2": figures})[0]
    assert not gates.missed_floors({}, {"Sea=lion:2": figures | {"recall": 0.75}})
    assert "no example" in gates.missed_floors({}, {"Sea=lion:2": figures | {"support": 0}})[0]
    with pytest.raises(ShardsmithError, match=r"no such class\. The nearest are 'sea lion'"):
        check_task("classification", gates, ["sea lion"], own_trainer=False)
    with pytest.raises(pydantic.ValidationError, match="a class has recall"):
        Settings(min="accuracy:cat=0.5")


def test_a_drop_of_exactly_the_allowance_passes():
    gates = Settings(max_drop=0.1)
    assert not gates.drops({"map": 0.7}, {"map": 0.8}, ["map"])
    assert gates.drops({"map": 0.69}, {"map": 0.8}, ["map"])


@pytest.mark.parametrize(
    ("task", "own_trainer", "applies", "does_not"),
    [
        ("classification", True, ["accuracy", "f1"], "mean_iou"),
        ("segmentation", False, ["pixel_accuracy", "mean_iou"], "accuracy"),
        ("multilabel", False, ["map", "f1"], "accuracy"),
        ("detection", False, ["map", "ap50"], "accuracy"),
        ("detection", True, [], "map"),
        (None, True, [], "accuracy"),
    ],
)
def test_a_gate_must_apply_to_the_task(task, own_trainer, applies, does_not):
    check_task(task, Settings(min=dict.fromkeys(applies, 0.5)), own_trainer=own_trainer)
    with pytest.raises(ShardsmithError, match=f"{does_not}=0.5' cannot be applied"):
        check_task(task, Settings(min={does_not: 0.5}), own_trainer=own_trainer)


def test_an_unknown_metric_and_data_without_targets_are_refused():
    with pytest.raises(ShardsmithError, match="the metrics are accuracy, ap50, f1, map"):
        Settings(min="auc=0.5").require_known_metrics()
    with pytest.raises(ShardsmithError, match="no labels, masks or boxes"):
        check_task(None, Settings(), own_trainer=False)
