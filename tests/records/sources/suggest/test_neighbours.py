"""Datasets that lie beside other datasets, and names that tell which images belong together."""

import re

import pytest

from ..formats.objects import refusal, splits_of, suggested
from ..helpers import find, labels_of, make, photo, stripes
from .datasets import DATASETS, LINE, NAMES, STEMS, each
from .test_untidy import groups_in_both_splits

FLOWERS = [f"{s}/{name}/{n}.jpg" for s in ("train", "val") for name in "xy" for n in range(5)]


def classes_in(root, **options):
    return find(root, **options).classes.names


def test_a_folder_of_data_and_one_of_results_are_no_classes(root):
    make(root / "dataset", DATASETS["table"])
    make(root / "results", [f"run{n % 3}/plot{n}.jpg" for n in range(30)])
    assert classes_in(root) == ("bolt", "nut")
    rows = (f"{stem}.jpg,{name},{name}" for stem, name in NAMES.items())
    make(root, {"dataset/labels.csv": "\n".join(["image,kind,shape", *rows])})
    assert classes_in(root, label_column=suggested(root, "label_column")[0]) == ("bolt", "nut")


@pytest.mark.parametrize("folder", ["parts", "parts_data"])
def test_two_datasets_are_no_classes(root, folder):
    make(root / folder, DATASETS["split folders"])
    make(root / "flowers", FLOWERS)
    choices = {classes_in(root, ignore=glob) for glob in suggested(root, "ignore")}
    assert choices == {("bolt", "nut"), ("x", "y")}
    assert classes_in(root, layout="folders") == ("flowers", folder)


def test_class_folders_beside_a_dataset_of_masks(root):
    make(root / "flower_data", [*FLOWERS, *(f"train/x/more{n}.jpg" for n in range(40))])
    make(root / "scan_data", DATASETS["pairs"])
    assert classes_in(root, task="classification") == ("x", "y")


def test_the_same_images_before_they_were_split_are_left_over(root):
    for path in DATASETS["split folders"]:
        data = photo(path)
        make(root, {f"data/{path}": data, f"raw_data/{path.partition('/')[2]}": data})
    assert {*splits_of(find(root))} == {f"data/{path}" for path in DATASETS["split folders"]}


@pytest.mark.parametrize("name", ["data center", "tower"])
def test_classes_that_hold_their_splits_or_mention_data_stay_classes(root, name):
    make(root / "flat", [f"{each}/{n}.jpg" for each in (name, "barn") for n in range(8)])
    make(
        root / "split", [f"{c}/{s}/{n}.jpg" for c in "ab" for s in ("train", "val") for n in "123"]
    )
    assert classes_in(root / "flat") == ("barn", name)
    assert classes_in(root / "split") == ("a", "b")


@pytest.mark.parametrize("name", ["border_collie", "spare parts", "objects"])
def test_a_class_is_no_preview_though_each_numbers_its_images_anew(root, name):
    make(root, [f"{each}/{n}.jpg" for each in (name, "axe") for n in range(8)])
    assert classes_in(root) == ("axe", name)


def test_a_folder_that_holds_only_a_copy_of_one_class_is_no_class(root):
    make(root, DATASETS["folders"] | {f"Augmented/nut/{n}.jpg": None for n in range(12)})
    assert classes_in(root) == ("bolt", "nut")


def test_yolo_trains_on_what_its_yaml_names(root):
    other = each("old-training/images/o{stem}.jpg", ("old-training/labels/o{stem}.txt", LINE))
    make(root, DATASETS["yolo"] | other)
    assert len(find(root).examples) == len(STEMS)


def test_images_in_no_split_beside_train_and_eval_are_a_question(root):
    make(root, each("{split}/images/{stem}.jpg", "{split}/masks/{stem}.png"))
    make(root, each("tiles/images/t{stem}.jpg", "tiles/masks/t{stem}.png"))
    assert "tiles/images/tpart00.jpg, lie in no split" in refusal(root)
    assert "ignore=['tiles/**']" in refusal(root) and "['train=train', 'eval=val']" in refusal(root)
    assert len(find(root, ignore=["tiles/**"]).examples) == 24
    joined = splits_of(find(root, splits=["train=train", "eval=val"]))
    assert len(joined) == 48 and joined["tiles/images/tpart00.jpg"] == "train"


def test_masks_that_each_have_their_own_class_list_are_refused(root):
    make(root, each("pic/{stem}.jpg", ("mask/{stem}.png", stripes(0, 1))))
    make(root, {f"out/{s}_json/label_names.txt": f"_background_\n{NAMES[s]}" for s in STEMS})
    assert "one id means several classes" in refusal(root)


def test_a_table_may_have_lost_the_zeros_of_its_stems(root):
    make(root, [f"scans/{n:03}.jpg" for n in range(12)])
    make(root, {"labels.csv": "id,label\n" + "".join(f"{n},{'ab'[n // 6]}\n" for n in range(12))})
    found = labels_of(find(root))
    assert found == {f"scans/{n:03}.jpg": ("train", "ab"[n // 6]) for n in range(12)}


@pytest.mark.parametrize(
    "stems",
    [
        ["{:04}_OD_f_1", "{:04}_OI_f_2"],
        ["P{:03}", "P{:03}-left", "P{:03}-left_flip"],
        ["COVID-{:05}a", "COVID-{:05}b"],
        ["face {:02}", "face {:02}-with-mask"],
    ],
)
def test_images_that_share_their_number_stay_together(root, stems):
    make(root, [f"{'ab'[n % 2]}/{stem.format(n)}.jpg" for n in range(40) for stem in stems])
    source = find(root, eval_fraction=0.2)
    assert not groups_in_both_splits(source, lambda id: re.search(r"\d+", id)[0])


def test_a_leading_number_that_is_the_class_is_no_group(root):
    make(root, [f"c{c}/{c}_{n:03}x.jpg" for c in range(25) for n in range(4)])
    assert find(root, eval_fraction=0.2).plan.group is None
