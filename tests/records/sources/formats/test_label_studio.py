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
    return {"image": image, **values, "annotator": 1, "annotation_id": 0, "created_at": "today"}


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


@pytest.mark.parametrize("form", ["full", "min", "csv"])
def test_the_newest_annotation_counts_wherever_it_is_listed(root, form):
    made = {7: ("2024-06-02", DOG), 9: ("2024-06-01", DOG | {"rectanglelabels": ["cat"]})}
    full = [annotation(value, id=n, created_at=day) for n, (day, value) in made.items()]
    first = {"image": "1.jpg", "camera": "north", "id": 1}
    rows = [
        first | {"label": [value | SIZE], "annotator": 1, "annotation_id": n, "created_at": day}
        for n, (day, value) in made.items()
    ]
    rows.append({"image": "2.jpg", "camera": "south", "id": 2, "annotation_id": None})
    writer = csv.DictWriter(stream := io.StringIO(), sorted(rows[0]))
    writer.writeheader()
    writer.writerows({k: json.dumps(v) if k == "label" else v for k, v in r.items()} for r in rows)
    content = {"full": [task("1.jpg", *full), task("2.jpg")], "min": rows, "csv": stream.getvalue()}
    name = "export.csv" if form == "csv" else "export.json"
    source = find(make(root, {"1.jpg": None, "2.jpg": None, name: content[form]}))
    assert boxes_of(source) == {"1.jpg": [("dog", 2, 1, 10, 5)]}
    assert "other annotations of the same image (1)" in said(source)


def test_closed_vectors_are_outlines(root):
    corners = {"a": (10, 10, None), "c": (50, 50, "b"), "b": (50, 10, "a"), "d": (10, 50, "c")}
    square = [{"id": k, "x": x, "y": y, "prevPointId": p} for k, (x, y, p) in corners.items()]
    handles = {"controlPoint1": {"x": 50, "y": 50}, "controlPoint2": {"x": 50, "y": 95}}
    curved = [each | handles | {"isBezier": each["id"] == "c"} for each in square]
    tasks = [
        task(f"{n}.jpg", annotation({"vertices": v, "closed": n < 2, "vectorlabels": ["dog"]}))
        for n, v in enumerate([square, curved, square])
    ]
    make(make(root, ["0.jpg", "1.jpg", "2.jpg"]), {"export.json": tasks})
    source = find(root)
    assert [*boxes_of(source).values()] == [[("dog", 2, 1, 10, 5)], [("dog", 2, 1, 10, 6.99)], []]
    assert "Not stored: lines (1)" in said(source)
    assert converted(root, task="segmentation")[1]["0.jpg"]["mask"][1:5, 2:10].all()


@pytest.mark.parametrize(
    ("data", "target"),
    [
        ({"image": "1.jpg", "after": "2.jpg"}, {"to_name": "after"}),
        ({"pages": ["1.jpg", "2.jpg"]}, {"to_name": "image", "item_index": 1}),
        ({"source": "http://example.com/9.jpg", "ocr": "2.jpg"}, {"to_name": "img"}),
    ],
)
def test_a_result_goes_to_the_image_that_it_names(root, data, target):
    result = {"from_name": "tag", **SIZE, "value": DOG, **target}
    content = [{"data": data, "annotations": [{"result": [result]}]}]
    source = find(make(root, {"1.jpg": None, "2.jpg": None, "export.json": content}))
    assert boxes_of(source) == {"2.jpg": [("dog", 2, 1, 10, 5)]}


def test_a_result_that_could_be_for_either_image_gets_a_remedy_that_works(root):
    content = [row("1.jpg", after="later/2.jpg", label=[DOG | SIZE])]
    make(root, {"1.jpg": None, "later/2.jpg": None, "export.json": content})
    assert "shares a task with other images" in refusal(root)
    assert boxes_of(find(root, ignore="later")) == {"1.jpg": [("dog", 2, 1, 10, 5)]}


def test_a_choice_about_a_text_is_no_label_of_the_image(root):
    def choice(target, name):
        return {"from_name": f"of_{target}", "to_name": target, "value": {"choices": [name]}}

    content = [
        {
            "data": {"image": f"{kind}.jpg", "caption": "some words"},
            "annotations": [{"result": [choice("caption", mood), choice("image", kind)]}],
        }
        for kind, mood in {"cat": "sad", "dog": "glad"}.items()
    ]
    source = find(make(root, {"cat.jpg": None, "dog.jpg": None, "export.json": content}))
    assert source.classes.names == ("cat", "dog")
    assert "results for other things than images (2)" in said(source)
