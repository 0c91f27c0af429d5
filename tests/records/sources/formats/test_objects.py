"""Pascal VOC, COCO and YOLO."""

import json
import os

import numpy as np
import pycocotools.mask
import pytest

from shardsmith.records import ShardsmithError

from ..helpers import converted, find, make, stripes


def xml(*boxes, size=(20, 10)):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax>"
        f"<ymax>{d}</ymax></bndbox></object>"
        for name, a, b, c, d in boxes
    )
    frame = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{frame}{objects}</annotation>"


def coco(names, *objects):
    return {
        "images": [
            {"id": index, "file_name": name, "width": 20, "height": 10}
            for index, name in enumerate(names)
        ],
        "annotations": [
            {"id": index, "image_id": 0, "category_id": 7, **each}
            for index, each in enumerate(objects)
        ],
        "categories": [{"id": 7, "name": "dog"}, {"id": 2, "name": "cat"}],
    }


BOX = {"bbox": [2, 1, 8, 4]}
SAME_BOX = {
    "voc": {"Annotations/a.xml": xml(("dog", 2, 1, 10, 5)), "Annotations/b.xml": xml(size=(0, 0))},
    "voc beside": {"images/a.xml": xml(("dog", 2, 1, 10, 5)), "images/b.xml": xml()},
    "coco": {"boxes.json": coco(["a.jpg", "C:\\data\\images\\b.jpg"], BOX)},
    "yolo": {"labels/a.txt": "1 0.3 0.3 0.4 0.4\n", "set.yaml": "nc: 2\nnames: [no, dog]"},
    "yolo beside": {"images/a.txt": "0 .3 .3 .4 .4", "images/b.txt": "", "obj.names": "dog"},
    "yolo polygon": {"labels/a.txt": "0 .1 .1 .5 .1 .3 .5\r\n\r\n", "labels/classes.txt": "dog"},
}


@pytest.mark.parametrize("layout", SAME_BOX)
def test_every_format_gives_the_same_box_and_keeps_empty_images(root, layout):
    manifest, rows = converted(make(make(root, ["images/a.jpg", "images/b.jpg"]), SAME_BOX[layout]))
    np.testing.assert_allclose(rows["images/a.jpg"]["boxes"], [[0.1, 0.1, 0.5, 0.5]], atol=1e-6)
    assert [manifest.classes[i] for i in rows["images/a.jpg"]["box_labels"]] == ["dog"]
    assert rows["images/b.jpg"]["boxes"].shape == (0, 4)


def test_box_policies(root):
    boxes = [("a", 0, 0, 10, 5), ("a", 10, 5, 0, 0), ("a", 10, 5, 30, 10), ("a", 4, 4, 4, 8)]
    make(root, {"JPEGImages/1.jpg": None, "Annotations/1.xml": xml(*boxes)})
    manifest, rows = converted(root)
    assert rows["JPEGImages/1.jpg"]["boxes"].tolist() == [[0, 0, 0.5, 0.5]] * 2 + [[0.5, 0.5, 1, 1]]
    assert (
        "1 empty dropped, 1 overhanging fixed, 1 reversed fixed" in manifest.notes["conclusions"][1]
    )
    lines = (root.parent / "source-records/boxes.jsonl").read_text().splitlines()
    assert json.loads(lines[0])["xyxy"] == [10, 5, 0, 0]
    assert len(converted(root, bad_boxes="drop")[1]["JPEGImages/1.jpg"]["boxes"]) == 1
    with pytest.raises(ShardsmithError, match=r"1\.jpg: has a box that is reversed"):
        converted(root, bad_boxes="fail")


def test_boxes_follow_a_resize(root):
    make(root, {"1.jpg": None, "1.xml": xml(("a", 0, 0, 10, 10))})
    _, rows = converted(root, resize=(8, 8), fit="pad")
    assert rows["1.jpg"]["boxes"].tolist() == [[0.25, 0, 0.75, 0.5]]


def test_voc_devkit(root):
    year = "VOCdevkit/VOC2012"
    stems = [f"2008_00000{index}" for index in range(4)]
    make(root, [f"{year}/JPEGImages/{stem}.jpg" for stem in stems])
    make(root, {f"{year}/Annotations/{stem}.xml": xml(("cat", 1, 1, 5, 5)) for stem in stems})
    colors = stripes((0, 0, 0), (192, 128, 128), (224, 224, 192))
    for folder in ("SegmentationClass", "SegmentationObject"):
        make(root, {f"{year}/{folder}/{stem}.png": colors for stem in stems[:2]})
    lists = {"Segmentation/train": stems[:1], "Segmentation/val": stems[1:2]}
    lists |= {"Segmentation/trainval": stems[:2], "Main/train": stems[1:], "Main/cat_val": stems}
    make(root, {f"{year}/ImageSets/{name}.txt": "\n".join(each) for name, each in lists.items()})
    with pytest.raises(ShardsmithError, match="task='detection' or task='segmentation'"):
        find(root)
    assert len(find(root, task="detection").examples) == 3
    manifest, rows = converted(root, task="segmentation")
    assert [rows[key]["split"] for key in sorted(rows)] == ["train", "eval"]
    assert all(np.array_equal(row["mask"], stripes(0, 15, 255)) for row in rows.values())
    assert (manifest.classes[15], len(manifest.classes)) == ("person", 21)


def test_a_borrowed_voc_tree_does_not_get_vocs_names(root):
    make(
        root, {"JPEGImages/x.jpg": None, "SegmentationClass/x.png": stripes((0, 0, 0), (128, 0, 0))}
    )
    assert converted(root)[0].classes == ("0", "1")


def test_coco_2017_download(root):
    make(root, ["val2017/1.jpg", "test2017/3.jpg"])
    shape = {**BOX, "segmentation": [[0, 0, 9, 0, 9, 9]]}
    for kind in ("instances", "person_keypoints"):
        make(root, {f"annotations/{kind}_val2017.json": coco(["1.jpg"], shape)})
        make(root, {f"annotations/{kind}_train2017.json": coco(["2.jpg"], shape)})
    source = find(root, task="detection")
    assert [(e.id, e.split) for e in source.examples] == [("val2017/1.jpg", "eval")]
    assert "annotations/instances_train2017.json" in source.plan.ignore
    assert source.classes.names == ("cat", "dog")


def test_coco_in_each_split_folder_with_the_same_names(root):
    for split in ("train", "valid"):
        make(
            root, {f"{split}/1.jpg": None, f"{split}/_annotations.coco.json": coco(["1.jpg"], BOX)}
        )
    splits = {example.id: example.split for example in find(root).examples}
    assert splits == {"train/1.jpg": "train", "valid/1.jpg": "eval"}


def test_coco_masks_from_polygons_and_both_kinds_of_rle(root):
    polygon = [[1, 1, 8, 1, 8, 8]]
    band = np.asfortranarray(stripes(0, 0, 0, 1))
    packed = {"size": [10, 20], "counts": pycocotools.mask.encode(band)["counts"].decode()}
    runs = {"size": [10, 20], "counts": [100, 20, 80]}
    shapes = [{"segmentation": polygon}, {"segmentation": packed, "category_id": 2}]
    make(root, {"1.jpg": None, "a.json": coco(["1.jpg"], *shapes, {"segmentation": runs})})
    manifest, rows = converted(root)
    expected = pycocotools.mask.decode(pycocotools.mask.frPyObjects(polygon, 10, 20))[..., 0] * 2
    expected += band
    expected[:, 10:12] = 2
    assert manifest.classes == ("background", "cat", "dog")
    assert np.array_equal(rows["1.jpg"]["mask"], expected)


BOMB = '<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><annotation>&b;</annotation>'


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"1.xml": xml(("a", 1, 1, "x", 2))}, "1.xml is malformed"),
        ({"1.xml": xml(("a", 1, 1, "nan", 2))}, "not numbers"),
        ({"1.xml": xml(("a", 1, 1, 2, 2))[:-5]}, "1.xml is malformed"),
        ({"1.xml": BOMB}, "1.xml is malformed"),
        ({"1.xml": xml(("a", 1, 1, 2, 2), size=(40, 20))}, "annotation is for 40x20"),
        ({"1.xml": xml(), "2.jpg": None}, "2.jpg: has no XML file"),
        ({"1.xml": xml(), "ImageSets/Main/train.txt": "1\n5"}, "5: is listed in ImageSets"),
        ({"1.txt": "0 5 5 4 4"}, "1.txt, line 1: the numbers must be fractions"),
        ({"1.txt": "0 .5 .5 .1 .1\n0 .5"}, "1.txt, line 2"),
        ({"1.txt": "3 .5 .5 .1 .1", "classes.txt": "a\nb"}, "has the class 3"),
        ({"1.txt": "0 .5 .5 .1 .1", "2.txt": "0 .5 .5 .1 .1"}, "2.txt: has no image"),
        ({"a.json": json.dumps(coco(["1.jpg"], BOX))[:-9]}, "a.json is malformed"),
        ({"a.json": '{"images": ' + "[" * 200_000}, "nested too deeply"),
        (
            {"a.json": coco(["1.jpg", "2.jpg"], BOX | {"image_id": 1})},
            "2.jpg: is in a.json, but is not among",
        ),
        ({"a.json": coco(["1.jpg"], {**BOX, "category_id": 5})}, "unknown category 5"),
        ({"a.json": coco(["1.jpg"], {**BOX, "image_id": 5})}, "image id 5"),
        ({"a.json": coco(["1.jpg"], BOX), "b.json": coco(["1.jpg"], BOX)}, "annotations="),
        ({"a.json": coco(["1.jpg"], BOX), "1.xml": xml()}, "layout='voc' or layout='coco'"),
        ({"a.json": coco(["1.jpg"], {"segmentation": [[0, 0, 1e12, 0, 5, 5]]})}, "far outside"),
        (
            {"a.json": coco(["1.jpg"], {"segmentation": {"size": [10, 20], "counts": [5, 5]}})},
            "do not add up",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_annotations_are_named(root, files, message):
    with pytest.raises(ShardsmithError) as caught:
        converted(make(root, {"1.jpg": None, **files}))
    assert message in str(caught.value)


@pytest.mark.parametrize(("name", "start"), [("1.xml", "<annotation>"), ("a.json", '{"images": [')])
def test_oversized_annotations_are_refused_unread(root, name, start):
    make(root, {"1.jpg": None, name: start})
    os.truncate(root / name, 2**31)
    with pytest.raises(ShardsmithError, match="over the limit"):
        find(root)


@pytest.mark.parametrize(
    ("paths", "splits"),
    [
        ("train: images/day\nval: images/night\ntest: images/test", "train eval test"),
        (
            "path: /gone/set\ntrain: [images/day, images/night]\nval: images/test",
            "train train eval",
        ),
        ("train: ../images/day/\nval: C:\\set\\images\\night\ntest:", "train eval test"),
        ("train: images/day\nval: fold.txt", "train eval test"),
        ("train: images/day\nval: images/day", "train test"),
        ("train: ../train/images\nval: ../valid/images", "train train test"),
    ],
)
def test_yolo_splits_follow_the_yaml(root, paths, splits):
    for name in ("day/1", "night/2", "test/3"):
        make(root, {f"images/{name}.jpg": None, f"labels/{name}.txt": "0 .5 .5 .2 .2"})
    make(root, {"data.yaml": f"{paths}\nnames: [dog]", "fold.txt": "./images/night/2.jpg"})
    source = find(root)
    assert [e.split for e in sorted(source.examples, key=lambda e: e.id)] == splits.split()
    assert source.classes.names == ("dog",)
