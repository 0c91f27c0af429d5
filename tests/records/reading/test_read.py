import json
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import tensorflow as tf
import typer
from typer.testing import CliRunner

from shardsmith import records
from shardsmith.cli import inspection
from shardsmith.records import ShardsmithError
from shardsmith.records.reading import indexing
from shardsmith.records.targets import drawing

from ..helpers import column, numbers


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "a [b] *"
    records.write({**numbers(40), "s": ["x"] * 40}, path, num_shards=4)
    return path


def shard(folder, index):
    return sorted((folder / "Split-train").iterdir())[index]


def test_options(folder):
    everything = list(range(40))
    batches = records.read(folder, batch_size=16, buffer_size=64, name="input")
    assert len(batches) == 3
    assert np.concatenate(column(batches, "n")).tolist() == everything
    assert len(records.read(folder, batch_size=16, drop_remainder=True)) == 2
    assert records.read(folder, select=["s"]).element_spec.keys() == {"s"}
    parallel = column(records.read(folder, num_parallel_reads=2), "n")
    assert parallel[:4] == [0, 10, 1, 11]
    assert sorted(parallel) == everything
    shuffled = [column(records.read(folder, shuffle=True, seed=s), "n") for s in (1, 1, 2)]
    assert shuffled[0] == shuffled[1] != shuffled[2]
    assert sorted(shuffled[0]) == everything != shuffled[0]


@pytest.mark.parametrize("workers", [3, 5])
def test_workers_share_each_record_once(folder, workers):
    shares = [records.read(folder, worker=(i, workers), shuffle=True) for i in range(workers)]
    assert sorted(n for share in shares for n in column(share, "n")) == list(range(40))
    assert sum(map(len, shares)) == 40


def test_splits_and_parts_of_a_dataset(folder):
    records.write({"other": [1.5]}, folder, split="eval", compression="gzip")
    assert column(records.read(folder, "eval", compression_type="GZIP"), "other") == [1.5]
    assert len(records.read(folder / "Split-train")) == 40
    assert column(records.read(shard(folder, 1)), "n") == list(range(10, 20))
    for options, message in [
        ({}, "several splits"),
        ({"split": "test"}, "no split 'test'"),
        ({"split": "train", "compression_type": "GZIP"}, "compression None"),
        ({"split": "train", "select": ["m"]}, "cannot select"),
        ({"split": "train", "worker": (2, 2)}, "worker"),
    ]:
        with pytest.raises(ShardsmithError, match=message):
            records.read(folder, **options)


def flip(path, position=30):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB"])
@pytest.mark.parametrize("damage", [flip, halve, lambda path: path.unlink()])
def test_damage_is_never_silent(out, damage, compression):
    records.write(numbers(40), out, num_shards=4, compression=compression)
    assert records.verify(out) == {"train": 40}
    opened_earlier, victim = records.read(out), shard(out, 2)
    damage(victim)
    with pytest.raises(ShardsmithError, match=victim.name):
        records.verify(out)
    with pytest.raises(tf.errors.OpError):
        list(opened_earlier)
    with pytest.raises((ShardsmithError, tf.errors.OpError)):
        list(records.read(out))


def test_verify_names_both_swapped_shards(folder):
    first, second = shard(folder, 1), shard(folder, 2)
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0])
    first.write_bytes(contents[1])
    with pytest.raises(ShardsmithError, match=f"(?s){first.name}.*{second.name}"):
        records.verify(folder)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "upgrade shardsmith"),
        ('"tensor"', '"os.system"', "unknown"),
        ('"Split-train/', '"../', "outside"),
        ('"records": 40', '"records": 41', "damaged"),
        ('"shardsmith",', "", "damaged"),
    ],
)
def test_a_bad_manifest_is_refused(folder, old, new, message):
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace(old, new))
    with pytest.raises(ShardsmithError, match=message):
        records.read(folder)


def test_handle_reads_one_record_without_a_scan(folder, monkeypatch):
    records.write(numbers(3, 40), folder, split="eval", compression="ZLIB")
    opened = records.open(folder)
    assert (len(opened), opened.splits) == (43, {"train": 40, "eval": 3})
    assert opened.features["n"] == records.Tensor("int64")
    assert column(opened, "n") == list(range(43))
    assert opened[-1]["n"] == 42
    monkeypatch.delattr(indexing, "scan_offsets")
    assert [int(opened[index]["n"]) for index in (0, 9, 10, 39)] == [0, 9, 10, 39]
    with pytest.raises(IndexError):
        opened[43]


def test_overlay_leaves_ignored_pixels_alone():
    result = drawing.overlay(np.full((2, 4, 3), 100, np.uint8), [[0, 255]], 255)
    assert (result[:, 2:] == 100).all()
    assert (result[:, :2] == 50 + np.array(drawing.class_colour(0)) // 2).all()


def test_commands(out, tmp_path):
    names = ("<script>alert(1)</script>", "猫")
    row = {
        "image": np.zeros((8, 8, 3), np.uint8),
        "mask": np.ones((8, 8), int),
        "boxes": [[0.9, 0, 0.1, 2]],
        "box_labels": [1],
        "<b>": "<i>",
    }
    features = {
        "image": records.Image(),
        "mask": records.Mask(names, 255),
        "boxes": records.Boxes(),
        "box_labels": records.Label(names, (None,)),
    }
    records.write([row], out, features=features)
    app, page = typer.Typer(), tmp_path / "gallery.html"
    app.command()(inspection.inspect)
    app.command()(inspection.verify)
    result = CliRunner().invoke(app, ["inspect", str(out), "--json", "--html", str(page)])
    summary = json.loads(result.stdout)
    assert (summary["splits"], summary["classes"]) == ({"train": 1}, list(names))
    assert summary["features"]["image"]["type"] == "image"
    assert page.read_text().count("data:image/png") == 2
    assert not any(tag in page.read_text() for tag in ("<script>", "<b>", "<i>"))
    assert "255  (ignored)" in CliRunner().invoke(app, ["inspect", str(out)]).stdout
    assert "1 records are intact" in CliRunner().invoke(app, ["verify", str(out)]).stdout


def test_classes_are_counted_where_no_note_holds(root, out):
    for name in ("cat/1.png", "cat/2.png", "dog/3.png"):
        (root / name).parent.mkdir(exist_ok=True)
        PIL.Image.new("RGB", (4, 4)).save(root / name)
    records.convert(root, out, eval_fraction=0, shard_bytes=1)
    kind = {"kind": records.Label(["cat", "dog"])}
    records.write({"kind": ["dog"] * 3}, out, split="more", features=kind)
    assert records.open(out).class_counts() == {"train": [2, 1], "more": [0, 3]}
    assert sum(records.open(shard(out, 0)).class_counts()["train"]) == 1
    records.write({"kind": ["cat"]}, out, features=kind, overwrite=True, num_shards=3)
    assert records.open(out, "train").class_counts() == {"train": [1, 0]}


def test_the_commands_load_nothing_heavy(out):
    records.write({"label": [1, 1]}, out, features={"label": records.Label(["cat", "dog"])})
    code = (
        "import contextlib, sys; from shardsmith.cli import main\n"
        "for name in ('inspect', 'verify'):\n"
        "    with contextlib.suppress(SystemExit): main([name, sys.argv[1]])\n"
        "print({'tensorflow', 'apache_beam', 'pyarrow', 'fsspec', 'rich'} & set(sys.modules))"
    )
    lines = subprocess.check_output([sys.executable, "-c", code, out], text=True).splitlines()
    assert lines[-3:] == ["  1   dog       2", "train: 2 records are intact", "set()"]
