"""labelme."""

import base64

import numpy as np
import PIL.Image
import pytest

from ..helpers import converted, encoded, find, labels_of, make, noise, photo
from .objects import boxes_of, refusal, said, splits_of, suggested


def shape(label, kind, *points, **extra):
    return {"label": label, "points": points, "shape_type": kind, "group_id": None, **extra}


def labelme(path, *shapes, **extra):
    size = {"imageHeight": 10, "imageWidth": 20}
    return {"flags": {}, "shapes": shapes, "imagePath": path, "imageData": None, **size, **extra}


def text(data):
    return base64.b64encode(data).decode()


DOG = shape("dog", "rectangle", [10, 5], [2, 1])
PATCH = text(encoded(np.array([[0, 1, 1], [0, 1, 0]], np.uint8)))


def test_each_kind_of_shape_gives_its_box(root):
    shapes = [
        DOG,
        shape("ball", "circle", [10, 5], [13, 9]),
        {"label": "old", "points": [[1, 1], [5, 2], [3, 7]]},
        shape("paint", "mask", [4, 3], [6, 4], mask=PATCH),
        shape("sofa", "polygon", [0, 0], [2, 0], [2, 2], group_id=1),
        shape("sofa", "polygon", [8, 8], [9, 8], [9, 9], group_id=1),
        shape("cup", "rectangle", [0, 0], [1, 1], group_id=1),
        shape("cup", "rectangle", [3, 3], [4, 3], [4, 4], [3, 4], group_id=1),
        shape("nose", "point", [1, 1]),
        shape("__ignore__", "polygon", [0, 0], [9, 0], [9, 9]),
    ]
    source = find(make(root, {"1.JPG": None, "1.json": labelme("1.JPG", *shapes)}))
    assert boxes_of(source)["1.JPG"] == [
        ("dog", 2, 1, 10, 5),
        ("ball", 5, 0, 15, 10),
        ("old", 1, 1, 5, 7),
        ("paint", 5, 3, 7, 5),
        ("sofa", 0, 0, 9, 9),
        ("cup", 0, 0, 1, 1),
        ("cup", 3, 3, 4, 4),
    ]
    assert "Not stored: areas without a class (1), points (1)" in said(source)


def test_masks_of_an_embedded_and_of_a_turned_image(root):
    shapes = [
        shape("paint", "mask", [18, 8], [20, 9], mask=PATCH),
        shape("__ignore__", "polygon", [0, 0], [4, 0], [4, 2], [0, 2]),
        shape("dog", "rectangle", [6, 2], [12, 8]),
        shape("_background_", "polygon", [8, 4], [10, 4], [10, 6], [8, 6]),
    ]
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    make(root, {"a.jpg": encoded(noise(0, (20, 10)), "JPEG", exif=exif)})
    make(root, {"a.json": labelme("a.jpg", *shapes)})
    make(root, {"test_1.json": labelme("gone.jpg", *shapes, imageData=text(photo("b")))})
    manifest, rows = converted(root, task="segmentation", eval_fraction=0)
    expected = np.zeros((10, 20))
    expected[8:, 19], expected[:2, :4], expected[2:8, 6:12], expected[4:6, 8:10] = 2, 255, 1, 0
    assert (manifest.classes, manifest.ignore_id) == (("_background_", "dog", "paint"), 255)
    assert {row["split"] for row in rows.values()} == {"train"}
    assert sorted(rows) == ["a.jpg", "test_1.jpg"]
    assert all(np.array_equal(row["mask"], expected) for row in rows.values())


def test_images_are_found_after_moving_and_renaming(root):
    make(root, ["train/images/1.jpg", "val/images/1.jpg", "val/new.jpg", "val/old.jpg"])
    make(root, ["val/unlabelled.jpg", "val/images/2.png"])
    files = {
        "train/json/1.json": labelme("..\\images\\1.jpg", DOG),
        "val/json/1.json": labelme("D:\\work\\batch 7\\1.jpg"),
        "val/json/2.json": labelme("2.bmp", DOG),
        "val/new.json": labelme("old.jpg", DOG),
    }
    source = find(make(root, files))
    assert splits_of(source) == {
        "train/images/1.jpg": "train",
        **dict.fromkeys(["val/images/1.jpg", "val/images/2.png", "val/new.jpg"], "eval"),
    }
    assert boxes_of(source)["val/images/1.jpg"] == []
    assert "names them: val/ (2)" in said(source)


def test_flags_are_labels(root):
    def flagged(name, **flags):
        flags = {"__ignore__": False, "cat": False, "dog": False, **flags}
        make(root, {f"{name}.jpg": None, f"{name}.json": labelme(f"{name}.jpg", flags=flags)})

    flagged("1", cat=True), flagged("2", dog=True), flagged("3")
    assert labels_of(find(root)) == {"1.jpg": ("train", "cat"), "2.jpg": ("train", "dog")}
    flagged("4", cat=True, dog=True)
    assert [example.labels for example in find(root).examples] == [[0], [1], [], [0, 1]]
    assert suggested(root, "task", task="classification") == ["multilabel"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"shapes": [{"label": "dog", ', "1.json is malformed"),
        ('{"imageData": null, "shapes": ' + "[" * 200_000, "nested too deeply"),
        (labelme("1.jpg", shape("dog", "polygon", [1, "x"])), "1.json is malformed"),
        (labelme("1.jpg", shape("dog", "polygon", [1, 1], [2, float("nan")])), "not a number"),
        (labelme("1.jpg", shape("dog", "mask", [1, 1], [2, 2], mask="AAAA")), "not a sound PNG"),
        (labelme("1.jpg", {"shape_type": "polygon"}), "an entry lacks 'label'"),
    ],
    ids=lambda value: value if len(str(value)) < 25 else "",
)
def test_a_bad_file_is_one_bad_example(root, content, message):
    for name in "2345":
        make(root, {f"{name}.jpg": None, f"{name}.json": labelme(f"{name}.jpg", DOG)})
    make(root, {"1.jpg": None, "1.json": content})
    source = find(root, on_error="skip")
    assert len(source.examples) == 4
    assert message in str(source.faults)


def test_two_files_for_one_image_and_a_file_for_none(root):
    make(root, {"1.jpg": None, "1.json": labelme("1.jpg", DOG), "copy.json": labelme("1.jpg", DOG)})
    message = refusal(make(root, {"2.json": labelme("2.jpg", DOG)}))
    assert "1.jpg: is annotated twice" in message
    assert "is in 2.json, but is not among the images" in message


def test_keypoints_alone_are_not_taken_for_class_folders(root):
    for name in ("day/1", "night/2"):
        point = shape("nose", "point", [1, 1])
        make(root, {f"{name}.jpg": None, f"{name}.json": labelme(f"{name[-1]}.jpg", point)})
    tasks = [find(root, layout=layout).task for layout in suggested(root, "layout")]
    assert tasks == [None, "classification"]


def test_an_export_beside_the_files_is_read_unless_they_are_asked_for(root):
    make(root, {"1.jpg": None, "1.json": labelme("1.jpg", DOG), "1.txt": "0 .5 .5 1 1"})
    assert boxes_of(find(root)) == {"1.jpg": [("0", 0, 0, 20, 10)]}
    assert boxes_of(find(root, layout="labelme")) == {"1.jpg": [("dog", 2, 1, 10, 5)]}


def test_a_folder_outside_the_splits_joins_train_unless_it_is_left_out(root):
    for name in ("train/1", "val/2", "spare/3"):
        make(root, {f"{name}.jpg": None, f"{name}.json": labelme(f"{name[-1]}.jpg", DOG)})
    assert splits_of(find(root))["spare/3.jpg"] == "train"
    source = find(root, annotations="{split}")
    assert splits_of(source) == {"train/1.jpg": "train", "val/2.jpg": "eval"}
