"""Runs what was compiled, step by step, in the manner of Kubeflow's launcher."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from tensorflow.python.summary.summary_iterator import summary_iterator

from shardsmith import records
from shardsmith.pipelines import Settings, run_local
from shardsmith.pipelines.publishing import publish
from shardsmith.records.store import storage

from ...buckets import s3_bucket  # noqa: F401
from ...weeks import write_week
from .launcher import Kubeflow, StepFailed
from .outputs import findings, report_without_times, shards

pytestmark = pytest.mark.slow
REPOSITORY = Path(__file__).parents[3]


def logged_points(run):
    (log,) = run.path("Trainer", "model_run").rglob("events.out.*")
    return sum(v.tag == "loss" for e in summary_iterator(str(log)) for v in e.summary.value)


def test_a_run_gives_what_a_local_run_gives(streets, tmp_path, s3_bucket):  # noqa: F811
    gates = {"min": {"mean_iou": 0}, "allow": "no_better_than_guessing"}
    settings = Settings(data=str(streets), size=32, steps=3, backbone="none", **gates)
    local, serving_dir = run_local(settings, tmp_path / "local"), f"{s3_bucket}/streets"
    publish(local["model"], serving_dir, 1)
    flags = ["--data=gs://unreachable/data", "--size=32", "--pipeline-root=minio://bucket/root"]
    flags += ["--min=mean_iou=0", "--allow=no_better_than_guessing", f"--serving-dir={serving_dir}"]
    flags += ["--backbone=none"]
    command = [sys.executable, REPOSITORY / "kubeflow_runner.py", *flags, "--image=ours:1"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout + printed.stderr == "Wrote pipeline.yaml, which runs the image ours:1\n"

    run = Kubeflow(tmp_path / "pipeline.yaml", tmp_path, data=str(streets), steps=3).run()
    for step, key in [("ImageExampleGen", "examples"), ("ImageTransform", "transformed_examples")]:
        assert shards(run.path(step, key)) == shards(local["artifacts"][key])
    assert logged_points(run) == 3
    model_uri = run.metadata("Judge", "blessing")["current_model"]
    assert model_uri == run.outputs["Trainer"]["model"].uri

    summary = json.loads(run.path("Report", "summary").read_text())
    assert findings(summary) == findings(local) | {"baseline_metrics": local["metrics"]}
    assert (summary["skew"]["examples"], summary["skew"]["max_abs_diff"]) == (16, 0)
    assert summary["artifacts"]["model"] == "minio://bucket/root/Trainer/model/Format-Serving"
    assert all(step["seconds"] and not step["cached"] for step in summary["steps"].values())
    assert run.metadata("Report", "summary") == {**local["metrics"], "pushed": 1}
    assert run.outputs["Report"]["report"].uri == "minio://bucket/root/Report/report.html"
    page, local_page = map(
        report_without_times, [run.path("Report", "report"), tmp_path / "local/report.html"]
    )
    assert "last pushed" in page and page.split("<h2>")[1:] == local_page.split("<h2>")[1:]

    push = run.metadata("Pusher", "pushed_model")
    assert summary["model"] == f"{serving_dir}/{push['pushed_version']}"
    archive = run.path("Pusher", "pushed_model")
    assert storage.list_files(summary["model"]) == storage.list_files(archive)
    request = tf.constant([(streets / "images/val/val0.jpg").read_bytes()])
    model = tf.saved_model.load(str(archive))
    assert model.signatures["serving_default"](image_bytes=request)["mask"].shape == (1, 32, 32)


def test_a_gate_that_the_task_lacks_stops_the_run_before_training(
    streets, tmp_path, compile_command
):
    assert compile_command("--data", streets, "--min=f1=0.5")[0] == 0
    run = Kubeflow(tmp_path / "pipeline.yaml", tmp_path)
    assert "GateCheck" in run.spec.root.dag.tasks["ImageTransform"].dependent_tasks
    run.run_step("ImageExampleGen-Fingerprint")
    run.run_step("ImageExampleGen")
    with pytest.raises(StepFailed, match=r"Error: --min f1=0\.5 cannot be applied: segmentation"):
        run.run_step("GateCheck")


def test_a_window_keeps_its_spans_for_the_next_run(tmp_path, compile_command):
    write_week(tmp_path, 1, ["red", "green"], 5)
    data, store = write_week(tmp_path, 2, ["blue", "red"], 5), tmp_path / "store"
    assert "--span-store" in compile_command("--data", data, "--spans=all")[1]
    assert compile_command("--data", data, "--spans=all", "--span-store", store)[0] == 0
    run = Kubeflow(tmp_path / "pipeline.yaml", tmp_path)
    run.run_step("ImageExampleGen-Fingerprint")
    run.run_step("ImageExampleGen")
    assert sum(records.open(run.path("ImageExampleGen", "examples")).splits.values()) == 20
    assert run.metadata("ImageExampleGen", "examples")["spans"] == "2 1"
    assert sorted(path.name[0] for path in store.iterdir()) == ["1", "2"]


def test_a_dataset_function_with_a_root_on_gcs(tmp_path, compile_command, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    compile_command(
        "--dataset=tests.pipelines.kubeflow.user_code.pictures", "--pipeline-root=gs://b/root"
    )
    run = Kubeflow(tmp_path / "pipeline.yaml", tmp_path)
    run.run_step("DatasetExampleGen")
    assert run.outputs["DatasetExampleGen"]["examples"].uri.startswith("gs://b/root/")
    rows = records.read(run.path("DatasetExampleGen", "examples"), split="eval")
    assert [int(row["label"]) for row in rows] == [0, 1] * 3


def test_beam_options_take_effect_in_the_container(tmp_path, compile_command, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    compile_command("--beam-arg=--job_name=a b;c", "--pipeline-root=s3://b/root")
    run = Kubeflow(tmp_path / "pipeline.yaml", tmp_path)
    run.container("ImageExampleGen").args[1] = "tests.pipelines.kubeflow.user_code.RecordsItsFlags"
    run.values["ImageExampleGen-Fingerprint", "fingerprint"] = "any"
    run.run_step("ImageExampleGen")
    seen = json.loads((run.path("ImageExampleGen", "examples") / "flags.json").read_text())
    assert seen["by_bytes"] and "--job_name=a b;c" in seen["beam_args"]
    assert not any(arg.startswith(("--extra_package", "--target")) for arg in seen["beam_args"])
