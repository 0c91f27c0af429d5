"""Generated look-alikes of the ways in which well-known datasets lie on a disk."""

import re

import pytest

from shardsmith.records import ShardsmithError

from ..helpers import converted, find, labels_of, make

CLASSES = ["train/cat/1.jpg", "train/dog/2.jpg"]
FLAT = [f"images/{number}.jpg" for number in (1, 2, 3)]


def build(root, images, files):
    return make(make(root, images), files)


def coco(*names):
    return {
        "images": [{"id": i, "file_name": name} for i, name in enumerate(names)],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": [2, 1, 8, 4]}],
    }


def splits_of(source):
    return sorted((example.id, example.split) for example in source.examples)


def names_of(source):
    return [name for _, (_, name) in sorted(labels_of(source).items())]


@pytest.mark.parametrize("folder", ["unknown", "Unlabeled", "test_folder"])
def test_a_folder_around_test_images_is_no_class(root, folder):
    source = find(make(root, [*CLASSES, f"test/{folder}/3.jpg"]))
    assert source.classes.names == ("cat", "dog")
    assert [each.file for each in source.left_out] == [f"test/{folder}/3.jpg"]


@pytest.mark.parametrize(
    "more", [["test/bird/3.jpg"], ["test/unknown/3.jpg", "train/unknown/4.jpg"]]
)
def test_a_test_split_of_one_real_class_is_kept(root, more):
    assert len(find(make(root, CLASSES + more)).examples) == 2 + len(more)


@pytest.mark.parametrize(
    ("pattern", "stranger"),
    [
        ("{split}", "predict"),
        ("bottle/{split}", "bottle/extra"),
        ("seg_{split}/seg_{split}", "seg_pred/seg_pred"),
    ],
)
def test_a_split_never_becomes_a_class(root, pattern, stranger):
    files = [f"{pattern.format(split='train')}/{name}/1.jpg" for name in ("cat", "dog")]
    assert names_of(find(make(root, [*files, f"{stranger}/3.jpg"]))) == ["cat", "dog"]
    assert names_of(find(root, images=pattern)) == ["cat", "dog"]


def test_advice_on_masks_covers_every_split(root):
    for split in ("train", "val"):
        make(root, [f"{split}/images/1.jpg", f"{split}/manual/1.png", f"{split}/mask/1.png"])
    with pytest.raises(ShardsmithError, match="more than one way") as caught:
        find(root)
    advice = re.search(r"masks='(.*?)'", str(caught.value))[1]
    masks = [example.mask.path for example in find(root, masks=advice).examples]
    assert masks == ["train/manual/1.png", "val/manual/1.png"]


@pytest.mark.parametrize(
    ("image", "mask"), [("{}/1.jpg", "{}/1_mask.png"), ("{}/images/1.jpg", "{}/masks/1.png")]
)
def test_masks_inside_classes_are_not_classified(root, image, mask):
    make(root, [each.format(name) for name in ("benign", "normal") for each in (image, mask)])
    expected = {image.format(name): ("train", name) for name in ("benign", "normal")}
    assert labels_of(find(root, task="classification")) == expected


@pytest.mark.parametrize(
    ("images", "files", "message"),
    [
        (["images_001/images/1.jpg", "images_002/images/2.jpg"], [], "part of a download"),
        (FLAT, {f"label_2/{n}.txt": "Car 0.0 0 1 2 3 4" for n in (1, 2)}, "seems to annotate"),
        (FLAT, {"drawn.json": [{"image": "1.jpg", "points": [1, 2]}]}, "seems to annotate"),
        (["img_1.jpg", "img_2.jpg"], ["mask_001.png", "mask_002.png"], "no image has a mask"),
    ],
)
def test_annotations_and_batches_are_not_taken_for_something_else(root, images, files, message):
    with pytest.raises(ShardsmithError, match=message):
        find(build(root, images, files))


def test_inner_folders_are_mentioned(root):
    source = find(make(root, ["a/abbey/1.jpg", "a/alley/2.jpg", "b/bar/3.jpg"]))
    assert "not those such as a/abbey/" in "\n".join(source.describe())


def test_tiny_imagenet(root):
    images = ["train/n01/images/a.JPEG", "train/n02/images/b.JPEG", "val/images/val_0.JPEG"]
    files = {"val/val_annotations.txt": "val_0.JPEG\tn02\t0\t32\t44\t62\n"}
    manifest, rows = converted(build(root, [*images, "test/images/c.JPEG"], files))
    assert manifest.classes == ("n01", "n02")
    found = [(rows[name]["split"], rows[name]["label"]) for name in images]
    assert found == [("train", 0), ("train", 1), ("eval", 1)]


@pytest.mark.parametrize("task", [None, "classification"])
def test_lists_of_paths_and_labels(root, task):
    lists = {"train_list.txt": "data/1.jpg 1\r\ndata/2.jpg 0\r\n", "val_list.txt": "3.jpg 1"}
    source = find(build(root, [f"data/{n}.jpg" for n in (1, 2, 3)], lists), task=task)
    assert [*labels_of(source).values()] == [("train", "1"), ("train", "0"), ("eval", "1")]


def test_class_folders_name_the_numbers_in_a_list(root):
    build(root, ["cat/1.jpg", "dog/2.jpg"], {"train.txt": "cat/1.jpg 0\ndog/2.jpg 1"})
    assert names_of(find(root)) == ["cat", "dog"]


@pytest.mark.parametrize(
    "files",
    [
        ["trainval/a/1.jpg", "test/a/2.jpg"],
        ["D-TR/Image/1.jpg", "D-TR/Mask/1.png", "D-TE/Image/2.jpg", "D-TE/Mask/2.png"],
        ["imagesTr/1.jpg", "labelsTr/1.png", "imagesTs/2.jpg", "labelsTs/2.png"],
    ],
)
def test_other_names_of_splits(root, files):
    found = {e.image.stem: e.split for e in find(make(root, files)).examples}
    assert found == {"1": "train", "2": "test"}


def test_a_second_series_of_masks_does_not_stop_voc(root):
    make(root, ["JPEGImages/1.jpg", "SegmentationClass/1.png", "SegmentationClassAug/1.png"])
    assert [example.mask.path for example in find(root).examples] == ["SegmentationClass/1.png"]


def test_yolo_plots_are_not_background_images(root):
    build(root, [*FLAT, "runs/detect/train/results.jpg"], {"labels/1.txt": "0 .5 .5 .2 .2"})
    assert [example.id for example in find(root).examples] == FLAT


def test_a_plural_above_the_classes_may_be_a_title(root):
    build(root, ["cat/1.jpg", "dog/2.jpg"], {"classes.txt": "animals\ncat\ndog"})
    with pytest.raises(ShardsmithError, match="is 'animals' a title"):
        find(root)


def test_the_whole_beside_its_splits_is_not_read_twice(root):
    files = {
        "train.json": coco("1.jpg"),
        "val.json": coco("2.jpg"),
        "all.json": coco("1.jpg", "2.jpg"),
    }
    assert splits_of(find(build(root, FLAT, files))) == [(FLAT[0], "train"), (FLAT[1], "eval")]
    with pytest.raises(ShardsmithError, match=r"all\.json belongs to no split"):
        find(make(root, {"all.json": coco("3.jpg")}))
    assert len(find(root, annotations="{split}.json").examples) == 2
    assert len(find(root, annotations="*.json").examples) == 3


def test_tables_of_names_give_the_splits(root):
    labels = "image,label\n1.jpg,a\n2.jpg,b\n3.jpg,a"
    files = {"labels.csv": labels, "val.csv": "image\n2.jpg", "test.csv": "image\n3.jpg"}
    source = find(build(root, FLAT, files))
    assert splits_of(source) == list(zip(FLAT, ["train", "eval", "test"], strict=True))


def test_a_validation_table_without_labels_is_not_lost(root):
    files = {"train.csv": "image,label\n1.jpg,a\n2.jpg,b", "val.csv": "image,kind\n3.jpg,a"}
    with pytest.raises(ShardsmithError, match=r"3\.jpg: has nothing under 'label'"):
        find(build(root, FLAT, files))


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ("image,MEL,NV\n1,0.0,1.0\n2,1.0,0.0\n3,0.0,1.0", ["NV", "MEL", "NV"]),
        ("image;MEL;NV\n1;0,0;1,0\n2;1,0;0,0\n3;0,0;1,0", ["NV", "MEL", "NV"]),
        ("id,image_id,label\n1,3,a\n2,2,b\n3,1,c", ["c", "b", "a"]),
        ("path,label\nC:\\me\\1.jpg,a\n/data/upload/7/2.jpg,b\n3.jpg,none", ["a", "b", "none"]),
        (
            "image,label\n1.jpg,dog\n2.jpg,hot dog\n3.jpg,dog 2",
            ["dog", "hot dog", "dog 2"],
        ),
    ],
)
def test_tables(root, table, names):
    assert names_of(find(build(root, FLAT, {"labels.csv": table}))) == names


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("image,target\n1.jpg,1.37\n2.jpg,2", "a measurement"),
        ("image,label\n1.jpg,0\n2.jpg,nan\n3.jpg,1", "2.jpg: has the label 'nan'"),
        ("filename,class,xmin\n1.jpg,a,1\n2.jpg,a,1", "describes objects"),
        ("path,label\n/data/cats/1.jpg,a\n/data/dogs/1.jpg,b", "1.jpg: is also on line 2"),
    ],
)
def test_tables_that_would_be_misread(root, table, message):
    with pytest.raises(ShardsmithError, match=message):
        find(build(root, FLAT, {"labels.csv": table}))


@pytest.mark.parametrize(
    ("cell", "reason"), [(1, "has several labels"), ("#N/A", "has nothing like")]
)
def test_a_row_that_is_not_one_hot_is_a_bad_file(root, cell, reason):
    table = "image,cat,dog\n" + "".join(f"{n}.jpg,1,{cell if n == 3 else 0}\n" for n in range(20))
    build(root, [f"{n}.jpg" for n in range(20)], {"_classes.csv": table})
    with pytest.raises(ShardsmithError, match=rf"1 of 20:\n  3\.jpg: {reason}"):
        find(root)


def test_a_class_folder_in_a_table_is_no_split(root):
    table = "path,label\ntest_tube/1.jpg,test_tube\nbeaker/2.jpg,beaker"
    source = find(build(root, ["test_tube/1.jpg", "beaker/2.jpg"], {"labels.csv": table}))
    assert {example.split for example in source.examples} == {"train"}


def test_a_label_map_names_the_ids(root):
    files = {
        "train.csv": "image,label\n1.jpg,1\n2.jpg,0",
        "label_num_to_disease_map.json": {"0": "blight", "1": "mosaic"},
    }
    assert names_of(find(build(root, FLAT, files))) == ["mosaic", "blight"]


@pytest.mark.parametrize(
    "tables",
    [
        {"meta.csv": "image,split\n1.jpg,train\n2.jpg,val\n3.jpg,test"},
        {"train.csv": "id\n1", "val.csv": "id\n2", "test.csv": "id\n3"},
    ],
)
def test_pairs_follow_the_splits_of_tables(root, tables):
    source = find(build(root, [*FLAT, *(f"masks/{n}.png" for n in (1, 2, 3))], tables))
    assert splits_of(source) == list(zip(FLAT, ["train", "eval", "test"], strict=True))


def test_class_folders_spelt_in_two_ways(root, tmp_path):
    with pytest.raises(ShardsmithError, match="'Cat' and 'cat' differ only in letter case"):
        find(make(root, [*CLASSES, "val/Cat/3.jpg"]))
    source = find(root, classes=make(tmp_path, {"names.txt": "cat\ndog"}) / "names.txt")
    assert names_of(source) == ["cat", "dog", "cat"]


def test_coco_ids_as_text_and_as_numbers(root):
    content = coco("1.jpg") | {"categories": [{"id": "1", "name": "cat"}]}
    (example,) = find(build(root, FLAT, {"result.json": content})).examples
    assert example.boxes == [(0, 2, 1, 10, 5, False)]
