import csv
import json
import shutil
import sqlite3
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from shardsmith import records
from shardsmith.cli.app import build_app
from shardsmith.components.inference.tally import Tally
from shardsmith.pipelines import evaluate
from shardsmith.pipelines.report.sections import class_table, sections_of
from shardsmith.records import ShardsmithError
from shardsmith.records.store import storage

from ..components.inference import models
from ..components.inference.models import SIDE, png, stripes

MARKUP = "<img src=x onerror=alert(1)>"
model_for = models.model_for


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, colour in [
        ("train/red/1", "red"),
        ("train/blue/2", "blue"),
        (f"train/{MARKUP}/3", "blue"),
        ("val/red/4", "red"),
        ("val/blue/5", "green"),
    ]:
        storage.write_bytes(f"photos/{name}.png", png(stripes(colour)))
    return "photos"


def test_the_command_writes_metrics_a_table_and_a_page(model_for, photos, tmp_path):
    arguments = ["evaluate", str(model_for("classification")), photos, "--json"]
    printed = json.loads(CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stdout)
    assert printed == json.loads((tmp_path / "evaluation/metrics.json").read_text())
    assert (printed["examples"], printed["metrics"]["accuracy"]) == (5, 3 / 5)
    assert (
        printed["class_metrics"]["blue"]["recall"] == printed["split_metrics"]["eval"]["accuracy"]
    )
    assert {"truth": "blue", "predicted": "green", "count": 1} in printed["confusion"]
    rows = {row["id"]: row for row in csv.DictReader((tmp_path / "evaluation/examples.csv").open())}
    wrong = rows["val/blue/5.png"]
    assert (len(rows), wrong["split"], wrong["truth"], wrong["predicted"]) == (
        5,
        "eval",
        "blue",
        "green",
    )
    page = (tmp_path / "evaluation/evaluation.html").read_text()
    assert MARKUP not in page and "&lt;img src=x" in page
    assert page.count("<img") == 5 and page.index("val/blue/5.png") < page.index("val/red/4.png")


def test_a_split_is_found_in_a_dataset_and_in_its_records(model_for, photos):
    model = model_for("classification")
    records.convert(photos, "records")
    for data, split in [(photos, "val"), ("records", "eval"), ("records/Split-eval", None)]:
        result = evaluate(model, data, split=split)
        assert (result["examples"], result["metrics"]["accuracy"]) == (2, 0.5)
    with pytest.raises(ShardsmithError, match=r"which eval_fraction=0\.0 cannot change"):
        evaluate(model, "records", eval_fraction=0)
    with pytest.raises(ShardsmithError, match=r"no split 'test'.*\['eval', 'train'\]"):
        evaluate(model, photos, split="test")
    with pytest.raises(ShardsmithError, match="inside the dataset"):
        evaluate(model, photos, output="photos/evaluation")


def test_unread_annotations_stop_it_as_they_stop_convert(model_for, photos):
    model = model_for("classification")
    storage.write_bytes("photos/train/red/1.json", b'{"bbox": [1, 2, 3, 4], "label": "blue"}')
    with pytest.raises(ShardsmithError, match=r"1\.json seems to annotate.*layout='folders'"):
        evaluate(model, photos)
    assert evaluate(model, photos, layout="folders", split="val")["examples"] == 2


@pytest.mark.parametrize("folder", ["red", "test/red", "val/red"])
def test_one_image_of_one_class_is_enough(model_for, tmp_path, folder):
    storage.write_bytes(tmp_path / folder / "a.png", png(stripes("red")))
    result = evaluate(model_for("classification"), tmp_path)
    assert (result["examples"], result["metrics"]["accuracy"]) == (1, 1)


def test_a_segmenter_without_a_description_takes_its_names_from_its_run(model_for, tmp_path):
    model = tmp_path / "run/serving_model/17"
    shutil.copytree(model_for("segmentation", described=False), model)
    for number in range(2):
        storage.write_bytes(tmp_path / f"data/images/{number}.png", png(stripes("red")))
        mask = np.full((SIDE, SIDE), 2, np.uint8)
        storage.write_bytes(tmp_path / f"data/masks/{number}.png", png(mask))
    (tmp_path / "data/classes.txt").write_text("blue\ngreen\nred\n")
    by_id = evaluate(tmp_path / "run", tmp_path / "data")
    assert by_id["metrics"]["pixel_accuracy"] == 0 and "matched by id" in by_id["notes"][0]

    graph = "pipeline/ImageTransform/transform_graph/2"
    saved = {"classes": ["red", "green", "blue"], "ignore_id": None}
    storage.write_bytes(tmp_path / "run" / graph / "recipe.json", json.dumps(saved).encode())
    sqlite3.connect(tmp_path / "run/metadata.sqlite").executescript(f"""
        CREATE TABLE Artifact (id, uri);
        CREATE TABLE ArtifactProperty (artifact_id, name, string_value);
        CREATE TABLE Event (artifact_id, execution_id, type);
        INSERT INTO Artifact VALUES (1, '/moved/{graph}9'), (3, '/moved/{graph}');
        INSERT INTO ArtifactProperty VALUES (12, 'pushed_version', '17');
        INSERT INTO Event VALUES (1, 4, 3), (3, 5, 3), (7, 5, 4), (7, 9, 3), (12, 9, 4);
    """)
    by_name = evaluate(tmp_path / "run", tmp_path / "data")
    assert (by_name["metrics"]["pixel_accuracy"], by_name["notes"]) == (1, [])


def test_many_classes_show_the_most_confused_and_the_weakest_first():
    tally, image = Tally(), png(stripes("red"))
    for true, said in [(n, n) for n in range(200)] + [(150, 7), (150, 7), (199, 150)]:
        answer = {"class_id": said, "class_name": b"", "probabilities": np.eye(200)[said]}
        tally.add({"id": "", "image": image, "label": np.array([true])}, answer)
    evaluation = tally.result().named([f"c{n}" for n in range(200)])
    sections = sections_of(evaluation)
    assert sections["matrix"]["columns"] == ["c7", "c150", "c199"] and sections["map"]
    assert sections["mistakes"] == [("c150", "c7", 2, 2 / 3), ("c199", "c150", 1, 1 / 2)]
    rows = class_table(evaluation.classes, evaluation, {})["rows"]
    assert [row["name"] for row in rows[:3]] == ["c150", "c7", "c199"] and len(rows) == 200


@pytest.mark.slow
def test_neither_function_needs_tfx(model_for, photos):
    script = f"""
import sys
sys.modules.update(tfx=None, tensorflow_transform=None, tensorflow_model_analysis=None)
from shardsmith.pipelines import evaluate, predict
model = {str(model_for("classification"))!r}
print(evaluate(model, "photos", output="out")["examples"], len(predict(model, "photos")))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "5 5\n", done.stderr[-2000:]
