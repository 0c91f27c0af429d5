"""What COCO and VOC files may hold beyond plain boxes."""

import json
import math

import numpy as np
import pycocotools.mask
import pytest

from ..helpers import converted, find, make, stripes
from .objects import boxes_of, ignored_of, refusal, said, splits_of
from .test_objects import BOX, coco, xml

DOG = ("dog", 2, 1, 10, 5)


@pytest.mark.parametrize("heading", ["pets", "dog"])
def test_roboflows_heading_is_no_class_unless_an_object_has_it(root, heading):
    content = coco(["1.jpg"], BOX)
    content["categories"] = [each | {"supercategory": heading} for each in content["categories"]]
    content["categories"].append({"id": 0, "name": heading, "supercategory": "none"})
    assert find(make(root, {"1.jpg": None, "a.json": content})).classes.names == ("cat", "dog")
    content["annotations"][0]["category_id"] = 0
    assert boxes_of(find(make(root, {"a.json": content})))["1.jpg"][0][0] == heading


def test_boxes_as_fractions_are_read_unless_they_may_be_centres(root):
    make(root, {"1.jpg": None, "a.json": coco(["1.jpg"], {"bbox": [0.1, 0.1, 0.4, 0.4]})})
    assert boxes_of(find(root)) == {"1.jpg": [DOG]}
    make(root, {"a.json": coco(["1.jpg"], {"bbox": [0.7, 0.7, 0.5, 0.5]})})
    assert "may be centres" in refusal(root)


def test_crowds_are_stored_as_ignored(root):
    make(root, {"1.jpg": None, "a.json": coco(["1.jpg"], BOX, BOX | {"iscrowd": 1})})
    assert converted(root)[1]["1.jpg"]["box_ignored"].tolist() == [False, True]


def test_a_crowd_without_a_bbox_is_ignored_too(root):
    outline = {"segmentation": [[2, 1, 10, 1, 10, 5]]}
    make(root, {"1.jpg": None, "a.json": coco(["1.jpg"], outline, outline | {"iscrowd": 1})})
    assert ignored_of(find(root, task="detection")) == [False, True]


def test_outlines_without_a_bbox_give_boxes_on_request(root):
    pixels = np.zeros((10, 20), np.uint8, order="F")
    pixels[1:5, 2:10] = 1
    outlines = [
        [[2, 1, 4, 1, 4, 3], [9, 4, 10, 4, 10, 5]],
        {"size": [10, 20], "counts": pycocotools.mask.encode(pixels)["counts"].decode()},
        {"size": [10, 20], "counts": [21, *[4, 6] * 7, 4, 105]},
    ]
    make(root, {"1.jpg": None, "a.json": coco(["1.jpg"], *({"segmentation": o} for o in outlines))})
    assert boxes_of(find(root, task="detection")) == {"1.jpg": [DOG] * 3}


def test_companions_are_said_and_a_split_under_another_name_is_read(root):
    files = {
        "instances_train.json": coco(["1.jpg"], BOX | {"keypoints": [3, 3, 2]}),
        "captions_train.json": {"images": [], "annotations": [{"image_id": 0, "caption": "A dog"}]},
        "panoptic_train.json": coco(["1.jpg"], {"segments_info": []}),
        "panoptic_train/1.png": stripes((9, 0, 0), (7, 3, 0)),
        "val.json": coco(["2.jpg"], BOX),
    }
    make(make(root, ["images/1.jpg", "images/2.jpg"]) / "annotations", files)
    source = find(root)
    assert splits_of(source) == {"images/1.jpg": "train", "images/2.jpg": "eval"}
    assert "Ignored: annotations/captions_train.json, annotations/panoptic_tr" in said(source)
    assert "Not stored: sets of keypoints (1)" in said(source)
    for name in ("instances_train.json", "val.json"):
        (root / "annotations" / name).unlink()
    assert "number segments and not classes" in refusal(root)


def test_a_polygon_of_200_000_points_gives_its_box(root):
    zigzag = [value for n in range(200_000) for value in (2 + n % 2 * 8, 1 + n % 5)]
    make(root, {"1.jpg": None, "a.json": coco(["1.jpg"], {"segmentation": [zigzag]})})
    assert boxes_of(find(root, task="detection")) == {"1.jpg": [DOG]}


def test_difficult_objects_are_ignored_and_instance_masks_stop_nothing(root):
    text = xml(DOG, DOG, DOG).replace("</name>", "</name><difficult>1</difficult>", 1)
    text = text.replace("</bndbox></object></a", "</bndbox><difficult/></object></a")
    make(root, {"JPEGImages/1.jpg": None, "Annotations/1.xml": text})
    assert ignored_of(find(make(root, ["SegmentationObject/1.png"]))) == [True, False, False]


@pytest.mark.parametrize(
    "shape",
    [
        "<polygon><x1>2</x1><y1>1</y1><x2>10</x2><y2>1</y2><x3>6</x3><y3>5</y3></polygon>",
        "<polygon><pt><x>2</x><y>1</y></pt><pt><x>10</x><y>1</y></pt><pt><x>6</x><y>5</y></pt></polygon>",
        f"<robndbox><cx>6</cx><cy>3</cy><w>4</w><h>8</h><angle>{math.pi / 2}</angle></robndbox>",
    ],
)
def test_outlines_in_voc_files(root, shape):
    text = f"<annotation><object><name>dog</name>{shape}</object></annotation>"
    assert boxes_of(find(make(root, {"1.jpg": None, "1.xml": text}))) == {"1.jpg": [DOG]}
    assert len(find(root, task="segmentation").examples[0].shapes) == 1


def test_cvat_keeps_the_angle_of_a_box_among_its_attributes(root):
    pairs = {"occluded": "False", "rotation": "90.0"}.items()
    extra = "".join(f"<attribute><name>{k}</name><value>{v}</value></attribute>" for k, v in pairs)
    voc = xml(("dog", 6, 4, 14, 6)).replace(
        "</object>", f"<attributes>{extra}</attributes></object>"
    )
    turned = coco(["1.jpg"], {"bbox": [6, 4, 8, 2], "attributes": {"rotation": 90.0}})
    for name, content in {"1.xml": voc, "a.json": turned}.items():
        source = find(make(root / name, {"1.jpg": None, name: content}))
        assert boxes_of(source) == {"1.jpg": [("dog", 9, 1, 11, 9)]}


def test_a_mask_brushed_in_cvat_is_no_crowd(root):
    runs = {"size": [10, 20], "counts": [21, *[4, 6] * 7, 4, 105]}
    crowd = BOX | {"segmentation": runs, "iscrowd": 1}
    content = coco(["1.jpg"], crowd, crowd | {"attributes": {"occluded": False}})
    source = find(make(root, {"1.jpg": None, "a.json": content}), task="detection")
    assert ignored_of(source) == [True, False]


@pytest.mark.parametrize("name", ["1.xml", "a.json"])
def test_files_in_utf_16(root, name):
    text = xml(DOG) if name == "1.xml" else json.dumps(coco(["1.jpg"], BOX))
    source = find(make(root, {"1.jpg": None, name: text.encode("utf-16")}))
    assert boxes_of(source) == {"1.jpg": [DOG]}


@pytest.mark.parametrize("content", [b"", b"\0" * 99, b"<annotation><object>", b"<html/>"])
def test_a_file_that_cannot_be_parsed_is_a_bad_file(root, content):
    make(
        root,
        {
            f"{n}.{kind}": xml(DOG) if kind == "xml" else None
            for n in "12345"
            for kind in ("jpg", "xml")
        },
    )
    assert "3.jpg: 3.xml is malformed" in refusal(make(root, {"3.xml": content}))
    assert [fault.file for fault in find(root, on_error="skip").faults] == ["3.jpg"]


@pytest.mark.parametrize("kept", [0, 5, 120])
@pytest.mark.parametrize("name", ["val/_annotations.coco.json", "annotations/instances_val.json"])
def test_a_split_whose_file_is_cut_short_is_not_left_over(root, name, kept):
    files = {
        "train/1.jpg": None,
        "val/2.jpg": None,
        name.replace("val", "train"): coco(["1.jpg"], BOX),
    }
    make(root, files | {name: json.dumps(coco(["2.jpg"], BOX))[:kept]})
    assert f"{name} is malformed" in refusal(root)
