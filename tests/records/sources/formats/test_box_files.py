"""KITTI, DOTA, Create ML and keras-yolo3."""

import pytest

from ..helpers import find, make
from .objects import boxes_of, ignored_of, refusal, said, splits_of

KITTI = "0.00 0 -1.5 2 1 10 5 1.5 1.6 3.9 0.5 1.7 20 -1.5"
BOX = (2, 1, 10, 5)


def test_kittis_download(root):
    lines = [f"Car {KITTI}", f"DontCare {KITTI}", f"Van {KITTI} 0.9", f"limit 30 {KITTI}", ""]
    for name in ("training/{}/000000", "training/{}/000001", "testing/{}/000000"):
        make(root, [name.format(camera) + ".png" for camera in ("image_2", "image_3")])
        make(root, {name.format("calib") + ".txt": "P0:" + " 7.07e+02" * 12})
        make(root, {name.format("velodyne") + ".bin": b"\0" * 16})
    make(
        root, {"training/label_2/000000.txt": "\r\n".join(lines), "training/label_2/000001.txt": ""}
    )
    source = find(root)
    assert boxes_of(source) == {
        "training/image_2/000000.png": [("Car", *BOX), ("Van", *BOX), ("limit 30", *BOX)],
        "training/image_2/000001.png": [],
    }
    assert "areas without a class (1)" in said(source)
    lists = {"train": "000000", "val": "000001", "test": "000000"}
    make(root, {f"ImageSets/{split}.txt": text for split, text in lists.items()})
    assert list(splits_of(find(root)).values()) == ["train", "eval"]


@pytest.mark.parametrize("line", ["Car 0 0 0 2 1 10", f"Car {KITTI} 0.9 0.9", f"Car {KITTI[:-3]}x"])
def test_a_bad_kitti_line_is_named(root, line):
    make(root, {"images/1.jpg": None, "labels/1.txt": f"Car {KITTI}\n{line}"})
    assert "labels/1.txt, line 2" in refusal(root)


def test_dota(root):
    text = (
        "imagesource:GoogleEarth\ngsd:0.1\n2 3 6 1 10 3 6 5 small car 1\n2 1 10 1 10 5 2 5 ship 0"
    )
    source = find(make(root, {"images/1.png": None, "labelTxt/1.txt": text}))
    assert boxes_of(source) == {"images/1.png": [("small car", *BOX), ("ship", *BOX)]}
    assert ignored_of(source) == [True, False]
    assert find(root, task="segmentation").classes.names == ("background", "ship", "small car")


@pytest.mark.parametrize(
    ("image", "objects", "numbers"),
    [
        ("image", "annotations", (6, 3, 8, 4)),
        ("imagefilename", "annotation", (6, 3, 8, 4)),
        ("imageFilename", "annotation", (0.3, 0.3, 0.4, 0.4)),
    ],
)
def test_create_ml_gives_centres(root, image, objects, numbers):
    dog = {
        "label": "dog",
        "coordinates": dict(zip(["x", "y", "width", "height"], numbers, strict=True)),
    }
    for split in ("train", "valid"):
        content = [{objects: [dog], image: "1.jpg"}, {image: "2.jpg", objects: []}]
        make(root, {f"{split}/1.jpg": None, f"{split}/2.jpg": None, f"{split}/a.json": content})
    source = find(root)
    assert list(boxes_of(source).values()) == [[("dog", *BOX)], []] * 2
    assert list(splits_of(source).values()) == ["train", "train", "eval", "eval"]


def test_create_ml_with_a_file_for_each_image(root):
    dog = {"label": "dog", "coordinates": {"x": 6, "y": 3, "width": 8, "height": 4}}
    for name in ("test_1", "b"):
        content = [{"image": f"{name}.jpg", "annotations": [dog]}]
        make(root, {f"{name}.jpg": None, f"{name}.json": content})
    assert splits_of(find(root)) == {"b.jpg": "train", "test_1.jpg": "train"}


def test_keras_yolo_lists(root):
    for split in ("train", "valid"):
        files = {"a b.jpg": None, "c.jpg": None, "_classes.txt": "cat\ndog"}
        files["_annotations.txt"] = "c.jpg \r\na b.jpg 2,1,10,5,1 2,1,10,5,0\r\n"
        make(root, {f"{split}/{name}": content for name, content in files.items()})
    source = find(root)
    assert list(boxes_of(source).values()) == [[], [("dog", *BOX), ("cat", *BOX)]] * 2
    assert list(splits_of(source).values()) == ["train", "train", "eval", "eval"]
