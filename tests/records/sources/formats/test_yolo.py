"""What YOLO's lines, class lists and YAML files may hold beyond plain boxes."""

import math

import numpy as np
import pytest

from shardsmith.records.sources.suggest.yolo import line_form

from ..helpers import converted, find, make
from .objects import boxes_of, refusal, said, splits_of, suggested

BOX = ".3 .3 .4 .4"
PIXELS = (2, 1, 10, 5)


@pytest.mark.parametrize(
    ("numbers", "remark"),
    [
        (f"{BOX} .2 .2 2 0 0 0", "sets of keypoints (1)"),
        (f"{BOX} .15 .2 .45 .2 .3 .45", "sets of keypoints (1)"),
        (f"{BOX} .15 .2 .9 .45 .2 .7 .3 .45 .8", "sets of keypoints (1)"),
        (f"{BOX} .15 .2 .45 .4 -1 -1", "sets of keypoints (1)"),
        (f"{BOX} .87", "confidences (1)"),
        (".1 .3 .3 .1 .5 .3 .3 .5", "Outlines (1) became boxes"),
        (".1 .3 .3 .1 .5 .3 .3 .5 .87", "confidences (1)"),
    ],
)
def test_longer_lines_give_the_same_box(root, numbers, remark):
    source = find(make(root, {"1.jpg": None, "1.txt": f"0 {numbers}\n"}))
    assert boxes_of(source) == {"1.jpg": [("0", *PIXELS)]}
    assert remark in said(source)


@pytest.mark.parametrize("corners", [3, 4, 5, 8, 17, 40])
def test_polygons_and_poses_are_told_apart(corners):
    random = np.random.default_rng(corners)

    def line(is_pose):
        centre, size = random.uniform(0.35, 0.65, 2), random.uniform(0.05, 0.6, 2)
        turns = random.uniform(0, math.tau) + np.linspace(0, math.tau, corners, endpoint=False)
        points = np.c_[np.cos(turns), np.sin(turns)] * random.uniform(0.35, 0.5, (corners, 1))
        numbers = [*centre, *size] * is_pose + [*(centre + points * size).ravel()]
        return "0 " + " ".join(map(str, numbers))

    for is_pose in [False, True] * 20:
        assert line_form([line(is_pose) for _ in range(5)]) == ("keypoints" if is_pose else "plain")


def test_a_yaml_outside_the_source_gives_keypoints_and_splits(root):
    for name in ("day/1", "night/2"):
        make(root, {f"images/{name}.jpg": None, f"labels/{name}.txt": f"0 {BOX} .45 .45"})
    text = (
        "path: ../sets/pose\ntrain: images/day\nval: images/night\nkpt_shape: [1, 2]\nnames: [dog]"
    )
    source = find(root, classes=make(root.parent, {"cfg/pose.yaml": text}) / "cfg/pose.yaml")
    assert list(boxes_of(source).values()) == [[("dog", *PIXELS)]] * 2
    assert list(splits_of(source).values()) == ["train", "eval"]


def test_polygons_give_masks_on_request(root):
    text = "1 0 0 .25 0 .25 1 0 1\n0 .875 .5 .25 1"
    make(root, {"1.jpg": None, "2.jpg": None, "1.txt": text, "classes.txt": "cat\ndog"})
    manifest, rows = converted(root, task="segmentation")
    assert manifest.classes == ("background", "cat", "dog")
    assert rows["1.jpg"]["mask"][5].tolist() == [2] * 5 + [0] * 10 + [1] * 5
    assert not rows["2.jpg"]["mask"].any()
    assert "nothing for segmentation" in refusal(
        make(root, {"1.txt": f"0 {BOX}"}), task="segmentation"
    )


def test_class_lists_of_several_folders_are_joined_by_name(root):
    for folder, names in {"a": "cat\ndog", "b": "owl\ncat"}.items():
        make(root, {f"{folder}/images/{folder}.jpg": None, f"{folder}/classes.txt": names})
        make(root, {f"{folder}/labels/{folder}.txt": f"1 {BOX}"})
    make(root.parent, {"all.txt": "owl\ndog\ncat"})
    for options in ({}, {"classes": root.parent / "all.txt"}):
        assert [boxes[0][0] for boxes in boxes_of(find(root, **options)).values()] == ["dog", "cat"]
    assert find(root).classes.names == ("cat", "dog", "owl")


def test_two_exports_side_by_side_keep_their_names_and_splits(root):
    for part, name in {"a": "cat", "b": "dog"}.items():
        make(root, {f"{part}/data.yaml": f"train: ../x/images\nval: ../y/images\nnames: [{name}]"})
        for stem in (f"x/{{}}/{part}1", f"y/{{}}/{part}2"):
            image, label = (f"{part}/{stem.format(kind)}" for kind in ("images", "labels"))
            make(root, {f"{image}.jpg": None, f"{label}.txt": f"0 {BOX}"})
    source = find(root)
    assert [boxes[0][0] for boxes in boxes_of(source).values()] == ["cat", "cat", "dog", "dog"]
    assert list(splits_of(source).values()) == ["train", "eval"] * 2


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("nc: 3", ("0", "1", "2")),
        ("nc: 2\rnames:\r  0: cat\r  1: dog\r", ("cat", "dog")),
        ("names: ['1', '2', '3']", ("1", "2", "3")),
    ],
)
def test_the_yaml_names_or_counts_the_classes(root, text, names):
    source = find(make(root, {"1.jpg": None, "1.txt": f"1 {BOX}", "data.yaml": text}))
    assert source.classes.names == names
    assert boxes_of(source) == {"1.jpg": [(names[1], *PIXELS)]}


@pytest.mark.parametrize("key", ["path", "names"])
def test_a_yaml_of_nested_aliases_is_refused(root, key):
    levels = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(9)]
    text = "\n".join(["a0: &a0 [x]", *levels, f"{key}: *a9", "train: images"])
    make(root, {"images/1.jpg": None, "labels/1.txt": f"0 {BOX}", "data.yaml": text})
    assert "data.yaml unfolds" in refusal(root)


@pytest.mark.parametrize("splits", [[""], ["train/", "val/"]])
def test_two_sets_of_labels_get_a_remedy_that_works(root, splits):
    for split in splits:
        make(root, {f"images/{split}{n}.jpg": None for n in "12"})
        for folder in ("labels", "labels_old"):
            make(root, {f"{folder}/{split}{n}.txt": f"0 {BOX}" for n in "12"})
    source = find(root, annotations=suggested(root, "annotations")[0])
    assert list(boxes_of(source).values()) == [[("0", *PIXELS)]] * 2 * len(splits)


def test_two_yamls_with_other_splits_get_a_remedy_that_works(root):
    for name, other in ("ab", "ba"):
        make(root, {f"images/{name}/{name}.jpg": None, f"labels/{name}/{name}.txt": f"0 {BOX}"})
        make(root, {f"{name}.yaml": f"train: images/{name}\nval: images/{other}\nnames: [dog]"})
    source = find(root, classes=suggested(root, "classes")[0])
    assert splits_of(source) == {"images/a/a.jpg": "train", "images/b/b.jpg": "eval"}


@pytest.mark.parametrize("ending", ["", " .87", " 1", " 2", " 12", " .87 2", " .87 12"])
@pytest.mark.parametrize(
    "numbers",
    [
        BOX,
        ".1 .3 .3 .1 .5 .3 .3 .5",
        f"{BOX} .15 .2 .45 .2 .3 .45 .3 .3",
        f"{BOX} .15 .2 .9 .45 .2 .01 .3 .45 .8",
    ],
)
def test_what_ultralytics_saves_ends_in_a_confidence_and_a_track_number(root, numbers, ending):
    source = find(make(root, {"1.jpg": None, "1.txt": f"0 {numbers}{ending}\n"}))
    assert boxes_of(source) == {"1.jpg": [("0", *PIXELS)]}


@pytest.mark.parametrize("endings", [[".87 1", ".6 1", ".7 1"], [".87 3", ".6 1", ".7"]])
def test_one_track_alone_and_frames_without_a_track(root, endings):
    for n, ending in enumerate(endings):
        make(root, {f"{n}.jpg": None, f"{n}.txt": f"0 {BOX} {ending}"})
    assert list(boxes_of(find(root)).values()) == [[("0", *PIXELS)]] * 3


def test_a_confidence_may_come_first(root):
    make(root, {"1.jpg": None, "1.txt": f"0 .95 {BOX}"})
    assert find(root).plan.yolo_line == "confidence-first"
    make(root, {"1.txt": f"0 .5 {BOX}"})  # which could be read either way
    assert boxes_of(find(root, yolo_line="confidence-first")) == {"1.jpg": [("0", *PIXELS)]}


def test_repeated_lines_count_once_however_their_numbers_are_spelt(root):
    triangles = "0 .1 .1 .5 .1 .5 .5\n0 .1 .1 .1 .5 .5 .5\n"  # which share their box
    text = f"0 {BOX}\n0 0.30 0.30 0.40 0.40\n1 {BOX}\n{triangles * 2}"
    source = find(make(root, {"1.jpg": None, "1.txt": text}))
    assert [box[0] for box in boxes_of(source)["1.jpg"]] == ["0", "1", "0", "0"]
    assert "repeated lines (3)" in said(source)
