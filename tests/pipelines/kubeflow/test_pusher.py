"""The push destination, on a disk and in buckets."""

import json

import pytest
from tfx.types import standard_artifacts

from shardsmith.components.serving.versions import find_baseline
from shardsmith.pipelines.pusher import Executor
from shardsmith.records.errors import ShardsmithError
from shardsmith.records.store import storage

from ...buckets import gcs_bucket, s3_bucket  # noqa: F401

FILES = ["assets/a[0].txt", "saved_model.pb", "variables/variables.index"]


@pytest.fixture
def push(tmp_path):
    model, blessing = standard_artifacts.Model(), standard_artifacts.InfraBlessing()
    model.uri = str(tmp_path / "model")
    for name in FILES:
        storage.write_bytes(f"{model.uri}/Format-Serving/{name}", name.encode())

    def run(serving_dir, blessed=True):
        pushed = standard_artifacts.PushedModel()
        pushed.uri = str(tmp_path / "pushed")
        blessing.set_int_custom_property("blessed", int(blessed))
        destination = json.dumps({"filesystem": {"base_directory": str(serving_dir)}})
        Executor().Do(
            {"model": [model], "infra_blessing": [blessing]},
            {"pushed_model": [pushed]},
            {"push_destination": destination},
        )
        return pushed.get_string_custom_property("pushed_destination")

    return run


@pytest.mark.parametrize("place", ["tmp_path", "s3_bucket", "gcs_bucket"])
def test_each_push_is_a_new_whole_version(push, request, place):
    serving_dir = f"{request.getfixturevalue(place)}/serving"
    first, second = push(serving_dir), push(serving_dir)
    versions = [int(uri.removeprefix(f"{serving_dir}/")) for uri in (first, second)]
    assert versions[0] < versions[1]
    assert storage.list_files(serving_dir) == [f"{v}/{name}" for v in versions for name in FILES]
    assert [storage.read_bytes(f"{second}/{name}").decode() for name in FILES] == FILES


def test_the_newest_version_is_not_pushed_again_unless_it_is_half_there(push, tmp_path):
    storage.write_bytes(tmp_path / "model/Format-Serving/fingerprint.pb", b"one")
    first = push(tmp_path / "serving")
    assert push(tmp_path / "serving") == first
    storage.remove(f"{first}/saved_model.pb")
    second = push(tmp_path / "serving")
    storage.write_bytes(tmp_path / "model/Format-Serving/fingerprint.pb", b"two")
    assert len({first, second, push(tmp_path / "serving")}) == 3


def test_a_half_pushed_version_is_no_baseline(push, tmp_path):
    whole, half = push(tmp_path / "serving"), push(tmp_path / "serving")
    assert find_baseline(str(tmp_path / "serving"), str(tmp_path / "new")) == half
    storage.remove(f"{half}/saved_model.pb")
    assert find_baseline(str(tmp_path / "serving"), str(tmp_path / "new")) == whole


def test_an_unblessed_model_stays(push, tmp_path):
    assert not push(tmp_path / "serving", blessed=False)
    assert not (tmp_path / "serving").exists()


def test_a_failed_push_leaves_no_version(push, tmp_path, monkeypatch):
    create, served = storage.create, []

    def fail_on_the_graph(uri):
        if uri.endswith("saved_model.pb"):
            served.extend(storage.list_files(tmp_path / "serving"))
            raise OSError("no space left")
        return create(uri)

    monkeypatch.setattr(storage, "create", fail_on_the_graph)
    with pytest.raises(ShardsmithError, match=r"Cannot push to .*serving \(no space left\)"):
        push(tmp_path / "serving")
    assert len(served) == len(FILES) - 1, "saved_model.pb must go last"
    assert not any(name[0].isdigit() for name in served), "a server must see no version yet"
    assert not list((tmp_path / "serving").iterdir())


def test_a_push_is_the_newest_version_even_if_the_clock_is_behind(push, tmp_path):
    storage.write_bytes(tmp_path / "serving/99999999999/saved_model.pb", b"")
    assert push(tmp_path / "serving").endswith("/100000000000")
