import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shardsmith import records
from shardsmith.components.serving.served_model import served
from shardsmith.records.images.decoding import decode_mask

from ..pictures import encoded, noise
from ..weeks import write_week
from .command import invoke, rerun_steps, run, shardsmith

OWN = "tests.pipelines.own_code"


def test_the_demo_pushes_a_model_and_then_comes_from_the_cache(tmp_path, monkeypatch):
    first = run(tmp_path, "--size", 32, "--steps", 40)
    assert first["pushed"] and Path(first["model"]).parent == tmp_path / "serving_model"
    assert (first["skew"]["max_abs_diff"], first["skew"]["examples"]) == (0, 56)
    assert first["metrics"]["pixel_accuracy"] > 0.7 and first["metrics"]["mean_iou"] > 0.35
    assert first["anomalies"] == [] and len(rerun_steps(first)) == 8
    assert len(first["terminal"].splitlines()) < 25
    assert (tmp_path / "report.html").read_text().count("<img") == 32
    described = json.loads(Path(first["model"], "assets.extra/shardsmith.json").read_text())
    assert described["plan"] == records.plan(tmp_path / "demo_data")

    assert first["training"]["size"] == [32, 32] and first["training"]["images_seen"] == 96
    assert "Training loss" in (tmp_path / "report.html").read_text()

    again = invoke("run", "--output", tmp_path, "--size", 32, "--steps", 40)
    assert (again.exit_code, again.stderr) == (0, "")
    second = json.loads((tmp_path / "summary.json").read_text())
    assert (rerun_steps(second), second["model"]) == (set(), first["model"])

    gated = invoke("run", "--output", tmp_path, "--size", 32, "--steps", 40, "--min", "mean_iou=1")
    assert gated.exit_code == 0, "its model is the newest version already"
    assert len(list((tmp_path / "serving_model").iterdir())) == 1

    photo = tmp_path / "demo_data/images/val/val_000.jpg"
    monkeypatch.chdir(tmp_path)
    done = invoke("predict", tmp_path, photo, tmp_path / "run.log")
    assert done.exit_code == 1 and "run.log: Not an image" in done.stderr
    assert Image.open(tmp_path / "predictions/val_000_overlay.png").size == Image.open(photo).size


@pytest.mark.slow
def test_camvid_masks_reach_the_promised_scores(real_data, tmp_path):
    camvid = real_data / "camvid"
    summary = run(tmp_path, "--data", camvid, "--ignore-id", 11, "--size", 128, "--steps", 600)
    files = sorted((camvid / "val").iterdir())
    with served(summary["model"]) as request:
        pngs = request("serving_default", [file.read_bytes() for file in files])["mask_png_bytes"]
    truth = np.stack([Image.open(camvid / "valannot" / file.name) for file in files])
    truth, said = truth[truth != 11], np.stack([decode_mask(png) for png in pngs])[truth != 11]
    iou = [
        ((truth == i) & (said == i)).sum() / ((truth == i) | (said == i)).sum() for i in range(11)
    ]
    accuracy = np.mean(truth == said)
    assert len(files) == 40 and accuracy >= 0.78 and np.mean(iou) >= 0.35
    assert summary["metrics"] == pytest.approx(
        {"pixel_accuracy": accuracy, "mean_iou": np.mean(iou)}, abs=0.02
    )


@pytest.mark.slow
def test_with_no_option_flowers_are_answered_by_name(real_data, tmp_path):
    summary = run(tmp_path, "--data", real_data / "photos", pretrained=True)
    assert summary["pushed"] and summary["metrics"]["accuracy"] > 0.88
    assert summary["skew"]["max_abs_diff"] == 0 and "dinov2" in summary["terminal"]
    assert summary["training"]["images_seen"] == summary["splits"]["train"]
    photos = sorted((real_data / "photos").glob("*/*"))[::5]
    lines = shardsmith("predict", summary["model"], *photos).stdout.splitlines()
    right = [
        line.split("\t")[1] == photo.parent.name for line, photo in zip(lines, photos, strict=True)
    ]
    assert np.mean(right) > 0.88


@pytest.mark.slow
def test_a_worse_model_is_not_pushed_and_a_new_recipe_keeps_the_examples(tmp_path):
    options = ["--dataset", f"{OWN}.shades", "--steps", 60, "--size", 16]
    good = run(tmp_path, *options)
    assert good["pushed"] and good["metrics"]["accuracy"] == 1
    assert (tmp_path / "report.html").read_text().count("50.0%") >= 4  # the class balance

    wrong = ["--size", 8, "--store", "none", "--model", f"{OWN}.always_wrong"]
    bad = run(tmp_path, *options, *wrong, exit_code=3)
    assert (bad["pushed"], bad["model"], bad["metrics"]["accuracy"]) == (False, None, 0)
    assert "Not pushed: accuracy 0.000 is below the last pushed model's 1.000" in bad["terminal"]
    assert Path(bad["artifacts"]["model"], "saved_model.pb").exists()
    assert "ImageTransform" in rerun_steps(bad) and "DatasetExampleGen" not in rerun_steps(bad)

    broken = run(tmp_path, *options, "--trainer", f"{OWN}.not_a_number", exit_code=3)
    assert not broken["pushed"] and "finite" in broken["reason"] and not broken["metrics"]

    shutil.rmtree(tmp_path / "serving_model")
    again = run(tmp_path, *options)
    assert rerun_steps(again) == {"Pusher"} and Path(again["model"]).exists()
    afresh = run(tmp_path, *options, "--no-cache")
    assert rerun_steps(afresh) == set(afresh["steps"])
    assert run(tmp_path, *options)["artifacts"] == afresh["artifacts"]


@pytest.mark.slow
def test_a_span_without_a_class_or_another_task_does_not_replace_the_model(tmp_path):
    output, small = tmp_path / "out", ["--size", 16, "--steps", 60]
    options = ["--data", write_week(tmp_path, 1, ["red", "green", "blue"]), *small]
    served = Path(run(output, *options)["model"])
    write_week(tmp_path, 2, ["red", "green"])
    fewer = run(output, *options, exit_code=3)
    assert "knows 'blue'" in fewer["terminal"] and "--allow class_lost" in fewer["terminal"]
    assert "--allow no_baseline" in run(output, *small, exit_code=3)["reason"]
    assert list(served.parent.iterdir()) == [served]

    allowed = run(output, *options, "--allow", "class_lost")
    assert allowed["pushed"] and rerun_steps(allowed) == {"Judge", "Pusher"}
    assert run(output, *options, "--steps", 61)["pushed"], "neither model has learnt blue"


@pytest.mark.slow
def test_an_own_backbone_on_converted_records_with_names_that_stay_text(tmp_path):
    for seed, name in enumerate(["<img src=x onerror=alert(1)>", "b & c"] * 5):
        (tmp_path / "data" / name).mkdir(parents=True, exist_ok=True)
        noise(seed=seed).save(tmp_path / "data" / name / f"<script>{seed}.png")
    assert shardsmith("convert", tmp_path / "data", tmp_path / "records").returncode == 0
    config = tmp_path / "run.toml"
    config.write_text(f'size = [32, 48]\nmin = "accuracy=1"\n[run]\nmodel = "{OWN}.mobilenet"\n')
    summary = run(
        tmp_path / "out",
        "--data",
        tmp_path / "records",
        "--config",
        config,
        "--steps",
        2,
        exit_code=3,
    )
    assert "is below --min accuracy=1." in summary["reason"] and not summary["pushed"]
    assert summary["skew"]["passed"]
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;img src=x" in page and "<img src=x" not in page and "<script" not in page


@pytest.mark.slow
def test_the_built_in_detector_is_gated_and_an_own_one_is_pushed_unscored(real_data, tmp_path):
    options = ["--data", real_data / "voc/bccd", "--size", 32, "--fit", "pad", "--steps", 2]
    refused = shardsmith("run", "--output", tmp_path, *options, "--min", "accuracy=0.99")
    assert refused.returncode == 1 and "detection is scored by map, ap50" in refused.stderr
    assert not (tmp_path / "pipeline").exists()

    gated = run(tmp_path, *options, "--min", "ap50=0.99", exit_code=3)
    assert "is below --min ap50=0.99." in gated["reason"] and not gated["pushed"]
    assert gated["metrics"].keys() == {"map", "ap50"} and "ap50" in gated["class_metrics"]["RBC"]

    own = run(tmp_path, *options, "--trainer", f"{OWN}.count_boxes")
    assert own["pushed"] and own["skew"]["max_abs_diff"] == 0 and not own["metrics"]
    assert "Warning (not_scored)" in own["terminal"]


@pytest.mark.slow
def test_a_pushed_model_that_needs_a_missing_column_is_no_baseline(tmp_path):
    output = tmp_path / "50% {of} #é"
    options = ["--steps", 5, "--size", "24x32", "--channels", "first", "--max-drop", 1]
    options += ["--allow", "no_better_than_guessing", "--allow", "no_baseline"]
    column = ["--model", f"{OWN}.by_camera", "--preprocessing-fn", f"{OWN}.camera_as_number"]
    first = run(output, "--dataset", f"{OWN}.shades_with_a_column", *options, *column)
    assert first["pushed"] and first["metrics"] and "no_baseline" not in first["terminal"]
    without = run(output, "--dataset", f"{OWN}.shades", *options)
    assert without["pushed"] and not without["baseline_metrics"]
    assert "'camera'" in {w["kind"]: w["message"] for w in without["warnings"]}["no_baseline"]


@pytest.mark.slow
def test_unlabelled_files_take_their_own_trainer_and_are_not_scored(tmp_path):
    for seed, split in enumerate(["train", "val", "test"]):
        records.write(
            [{"image": encoded(noise(seed=seed), "PNG")}], tmp_path / "records", split=split
        )
    options = ["--data", tmp_path / "records", "--size", 32, "--trainer", f"{OWN}.untrained"]
    summary = run(tmp_path / "out", *options)
    assert summary["pushed"] and [w["kind"] for w in summary["warnings"]] == ["not_scored"]
