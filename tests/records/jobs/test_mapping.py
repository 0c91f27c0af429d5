import errno
import os
import subprocess
import sys
from collections import Counter

import pytest

from shardsmith.records import errors
from shardsmith.records.errors import ShardsmithError, option
from shardsmith.records.jobs.mapping import map_shards
from shardsmith.records.jobs.runner import Runner, local_beam_args
from shardsmith.records.store import storage
from shardsmith.records.store.shards import write_shard
from shardsmith.records.store.transaction import Transaction


def invert(number):
    if not number:
        raise ShardsmithError(f"zero has no inverse; pass {option('on_error', 'skip')}")
    return [1 / number]


def test_a_runner_is_always_named():
    assert local_beam_args(["--x=1"]) == ["--x=1", "--runner=FnApiRunner"]
    assert local_beam_args(["--runner", "FlinkRunner"]) == ["--runner", "FlinkRunner"]


@pytest.mark.parametrize("runner", [Runner(), Runner(["--runner=FnApiRunner"])])
def test_jobs_return_in_order_and_errors_arrive_clean(tmp_path, runner):
    mapped = map_shards(invert, {"a": [4, 2], "b": [], "c": [1]}, runner, scratch=tmp_path)
    assert mapped.total() == [0.25, 0.5, 1]
    assert mapped.tallies == {"a": [0.25, 0.5], "b": [], "c": [1]}
    with pytest.raises(ShardsmithError, match=r"^zero has no inverse; pass on_error='skip'$"):
        map_shards(invert, {"a": [1, 0]}, runner, scratch=tmp_path)
    assert not list(tmp_path.iterdir())


def test_shards_are_staged_and_grouped_under_a_progress_bar(tmp_path, monkeypatch, capsys):
    def write(word, uri):
        return write_shard(uri, [word.encode()] * len(word)) if word else None, Counter(word)

    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    jobs = {"train": ["aab", "", "b"], "test": [""]}
    with Transaction(tmp_path) as into:
        mapped = map_shards(write, jobs, Runner(), tally=Counter, into=into, progress="Spelling")
        manifest = into.commit({}, mapped.shards)
    assert list(manifest.splits) == ["train"]
    assert [shard.records for shard in manifest.splits["train"].shards] == [3, 1]
    assert mapped.tallies == {"train": {"a": 2, "b": 2}, "test": {}}
    assert "Spelling" in capsys.readouterr().err


def test_workers_spell_options_as_the_caller_does():
    def pipeline_of_another_process():
        errors._as_flags = False
        return Runner().pipeline()

    with errors.spelling_flags(), pytest.raises(ShardsmithError, match="--on-error skip"):
        map_shards(invert, {"a": [0]}, Runner(make_pipeline=pipeline_of_another_process))
    assert not errors.spells_flags()


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT, errno.EFBIG])
@pytest.mark.parametrize("full_from", ["job-1", "result-0", "journal.json"])
def test_a_full_disk_is_one_clear_error(tmp_path, monkeypatch, code, full_from):
    write_bytes, written = storage.write_bytes, set()

    def fill_up(uri, data):
        written.add(os.path.basename(uri))
        if full_from in written:
            raise OSError(code, os.strerror(code))
        write_bytes(uri, data)

    monkeypatch.setattr(storage, "write_bytes", fill_up)
    with pytest.raises(ShardsmithError, match="Make room"), Transaction(tmp_path / "out") as into:
        map_shards(invert, {"a": [1, 2]}, Runner(), scratch=into.staging)
        into.commit({}, {})
    assert not list(tmp_path.iterdir())


def test_a_worker_that_joined_later_and_sees_no_jobs_is_one_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(Runner, "each", lambda *arguments: None)
    with pytest.raises(ShardsmithError, match=f"A worker cannot see {tmp_path}"):
        map_shards(invert, {"a": [1]}, Runner(), scratch=tmp_path)


def test_importing_does_not_load_beam():
    code = "import sys, shardsmith.records.jobs.mapping; assert 'apache_beam' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
