"""The VGG Image Annotator."""

import csv
import io
import json
import math

import pytest

from ..helpers import find, labels_of, make
from .objects import boxes_of, refusal, said, splits_of, suggested

RECT = {"name": "rect", "x": 2, "y": 1, "width": 8, "height": 4}


def region(shape=RECT, **attributes):
    return {"shape_attributes": shape, "region_attributes": attributes}


def line(name, *points):
    xs, ys = zip(*points, strict=True)
    return {"name": name, "all_points_x": xs, "all_points_y": ys}


def export(*regions, name="1.jpg", **tags):
    entry = {"filename": name, "size": 7, "regions": regions, "file_attributes": tags}
    return {f"{name}7": entry}


def as_csv(*regions):
    writer = csv.writer(stream := io.StringIO())
    writer.writerow(
        ["#filename", "file_attributes", "region_shape_attributes", "region_attributes"]
    )
    writer.writerows(["1.jpg", "{}", *map(json.dumps, each.values())] for each in regions)
    return stream.getvalue()


VERSIONS = {
    "1.json": {"1.jpg7": {"regions": {"0": region(kind="dog")}, "filename": "1.jpg"}},
    "2.json": export(region(kind="dog")),
    "2.csv": as_csv(region(kind="dog")),
    "project.json": {
        "_via_settings": {},
        "_via_img_metadata": export(region(kind="2")),
        "_via_attributes": {"region": {"kind": {"options": {"1": "cat", "2": "dog"}}}, "file": {}},
    },
    "3.json": {
        "project": {"vid_list": ["4"]},
        "attribute": {"1": {"aname": "kind", "options": {"0": "cat", "1": "dog"}}},
        "file": {"9": {"fname": "1.jpg"}},
        "view": {"4": {"fid_list": [9]}},
        "metadata": {"4_a": {"vid": "4", "xy": [2, 2, 1, 8, 4], "av": {"1": "1"}}},
    },
}


@pytest.mark.parametrize("version", VERSIONS)
def test_every_version_gives_the_same_box(root, version):
    make(root, {"1.jpg": None, f"via_{version}": VERSIONS[version]})
    assert boxes_of(find(root)) == {"1.jpg": [("dog", 2, 1, 10, 5)]}


def test_each_kind_of_shape_without_a_class(root):
    shapes = [
        {"name": "circle", "cx": 10, "cy": 5, "r": 3},
        {"name": "ellipse", "cx": 10, "cy": 5, "rx": 4, "ry": 2, "theta": math.pi / 2},
        line("polygon", (1, 1), (5, 2), (3, 7)),
        line("polyline", (1, 1), (9, 1), (9, 9), (1, 9), (1, 2)),
        line("polyline", (1, 1), (9, 1), (9, 9)),
        {"name": "point", "cx": 1, "cy": 1},
    ]
    source = find(make(root, {"1.jpg": None, "via.json": export(*map(region, shapes))}))
    expected = [(7, 2, 13, 8), (8, 1, 12, 9), (1, 1, 5, 7), (1, 1, 9, 9)]
    assert boxes_of(source)["1.jpg"] == [("object", *box) for box in expected]
    assert "Not stored: points (1), polylines (1)" in said(source)


@pytest.mark.parametrize(
    "attributes",
    [
        [
            {"name": "cat", "type": "unknown", "q": {"good": True}},
            {"name": "dog", "type": "unknown"},
        ],
        [{"name": "not_defined", "type": "cat"}, {"name": "not_defined", "type": "dog"}],
        [{"Class": " cat", "note": "a"}, {"Class": "dog\n", "note": "b"}],
        [{"animal": {"cat": True, "dog": False}}, {"animal": {"dog": True}}],
        [{"cat": "1", "dog": ""}, {"dog": "1"}],
    ],
)
def test_which_attribute_is_the_class(root, attributes):
    make(root, {"1.jpg": None, "via.json": export(*(region(**each) for each in attributes))})
    assert [box[0] for box in boxes_of(find(root))["1.jpg"]] == ["cat", "dog"]


def test_a_doubt_between_attributes_is_settled_by_the_option(root):
    regions = [region(animal="cat", fur="red"), region(animal="dog", fur="grey")]
    make(root, {"1.jpg": None, "via.json": export(*regions, place="park")})
    names = [
        find(root, label_column=each).classes.names for each in suggested(root, "label_column")
    ]
    assert names == [("cat", "dog"), ("grey", "red")]
    assert labels_of(find(root, label_column="place")) == {"1.jpg": ("train", "park")}
    assert "is not a field" in refusal(root, label_column="colour")


def test_a_few_regions_without_a_class_are_said_and_many_are_a_question(root):
    make(root, {"1.jpg": None, "via.json": export(*[region(kind="dog")] * 10, region())})
    assert "areas without a class (1)" in said(find(root))
    make(root, {"via.json": export(region(kind="dog"), region())})
    assert "1 of 2 regions have nothing under 'kind'" in refusal(root)


def test_split_folders_with_a_project_beside_its_export(root):
    for split in ("train", "val"):
        content = export(region(kind=split)) | export(name="2.jpg")
        make(root, {f"{split}/1.jpg": None, f"{split}/2.jpg": None, f"{split}/via.json": content})
    source = find(make(root, {"val/via_project.json": {"_via_img_metadata": content}}))
    assert list(splits_of(source).values()) == ["train", "train", "eval", "eval"]
    assert "Ignored: val/via_project.json" in said(source)
