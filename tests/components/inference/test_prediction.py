import csv
import json
import shutil

import numpy as np
import PIL.Image
import pyarrow.parquet
import pytest
import tensorflow as tf
from typer.testing import CliRunner

from shardsmith import records
from shardsmith.cli.app import build_app
from shardsmith.pipelines import predict
from shardsmith.records import ShardsmithError
from shardsmith.records.store import storage

from .models import png, stripes


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, colours in [
        ("photos/a/one.png", ["red", "red", "blue"]),
        ("photos/b/one.png", ["green"]),
        ("=1+1.png", ["blue"]),
    ]:
        storage.write_bytes(name, png(stripes(*colours)))


def command(*arguments):
    return CliRunner().invoke(
        build_app(), ["predict", *map(str, arguments)], catch_exceptions=False
    )


def test_bad_files_get_a_row_and_the_rest_are_answered_in_order(model_for, tmp_path):
    (tmp_path / "photos/a/torn.jpg").write_text("no image")
    (tmp_path / "photos/notes.txt").write_text("no image")
    (tmp_path / "empty").touch()
    paths = ["./photos/", "lost.png", "empty", "=1+1.png"]
    done = command(model_for("classification").parent, *paths, "--table", "out/answers.CSV")
    assert done.exit_code == 1
    assert done.stdout.splitlines()[1:] == [
        "photos/b/one.png\tgreen\t1.000",
        "=1+1.png\tblue\t1.000",
    ]
    assert "Error: lost.png: No such file or directory\n" in done.stderr
    assert "1 of 4 files" in done.stderr
    rows = list(csv.DictReader((tmp_path / "out/answers.CSV").open()))
    assert list(rows[0]) == ["path", "class_name", "probability", "class_id", "error"]
    assert [(row["path"], row["class_name"], bool(row["error"])) for row in rows] == [
        ("photos/a/one.png", "red", False),
        ("photos/a/torn.jpg", "", True),
        ("photos/b/one.png", "green", False),
        ("lost.png", "", True),
        ("empty", "", True),
        ("'=1+1.png", "blue", False),
    ]


def test_a_tiff_is_answered_as_it_would_be_trained_on(model_for):
    PIL.Image.open("=1+1.png").save("scan.tif")
    assert command(model_for("classification"), "scan.tif").stdout == "scan.tif\tblue\t1.000\n"


def test_model_images_and_table_may_lie_in_a_bucket(model_for, s3_bucket):
    model = model_for("classification")
    for name in storage.list_files(model):
        storage.write_bytes(f"{s3_bucket}/model/7/{name}", (model / name).read_bytes())
    for name in storage.list_files("photos"):
        storage.write_bytes(f"{s3_bucket}/photos/{name}", storage.read_bytes(f"photos/{name}"))
    predict(f"{s3_bucket}/model", f"{s3_bucket}/photos", table=f"{s3_bucket}/answers.parquet")
    rows = pyarrow.parquet.read_table(storage.open_file(f"{s3_bucket}/answers.parquet")).to_pylist()
    assert [row["class_name"] for row in rows] == ["red", "green"]
    assert rows[1]["path"] == f"{s3_bucket}/photos/b/one.png"


def test_pictures_in_a_bucket_are_replaced_until_they_are_edited(model_for, gcs_bucket):
    model, out = model_for("segmentation"), f"{gcs_bucket}/out"
    for _ in range(2):
        assert predict(model, "photos/a", output=out)["overlay"][0].as_py().startswith(out)
    storage.write_bytes(f"{out}/one_overlay.png", b"edited")
    with pytest.raises(ShardsmithError, match=r"one_overlay\.png has changed since"):
        predict(model, "photos/a", output=out)


def test_archives_and_records_give_the_same_answers(model_for):
    files = [storage.read_bytes(f"photos/{name}/one.png") for name in "ab"]
    records.write([{"image": file} for file in files], "ours", features={"image": records.Image()})
    with tf.io.TFRecordWriter("theirs.tfrecord") as writer:
        for file in files:
            example = tf.train.Example()
            example.features.feature["image/encoded"].bytes_list.value.append(file)
            writer.write(example.SerializeToString())
    archives = [shutil.make_archive("packed", kind, "photos") for kind in ("zip", "gztar")]
    paths = [*archives, "ours", "theirs.tfrecord"]
    rows = predict(model_for("classification"), paths, table="answers.parquet")
    assert rows["class_name"].to_pylist() == ["red", "green"] * 4
    assert pyarrow.parquet.read_table("answers.parquet") == rows


def test_masks_are_drawn_and_written_as_ids(model_for):
    model = model_for("segmentation", fit="crop", ignore_id=3)
    for _ in range(2):  # the second time must not take the first one's pictures for images
        done = command(model, "photos", "--id-masks", "--output", "photos/out")
        assert done.stdout.splitlines() == [
            "photos/a/one.png\tphotos/out/one_overlay.png\tphotos/out/one_mask.png",
            "photos/b/one.png\tphotos/out/one_overlay_2.png\tphotos/out/one_mask_2.png",
        ]
    assert np.array(PIL.Image.open("photos/out/one_mask.png"))[0, ::8].tolist() == [3, 0, 3]
    tinted = np.array(PIL.Image.open("photos/out/one_overlay.png")) != stripes("red", "red", "blue")
    assert tinted.any(-1)[0, ::8].tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("theirs", "arguments"),
    [
        ("photos/a/one_mask.png", ["photos/a", "--id-masks", "--output", "photos/a"]),
        ("out/one_mask_2.png", ["photos", "--id-masks", "--output", "out"]),
        ("predictions/one_overlay.png", ["photos"]),
        ("predictions/x_overlay_2-1.png", ["photos", "records"]),
        ("photos/labels.csv", ["photos", "--table", "photos/labels.csv"]),
    ],
)
def test_nothing_is_written_if_a_file_of_the_users_is_in_the_way(model_for, theirs, arguments):
    image = png(stripes("grey"))
    records.write([{"id": "x", "image": image}], "records", features={"image": records.Image()})
    storage.write_bytes(theirs, image)
    before = storage.list_files(".")
    done = command(model_for("segmentation"), *arguments)
    assert (done.exit_code, done.stdout) == (1, "") and done.stderr.startswith(f"Error: {theirs} ")
    assert (storage.list_files("."), storage.read_bytes(theirs)) == (before, image)


def test_its_pictures_are_replaced_until_they_are_edited_or_are_an_input(model_for):
    model, arguments = model_for("segmentation"), ["photos/a", "--id-masks", "--table", "rows.csv"]
    storage.write_bytes("predictions/other_mask.png", b"not in the way")
    assert [command(model, *arguments).exit_code for _ in range(2)] == [0, 0]
    assert "is also an input" in command(model, *arguments, "predictions/one_mask.png").stderr
    storage.write_bytes("predictions/one_mask.png", b"corrected")
    assert "one_mask.png has changed since" in command(model, *arguments).stderr
    assert storage.read_bytes("predictions/one_mask.png") == b"corrected"


def test_boxes_labels_and_a_models_own_outputs(model_for, tmp_path):
    storage.write_bytes("two.png", png(stripes("blue", "green")))
    command(model_for("detection"), "two.png", "--table", "boxes.jsonl")
    row = json.loads((tmp_path / "boxes.jsonl").read_text())
    assert dict(zip(row["box_classes"], row["boxes"], strict=True)) == {
        "blue": [0, 0, 1, 0.5],
        "green": [0, 0.5, 1, 1],
    }
    assert (np.array(PIL.Image.open(row["overlay"])) != stripes("blue", "green")).any()
    assert command(model_for("multilabel"), "two.png").stdout == "two.png\tgreen\tblue\n"
    assert command(model_for(None), "two.png").stdout == "two.png\tbrightest=[0.0, 1.0, 1.0]\n"


def test_columns_come_from_a_table_or_from_records(model_for, tmp_path):
    model = model_for("classification", columns={"shift": tf.float32, "site": tf.string})
    lines = ["site;image;shift", "7;b/one.png;20", "7;b/one.png;", "7;b/lost.png;0"]
    (tmp_path / "photos/list.csv").write_text("\n".join(lines))
    row = {"image": png(stripes("green")), "shift": 20, "site": "x"}
    records.write([row], "ours", features={"image": records.Image()})
    rows = predict(model, ["photos/list.csv", "ours"])
    assert rows["class_name"].to_pylist() == ["red", "green", None, "red"]
    with pytest.raises(ShardsmithError, match=r"needs the columns \['shift', 'site'\]"):
        predict(model, "photos")


def test_an_output_is_never_silently_ignored(model_for):
    model = model_for("classification")
    assert command(model, "photos", "--table", "preds.csv").exit_code == 0
    for arguments, message in [
        (["--output", "pictures"], "no masks or boxes to draw"),
        (["--output", "a.csv"], "A table goes in --table"),
        (["--table", "a.xlsx"], "must end in .csv"),
        (["preds.csv", "--table", "preds.csv"], "is also an input"),
        (["--id-masks"], "needs a segmenter"),
        (["--image-column", "file"], "is for tables"),
    ]:
        done = command(model, "photos", *arguments)
        assert (done.exit_code, done.stdout) == (1, "") and message in done.stderr


@pytest.mark.parametrize("file", ["saved_model.pb", "variables/variables.index"])
def test_a_damaged_model_is_named(model_for, tmp_path, file):
    shutil.copytree(model_for("classification"), "model")
    (tmp_path / "model" / file).write_bytes(b"\xff" * 100)
    with pytest.raises(ShardsmithError, match=r"model.* (is damaged|cannot be loaded)"):
        predict("model", "photos", table="answers.csv")
    assert not (tmp_path / "answers.csv").exists()
