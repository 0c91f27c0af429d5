import pickle

import numpy as np
import pytest

from shardsmith import records
from shardsmith.components.inference.evaluation import score_splits
from shardsmith.components.inference.model import Model
from shardsmith.components.inference.tally import Evaluation, Tally
from shardsmith.records import Boxes, Image, Label, Mask, ShardsmithError

from .models import SIDE, png, stripes


def score(model, data, split, classes=None):
    return score_splits(Model.find(model), data, [split], classes).evaluation


def write(folder, rows, **features):
    rows = [{"id": f"{n}.png", **row, "image": png(row["image"])} for n, row in enumerate(rows)]
    records.write(
        rows, folder, split="eval", features={"image": Image(), **features}, shard_bytes=400
    )
    return folder


def labelled(folder, names, pairs):
    rows = [{"image": stripes(colour), "label": names.index(name)} for colour, name in pairs]
    return write(folder, rows, label=Label(names))


@pytest.mark.parametrize("described", [True, False])
def test_classes_are_matched_by_name(model_for, tmp_path, described):
    pairs = [("blue", "Blue"), ("red", "red"), ("green", "red"), ("red", "pink"), ("red", "red")]
    model = model_for("classification", described=described)
    data = labelled(tmp_path, ["Blue", "pink", "red"], pairs)
    result = score(model, data, "eval")
    assert (result.examples, result.metrics["accuracy"]) == (5, 3 / 5)
    assert result.class_metrics["red"]["recall"] == 2 / 3
    assert [case.id for case in result.worst[:2]] == ["3.png", "2.png"]
    assert "'pink'" in result.notes[0] and "accuracy 0.750" in result.notes[0]
    assert score(model, data, "eval", ["red"]).metrics["accuracy"] == 2 / 3


def test_numbered_classes_match_by_id_and_strange_ones_are_refused(model_for, tmp_path):
    model = model_for("classification")
    result = score(model, labelled(tmp_path / "a", ["0", "1"], [("green", "1")]), "eval")
    assert result.class_metrics["green"]["recall"] == 1 and "by id" in result.notes[0]
    with pytest.raises(ShardsmithError, match="no name in common"):
        score(model, labelled(tmp_path / "b", ["cat", "dog"], [("green", "cat")]), "eval")


def test_masks_are_scored_where_the_crop_lets_the_model_see_them(model_for, tmp_path):
    mask = np.repeat([[0, 2, 1]], SIDE, 1).repeat(SIDE, 0)
    mask[:2], mask[2:4] = 3, 0
    rows = [{"image": stripes("red", "blue", "green"), "mask": mask}]
    model = model_for("segmentation", fit="crop", ignore_id=3)
    result = score(model, write(tmp_path, rows, mask=Mask(["0", "1", "2", "3"])), "eval")
    assert result.confusion == [(0, 2, 16), (2, 2, 32)]
    assert result.unscored == 2 / 3 and "66.7% of the labelled pixels" in result.notes[0]
    assert "id 3 are left out" in result.notes[2]


def test_boxes_and_several_labels(model_for, tmp_path):
    halves = np.array([[0, 0, 1, 0.5], [0, 0.5, 1, 1]], np.float32)
    rows = [
        {"image": stripes("red", "blue"), "boxes": halves, "ids": [1, 0]},
        {"image": stripes("grey", "grey"), "boxes": halves[:1], "ids": [0]},
        {"image": stripes("grey"), "boxes": halves[:0], "ids": []},
    ]
    for row in rows:
        row["labels"] = row["box_labels"] = np.array(row.pop("ids"), np.int64)
    ids = Label(["blue", "red"], (None,))
    data = write(tmp_path, rows, boxes=Boxes(), box_labels=ids, labels=ids)
    found = score(model_for("detection"), data, "eval")
    assert found.metrics["ap50"] == pytest.approx((1 + 51 / 101) / 2)
    assert found.worst[0].id == "1.png"
    tagged = score(model_for("multilabel"), data, "eval")
    assert tagged.metrics == pytest.approx({"map": (1 + 5 / 6) / 2, "f1": (1 + 2 / 3) / 2})
    with pytest.raises(ShardsmithError, match=r"for classification, which needs \['label'\]"):
        score(model_for("classification"), data, "eval")
    with pytest.raises(ShardsmithError, match="cannot be scored"):
        score(model_for(None), data, "eval")


def test_tallies_add_up_in_any_order_and_survive_json():
    def tally_of(numbers):
        tally = Tally()
        for number in numbers:
            example = {"id": str(number), "image": png(stripes("red")), "label": np.array([0])}
            share = number % 10 / 10
            answer = {
                "class_id": share > 0.5,
                "class_name": b"",
                "probabilities": [1 - share, share],
            }
            tally.add(example, answer)
        return pickle.loads(pickle.dumps(tally))

    merged = Tally()
    for part in (range(20, 30), [], range(20)):
        merged += tally_of(part)
    result = merged.result()
    assert result == tally_of(range(30)).result()
    assert [case.id for case in result.worst[:4]] == ["19", "29", "9", "18"]
    assert Evaluation.model_validate_json(result.model_dump_json()) == result
    assert Tally().add(b"", {"outputs": 0}) is None and Tally().result() is None
