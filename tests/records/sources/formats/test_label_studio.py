"""Label Studio."""

import csv
import io
import json

import numpy as np
import pytest

from ..helpers import converted, find, labels_of, make
from .objects import boxes_of, refusal, said

SIZE = {"original_width": 20, "original_height": 10}
PLACE = {"x": 10, "y": 10, "width": 40, "height": 40, "rotation": 0}
DOG = {**PLACE, "rectanglelabels": ["dog"]}
BRUSH = list(bytes.fromhex("00000320391bfeb300c37ff8cc030dffe3300c37ffc06bc000"))
"""Rows 2 to 4 of columns 5 to 11, as Label Studio's own converter packs them."""


def annotation(*values, **extra):
    return {"result": [{"from_name": "tag", **SIZE, "value": value} for value in values], **extra}


def task(image, *annotations, **extra):
    return {"annotations": annotations, "data": {"image": image}, **extra}


def row(image, **values):
    return {"image": image, **values, "annotator": 1, "annotation_id": 1, "created_at": "today"}


@pytest.mark.parametrize(
    ("address", "path"),
    [
        ("/data/upload/3/0a1b2c3d-1.jpg", "1.jpg"),
        ("/data/upload/3/0a1b2c3d-1.jpg", "images/0a1b2c3d-1.jpg"),
        ("/data/upload/3/0a1b2c3d-my_dog_1.JPG", "images/my dog (1).JPG"),
        ("/data/local-files/?d=Users%5Cme%5Cb%5C1.jpg", "b/1.jpg"),
        ("https://example.com/set/b/my%20dog.jpg?signature=1", "b/my dog.jpg"),
        ("https://example.com/photos/17", "17.jpg"),
        ("s3://bucket/b/1.jpg", "b/1.jpg"),
    ],
)
def test_addresses_find_their_files(root, address, path):
    make(root, {path: None, "project-1.json": [task(address, annotation(DOG))]})
    make(root, ["a/1.jpg"] if path == "b/1.jpg" else [])
    assert boxes_of(find(root)) == {path: [("dog", 2, 1, 10, 5)]}


@pytest.mark.parametrize("form", ["full", "min"])
def test_each_kind_of_region_gives_its_box(root, form):
    values = [
        {"x": 50, "y": 10, "width": 40, "height": 20, "rotation": 90, "rectanglelabels": ["a"]},
        {"points": [[5, 10], [25, 20], [15, 70]], "polygonlabels": ["b"]},
        {"x": 50, "y": 50, "radiusX": 20, "radiusY": 20, "ellipselabels": ["c"]},
        {"format": "rle", "rle": BRUSH, "brushlabels": ["d"]},
        PLACE,
        {**PLACE, "labels": ["e"]},
        {"x": 1, "y": 1, "width": 0.3, "keypointlabels": ["nose"]},
    ]
    full, short = task("1.jpg", annotation(*values)), [value | SIZE for value in values]
    content = [full if form == "full" else row("1.jpg", label=short)]
    source = find(make(root, {"1.jpg": None, "export.json": content}))
    assert boxes_of(source)["1.jpg"] == [
        ("a", 8, 1, 10, 9),
        ("b", 1, 1, 5, 7),
        ("c", 6, 3, 14, 7),
        ("d", 5, 2, 12, 5),
        ("e", 2, 1, 10, 5),
    ]
    assert "Not stored: keypoints (1)" in said(source)


def test_csv(root):
    csv.writer(stream := io.StringIO()).writerows(
        [
            ["annotation_id", "annotator", "id", "image", "label"],
            [1, 1, 1, "/data/upload/1/0a1b2c3d-1.jpg", json.dumps([DOG | SIZE])],
            [2, 1, 2, "/data/upload/1/0a1b2c3d-2.jpg", ""],
        ]
    )
    make(root, {"1.jpg": None, "2.jpg": None, "export.csv": stream.getvalue()})
    assert boxes_of(find(root)) == {"1.jpg": [("dog", 2, 1, 10, 5)], "2.jpg": []}


def test_masks_from_a_brush_and_a_polygon(root):
    corner = {"points": [[0, 60], [20, 60], [20, 100], [0, 100]], "polygonlabels": ["b"]}
    content = [task("1.jpg", annotation({"rle": BRUSH, "brushlabels": ["a"]}, corner))]
    _, rows = converted(make(root, {"1.jpg": None, "export.json": content}), task="segmentation")
    expected = np.zeros((10, 20))
    expected[2:5, 5:12], expected[6:, :4] = 1, 2
    assert np.array_equal(rows["1.jpg"]["mask"], expected)


def test_only_one_finished_annotation_of_an_image_counts(root):
    cat = annotation(DOG | {"rectanglelabels": ["cat"]})
    tasks = [
        task("1.jpg", annotation(DOG, ground_truth=True), cat),
        task("2.jpg", cat, annotation(DOG), cat | {"was_cancelled": True}),
        task("3.jpg", annotation()),
        task("4.jpg", annotation(was_cancelled=True)),
        task("5.jpg", predictions=[cat]),
        task("gone.jpg"),
    ]
    source = find(make(make(root, [f"{n}.jpg" for n in range(1, 6)]), {"export.json": tasks}))
    dog = [("dog", 2, 1, 10, 5)]
    assert boxes_of(source) == {"1.jpg": dog, "2.jpg": dog, "3.jpg": []}
    assert "cancelled annotations (2), other annotations of the same image (2), pred" in said(
        source
    )


@pytest.mark.parametrize("form", ["full", "min"])
def test_choices_are_labels_whatever_the_folders_are_called(root, form):
    def write(*choices):
        names = ["day/1.jpg", "night/2.jpg"]
        pairs = list(zip(names, choices, strict=True))
        full = [task(name, annotation({"choices": each})) for name, each in pairs]
        short = [row(n, choice={"choices": c} if c[1:] else c[0], source=n[:3]) for n, c in pairs]
        return make(make(root, names), {"export.json": full if form == "full" else short})

    assert [name for _, name in labels_of(find(write(["dog"], ["cat"]))).values()] == ["dog", "cat"]
    assert [each.labels for each in find(write(["dog", "cat"], ["cat"])).examples] == [[1, 0], [0]]


@pytest.mark.parametrize("packed", [BRUSH[:-9], [255] * 40, 10**12])
def test_a_damaged_brush_is_refused(root, packed):
    content = [task("1.jpg", annotation({"rle": packed, "brushlabels": ["a"]}))]
    assert "export.json is malformed" in refusal(
        make(root, {"1.jpg": None, "export.json": content})
    )
