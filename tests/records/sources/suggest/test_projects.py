"""Datasets among the copies, variants and other programs' files that projects gather."""

import re
import subprocess
import sys
from collections import Counter

import pytest

from shardsmith.records.errors import spelling_flags

from ..formats.objects import refusal, splits_of, suggested
from ..helpers import find, make, noise, photo
from .datasets import DATASETS, LINE, NAMES, SPLITS, STEMS, each
from .test_untidy import groups_in_both_splits


def ids(source):
    return sorted(example.id for example in source.examples)


def test_a_folder_that_repeats_the_classes_is_no_class(root):
    copies = each(*(f"augmented data/{{name}}/aug_{{stem}}_0_{n}.jpg" for n in range(6)))
    make(root, DATASETS["folders"] | copies)
    assert ids(find(root)) == sorted(DATASETS["folders"])
    (root / "augmented data").rename(root / "more")
    assert ids(find(root, ignore=suggested(root, "ignore"))) == sorted(DATASETS["folders"])


@pytest.mark.parametrize(
    "variant",
    ["{}_1", "{}_flip", "{}_rot90_aug3", "{} - Copy", "{} (2)", "aug_{}_0_2052"],
)
@pytest.mark.parametrize("original", ["part{:02}", "IMG_{:02}", "x{:02}y"])
def test_variants_stay_with_their_original(root, original, variant):
    for number, name in enumerate(NAMES.values()):
        stem = original.format(number)
        make(root, [f"{name}/{stem}.jpg", f"{name}/{variant.format(stem)}.jpg"])
    source = find(root, eval_fraction=0.2)
    assert "24 whole groups" in source.reasons["group"]
    assert not groups_in_both_splits(source, lambda id: re.search(r"\d\d", id)[0])


@pytest.mark.parametrize("pattern", ["{0}/{0}_{1}.jpg", "{0}/{0} ({1}).jpg"])
@pytest.mark.parametrize("more", [[], ["cat/cat.jpg", "dog/dog.jpg"]])
def test_numbered_files_are_no_variants(root, pattern, more):
    make(root, [pattern.format(name, n) for name in ("cat", "dog") for n in range(12)] + more)
    assert find(root, eval_fraction=0.2).plan.group is None


@pytest.mark.parametrize("count", [1, 8])
def test_copies_of_some_pairs_are_no_split(root, count):
    make(root / "training", DATASETS["pairs"])
    for split in ("train", "validation"):
        for path in [path for path in DATASETS["pairs"] if path[-10:-4] in STEMS[:count]]:
            copy = path.replace("/", f"_{split}_split/")
            make(root / "training", {copy: (root / "training" / path).read_bytes()})
    assert splits_of(find(root)) == {f"training/images/{stem}.jpg": "train" for stem in STEMS}


def test_tables_of_the_same_boxes_give_the_splits_and_records_are_not_parsed(root):
    make(root, {path: data for path, data in DATASETS["voc"].items() if "ImageSets" not in path})
    for split in ("train", "val"):
        rows = [f"{stem}.jpg,nut,2,1,10,5" for stem in STEMS if SPLITS[stem] == split]
        header = "filename,class,xmin,ymin,xmax,ymax"
        make(root, {f"data/{split}_labels.csv": "\n".join([header, *rows])})
    source = find(make(root, {"data/val.record": b"\0" * 99}))
    assert Counter(splits_of(source).values()) == {"train": 18, "eval": 6}
    code = "import sys; from shardsmith.records.sources.dataset import *;"
    code += "discover(sys.argv[1], SourceOptions()); sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, root]).returncode == 0


def test_class_folders_beat_a_partial_table_that_repeats_rows(root):
    rows = [f"{stem}.jpg,{NAMES[stem]}" for stem in STEMS[:18]] + [f"{STEMS[0]}.jpg,nut"]
    make(root, DATASETS["split folders"] | {"train.csv": "\n".join(["filename,class", *rows])})
    assert ids(find(root)) == sorted(DATASETS["split folders"])


def test_a_table_about_a_few_images_asks_nothing(root):
    table = f"image,kind,shade\n{STEMS[0]}.jpg,a,dark\n{STEMS[1]}.jpg,b,light"
    assert find(make(root, DATASETS["folders"] | {"notes.csv": table})).plan.layout == "folders"


def test_photos_of_face_masks_in_a_project_are_classes(root):
    photos = [f"trials/data/{c}_mask/{n}-{c}-mask.jpg" for c in ("with", "no") for n in range(9)]
    make(make(root, photos), {"tool/images/blue-mask.png": noise(0)})
    assert ids(find(root)) == ids(find(root, layout="folders")) == sorted(photos)


@pytest.mark.parametrize(
    "foreign",
    [
        ["other/JPEGImages/1.jpg", "other/SegmentationClass/1.png"],
        ["vendor/tests/lq/ape.jpg", "vendor/tests/gt/ape.png"],
        ["second/test/images/1.jpg"],
    ],
)
def test_a_few_foreign_files_do_not_join_the_pairs(root, foreign):
    pairs = [f"first/{s}/{p}" for s in ("train", "test") for p in DATASETS["pairs"]]
    if foreign[0].startswith("second"):
        pairs += [f"second/train/{path}" for path in DATASETS["pairs"]]
    assert ids(find(make(root, pairs + foreign))) == sorted(p for p in pairs if "images" in p)


def test_each_choice_among_three_readings_works(root):
    make(root, DATASETS["pairs"] | DATASETS["coco"] | each(("labels/{stem}.txt", LINE)))
    with spelling_flags():
        choices = re.search(r"Pass (.*), or save", refusal(root))[1].split(" or ")
    options = [dict(re.findall(r"--(\w+) (\w+)", choice)) for choice in choices]
    assert {find(root, **each).plan.layout for each in options} == {"coco", "yolo", "pairs"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"labels.csv": "".join(f"{stem}.jpg  0.5  mono\n" for stem in STEMS)}, "under a header"),
        (
            each(("{stem}_x.xml", "<annotation><bndbox></bndbox></annotation>")),
            "no image has its name",
        ),
    ],
)
def test_annotations_that_are_nearly_right_get_their_own_remedy(root, files, cause):
    assert cause in refusal(make(root, each("{stem}.jpg") | files))


def test_a_plan_says_nothing_needless(root):
    make(root, each("Training_Images/{stem}.jpg", "gt/{stem}.png", "masks/{stem}_b.png"))
    make(root, dict.fromkeys(["a.py", "b.py", "c.py", "make_masks.py"], "pass"))
    source = find(root, masks="gt")
    assert (source.reasons["layout"], source.plan.splits) == ("24 of 24 images.", None)
    assert source.plan.ignore == ("*.py", "masks/**")


def test_weights_do_not_list_short_names_by_chance(root):
    make(root, [f"{name}/{name[0]}{n}.jpg" for name in ("yes", "no") for n in range(4)])
    weights = b"\0 y0 a b c y1 d e f n0 g h i n1 j k l"
    assert find(make(root, {"best.model": weights})).plan.ignore == ("best.model",)


def test_a_rare_class_with_splits_of_its_own_is_kept(root):
    make(root, [*each("common/{split}/{stem}.jpg"), "rare/train/1.jpg", "rare/val/2.jpg"])
    assert find(root).classes.names == ("common", "rare")


def test_figures_beside_a_table_are_no_class_folders(root):
    rows = [f"{stem}.jpg,{name}" for stem, name in NAMES.items()]
    make(root, each("{stem}.jpg") | {"parts.csv": "\n".join(["image,kd", *rows])})
    assert find(make(root, ["docs/a.jpg", "results/b.jpg"])).classes.names == ("bolt", "nut")


@pytest.mark.parametrize("are_copies", [True, False])
def test_copies_in_another_folder_stay_with_their_original(root, are_copies):
    for stem in STEMS:
        image = photo(stem)
        other = image if are_copies else image[:-1] + b"\1"
        make(root, {f"data/images/{stem}.jpg": image, f"dataset/images/{stem}.jpg": other})
    make(root, each("data/masks/{stem}.png", "dataset/masks/{stem}.png"))
    source = find(root, eval_fraction=0.2)
    parted = groups_in_both_splits(source, lambda id: id.rpartition("/")[2])
    assert len(source.examples) == 48
    assert (bool(source.plan.group), bool(parted)) == (are_copies, not are_copies)


def test_a_table_of_all_labels_beside_those_of_the_splits_is_no_class_list(root):
    rows = [f"{stem}.jpg,{number % 3}" for number, stem in enumerate(STEMS)]
    tables = {"labels.csv": rows, "train_labels.csv": rows[:18], "val_labels.csv": rows[18:]}
    make(root, {name: "\n".join(["File,Label", *lines]) for name, lines in tables.items()})
    source = find(make(root, each("cropped/{stem}.jpg")))
    assert source.classes.names == ("0", "1", "2")
    assert Counter(example.split for example in source.examples) == {"train": 18, "eval": 6}
