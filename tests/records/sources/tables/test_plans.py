"""What the guess makes of unusual columns, and the keys of a plan that correct it."""

import numpy as np
import pytest

from shardsmith.records import ShardsmithError

from ..helpers import converted, labels_of, make, photo
from .helpers import advice, boxes_of, find, label_lists_of, pictures, said, table, write_parquet


def rows(root, header, cells):
    text = header + "".join(f"\np{n}.jpg,{cell}" for n, cell in enumerate(cells))
    return table(root, text, images=[f"images/p{n}.jpg" for n in range(len(cells))])


@pytest.mark.parametrize(
    "numbers",
    [[18 + n * 7 % 61 for n in range(40)], [20 + n % 15 for n in range(60)], range(90, 3000, 97)],
    ids=["few ages", "many ages", "prices"],
)
def test_numbers_that_are_no_classes_are_asked_about(root, numbers):
    none, column, task = advice(rows(root, "image,target", numbers), "'target'.*a measurement")
    assert find(root, **none).column_types == {"target": int}
    assert len(find(root, **column, **task).examples) == len(numbers)


@pytest.mark.parametrize(
    ("name", "count", "options"),
    [
        ("age", 40, {"label_column": "age"}),
        ("BoneAge", 40, {"label_column": "BoneAge"}),
        ("price_label", 40, {}),
        ("score", 5, {}),
    ],
)
def test_amounts_that_start_at_zero_are_asked_about_by_their_name(root, name, count, options):
    rows(root, f"image,{name}", [n % count for n in range(40)])
    _, column, task = advice(root, "a measurement", **options)
    assert len(find(root, **column, **task).classes.names) == count


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("label", range(40)),
        ("label", [n for n in range(1, 61) if n % 7]),
        ("target", [3, 5, 7] * 4),
        ("label", [1000 + 37 * (n % 15) for n in range(45)]),
        ("damage", [0, 1, 2, 3] * 4),
        ("class_id", range(101, 141)),
    ],
)
def test_class_ids_are_read_however_many_they_are(root, name, numbers):
    found = labels_of(find(rows(root, f"image,{name}", numbers)))
    assert [int(label) for _, label in found.values()] == [*numbers]


def test_the_only_plausible_column_is_the_label_and_patients_stay_together(root):
    cells = [f"{'ab'[n // 4 % 2]},P{n // 4},{20 + n}" for n in range(40)]
    source = find(rows(root, "image,kd,patient_id,age", cells), eval_fraction=0.3)
    assert (source.classes.names, source.plan.group) == (("a", "b"), "patient_id")
    assert len({(each.columns["patient_id"], each.split) for each in source.examples}) == 10


def test_of_several_plausible_columns_one_is_chosen(root):
    (choice,) = advice(rows(root, "image,dx,sex", ["mel,f", "nv,f", "nv,m", "mel,m"]), "dx and sex")
    assert find(root, **choice).classes.names == ("mel", "nv")


@pytest.mark.parametrize("header", ["image,light,rain", "image,lit,n"])
def test_a_guessed_column_never_overrules_class_folders_unasked(root, header):
    cells = ["1,1", "0,0", "1,0", "0,1"] if "rain" in header else ["a,11", "b,12", "a,13", "b,14"]
    images = ["cat/0.jpg", "cat/1.jpg", "dog/2.jpg", "dog/3.jpg"]
    text = header + "".join(f"\n{n}.jpg,{cell}" for n, cell in enumerate(cells))
    by_table, by_folders = advice(table(root, text, "notes.csv", images), "folders may be classes")
    assert find(root, **by_folders).classes.names == ("cat", "dog")
    assert find(root, **by_table).classes.names in [("a", "b"), ("light", "rain")]


def test_runs_on_square_images_go_by_convention_until_the_plan_says_otherwise(root):
    make(root, {"a.jpg": photo(0, (8, 8)), "train.csv": "image,rle\na.jpg,1 3 9 3"})
    assert "only by convention" in said(find(root))
    down, across = (
        converted(root, run_order=way)[1]["a.jpg"]["mask"] for way in ("down", "across")
    )
    assert down[:3, :2].all() and down.sum() == 6 and np.array_equal(across, down.T)


def test_a_plan_names_columns_that_no_guess_knows(root):
    table(root, "a.jpg,0,10,4,20,bolt,x\nb.jpg,1,2,4,8,nut,y")
    source = find(
        root,
        column_names=["image", "t", "l", "b", "r", "what", "farm"],
        column_roles={"box": ["l", "t", "r", "b"]},
        label_column="what",
        box_format="xyxy",
    )
    assert boxes_of(source) == {"a": [("bolt", 10, 0, 20, 4)], "b": [("nut", 2, 1, 8, 4)]}
    assert source.column_types == {"farm": str}


def test_a_plan_names_any_separator_and_any_column_of_splits(root):
    rows(root, "image,label,use", ["a+b,fit", "b,check"])
    splits = {"split_column": "use", "split_values": {"train": "fit", "eval": "check"}}
    source = find(root, label_separator="+", **splits)
    assert label_lists_of(source) == [["a", "b"], ["b"]]
    assert [each.split for each in source.examples] == ["train", "eval"]


@pytest.mark.parametrize(
    "options",
    [
        {"run_order": "across"},
        {"coordinates": "fractions"},
        {"without_objects": "images"},
        {"column_names": ["file", "kind"]},
        {"split_column": "absent"},
        {"label_separator": "|", "task": "classification"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_key_that_cannot_take_effect_is_refused(root, options):
    with pytest.raises(ShardsmithError, match=f"{next(iter(options))}=.* has no effect"):
        find(rows(root, "image,label", "ab"), **options)


@pytest.mark.parametrize(
    ("name", "header", "message"),
    [("val.csv", "file,label", "has no column called"), ("more.csv", "image,class", "each be")],
)
def test_a_part_whose_columns_have_other_names_is_not_lost(root, name, header, message):
    table(root, "image,label\na.jpg,x", "train.csv")
    with pytest.raises(ShardsmithError, match=message):
        find(make(root, {name: f"{header}\nb.jpg,y"}))


def test_eval_beside_validation_is_for_testing(root):
    for name in ("train", "validation", "eval"):
        path = root / f"data/{name}-00000-of-00001.parquet"
        write_parquet(path, {"image": pictures(name), "label": [0]})
    splits = {each.id: each.split for each in find(root).examples}
    assert splits == {"train.jpg": "train", "validation.jpg": "eval", "eval.jpg": "test"}


def test_a_malformed_log_whose_numbers_are_also_names_of_images_stops_nothing(root):
    table(root, "epoch,loss,loss\n1,0.2,3\n2,0.1,4", "log.csv", ["cat/1.jpg", "dog/2.jpg"])
    assert find(root).classes.names == ("cat", "dog")
