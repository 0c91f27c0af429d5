import csv
import json
import os
import resource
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
from shardsmith.components.scoring import ClassMatch
from shardsmith.pipelines import evaluate
from shardsmith.pipelines.report.sections import class_table, sections_of
from shardsmith.records import ShardsmithError
from shardsmith.records.store import storage

from ..components.inference import models
from ..components.inference.models import SIDE, png, stripes
from ..pictures import encoded, noise
from .command import invoke

MARKUP = "<img src=x onerror=alert(1)>"
model_for = models.model_for


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, colours in [
        ("train/red/1", ["red"]),
        ("train/blue/2", ["blue"]),
        (f"train/{MARKUP}/3", ["blue"]),
        ("val/red/4", ["red", "grey"]),
        ("val/blue/5", ["green"]),
    ]:
        storage.write_bytes(f"photos/{name}.png", png(stripes(*colours)))
    return "photos"


def write_lineage(run):
    """Version 17 was pushed from model 6. Graph 29 and its examples belong to another model."""
    artifacts = {
        1: "ImageTransform/transform_graph/29",
        2: "ImageExampleGen/examples/1",
        3: "ImageTransform/transform_graph/2",
        7: "Trainer/model/6",
    }
    store = sqlite3.connect(run / "metadata.sqlite")
    store.executescript("""
        CREATE TABLE Artifact (id, uri);
        CREATE TABLE ArtifactProperty (artifact_id, name, string_value);
        CREATE TABLE Event (artifact_id, execution_id, type);
        INSERT INTO ArtifactProperty VALUES (12, 'pushed_version', '17');
        INSERT INTO Event VALUES
            (1, 4, 3), (2, 2, 3), (3, 2, 4), (3, 5, 3), (7, 5, 4), (7, 9, 3), (12, 9, 4);
    """)
    with store:
        store.executemany(
            "INSERT INTO Artifact VALUES (?, '/moved/pipeline/' || ?)", artifacts.items()
        )


def test_the_command_writes_metrics_a_table_and_a_page(model_for, photos, tmp_path):
    arguments = ["evaluate", str(model_for("classification")), photos, "--json", "--split", "all"]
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


def test_a_train_split_that_the_data_brings_is_scored_apart(model_for, photos, tmp_path):
    records.convert(photos, "records")
    for data in (photos, "records"):
        result = evaluate(model_for("classification"), data, output="out")
        assert (result["examples"], result["metrics"]["accuracy"]) == (2, 1 / 2)
        assert result["split_metrics"]["train"]["accuracy"] == 2 / 3
        assert "The 3 examples of train are scored only by themselves" in result["notes"][-1]
        assert len((tmp_path / "out/examples.csv").read_text().splitlines()) == 1 + 5


def test_copies_of_training_images_are_left_out_and_counted(model_for, photos):
    model = model_for("classification")
    for name in ("val/red/6", "test/red/7"):
        storage.write_bytes(f"photos/{name}.png", png(stripes("red")))
    for split in (None, "val"):
        result = evaluate(model, photos, split=split)
        assert (result["examples"], result["metrics"]["accuracy"]) == (2, 1 / 2)
        assert any("1 of the 3 images of eval" in note for note in result["notes"])
    with pytest.raises(ShardsmithError, match="Nothing is left to score"):
        evaluate(model, photos, split="test")
    assert evaluate(model, photos, split="all")["examples"] == 7


def test_copies_are_left_out_whatever_the_splits_are_called(model_for, tmp_path):
    features = {"image": records.Image(), "label": records.Label(["red", "blue"])}
    for split, colours in {"training": ["red"], "validation": ["red", "blue"]}.items():
        rows = [{"image": png(stripes(colour)), "label": colour} for colour in colours]
        records.write(rows, tmp_path / "data", features=features, split=split)
    assert evaluate(model_for("classification"), tmp_path / "data")["examples"] == 1


def test_what_the_run_trained_on_is_left_out_however_it_was_cut(model_for, tmp_path):
    run = tmp_path / "run"
    shutil.copytree(model_for("classification"), run / "serving_model/17")
    write_lineage(run)
    for data, seed in [("own", 0), ("new", 100)]:  # the same names, and other images but one
        for number in range(20):
            image = encoded(noise(seed=number and seed + number))
            storage.write_bytes(
                tmp_path / f"{data}/{('red', 'blue')[number % 2]}/{number}.png", image
            )
    examples = run / "pipeline/ImageExampleGen/examples/1"
    records.convert(tmp_path / "own", examples, eval_fraction=0.5, stratify=True)
    (run / "pipeline/ImageTransform/transform_graph/2").mkdir(parents=True)
    held_out = {row["id"].decode() for row in records.open(examples, "eval", as_numpy=True)}

    assert evaluate(run, tmp_path / "own", output=tmp_path / "out")["examples"] == 10
    rows = csv.DictReader((tmp_path / "out/examples.csv").open())
    assert {row["id"] for row in rows if row["split"] == "eval"} == held_out
    said = []
    assert evaluate(run, tmp_path / "new", say=said.append)["examples"] == 20
    assert "If the model was trained" not in said[-1]
    assert (
        evaluate(model_for("classification"), tmp_path / "own", say=said.append)["examples"] == 20
    )
    assert "If the model was trained" in said[-1]


def test_the_newest_version_is_the_whole_one_with_the_highest_number(model_for, photos, tmp_path):
    for name in ("9", "10", "11", "9_bak", "backup_of_8"):
        shutil.copytree(model_for("classification"), f"run/serving_model/{name}")
    (tmp_path / "run/serving_model/11/saved_model.pb").unlink()
    newest = str(tmp_path / "run/serving_model/10")
    assert evaluate("run", photos)["model"] == newest
    for path in ("run", "run/serving_model", newest, f"{newest}/saved_model.pb"):
        described = json.loads(invoke("inspect", path, "--json").stdout)
        assert (described["model"], described["task"]) == (newest, "classification")
        assert (described["classes"], described["recipe"]["size"]) == ([*models.CLASSES], [8, 8])
    assert invoke("inspect", "run").stdout.endswith("  1   green\n  2   blue\n")
    assert "no file in it is a TFRecord" in invoke("inspect", f"{newest}/variables").stderr


def test_only_its_own_outputs_are_replaced(model_for, photos, tmp_path):
    model, table = model_for("classification"), tmp_path / "out/examples.csv"
    for _ in range(2):
        evaluate(model, photos, output="out")
    with pytest.raises(ShardsmithError, match=r"examples\.csv is also an input"):
        evaluate(model, "out/examples.csv", output="out")
    table.write_text("my notes")
    with pytest.raises(ShardsmithError, match=r"examples\.csv has changed since"):
        evaluate(model, photos, output="out", say=pytest.fail)
    with pytest.raises(ShardsmithError, match="is no folder that can be written in"):
        evaluate(model, photos, output=table, say=pytest.fail)
    assert table.read_text() == "my notes"

    records.convert(photos, "records")
    for command in (["audit", photos], ["inspect", "records"]):
        done = invoke(*command, "--html", "photos/val/red/4.png")
        assert (done.exit_code, done.stdout) == (1, "") and "another --html" in done.stderr
        assert invoke(*command, "--html", "page.html").exit_code == 0
    assert storage.read_bytes("photos/val/red/4.png") == png(stripes("red", "grey"))


def test_outputs_without_receipts_are_known_by_their_content(model_for, photos, tmp_path):
    model, table = model_for("classification"), tmp_path / "out/examples.csv"

    def as_release_0_2_left_them():
        evaluate(model, photos, output="out")
        shutil.rmtree("out/.shardsmith-written")
        os.utime(table, (1, 1))
        os.utime("out/metrics.json", (2, 2))

    as_release_0_2_left_them()
    as_release_0_2_left_them()
    table.write_text(annotated := table.read_text().replace("True", "checked"))
    with pytest.raises(ShardsmithError, match=r"examples\.csv exists, and nothing shows"):
        evaluate(model, photos, output="out")
    assert table.read_text() == annotated


def test_a_full_disk_leaves_the_old_outputs_and_is_named(model_for, photos, tmp_path):
    model = model_for("classification")
    records.convert(photos, "records")
    evaluate(model, "records", split="train", output="out")
    before = {file.name: file.read_bytes() for file in tmp_path.glob("out/[!.]*")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # Only the page is larger than this.
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before["evaluation.html"]) // 2, limits[1]))
    try:
        with pytest.raises(ShardsmithError, match=r"^out/evaluation\.html: File too large"):
            evaluate(model, "records", output="out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {f.name: f.read_bytes() for f in tmp_path.glob("out/*") if f.is_file()} == before
    assert evaluate(model, "records", output="out")["examples"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("command", ["audit", "evaluate", "predict"])
def test_sigterm_leaves_nothing_in_the_temporary_folder(model_for, photos, tmp_path, command):
    script = """
import os, signal, sys
from shardsmith.cli.app import main
from shardsmith.records.jobs.runner import Runner

def stopped(self, function, count):
    function(0)
    os.kill(os.getpid(), signal.SIGTERM)

Runner.each = stopped
main(sys.argv[1:])
"""
    (tmp_path / "tmp").mkdir()
    arguments = [command, *[model_for("classification")] * (command != "audit"), photos]
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    done = subprocess.run([sys.executable, "-c", script, *arguments], env=environment)
    assert (done.returncode, os.listdir(tmp_path / "tmp")) == (143, [])


def test_unread_annotations_stop_it_as_they_stop_convert(model_for, photos):
    model = model_for("classification")
    for name in ("red/1", "blue/2", f"{MARKUP}/3"):
        storage.write_bytes(f"photos/train/{name}.json", b'{"bbox": [1, 2, 3, 4]}')
    with pytest.raises(ShardsmithError, match=r"3\.json seems to annotate.*ignore="):
        evaluate(model, photos)
    assert evaluate(model, photos, ignore=["*.json"], split="val")["examples"] == 2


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
    write_lineage(tmp_path / "run")
    by_name = evaluate(tmp_path / "run", tmp_path / "data")
    assert (by_name["metrics"]["pixel_accuracy"], by_name["notes"]) == (1, [])


def test_many_classes_show_the_most_confused_and_the_weakest_first():
    tally, image = Tally(ClassMatch([f"c{n}" for n in range(200)])), png(stripes("red"))
    for true, said in [(n, n) for n in range(200)] + [(150, 7), (150, 7), (199, 150)]:
        answer = {"class_id": said, "class_name": b"", "probabilities": np.eye(200)[said]}
        tally.add({"id": "", "image": image, "label": np.array([true])}, answer)
    evaluation = tally.result()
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
    assert done.stdout == "2 5\n", done.stderr[-2000:]
