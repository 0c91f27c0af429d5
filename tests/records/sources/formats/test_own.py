"""`reader=`: a format of the user's own, and the readers in `examples/`."""

import base64
import io
import shutil
import zlib
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import scipy.io

from shardsmith.records import ShardsmithError
from shardsmith.records.sources.files.paths import SourcePath
from shardsmith.records.sources.files.tree import Tree

from ..helpers import checksums, converted, encoded, find, labels_of, make, stripes
from .objects import boxes_of, refusal, splits_of

ROWS = []


@pytest.fixture(autouse=True)
def examples_folder(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[4])


def given_rows(root):
    return ROWS


def failing(root):
    yield {"image": (root / "absent.txt").read_text()}


def read(root, *rows, **options):
    ROWS[:] = rows
    return find(make(root, ["a.jpg", "b.jpg"]), reader=f"{__name__}.given_rows", **options)


def test_visdrone_from_a_folder_and_from_its_archive(root):
    for split in ("train", "val"):
        lines = "2,1,8,4,1,4,0,0\n0,0,5,5,0,0,0,0\n"
        make(root / f"DET-{split}", {"images/1.jpg": None, "annotations/1.txt": lines})
    options = {"reader": "examples.readers.visdrone", "box_format": "xywh"}
    source = find(make(root, {"README.md": "Drones"}), **options)
    assert list(boxes_of(source).values()) == [[("car", 2, 1, 10, 5)]] * 2
    assert list(splits_of(source).values()) == ["train", "eval"]
    assert source.plan.ignore == ("README.md",)
    manifest, _ = converted(root, **options)
    packed = Path(shutil.make_archive(root.parent / "packed", "zip", root))
    assert checksums(converted(packed, **manifest.notes["plan"])[0]) == checksums(manifest)


def test_superviselys_bitmaps(root):
    bitmap = PIL.Image.fromarray(np.ones((10, 10), np.uint8), "P")
    bitmap.putpalette([0, 0, 0, 255, 255, 255])
    data = base64.b64encode(zlib.compress(encoded(bitmap, transparency=0))).decode()
    objects = [{"classTitle": "nut", "bitmap": {"data": data, "origin": [10, 0]}}]
    files = {
        "meta.json": {"classes": [{"title": "bolt"}, {"title": "nut"}]},
        "ds/ann/1.jpg.json": {"size": {"height": 10, "width": 20}, "objects": objects},
        "ds/img/1.jpg": None,
        "names.txt": "background\nbolt\nnut",
    }
    assert "reader=" in refusal(make(root, files))
    manifest, rows = converted(root, reader="examples.readers.supervisely", classes="names.txt")
    assert manifest.classes == ("background", "bolt", "nut")
    assert np.array_equal(rows["ds/img/1.jpg"]["mask"], stripes(0, 2))


def test_masks_in_mat_files(root):
    scipy.io.savemat(stream := io.BytesIO(), {"groundtruth": stripes(0, 1, 2)})
    make(root, {"images/1.jpg": None, "masks/1.mat": stream.getvalue()})
    rows = converted(root, reader="examples.readers.mat_masks")[1]
    assert np.array_equal(rows["images/1.jpg"]["mask"], stripes(0, 1, 2))


def test_open_images_codes_get_their_names(root):
    header = "ImageID,LabelName,XMin,XMax,YMin,YMax"
    files = {
        "validation/0a1.jpg": None,
        "class-descriptions-boxable.csv": "/m/0bt9lr,Dog\n/m/01yrx,Cat",
        "validation-annotations-bbox.csv": header + "\n0a1,/m/0bt9lr,.1,.5,.1,.5",
    }
    source = find(make(root, files), reader="examples.readers.open_images", coordinates="fractions")
    assert boxes_of(source) == {"validation/0a1.jpg": [("Dog", 2, 1, 10, 5)]}


def test_splits_groups_and_columns(root):
    rows = [{"image": "a.jpg", "label": "cat", "split": "val"}, {"image": "b.jpg", "label": "dog"}]
    source = read(root, *(row | {"age": np.int64(3)} for row in rows))
    assert labels_of(source) == {"a.jpg": ("eval", "cat"), "b.jpg": ("train", "dog")}
    assert source.column_types == {"age": int}
    make(root, [f"{n}.jpg" for n in range(40)])
    rows = ({"image": f"{n}.jpg", "labels": ["x"], "group": n // 4} for n in range(40))
    examples = read(root, *rows, eval_fraction=0.5).examples
    assert len({(e.columns["group"], e.split) for e in examples}) == 10
    assert {example.split for example in examples} == {"train", "eval"}


def test_two_kinds_of_annotation_are_a_question(root):
    row = {"image": "a.jpg", "label": "cat", "boxes": [[2, 1, 10, 5]]}
    with pytest.raises(ShardsmithError, match="task='classification' or task='detection'"):
        read(root, row)
    assert boxes_of(read(root, row, task="detection")) == {"a.jpg": [("object", 2, 1, 10, 5)]}


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"image": "gone.jpg", "boxes": []}, "not a file of the source"),
        ({"image": "b.jpg", "boxes": [[1, 2, 3]]}, "four numbers"),
        ({"image": "b.jpg"}, "has no annotation"),
        ({"image": "a.jpg", "boxes": []}, "given twice"),
    ],
)
def test_a_bad_dict_is_a_bad_file(root, row, reason):
    good = {"image": "a.jpg", "boxes": [[2, 1, 10, 5]]}
    with pytest.raises(ShardsmithError, match=f"Bad files, 1 of 2:\n.*{reason}"):
        read(root, good, row)
    assert len(read(root, good, row, on_error="skip", max_skipped=0.5).examples) == 1


def test_the_fingerprint_sees_what_the_reader_yields(root):
    rows = [{"image": "a.jpg", "boxes": [[2, 1, right, 5]]} for right in (10, 11)]
    make(root, ["a.jpg"])
    found = []
    for row in (rows[0], *rows):
        ROWS[:] = [row]
        found.append(find(root, reader=f"{__name__}.given_rows").fingerprint())
    assert found[0] == found[1] != found[2]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "cannot be imported"),
        ("failing", f"test_own.py, line {failing.__code__.co_firstlineno + 1}, with FileNotFound"),
    ],
)
def test_a_readers_failure_is_named(root, name, message):
    assert message in refusal(make(root, ["a.jpg"]), reader=f"{__name__}.{name}")


def test_the_root_acts_as_a_path_but_is_not_taken_for_one_on_the_disk(root):
    top = SourcePath.root_of(
        Tree(str(make(root, {"a/1.txt": "one", "a/1.txt.bak": "", "ab/2.txt": ""})))
    )
    assert [str(path) for path in (top / "a").iterdir()] == ["a/1.txt", "a/1.txt.bak"]
    assert [path.name for path in top.rglob("[!1].txt")] == ["2.txt"]
    assert (top / "ab/../a/1.jpg").with_suffix(".txt").read_text() == "one"
    assert (top / "a/1.txt").parent.is_dir() and not (top / "a/1").exists()
    with pytest.raises(TypeError, match="use its own `open`"):
        PIL.Image.open(top / "a/1.txt")
