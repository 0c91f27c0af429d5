"""A storage that fails to answer is never taken to be empty."""

import errno
import itertools
import os

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from shardsmith import records
from shardsmith.records.sources.files.spans import find_spans
from shardsmith.records.store import globbing, storage
from shardsmith.records.store.manifest import Manifest

from ..helpers import column, numbers


class Unsteady(MemoryFileSystem):
    """Fails the questions for which `fails(path)` is true."""

    protocol = "unsteady"
    fails = staticmethod(lambda path: False)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("unsteady://"))

    def _answer(self, method, path, *arguments, **options):
        if self.fails(path):
            raise OSError(errno.EBUSY, "Slow down")
        return getattr(super(), method)(path, *arguments, **options)

    def info(self, path, **options):
        return self._answer("info", path, **options)

    def ls(self, path, detail=True, **options):
        return self._answer("ls", path, detail, **options)


@pytest.fixture
def fail(monkeypatch):
    fsspec.register_implementation("unsteady", Unsteady, clobber=True)
    monkeypatch.setattr(Unsteady, "store", {})
    monkeypatch.setattr(Unsteady, "pseudo_dirs", [""])
    return lambda when: monkeypatch.setattr(Unsteady, "fails", staticmethod(when))


def test_whichever_question_of_a_write_fails_no_split_is_lost(fail):
    for moment in itertools.count():
        out, asked = f"unsteady:///{moment}", itertools.count()
        fail(lambda path: False)
        records.write(numbers(1), out, split="eval")
        fail(lambda path, asked=asked, moment=moment: next(asked) == moment)
        try:
            outcomes = [[0, 1]] if records.write(numbers(2), out) else []
        except OSError:
            outcomes = [[0, 1], None]
        fail(lambda path: False)
        found = {split: column(records.open(out, split), "n") for split in records.verify(out)}
        assert found["eval"] == [0]
        assert found.get("train") in outcomes
        if next(asked) <= moment:
            break
    assert moment > 10


def test_a_folder_that_cannot_be_listed_is_not_passed_over(fail):
    for span in (1, 2):
        storage.write_bytes(f"unsteady:///data/{span}/v1/a.tfrecord", b"")
    questions = [
        lambda: storage.list_files("unsteady:///data"),
        lambda: find_spans("unsteady:///data/{SPAN}/v{VERSION}"),
        lambda: globbing.glob("unsteady:///data/*/*/*.tfrecord"),
        lambda: globbing.glob("unsteady:///data/**/*.tfrecord"),
    ]
    assert [len(ask()) for ask in questions] == [2] * 4
    fail(lambda path: path.rstrip("/") == "/data/2")
    for ask in questions:
        with pytest.raises(OSError, match="Slow down"):
            ask()


@pytest.mark.parametrize(
    ("bucket", "call"), [("s3_bucket", "_call_s3"), ("gcs_bucket", "_call")], ids=["s3", "gcs"]
)
@pytest.mark.parametrize(
    "error", [OSError(errno.EBUSY, "Busy"), FileNotFoundError(errno.ENOENT, "Gone", "token.json")]
)
def test_a_bucket_that_fails_is_not_empty(bucket, call, error, request, monkeypatch):
    out = f"{request.getfixturevalue(bucket)}/out"
    records.write(numbers(1), out)
    assert storage.list_folder(out)[-3:] == ["Split-train", "manifest.json", "offsets"]
    assert [storage.is_folder(out), storage.is_file(out)] == [True, False]
    assert not storage.exists(f"{out}x") and not storage.list_folder(f"{out}/manifest.json")

    async def refuse(*arguments, **options):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(type(storage.locate(out)[0]), call, refuse)
        for ask in (storage.exists, storage.is_file, storage.list_folder, Manifest.find):
            with pytest.raises(OSError, match=f"Cannot use {out}.*{error.strerror}"):
                ask(out)


@pytest.mark.parametrize(
    ("call", "ask"),
    [("stat", storage.exists), ("stat", Manifest.find), ("scandir", storage.list_files)],
)
def test_a_disk_that_fails_is_not_empty(tmp_path, monkeypatch, call, ask):
    def refuse(path):
        raise OSError(errno.ESTALE, "Stale file handle", path)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="Stale"):
        patch.setattr(os, call, refuse)
        ask(tmp_path)


def test_paths_that_no_file_can_have_are_absent(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    for name in ("none", "file/below", "loop", "x" * 300, "a\0b"):
        assert not storage.exists(f"{tmp_path}/{name}")


def test_a_glob_takes_the_names_that_it_finds_as_they_are(tmp_path):
    for name in ("a[1]/b/x.txt", "a[1]/x.txt", "a1/x.bin", "b/x.txt"):
        storage.write_bytes(tmp_path / name, b"")
    for pattern, names in {
        "a*/x.txt": ["a[1]/x.txt"],
        "a*/**/*.txt": ["a[1]/b/x.txt", "a[1]/x.txt"],
        "a[1]": ["a1"],
        "a[[]1]/?": ["a[1]/b"],
    }.items():
        assert globbing.glob(tmp_path / pattern) == [f"{tmp_path}/{name}" for name in names]
