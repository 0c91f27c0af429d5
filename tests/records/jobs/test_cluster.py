"""Conversion on a real Dask scheduler, with workers in processes of their own."""

import distributed
import nbclient
import nbformat
import pytest

from shardsmith import records
from shardsmith.records import ShardsmithError
from shardsmith.records.jobs import cluster
from shardsmith.records.jobs.cluster import split_beam_args
from shardsmith.records.jobs.mapping import map_shards
from shardsmith.records.jobs.runner import Runner
from shardsmith.records.store import storage

from ...engines import dask_scheduler, free_ports
from ..sources.helpers import checksums, make, stripes, with_masks

# The first worker to reach a shard's second block of records dies there, as by `kill -9`.
DYING = """
import os, signal
from shardsmith.records.store import shards

def dying(records, chunks=shards.chunks):
    for chunk in chunks(records):
        yield chunk
        try:
            os.mkdir(os.environ["DEATH"])
        except FileExistsError:
            continue
        os.kill(os.getpid(), signal.SIGKILL)
shards.chunks = dying
"""


def test_flags_for_dask_are_kept_from_what_it_cannot_run():
    given = ["--runner", "a.DaskRunner", "--dask_client_address", "tcp://h:1", "--job_name=x"]
    for_dask = ["--runner=a.DaskRunner", "--dask_client_address=tcp://h:1"]
    assert split_beam_args(given) == (for_dask, ["--job_name=x"])
    with pytest.raises(ShardsmithError, match="tcp://HOST:PORT"):
        Runner(cluster="somewhere")
    with pytest.raises(ShardsmithError, match="exclude each other"):
        Runner(["--runner=FlinkRunner"], cluster="tcp://127.0.0.1:1")


@pytest.fixture
def dask(tmp_path):
    (tmp_path / "cluster").mkdir()
    with dask_scheduler(tmp_path / "cluster") as scheduler:
        yield scheduler


@pytest.mark.slow
def test_from_s3_to_s3_with_a_worker_killed_in_mid_shard(
    dask, root, s3_bucket, tmp_path, monkeypatch
):
    with_masks(root, [stripes(0, 255)] * 24)
    for path in storage.list_files(root):
        storage.write_bytes(f"{s3_bucket}/set/{path}", (root / path).read_bytes())
    make(tmp_path, {"dying.py": DYING})
    hook = {"DASK_DISTRIBUTED__WORKER__PRELOAD": f"['{tmp_path}/dying.py']"}
    workers = [dask.add_worker(name, DEATH=str(tmp_path / "death"), **hook) for name in "ab"]

    options, check_workers, checks = {"shard_bytes": 4000}, cluster.Cluster._check_workers, []
    monkeypatch.setattr(
        cluster.Cluster, "_check_workers", lambda *given: checks.append(check_workers(*given))
    )
    found = records.convert(f"{s3_bucket}/set", f"{s3_bucket}/out", cluster=dask.address, **options)
    assert sorted(worker.poll() or 0 for worker in workers) == [-9, 0] and len(checks) == 1
    assert checksums(found) == checksums(records.convert(root, tmp_path / "local", **options))
    assert storage.list_files(f"{s3_bucket}/out") == storage.list_files(tmp_path / "local")
    records.verify(f"{s3_bucket}/out")


@pytest.mark.slow
def test_a_cluster_that_cannot_do_the_work_is_refused(dask, root, tmp_path, monkeypatch):
    def refusal(address=dask.address):
        with pytest.raises(ShardsmithError) as caught:
            records.convert(source, tmp_path / "out", cluster=address)
        assert not (tmp_path / "out").exists()
        return str(caught.value)

    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 3)
    monkeypatch.setattr(cluster, "_WORKER_SECONDS", 0.1)
    monkeypatch.chdir(make(root, ["photos/1.jpg"]))
    source = "/proc/self/cwd/photos"  # another place in each process, as on another machine
    assert "No Dask scheduler answers" in refusal(f"tcp://127.0.0.1:{free_ports(1)[0]}")
    assert "has no workers" in refusal()
    dask.add_worker("sound")
    assert f"cannot see {source}" in refusal()
    make(tmp_path, {"old/shardsmith-0.1.0.dist-info/METADATA": "Name: shardsmith\nVersion: 0.1.0"})
    dask.add_worker("older", PYTHONPATH=tmp_path / "old")
    assert "has Shardsmith 0.1.0, and this machine has" in refusal()


@pytest.mark.slow
def test_a_worker_without_ones_module_or_with_an_earlier_one_is_refused(
    dask, tmp_path, monkeypatch
):
    def check():
        Runner(cluster=dask.address).check(functions=["own_code.change", None])

    make(tmp_path, {"code/own_code.py": "def change(image): return image"})
    monkeypatch.syspath_prepend(tmp_path / "code")
    (tmp_path / "theirs").mkdir()
    dask.add_worker("only", PYTHONPATH=tmp_path / "theirs")
    with pytest.raises(ShardsmithError, match="has no module 'own_code'"):
        check()
    make(tmp_path, {"theirs/own_code.py": "def change(image): return image"})
    check()
    with distributed.Client(dask.address) as client:
        client.run(exec, "import own_code")
    make(tmp_path, dict.fromkeys(["code/own_code.py", "theirs/own_code.py"], "change = abs"))
    with pytest.raises(ShardsmithError, match="has another version of the module 'own_code'"):
        check()


@pytest.mark.slow
def test_a_worker_that_may_only_read_is_not_taken_for_a_lost_scheduler(dask, seaweedfs, s3_bucket):
    dask.add_worker("reader", **seaweedfs.environment("reader"))
    with pytest.raises(ShardsmithError, match=f"^On a worker: Cannot use {s3_bucket}/.* Denied"):
        map_shards(list, {"all": ["job"]}, Runner(cluster=dask.address), scratch=s3_bucket)


@pytest.mark.slow
def test_a_notebook_can_use_a_cluster(dask, root, tmp_path):
    dask.add_worker("only")
    given = f"{str(make(root, ['a/1.jpg', 'b/2.jpg']))!r}, 'out', cluster={dask.address!r}"
    cell = nbformat.v4.new_code_cell(f"from shardsmith import records; records.convert({given})")
    nbclient.execute(nbformat.v4.new_notebook(cells=[cell]), cwd=tmp_path, timeout=300)
    assert sum(records.verify(tmp_path / "out").values()) == 2
