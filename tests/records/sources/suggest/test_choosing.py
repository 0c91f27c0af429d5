"""One reading is chosen, options that it cannot use are refused, and every remedy works."""

import ast
import re

import pytest

from shardsmith.records import ShardsmithError
from shardsmith.records.sources.catalogue import LAYOUTS
from shardsmith.records.sources.options import SourceOptions

from ..helpers import find, labels_of, make

FLAT = dict.fromkeys(f"images/photo{n}.jpg" for n in range(4))
CLASSES = dict.fromkeys(f"{name}/photo{n}.jpg" for n, name in enumerate(["cat", "dog"] * 2))
PAIRS = FLAT | dict.fromkeys(f"masks/photo{n}.png" for n in range(4))
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 4321\n"
YOLO = "0 .5 .5 .2 .2"


def each(pattern, content):
    return {pattern.format(f"photo{n}"): content for n in range(4)}


def advice_in(text):
    """Each option that a message spells out with a value."""
    found = re.findall(r"(\w+)=('(?:[^'\\]|\\.)*')", str(text))
    return [{name: ast.literal_eval(value)} for name, value in found]


def refusal(root, **options):
    with pytest.raises(ShardsmithError) as caught:
        find(root, **options)
    return str(caught.value)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_or_refuses_broken_files_without_a_traceback(root, layout):
    make(root, FLAT | {"a.json": '{"images": [', "a.parquet": "x", "a.csv": 'file\n"photo0.jpg'})
    if layout in ("unlabelled", "webdataset"):
        assert len(find(root, layout=layout).examples) == 4
    elif layout == "folders":
        assert "does not fit layout='folders'" in refusal(root, layout=layout)
    else:
        assert refusal(root, layout=layout)


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (CLASSES, {"label_column": "kind"}),
        (CLASSES, {"box_format": "xyxy"}),
        (CLASSES, {"box_format": "xyxy", "label_column": "kind"}),
        (PAIRS, {"image_column": "file"}),
        (FLAT | each("labels/{}.txt", YOLO), {"box_format": "xywh"}),
        (CLASSES, {"label_pattern": "(.)", "layout": "folders"}),
    ],
)
def test_an_option_that_cannot_take_effect_is_refused(root, files, options):
    assert re.match(
        rf"{next(iter(options))}=.* has no effect", refusal(make(root, files), **options)
    )


@pytest.mark.parametrize("images", [FLAT, CLASSES], ids=["flat", "folders"])
@pytest.mark.parametrize(
    "files",
    [
        each("ann/{}.jpg.json", {"objects": [{"classTitle": "a", "points": {"exterior": []}}]}),
        each("truth/gt_{}.txt", "377,117,463,117,465,130,378,130,Theatre"),
        each("more/{}.xml", "<page><word x1='1' y1='2'/></page>"),
        each("annotations/{}.mat", b"MATLAB 5.0"),
        each("more/{}.json", {"label": "bird"}),
        {"faces.txt": "".join(f"{path}\n1\n449 330 122 149 0 0\n" for path in CLASSES)},
        {"all.json": [{"name": f"photo{n}.jpg", "labels": [{"box2d": [1, 2]}]} for n in (1, 2)]},
        {"kinds.json": {"photo0.jpg": "big", "photo1.jpg": "big", "photo2.jpg": "small"}},
        {"annotations.json": POINTER},
        {"out.manifest": [{"ref": f"s3://{path}", "job": {"left": 1, "top": 2}} for path in FLAT]},
        {"boxes.labels": {"boundingBoxes": {path: [{"x": 1, "y": 2}] for path in FLAT}}},
    ],
    ids=lambda files: min(files),
)
def test_unclaimed_annotations_stop_the_run_until_the_user_decides(root, images, files):
    message = refusal(make(root, images | files))
    assert min(files) in message
    assert ("git lfs pull" in message) == (POINTER in files.values())
    (advice,) = advice_in(message)
    source = find(root, **advice)
    assert len(source.examples) == 4
    assert min(files) in refusal(root, task=source.task, ignore=[])


@pytest.mark.parametrize("images", [FLAT, CLASSES, PAIRS], ids=["flat", "folders", "pairs"])
def test_stray_files_stop_nothing(root, images):
    before = find(make(root, images))
    strays = {
        "README.txt": "photo0.jpg shows a cat; the label: 1 2 3 4",
        "LICENSE.txt": "photo0.jpg CC-BY by Ann\nphoto2.jpg CC0 by Bo",
        "about.txt": "photo0.jpg shows a pet, and has no label: sorry",
        "titles.txt": "".join(f"{path} Title{n}\n" for n, path in enumerate(images)),
        "files.txt": "\n".join(images),
        "index.json": [*images],
        "sizes.json": [{"file": path, "width": 20, "height": 10} for path in images],
        "md5.txt": "".join(f"{path} {'0af' * 11}\n" for path in images),
        "scores.json": dict.fromkeys(images, 0.5),
        "predictions.json": [{"file": "photo0.jpg", "bbox": [1, 2, 3, 4]}],
        "training_log.csv": "epoch,loss,accuracy,rate\n1,0.5,0.7,0.01",
        "look.ipynb": {"cells": ["photo0.jpg", "bbox"]},
        "config.yaml": "rate: 0.1\nlabel: x",
        "weights.h5": POINTER,
    }
    if images is not FLAT:
        strays |= each("captions/{}.txt", "a photo of something")
    after = find(make(root, strays))
    assert (after.task, after.examples) == (before.task, before.examples)


def test_annotations_whose_images_add_a_word_to_their_names(root):
    images = [f"group{n}/{n}00_{kind}.jpg" for n in (1, 2) for kind in ("test", "temp")]
    make(make(root, images), {"group1/notes/100.txt": "4 2 9 8 3"})
    assert "100.txt seems to annotate" in refusal(root)


def test_annotations_without_an_extension(root):
    task = {"result": [{"value": {"x": 1}}], "task": {"data": {"image": "s3://b/photo1.jpg"}}}
    assert "out/7 seems to annotate" in refusal(make(root, FLAT | {"out/7": task}))


def test_a_file_of_labels_is_not_taken_for_scores(root):
    text = "".join(f"{path}  0.{n}  mono\n" for n, path in enumerate(FLAT))
    assert "labels.csv seems to annotate" in refusal(make(root, FLAT | {"labels.csv": text}))


def test_the_outlines_behind_masks_are_mentioned(root):
    source = find(make(root, PAIRS | each("masks/{}_polygons.json", {"polygon": [[1, 2]]})))
    assert source.describe()[-1] == "Ignored: masks/*_polygons.json"


def test_an_image_that_is_annotated_otherwise_is_not_kept_as_empty(root):
    files = {"labels/photo0.txt": YOLO, "images/photo1.json": {"bbox": [1, 2, 3, 4]}}
    assert "photo1.json seems to annotate" in refusal(make(root, FLAT | files))


@pytest.mark.parametrize(
    "files",
    [
        PAIRS | each("labels/{}.txt", YOLO),
        FLAT | each("labels/{}.txt", YOLO) | each("labels_old/{}.txt", YOLO),
        PAIRS | each("masks/{}_second.png", None),
        dict.fromkeys(
            f"{kind}/{split}/{town}/{town}_{n}{ending}.png"
            for split, town in [("train", "ulm"), ("train", "bonn"), ("val", "jena")]
            for n in (1, 2)
            for kind, ending in [("img", "_left"), ("gt", "_gt_labelIds"), ("gt", "_gt_trainIds")]
        ),
        dict.fromkeys(["train/a/1.jpg", "val/b/2.jpg", "extra/a/3.jpg"]),
        dict.fromkeys(["x/cat/1.jpg", "x/dog/2.jpg", "y/cat/3.jpg"]),
        dict.fromkeys(["images_1/1.jpg", "images_2/2.jpg"]),
    ],
)
def test_each_remedy_works(root, files):
    remedies = advice_in(refusal(make(root, files)))
    assert remedies
    for options in remedies:
        source = find(root, **options)
        assert source.examples and not source.faults


@pytest.mark.parametrize(
    "names",
    [
        ["cat.1.jpg", "cat.2.jpg", "dog.1.jpg", "dog.12.jpg"],
        ["cat_1.jpg", "cat_2.jpg", "dog_1.jpg", "dog_12.jpg"],
        ["cat.a1.jpg", "cat.b.jpg", "dog.c.jpg", "dog.d.jpg"],
        ["cat (1).jpg", "cat (2).jpg", "dog1.jpg", "dog2.jpg"],
    ],
)
def test_labels_in_names_are_suggested_and_read(root, names):
    make(root, [*(f"train/{name}" for name in names), "test1/7.jpg"])
    (advice,) = advice_in(find(root).remarks[0])
    assert advice in advice_in(refusal(root, task="classification"))
    source = find(root, **advice)
    assert labels_of(source) == {f"train/{name}": ("train", name[:3]) for name in names}
    assert [each.file for each in source.left_out] == ["test1/7.jpg"]


def test_names_without_classes(root):
    make(root, ["IMG_1.jpg", "IMG_2.jpg", "DSC_1.jpg", "DSC_2.jpg"])
    assert not find(root).remarks
    assert "DSC_1.jpg: has no class" in refusal(root, label_pattern="(IMG)")
    assert "finds no class in any" in refusal(root, label_pattern="(cat)")
    for pattern in ("cat", "("):
        with pytest.raises(ValueError, match=r"brackets|not a regular expression"):
            SourceOptions(label_pattern=pattern)


@pytest.mark.parametrize("name", ["set.zip", "train.parquet", "train-000.tar"])
def test_a_pointer_in_place_of_the_dataset(root, name):
    assert "git lfs pull" in refusal(make(root, {name: POINTER}))
