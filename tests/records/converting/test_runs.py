"""Kills, a full disk, two writers, other runners and buckets all give the same records."""

import os
import resource
import signal
import subprocess
import sys
import time

import pytest
from apache_beam.runners.portability import local_job_service

from shardsmith import records
from shardsmith.records import ShardsmithError
from shardsmith.records.converting import from_source, worker
from shardsmith.records.store import storage

from ..sources.helpers import checksums, find, make, photo, stored, stripes
from ..sources.tables.helpers import cells, write_parquet

SHARD_BYTES = 4000

# Converts, but stands still once it has finished three shards and is inside the fourth.
STALLING = f"""
import pathlib, sys, time
from shardsmith.records.converting import worker
from shardsmith.records import convert
write, started = worker.write_shard, []

def stalling(uri, records, compression):
    def some():
        yield next(records)
        pathlib.Path(sys.argv[3]).touch()
        time.sleep(600)
    started.append(uri)
    return write(uri, records if len(started) < 4 else some(), compression)

worker.write_shard = stalling
convert(sys.argv[1], sys.argv[2], shard_bytes={SHARD_BYTES}, overwrite=True)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = tmp_path_factory.mktemp("source")
    make(root, [f"images/[{index}].jpg" for index in range(24)])
    return make(root, {f"masks/[{index}].png": stripes(0, 255) for index in range(24)})


@pytest.fixture(scope="module")
def expected(source, tmp_path_factory):
    return convert(source, tmp_path_factory.mktemp("expected"))


def convert(source, output, **options):
    return records.convert(source, output, shard_bytes=SHARD_BYTES, **options)


def test_shards_are_bounded_and_shuffled(source, tmp_path):
    manifest = convert(source, tmp_path)
    assert all(shard.size <= SHARD_BYTES for shard in manifest.splits["train"].shards)
    ids = [key for key, row in stored(tmp_path, manifest).items() if row["split"] == "train"]
    assert ids != sorted(ids)
    with pytest.raises(ShardsmithError, match="already exists"):
        convert(source, tmp_path)


def test_every_job_run_twice(source, expected, tmp_path, monkeypatch):
    def twice(conversion, examples, uri):
        worker.convert_shard(conversion, examples, uri)
        storage.remove(f"{uri}.json")  # as if the first worker had died before its receipt
        return worker.convert_shard(conversion, examples, uri)

    monkeypatch.setattr(from_source, "convert_shard", twice)
    assert convert(source, tmp_path) == expected


@pytest.mark.slow
def test_a_second_writer_is_refused_and_a_killed_one_is_resumed(
    source, expected, tmp_path, monkeypatch
):
    output, stalled = tmp_path / "out", tmp_path / "stalled"
    with subprocess.Popen([sys.executable, "-c", STALLING, source, output, stalled]) as process:
        try:
            while not stalled.exists():
                assert process.poll() is None
                time.sleep(0.1)
            with pytest.raises(ShardsmithError, match="another writer"):
                convert(source, output, overwrite=True)
        finally:
            process.send_signal(signal.SIGKILL)
    assert [path.name for path in output.iterdir() if not path.name.startswith(".")] == []
    with pytest.raises(ShardsmithError):
        records.read(output, split="train")

    written, write = [], worker.write_shard
    monkeypatch.setattr(worker, "write_shard", lambda *a: written.append(a) or write(*a))
    assert convert(source, output) == expected
    assert len(written) == len(checksums(expected)) - 3
    assert not list(output.glob(".*"))
    records.verify(output)


@pytest.mark.slow
def test_a_write_that_runs_out_of_room_keeps_the_old_dataset(source, expected, tmp_path):
    old = convert(source, tmp_path)
    code = (
        "import sys; from shardsmith import records; records.convert(*sys.argv[1:], overwrite=True)"
    )
    result = subprocess.run(
        [sys.executable, "-B", "-c", code, source, tmp_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode and "Make room" in result.stderr
    records.verify(tmp_path)
    assert len(stored(tmp_path, old)) == 24


@pytest.mark.slow
def test_several_processes(source, expected, tmp_path):
    flags = ["--direct_num_workers=2", "--direct_running_mode=multi_processing"]
    assert convert(source, tmp_path, beam_args=flags) == expected


@pytest.mark.slow
def test_portable_runner(source, expected, tmp_path):
    service = local_job_service.LocalJobServicer(str(tmp_path / "staging"))
    port = service.start_grpc_server()
    flags = ["--runner=PortableRunner", f"--job_endpoint=localhost:{port}"]
    try:
        manifest = convert(
            source, tmp_path / "out", beam_args=[*flags, "--environment_type=LOOPBACK"]
        )
    finally:
        service.stop()
    assert manifest == expected


@pytest.mark.slow
@pytest.mark.parametrize("fixture", ["s3_bucket", "gcs_bucket"])
def test_buckets_as_source_and_output(source, expected, request, fixture):
    bucket = request.getfixturevalue(fixture)
    for path in filter(os.path.isfile, source.rglob("*")):
        storage.write_bytes(f"{bucket}/span-7/{path.relative_to(source)}", path.read_bytes())
    storage.write_bytes(f"{bucket}/span-7/.hidden/1.jpg", b"")
    storage.write_bytes(f"{bucket}/span-7-old/images/1.jpg", b"")
    manifest = convert(bucket + "/span-{SPAN}", f"{bucket}/out")
    assert checksums(manifest) == checksums(expected) and manifest.notes["span"] == 7
    records.verify(f"{bucket}/out")

    before = find(f"{bucket}/span-7").fingerprint()
    assert find(f"{bucket}/span-7").fingerprint() == before
    storage.write_bytes(
        f"{bucket}/span-7/masks/[0].png", (source / "masks/[0].png").read_bytes()[::-1]
    )
    assert find(f"{bucket}/span-7").fingerprint() != before


@pytest.mark.slow
def test_parquet_in_a_bucket_is_downloaded_about_once(s3_bucket, tmp_path, monkeypatch):
    images = [photo(seed, (400, 400)) for seed in range(20)]
    write_parquet(tmp_path / "a", {"image": cells(images), "label": ["x", "y"] * 10})
    storage.write_bytes(f"{s3_bucket}/set/data/train.parquet", (tmp_path / "a").read_bytes())
    read_bytes, fetched = storage.read_bytes, []

    def counted(uri, *span):
        data = read_bytes(uri, *span)
        fetched.append(len(data) * str(uri).endswith(".parquet"))
        return data

    monkeypatch.setattr(storage, "read_bytes", counted)
    manifest = records.convert(f"{s3_bucket}/set", tmp_path / "out", eval_fraction=0)
    assert (manifest.classes, manifest.notes["read"]) == (("x", "y"), 20)
    assert 1 <= sum(fetched) / (tmp_path / "a").stat().st_size < 1.2


def test_a_resumed_run_reads_again_what_it_could_not(source, expected, tmp_path, monkeypatch):
    def unreadable(*arguments):
        raise ShardsmithError("cannot be read (not found)")

    def killed(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(worker, "checked_pages", unreadable)
        patch.setattr(from_source, "enforce_policy", killed)
        convert(source, tmp_path, on_error="skip")
    assert convert(source, tmp_path, on_error="skip").splits == expected.splits
