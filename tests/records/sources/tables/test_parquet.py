"""Generated look-alikes of Hugging Face's datasets."""

import numpy as np
import pytest

from shardsmith.records import ShardsmithError
from shardsmith.records.sources.files.file import File

from ..helpers import converted, encoded, labels_of, make, photo, stripes
from .helpers import (
    advice,
    boxes_of,
    cells,
    class_label,
    find,
    label_lists_of,
    pictures,
    said,
    stem,
    write_parquet,
)

TRAIN = "data/train-00000-of-00001.parquet"
PARTS = class_label("bolt", "nut")
BOXES = {"a": [("nut", 10, 0, 20, 4)], "b": []}
CARD = """---
dataset_info:
  features:
  - name: label
    dtype:
      class_label:
        names:
          '0': bolt
          '1': nut
  - name: objects
    sequence:
    - name: category
      dtype: {class_label: {names: [washer, nut]}}
---
# Parts
"""


def shards(root, *paths):
    for number, path in enumerate(paths):
        write_parquet(root / path, {"image": pictures(f"p{number}"), "label": [0]})
    return root


def test_parquet_shaped_like_the_sidewalks_set(root):
    masks = [stripes(0, index) for index in range(5)]
    columns = {
        "pixel_values": cells([*map(photo, range(5))]),
        "label": cells([*map(encoded, masks)]),
    }
    write_parquet(root / "data/train-00000-of-00001.parquet", columns)
    manifest, rows = converted(make(root, {"id2label.json": dict(enumerate("abcde"))}))
    assert manifest.classes == tuple("abcde") and set(manifest.splits) == {"train", "eval"}
    for index, mask in enumerate(masks):
        assert np.array_equal(rows[f"data/train-00000-of-00001.parquet#{index}"]["mask"], mask)


def test_parquet_with_class_labels(root):
    features = {"kind": {"_type": "ClassLabel", "names": ["rust", "healthy"]}}
    for split, labels in {"train": [1, 0, 1], "validation": [0], "test": [-1]}.items():
        names = [f"{split}{index}.jpg" for index in range(len(labels))]
        columns = {"image": cells([*map(photo, names)], names), "kind": labels, "site": names}
        write_parquet(root / f"data/{split}-00000-of-00001.parquet", columns, features)
    manifest, rows = converted(root)
    assert manifest.classes == ("rust", "healthy")
    assert {key: (row["split"], row["label"], row["site"]) for key, row in rows.items()} == {
        "train0.jpg": ("train", 1, b"train0.jpg"),
        "train1.jpg": ("train", 0, b"train1.jpg"),
        "train2.jpg": ("train", 1, b"train2.jpg"),
        "validation0.jpg": ("eval", 0, b"validation0.jpg"),
    }


def test_parquet_that_is_only_a_pointer(root):
    with pytest.raises(ShardsmithError, match=r"a\.parquet is not whole Parquet"):
        find(make(root, {"a.parquet": "version 1\noid sha256:0\n"}))


def test_class_names_that_are_numerals(root):
    columns = {"image": pictures("a", "b"), "label": [1, 2]}
    write_parquet(root / TRAIN, columns, {"label": class_label("0", "10", "1")})
    assert [name for _, name in labels_of(find(root)).values()] == ["10", "1"]


@pytest.mark.parametrize(
    ("objects", "feature"),
    [
        (
            [{"bbox": [[10, 0, 10, 4]], "category": [1]}, {"bbox": [], "category": []}],
            {"_type": "Sequence", "feature": {"category": PARTS}},
        ),
        (
            [{"bbox": [[10, 0, 20, 4]], "category": [1]}, None],
            {"category": {"_type": "List", "feature": PARTS}},
        ),
        ([[{"xmin": 0.5, "ymin": 0, "xmax": 1, "ymax": 0.4, "label": 1}], []], [{"label": PARTS}]),
    ],
)
def test_objects(root, objects, feature):
    columns = {
        "image": pictures("a", "b"),
        "objects": objects,
        "width": [20, 20],
        "height": [10, 10],
    }
    write_parquet(root / TRAIN, columns, {"objects": feature})
    source = find(root)
    assert (boxes_of(source), source.classes.names) == (BOXES, ("bolt", "nut"))
    assert not source.column_types


def test_rows_that_repeat_an_image_for_each_box(root):
    images = cells([photo(1), photo(1), photo(2)], ["x.jpg"] * 3)
    write_parquet(root / TRAIN, {"image": images, "bbox": [[10, 0, 10, 4]] * 3, "label": [*"abc"]})
    assert [len(example.boxes) for example in find(root).examples] == [2, 1]


@pytest.mark.parametrize("labels", [[[0, 2], []], [[1, 0, 1], [0, 0, 0]]])
def test_several_labels(root, labels):
    features = {"kinds": {"_type": "Sequence", "feature": class_label("a", "b", "c")}}
    write_parquet(root / TRAIN, {"image": pictures("a", "b"), "kinds": labels}, features)
    assert label_lists_of(find(root)) == [["a", "c"], []]


def test_of_two_class_labels_one_is_chosen(root):
    columns = {"img": pictures("a"), "artist": [0], "style": [1]}
    write_parquet(root / TRAIN, columns, {"artist": PARTS, "style": class_label("x", "y")})
    (choice,) = advice(root, "artist and style could each be the label")
    assert find(root, **choice).classes.names == ("bolt", "nut")


def test_plain_bytes(root):
    write_parquet(root / TRAIN, {"image_bytes": [photo(1), photo(2)], "label": ["0", "2"]})
    source = find(root)
    assert (source.examples[1].image.read(), source.classes.names) == (photo(2), ("0", "2"))


def test_names_from_the_readme(root):
    write_parquet(root / TRAIN, {"image": pictures("a"), "label": [1]})
    assert labels_of(find(make(root, {"README.md": CARD}))) == {"a.jpg": ("train", "nut")}


def test_metadata_beside_loose_images(root):
    make(root, {"train/a.jpg": None, "train/b.jpg": None, "README.md": CARD})
    columns = {"file_name": ["a.jpg", "b.jpg"]}
    write_parquet(root / "train/metadata.parquet", columns | {"label": [1, 0]})
    assert [*labels_of(find(root)).values()] == [("train", "nut"), ("train", "bolt")]
    objects = [{"bbox": [[10, 0, 10, 4]], "category": [1]}, None]
    write_parquet(root / "train/metadata.parquet", columns | {"objects": objects})
    source = find(root)
    assert (boxes_of(source), source.classes.names) == (BOXES, ("washer", "nut"))


@pytest.mark.parametrize(
    ("form", "names", "splits"),
    [
        ("data/{}-00000-of-00001-4fe2", "train validation holdout", "train eval holdout"),
        (
            "data/{}-00000-of-00001",
            "train train_extra test_a test_b",
            "train train_extra test_a test_b",
        ),
        ("data/{}-00000-of-00001", "train_clean test_clean", "train test"),
        ("default/{}/0000", "train partial-test holdout", "train test holdout"),
        ("mnist/mnist-{}", "train test", "train test"),
        ("{}/data-00000-of-00001", "train valid", "train eval"),
        ("{}", "part-0 part-1", "train train"),
    ],
)
def test_splits_keep_their_names(root, form, names, splits):
    source = find(shards(root, *(form.format(name) + ".parquet" for name in names.split())))
    assert [each.split for each in sorted(source.examples, key=stem)] == splits.split()


@pytest.mark.parametrize(
    "form", ["{}/train/0000", "{}/train-00000-of-00001", "data/{}-train-00000-of-00001", "{}_all"]
)
def test_configurations_are_never_merged(root, form):
    shards(root, *(form.format(name) + ".parquet" for name in ("cropped", "full")))
    if form.endswith("all"):
        config = "- {{config_name: {0}, data_files: [{{split: train, path: {0}_*}}]}}\n"
        make(
            root,
            {"README.md": f"---\nconfigs:\n{config.format('cropped')}{config.format('full')}---"},
        )
    choices = advice(root, r"2 configurations.*cropped.*full")
    assert [[*map(stem, find(root, **choice).examples)] for choice in choices] == [["p0"], ["p1"]]


def test_a_damaged_file_stops_the_run_only_if_it_is_part_of_the_dataset(root):
    make(
        root, {"cat/1.jpg": None, "dog/2.jpg": None, "old_scores.parquet": "PAR1 not finished PAR1"}
    )
    assert "Ignored: old_scores.parquet" in said(find(root))
    assert len(find(shards(root, TRAIN)).examples) == 1
    with pytest.raises(ShardsmithError, match=r"test\.parquet is not whole.*git lfs pull"):
        find(make(root, {"data/test.parquet": "version 1"}))


def test_a_file_is_fetched_about_once(root, monkeypatch):
    noise = [np.random.default_rng(seed).bytes(500_000) for seed in range(16)]
    write_parquet(root / TRAIN, {"image": cells(noise), "label": [0, 1] * 8})
    fetched, read_range = [], File.read_range

    def counted(file, start, size):
        fetched.append(len(data := read_range(file, start, size)))
        return data

    monkeypatch.setattr(File, "read_range", counted)
    assert [example.image.read() for example in find(root).examples] == noise
    assert 1 <= sum(fetched) / (root / TRAIN).stat().st_size < 1.3


def test_a_folder_that_only_mentions_a_split_is_none(root):
    write_parquet(root / "crash_test/0000.parquet", {"image": pictures("a", "b"), "label": [0, 1]})
    assert {example.split for example in find(root).examples} == {"train"}
