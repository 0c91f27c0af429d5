"""Generated skeletons of well-known datasets, as their downloads lie."""

import io
from collections import Counter

import numpy as np
import pytest

from shardsmith.records import ShardsmithError

from ..helpers import converted, encoded, find, make, noise, stripes
from .objects import suggested

LEFT, RIGHT = stripes(255, 0, 0, 0), stripes(0, 0, 0, 255)
POLYGONS = {"objects": [{"label": "road", "polygon": [[1, 2], [3, 4]]}]}
PETS = ["Bengal_1", "Bengal_2", "great_pyrenees_1", "great_pyrenees_2"]
TOWNS = [("train", "ulm"), ("train", "bonn"), ("val", "jena")]


def spread(*patterns, **values):
    """A path for every combination of the values. A PNG outside the masks is a photo too."""
    rows = [{}]
    for key, choices in values.items():
        rows = [row | {key: choice} for row in rows for choice in choices]
    files = {}
    for pattern in patterns:
        pattern, content = (pattern, None) if isinstance(pattern, str) else pattern
        files |= {pattern.format(**row): content for row in rows}
    return files


def array(values):
    np.save(stream := io.BytesIO(), values)
    return stream.getvalue()


def lines(*parts):
    return "\n".join(parts)


PHOTO, JPEG_MASK = noise(0), encoded(LEFT, "JPEG")
OXFORD = spread("images/{n}.jpg", "annotations/trimaps/{n}.png", n=PETS) | {
    "images/Bengal_1.mat": b"MATLAB",
    "annotations/list.txt": lines("#Image CLASS-ID SPECIES", *(f"{n} 1 1 1" for n in PETS)),
    "annotations/trainval.txt": lines(*(f"{n} 1 1 1" for n in PETS[::2])),
    "annotations/test.txt": lines(*(f"{n} 1 1 1" for n in PETS[1::2])),
}
CUB = spread("CUB/images/{c}/{c}_{n}.jpg", c=["001.Auk", "002.Jay"], n="12")
CUB |= {
    "CUB/images.txt": lines(*(f"{i} {p[11:]}" for i, p in enumerate(CUB, 1))),
    "CUB/train_test_split.txt": "1 1\n2 0\n3 1\n4 1",
    "CUB/classes.txt": "1 001.Auk\n2 002.Jay",
    "CUB/image_class_labels.txt": "1 1\n2 1\n3 2\n4 2",
    "CUB/bounding_boxes.txt": lines(*(f"{i} 6.0 2.0 3.0 3.0" for i in range(1, 5))),
    "CUB/parts/part_locs.txt": "1 1 0.0 0.0 0\n1 2 3.0 1.0 1",
    "CUB/parts/parts.txt": "1 back\n2 beak",
    "CUB/attributes/image_attribute_labels.txt": "1 1 0 3 27.708\n1 2 0 3 27.708",
    "attributes.txt": "1 has_bill_shape::curved",
}
MVTEC = spread(
    ("{o}/train/good/00{n}.png", PHOTO),
    ("{o}/test/good/00{n}.png", PHOTO),
    ("{o}/test/{d}/00{n}.png", PHOTO),
    ("{o}/ground_truth/{d}/00{n}_mask.png", LEFT),
    ("{o}/readme.txt", "MVTec"),
    o=["carpet", "wood"],
    d=["color", "hole"],
    n="01",
)
SEGMENTATION = {
    "oxford pets": (OXFORD, {"train": 2, "test": 2}),
    "cityscapes": (
        {
            f"{top}/{split}/{town}/{town}_000000_00001{n}_{ending}": content
            for split, town in TOWNS
            for n in "12"
            for top, ending, content in [
                ("leftImg8bit", "leftImg8bit.png", PHOTO),
                ("gtFine", "gtFine_labelIds.png", None),
                ("gtFine", "gtFine_instanceIds.png", None),
                ("gtFine", "gtFine_color.png", None),
                ("gtFine", "gtFine_polygons.json", POLYGONS),
            ]
        },
        {"train": 4, "eval": 2},
    ),
    "ade20k": (
        spread(
            "ADE/images/{s}/ADE_{s}_{n}.jpg",
            "ADE/annotations/{s}/ADE_{s}_{n}.png",
            s=["training", "validation"],
            n="12",
        )
        | {"ADE/sceneCategories.txt": "ADE_training_1 airport\nADE_training_2 bar"},
        {"train": 2, "eval": 2},
    ),
    "kvasir": (
        spread("Kvasir-SEG/images/cju{n}.jpg", ("Kvasir-SEG/masks/cju{n}.jpg", JPEG_MASK), n="abc")
        | {"Kvasir-SEG/kavsir_bboxes.json": {"cjua": {"bbox": [{"xmin": 1}]}}},
        {"train": 3},
    ),
    "isic 2017": (
        spread(
            "ISIC-2017_Training_Data/ISIC_000{n}.jpg",
            ("ISIC-2017_Training_Data/ISIC_000{n}_superpixels.png", PHOTO),
            "ISIC-2017_Training_Part1_GroundTruth/ISIC_000{n}_segmentation.png",
            n="123",
        ),
        {"train": 3},
    ),
    "davis": (
        spread(
            "DAVIS/JPEGImages/480p/{v}/0000{n}.jpg",
            "DAVIS/Annotations/480p/{v}/0000{n}.png",
            v=["bear", "train", "color-run", "dog"],
            n="01",
        )
        | {"DAVIS/ImageSets/2016/train.txt": "bear", "DAVIS/ImageSets/2016/val.txt": "dog"}
        | {"DAVIS/ImageSets/2017/train.txt": "bear\ntrain\ncolor-run"}
        | {"DAVIS/ImageSets/2017/val.txt": "dog"},
        {"train": 6, "eval": 2},
    ),
    "mvtec": (MVTEC, {"train": 4, "test": 12}),
    "mvtec, one object": (
        {path[5:]: content for path, content in MVTEC.items() if path.startswith("wood")},
        {"train": 2, "test": 6},
    ),
    "penn-fudan": (
        spread(
            ("PNGImages/FudanPed0000{n}.png", PHOTO),
            "PedMasks/FudanPed0000{n}_mask.png",
            ("Annotation/FudanPed0000{n}.txt", "Bounding box for object 1 : (160, 182) - (3, 4)"),
            n="123",
        ),
        {"train": 3},
    ),
    "loveda": (
        spread(
            ("{s}/{p}/images_png/{p}{n}.png", PHOTO),
            "{s}/{p}/masks_png/{p}{n}.png",
            s=["Train", "Val"],
            p=["Rural", "Urban"],
            n="12",
        ),
        {"train": 4, "eval": 4},
    ),
    "roboflow masks": (
        spread(
            "{s}/a{n}_jpg.rf.{n}f.jpg",
            "{s}/a{n}_jpg.rf.{n}f_mask.png",
            s=["train", "valid"],
            n="12",
        )
        | spread(
            ("{s}/_classes.csv", "Pixel Value, Class\n0, background\n1, a"), s=["train", "valid"]
        )
        | {"README.roboflow.txt": "exported"},
        {"train": 2, "eval": 2},
    ),
    "arrays": (spread("images/{n}.jpg", ("masks/{n}.npy", array(LEFT)), n="12"), {"train": 2}),
    "arrays beside": (spread("{n}.jpg", ("{n}.npy", array(LEFT > 0)), n="12"), {"train": 2}),
    "named arrays": (spread("{n}.jpg", ("{n}_seg.npy", array(LEFT / 255)), n="12"), {"train": 2}),
}
CLASSIFICATION = {
    "cub": (CUB, {"train": 3, "test": 1}, ("001.Auk", "002.Jay")),
    "food-101": (
        spread("images/{c}/100{n}{c}.jpg", c=["pho", "pie"], n="12")
        | {
            "meta/classes.txt": "pho\npie",
            "meta/labels.txt": "Pho soup\nApple pie",
            "meta/train.txt": "pho/1001pho\npie/1001pie",
            "meta/test.txt": "pho/1002pho\npie/1002pie",
            "meta/train.json": {"pho": ["pho/1001pho"], "pie": ["pie/1001pie"]},
        },
        {"train": 2, "test": 2},
        ("pho", "pie"),
    ),
    "stanford dogs": (
        spread(
            "Images/{c}/{c}_{n}.jpg",
            ("Annotation/{c}/{c}_{n}", "<annotation><bndbox></bndbox></annotation>"),
            c=["n01-pug", "n02-chow"],
            n="12",
        )
        | {"train_list.mat": b"MATLAB"},
        {"train": 4},
        ("n01-pug", "n02-chow"),
    ),
    "caltech-101": (
        spread(
            "101_ObjectCategories/{c}/image_000{n}.jpg",
            ("Annotations/{c}/annotation_000{n}.mat", b"MATLAB"),
            c=["BACKGROUND_Google", "ant"],
            n="12",
        ),
        {"train": 4},
        ("BACKGROUND_Google", "ant"),
    ),
    "textures": (
        spread("dtd/images/{c}/{c}_{n}.jpg", c="ab", n="12")
        | {
            f"dtd/labels/{split}{fold}.txt": lines(*(f"{c}/{c}_{n}.jpg" for c in "ab"))
            for split, fold, n in [("train", 1, 1), ("val", 1, 2), ("train", 2, 2), ("val", 2, 1)]
        }
        | {"dtd/labels/labels_joint_anno.txt": "a/a_1.jpg a b\nb/b_1.jpg b"},
        {"train": 2, "eval": 2},
        ("a", "b"),
    ),
    "tiny imagenet": (
        spread(
            "train/{c}/images/{c}_{n}.JPEG",
            ("train/{c}/{c}_boxes.txt", "n01_0.JPEG\t0\t10\t63\t58"),
            c=["n01", "n02"],
            n="01",
        )
        | {"val/images/val_0.JPEG": None, "val/val_annotations.txt": "val_0.JPEG\tn02\t0\t3\t4\t6"}
        | {"wnids.txt": "n02\nn01", "words.txt": "n01\tfish"},
        {"train": 4, "eval": 1},
        ("n01", "n02"),
    ),
    "horse2zebra": (
        spread("{s}{c}/{s}{c}{n}.jpg", s=["train", "test"], c="AB", n="12"),
        {"train": 4, "test": 4},
        ("A", "B"),
    ),
    "one list of labels": (
        spread("img/{n}.jpg", n="12") | {"labels.txt": "1.jpg a\n2.jpg b"},
        {"train": 2},
        ("a", "b"),
    ),
}


def splits_of(source):
    return Counter(example.split for example in source.examples)


def asked_about(root, has_unread_boxes):
    return suggested(root, "ignore") if has_unread_boxes else None


@pytest.mark.parametrize("name", SEGMENTATION)
def test_masks(root, name):
    files, splits = SEGMENTATION[name]
    source = find(make(root, files), ignore=asked_about(root, name == "penn-fudan"))
    assert (source.task, splits_of(source)) == ("segmentation", splits)
    masks = [example.mask for example in source.examples if example.mask]
    assert len(set(masks)) == sum("/good/" not in f"/{each.id}" for each in source.examples)


@pytest.mark.parametrize("name", CLASSIFICATION)
def test_classes(root, name):
    files, splits, classes = CLASSIFICATION[name]
    source = find(make(root, files), ignore=asked_about(root, name == "stanford dogs"))
    assert (splits_of(source), source.classes.names) == (splits, classes)


def test_the_breeds_of_oxford_pets(root):
    source = find(make(root, OXFORD), label_pattern=r"(.+)_\d+")
    assert source.classes.names == ("Bengal", "great_pyrenees")
    assert splits_of(source) == {"train": 2, "test": 2}


def test_sound_images_have_masks_of_background(root):
    manifest, rows = converted(make(root, SEGMENTATION["mvtec, one object"][0]))
    assert len(manifest.classes) == 2 and not rows["test/good/000.png"]["mask"].any()
    assert np.array_equal(rows["test/color/000.png"]["mask"], LEFT // 255)


@pytest.mark.parametrize(
    "files",
    [
        spread("jpg/image_0000{n}.jpg", n="12") | {"imagelabels.mat": b"MATLAB"},
        spread("val/ILSVRC_{n}.JPEG", n="12") | {"validation_ground_truth.txt": "490\n361\n"},
        spread("images/103430{n}.jpg", n="12") | {"images_variant_train.txt": "1034301 707-320"},
        spread("img/00000{n}.jpg", n="12")
        | {"list_attr.txt": "2\nA B C D\n000001.jpg -1  1  1 -1"},
        spread("images/{n}.jpg", ("depth/{n}.npy", array(LEFT / 7)), n="12"),
        spread("train/{v}/img1/000001.jpg", ("train/{v}/gt/gt.txt", "1,1,91,48,9,10"), v="ab"),
        spread("train/{n}.jpg", n="12") | {"train/digitStruct.mat": b"MATLAB"},
        spread("images/{n}.jpg", n=range(12)) | {"masks.zip": b"PK"},
    ],
    ids=["flowers", "imagenet", "aircraft", "celeba", "depth", "mot", "svhn", "packed"],
)
def test_labels_that_cannot_be_read_are_not_lost(root, files):
    with pytest.raises(
        ShardsmithError, match=r"to annotate these images|masks\.zip is not a whole"
    ):
        find(make(root, files))


@pytest.mark.parametrize(
    ("image", "left", "right", "names"),
    [
        ("{n}/images/{n}.png", "{n}/masks/0f3a{n}.png", "{n}/masks/9c1b{n}.png", ["object"] * 2),
        ("{n}/scan.png", "{n}/masks/1.png", "{n}/masks/2.png", ["object"] * 2),
        ("images/{n}.png", "masks/{n}/0.png", "masks/{n}/1.png", ["object"] * 2),
        ("images/{n}.png", "masks/{n}_0.png", "masks/{n}_1.png", ["object"] * 2),
        ("a/{n}.png", "a/{n}_mask.png", "a/{n}_mask_1.png", ["object"] * 2),
        ("images/{n}.png", "masks/cat/{n}.png", "masks/dog/{n}.png", ["cat", "dog"]),
        ("images/{n}.png", "masks/{n}_cat_0.png", "masks/{n}_dog_1.png", ["cat", "dog"]),
        ("images/{n}.png", "masks/{n}/cat.png", "masks/{n}/dog.png", ["cat", "dog"]),
        ("images/{n}.png", "gt/{n}_attribute_cat.png", "gt/{n}_attribute_dog.png", ["cat", "dog"]),
    ],
)
def test_one_file_for_each_object(root, image, left, right, names):
    stems = ["img1", "img2", "img10"]
    source = find(make(root, spread((image, PHOTO), (left, LEFT), (right, RIGHT), n=stems)))
    assert {
        each.id: [(source.classes.names[shape.label], shape.outline.path) for shape in each.shapes]
        for each in source.examples
    } == {
        image.format(n=n): [(names[0], left.format(n=n)), (names[1], right.format(n=n))]
        for n in stems
    }


def test_parts_of_faces_whose_numbers_are_padded(root):
    masks = [("mask-anno/0/0000{n}_hair.png", LEFT), ("mask-anno/0/0000{n}_l_eye.png", RIGHT)]
    source = find(make(root, spread("HQ-img/{n}.jpg", *masks, n="012")))
    assert source.classes.names == ("background", "hair", "l_eye")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            spread("img/{n}.jpg", "GT_Object/{n}.png", "GT_Edge/{n}.png", n="12"),
            "more than one way",
        ),
        (spread("faces/{n}.jpg", "face-mask-anno/x{n}{n}.png", n="12"), "no image has a mask"),
    ],
)
def test_folders_whose_part_is_in_doubt(root, files, message):
    with pytest.raises(ShardsmithError, match=message):
        find(make(root, files))


def test_two_annotators_are_not_two_objects(root):
    make(root, spread("images/{n}.jpg", ("masks/{n}_{by}.png", LEFT), n="abc", by=["ann", "bo"]))
    with pytest.raises(ShardsmithError, match="more than one way"):
        find(root)
