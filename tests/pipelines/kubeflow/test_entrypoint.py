"""The entry point's edges, in this process."""

import json

import pytest
from tfx import v1 as tfx

from shardsmith.pipelines.kubeflow import compile_pipeline, entrypoint

from . import user_code
from .launcher import Kubeflow


@pytest.fixture
def enter(tmp_path, monkeypatch):
    def run(step, **call):
        container = Kubeflow(tmp_path / "pipeline.yaml", tmp_path).container(step)
        call.setdefault("outputs", {})["outputFile"] = str(tmp_path / "output.json")
        arguments = [argument.replace("{{$}}", json.dumps(call)) for argument in container.args]
        # Without the Beam options, which would set flags for this whole process.
        monkeypatch.setattr("sys.argv", ["entrypoint", *arguments[:6]])
        entrypoint.main()

    return run


@pytest.mark.parametrize(
    ("uri", "target", "path"),
    [
        ("minio://b/x", "kubeflow", "/minio/b/x"),
        ("s3://b/x", "kubeflow", "/s3/b/x"),
        ("gs://b/x", "kubeflow", "/gcs/b/x"),
        ("/plain/x", "kubeflow", "/plain/x"),
        ("gs://b/x", "vertex", "gs://b/x"),
    ],
)
def test_the_launchers_local_paths(uri, target, path):
    assert entrypoint.local_path(uri, target) == path


def test_missing_data_is_explained_without_a_traceback(enter, compile_command, tmp_path):
    compile_command()
    values = {"input_base": str(tmp_path / "nothing"), "options": "{}"}
    with pytest.raises(SystemExit, match=r"Error: .*nothing"):
        enter("ImageExampleGen", inputs={"parameterValues": values})


def test_a_run_of_fewer_than_no_steps_is_refused(enter, compile_command):
    compile_command()
    with pytest.raises(SystemExit, match="`steps` must be a whole number, or 0"):
        enter("Trainer", inputs={"parameterValues": {"steps": -1, "train_args": "{}"}})


def test_a_value_artifact_is_a_file(enter, tmp_path):
    pipeline = tfx.dsl.Pipeline("own", "", components=[user_code.Chooser()])
    compile_pipeline(pipeline, tmp_path / "pipeline.yaml", image="ours:1")
    value = {"uri": str(tmp_path / "value"), "type": {"instanceSchema": "title: tfx.String\n"}}
    enter("Chooser", outputs={"artifacts": {"folder": {"artifacts": [value]}}})
    assert (tmp_path / "value").read_text() == "/photos"
