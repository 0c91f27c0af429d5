import os

import pytest

from shardsmith.records.jobs import threads


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_threads_follow_the_containers_quota(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert threads.usable_cores() == cores
    monkeypatch.setattr(os, "environ", {"TF_NUM_INTEROP_THREADS": "own"})
    threads.follow_cpu_quota()
    assert os.environ.pop("TF_NUM_INTEROP_THREADS") == "own"
    assert os.environ == ({"TF_NUM_INTRAOP_THREADS": str(cores)} if cores < 64 else {})
