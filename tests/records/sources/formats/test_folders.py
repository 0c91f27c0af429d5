import os
import subprocess
import sys

import pytest

from shardsmith.records import ShardsmithError

from ..helpers import converted, encoded, find, labels_of, make, noise, photo, stripes


@pytest.mark.parametrize(
    ("pattern", "splits"),
    [
        ("{split}/{label}/1.jpg", ["train", "val"]),
        ("{split}/{label}/1.jpg", ["Training", "Validation"]),
        ("{label}/{split}/1.jpg", ["train", "valid"]),
        ("archive/data/{split}/{label}/1.jpg", ["train", "val"]),
        ("images/{split}/{label}/1.jpg", ["train", "val"]),
        ("{split}/images/{label}/1.jpg", ["train", "val"]),
        ("{split}/{label}/images/1.jpg", ["train", "val"]),
        ("seg_{split}/seg_{split}/{label}/1.jpg", ["train", "val"]),
        ("{split}_set/{label}/1.jpg", ["training", "validation"]),
    ],
)
def test_splits_and_classes_nested_in_the_usual_ways(root, pattern, splits):
    expected = {
        pattern.format(split=folder, label=label): (split, label)
        for folder, split in zip(splits, ["train", "eval"], strict=True)
        for label in ("cat", "dog")
    }
    assert labels_of(find(make(root, list(expected)))) == expected


@pytest.mark.parametrize(
    "classes",
    [
        ["bus", "car", "train"],
        ["freight_train", "steam_train"],
        ["with_mask", "without_mask"],
        ["mask_weared_incorrect", "person"],
        ["gas mask", "label maker", "target practice"],
        ["arrow", "bow", "quiver", "shield", "target"],
        ["2", "9", "10"],
        ["A", "a"],
    ],
)
def test_classes_whose_names_could_mislead(root, classes):
    source = find(make(root, [f"{name}/{name[::-1]}{i}x.jpg" for name in classes for i in (1, 2)]))
    assert (source.task, list(source.classes.names)) == ("classification", classes)


def test_a_split_that_lacks_classes_shares_the_list(root):
    source = find(make(root, ["train/ant/1.jpg", "train/cat/2.jpg", "val/cat/3.jpg"]))
    assert [(e.split, e.label) for e in source.examples] == [
        ("train", 0),
        ("train", 1),
        ("eval", 1),
    ]


def test_a_test_split_without_answers_is_left_out_and_mentioned(root):
    source = find(make(root, ["train/a/1.jpg", "train/b/2.jpg", "test/3.jpg"]))
    assert len(source.examples) == 2
    assert "test split (1) has no annotations" in "\n".join(source.describe())
    notes = converted(root)[0].notes
    assert (notes["found"], notes["read"], notes["skipped"]) == (3, 2, 1)
    assert "test/3.jpg" in (root.parent / "source-records/skipped.jsonl").read_text()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "holds no images"),
        ({"data.rar": b"Rar!"}, "Unpack"),
        (["a/1.jpg", "a/2.jpg", "3.jpg", "4.jpg"], "3.jpg: is in no class folder"),
        (["x/cat/1.jpg", "x/dog/2.jpg", "y/cat/3.jpg"], "layout='folders'"),
        (["train/a/1.jpg", "val/a/2.jpg", "extra/a/3.jpg"], "ignore='extra/**'"),
        (["images/a.jpg", "images/b.jpg", "masks/x.png", "masks/y.png"], "masks="),
        ({"1.jpg": None, "labels.csv": "file,label\n1.jpg,é".encode("utf-16")}, "labels.csv"),
    ],
)
def test_refusals_name_the_cause(root, files, message):
    with pytest.raises(ShardsmithError) as caught:
        find(make(root, files))
    assert message in str(caught.value)


def test_missing_path(root):
    with pytest.raises(ShardsmithError, match="nowhere does not exist"):
        find(root / "nowhere")


def test_masks_do_not_become_a_class_even_for_classification(root):
    make(root, ["images/1.jpg", "masks/1.png"])
    with pytest.raises(ShardsmithError, match="holds image and mask pairs, with nothing for"):
        find(root, task="classification")
    assert find(root, layout="folders").classes.names == ("images", "masks")


def test_options_settle_other_folders(root):
    make(root, ["train/a/1.jpg", "val/b/2.jpg", "extra/a/3.jpg"])
    source = find(root, images="{split}")
    assert labels_of(source) == {"train/a/1.jpg": ("train", "a"), "val/b/2.jpg": ("eval", "b")}
    assert source.describe()[-1] == "Ignored: extra/**"


def test_odd_names_links_and_clutter(root, tmp_path):
    names = ["猫/a b.JPG", "d[o]g*/ü?.jpeg", "d[o]g*/no extension", "d[o]g*/photo.dat"]
    make(root, {name: photo(name) for name in names})
    clutter = ["猫/.DS_Store", "猫/._a b.JPG", "__MACOSX/猫/a.jpg", "猫/Thumbs.db", "猫/LICENSE"]
    make(root, dict.fromkeys([*clutter, "LICENSE.txt", ".git/x.jpg"], "not an image"))
    make(tmp_path, ["elsewhere/1.jpg"])
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "猫/link.jpg").symlink_to(tmp_path / "elsewhere/1.jpg")
    (root / "猫/loop").symlink_to(root)
    os.mkfifo(root / "猫/pipe.jpg")
    manifest, rows = converted(root)
    assert set(rows) == {*names, "linked/1.jpg", "猫/link.jpg"}
    assert manifest.classes == ("d[o]g*", "linked", "猫")


def test_class_list_sets_the_order_and_refuses_strangers(root, tmp_path, monkeypatch):
    make(root, ["cat/1.jpg", "dog/2.jpg"])
    make(tmp_path, {"order.txt": "Dog\nbird\ncat\n", "short.txt": "dog\nbird\n"})
    monkeypatch.chdir(tmp_path)
    assert [example.label for example in find(root, classes="order.txt").examples] == [2, 0]
    with pytest.raises(ShardsmithError, match=r"cat/1\.jpg: has the class 'cat'"):
        find(root, classes="short.txt")


def test_drawings_in_every_class_are_not_masks(root):
    make(root, {f"{digit}/{i}.png": stripes(0, 255) for digit in (0, 1) for i in range(3)})
    make(root, {"2/0.png": encoded(noise(0)[..., 0] // 8)})
    assert find(root).classes.names == ("0", "1", "2")


def test_discovery_does_not_import_tensorflow(root):
    make(root, ["a/1.jpg", "b/2.jpg"])
    code = (
        "import sys; from shardsmith.records.sources.dataset import *;"
        "discover(sys.argv[1], SourceOptions()); sys.exit('tensorflow' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, root]).returncode == 0


@pytest.mark.parametrize("folder", ["Dataset", "src/digits/data"])
def test_a_projects_own_folders_are_no_classes(root, folder):
    make(root, ["docs/a.jpg", *(f"{folder}/{n % 2}/{n}.jpg" for n in range(10))])
    source = find(root)
    assert (source.classes.names, source.plan.ignore) == (("0", "1"), ("docs/**",))
    assert "docs" in find(root, images="{class}").classes.names


@pytest.mark.parametrize("name", ["annotations.txt", "gt.txt", "image_labels.txt"])
def test_a_list_that_is_named_for_annotations(root, name):
    make(root, {"images/a.jpg": None, "images/b.jpg": None, name: "a.jpg cat\nb.jpg dog"})
    assert [label for _, label in labels_of(find(root)).values()] == ["cat", "dog"]
    make(root, {name: "a.jpg 1 2 8 9\nb.jpg 1 2 8 9"})
    with pytest.raises(ShardsmithError, match="seems to annotate"):
        find(root)
