import subprocess
import sys
from unittest import mock

import ml_metadata as mlmd
import pytest
from ml_metadata.proto import metadata_store_pb2

from shardsmith import records
from shardsmith.cli import running
from shardsmith.pipelines import Settings, generate_demo_data
from shardsmith.pipelines.local import folder, run
from shardsmith.pipelines.local.leftovers import clear_leftovers
from shardsmith.pipelines.noise import output_to
from shardsmith.records.converting import worker
from shardsmith.records.store import storage

from ..components.running import write_pairs
from .test_command import invoke


def test_a_second_run_is_refused_before_it_touches_anything(tmp_path):
    with folder.holding_folder(tmp_path, None):
        for name in ("run.log", "summary.json"):
            (tmp_path / name).write_text("the first run's")
        before = {file: file.read_bytes() for file in tmp_path.iterdir()}
        done = invoke("run", "--output", tmp_path)
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    assert done.exit_code == 1 and "Another run is at work" in done.stderr


def contents(root):
    return {name: (root / name).read_bytes() for name in storage.list_files(root)}


def ml_metadata_in(root, pipeline):
    sqlite = {"filename_uri": str(root / "metadata.sqlite")}
    store = mlmd.MetadataStore(metadata_store_pb2.ConnectionConfig(sqlite=sqlite))
    kind = store.put_context_type(metadata_store_pb2.ContextType(name="pipeline"))
    store.put_contexts([metadata_store_pb2.Context(type_id=kind, name=pipeline)])


@pytest.mark.parametrize(
    "name",
    [
        "report.html",
        "summary.json",
        "run.log",
        "metadata.sqlite",
        "serving_model",
        "pipeline/drafts/old/1/notes.txt",
        "demo_data/images/train/train_000.jpg",
    ],
)
def test_someone_elses_file_stops_the_run_before_any_work(tmp_path, name):
    storage.write_bytes(tmp_path / name, b"mine")
    done = invoke("run", "--output", tmp_path)
    assert done.exit_code == 1 and name.partition("/")[0] in done.stderr
    assert "another --output" in done.stderr and contents(tmp_path)[name] == b"mine"
    assert not list(tmp_path.glob("pipeline/Image*"))


def test_the_log_of_an_earlier_releases_failure_is_ours(tmp_path):
    (tmp_path / "run.log").write_text('  File "/lib/shardsmith/cli/running.py", line 50, in run')
    assert "cannot be applied" in invoke("run", "--output", tmp_path, "--min", "ap50=0.5").stderr


def test_another_pipelines_metadata_is_left_alone(tmp_path):
    ml_metadata_in(tmp_path, "taxi")
    before = contents(tmp_path)
    assert "metadata.sqlite exists" in invoke("run", "--output", tmp_path).stderr
    assert contents(tmp_path) == before


def test_an_earlier_releases_folder_is_ours_and_a_failed_run_keeps_its_report(tmp_path):
    ml_metadata_in(tmp_path, "shardsmith")
    generate_demo_data(tmp_path / "demo_data")
    left = {"summary.json": b'{"anomalies": []}', "report.html": b"<title>Shardsmith run</title>"}
    for name, content in {**left, "run.log": b"noise", "pipeline/Trainer/model/5/a": b""}.items():
        storage.write_bytes(tmp_path / name, content)
    done = invoke("run", "--output", tmp_path, "--min", "ap50=0.5")
    assert "cannot be applied" in done.stderr and contents(tmp_path).items() >= left.items()

    (tmp_path / "report.html").write_bytes(left["report.html"] + b"with my remarks")
    assert "report.html has changed" in invoke("run", "--output", tmp_path).stderr


@pytest.mark.parametrize(
    "error",
    [
        OSError(28, "No space left on device"),
        RuntimeError("ResourceExhaustedError: x.tfrecord; No space left on device [while running]"),
        RuntimeError("Error when executing query: database or disk is full"),
    ],
)
def test_a_full_disk_gives_one_message_even_without_room_for_the_log(tmp_path, monkeypatch, error):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(run, "run_in", fail)
    monkeypatch.setattr(running, "output_to", lambda path: output_to("/dev/full"))
    done = invoke("run", "--output", tmp_path)
    assert done.exit_code == 1 and done.stderr.splitlines()[-1].startswith("Error: Cannot write in")


def test_a_killed_run_leaves_only_what_the_next_conversion_can_use(tmp_path):
    store = mlmd.MetadataStore(metadata_store_pb2.ConnectionConfig(fake_database={}))
    kind = store.put_execution_type(metadata_store_pb2.ExecutionType(name="step"))
    states = ["COMPLETE", "RUNNING", "RUNNING"]
    store.put_executions(
        [metadata_store_pb2.Execution(type_id=kind, last_known_state=state) for state in states]
    )
    node = store.put_context_type(metadata_store_pb2.ContextType(name="node"))
    names = ["shardsmith.Gen", "shardsmith.Transform"]
    store.put_contexts([metadata_store_pb2.Context(type_id=node, name=name) for name in names])
    for path in [
        "mine/drafts/2/d",
        "Gen/examples/1/a",
        "Transform/out/2/.shardsmith/b",
        "Gen/examples/3/.shardsmith/c",
    ]:
        storage.write_bytes(tmp_path / path, b"")
    clear_leftovers(store, tmp_path, resumed_step="Gen")
    assert storage.list_files(tmp_path) == [
        "Gen/examples/1/a",
        "Gen/examples/4/.shardsmith/c",
        "mine/drafts/2/d",
    ]

    store.put_executions([metadata_store_pb2.Execution(type_id=kind, last_known_state="CACHED")])
    clear_leftovers(store, tmp_path)
    assert storage.list_files(tmp_path) == ["Gen/examples/1/a", "mine/drafts/2/d"]


KILLED_AT_THE_SECOND_SHARD = """
import os, sys
from shardsmith.cli import main
from shardsmith.records.converting import worker

calls = [worker.write_shard, lambda *arguments: os._exit(9)]
worker.write_shard = lambda *arguments: calls.pop(0)(*arguments)
main(sys.argv[1:])
"""


@pytest.mark.slow
def test_a_run_killed_while_it_converts_goes_on_from_its_finished_shards(tmp_path, monkeypatch):
    data, output = write_pairs(tmp_path / "data"), tmp_path / "out"
    arguments = ["-c", KILLED_AT_THE_SECOND_SHARD, "run", "--data", data, "--output", output]
    assert subprocess.run([sys.executable, *arguments]).returncode == 9

    def stop_after_converting(step):
        if step == "ImageTransform":
            raise KeyboardInterrupt

    monkeypatch.setattr(worker, "write_shard", mock.Mock(wraps=worker.write_shard))
    with pytest.raises(KeyboardInterrupt):
        run.run_local(Settings(data=str(data)), output, on_start=stop_after_converting)
    (examples,) = output.glob("pipeline/ImageExampleGen/examples/*")
    assert records.open(examples).splits == {"train": 5, "eval": 2}
    assert worker.write_shard.call_count == 1 and not list(output.rglob(".shardsmith"))
