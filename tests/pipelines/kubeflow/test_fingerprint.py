"""The step that tells the cluster's cache what has changed, in this process."""

import errno
import importlib.metadata
import os
import shutil

import pytest

from shardsmith.pipelines.kubeflow import fingerprint


@pytest.fixture
def take(tmp_path, monkeypatch):
    (tmp_path / "app").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "app"))
    # Only the packages in this folder count, since reading all of them takes a while.
    distributions = importlib.metadata.distributions
    monkeypatch.setattr(
        "importlib.metadata.distributions", lambda: distributions(path=[str(tmp_path / "site")])
    )

    def run(data, *flags):
        files = [f"--{name}={tmp_path}/outputs/{name}" for name in ("fingerprint", "started")]
        given = [f"--input_base={data}", "--options={}", *flags]
        monkeypatch.setattr("sys.argv", ["step", *given, *files])
        fingerprint.main()
        return (tmp_path / "outputs/fingerprint").read_text()

    return run


@pytest.mark.parametrize(
    "changed", ["data/classes.txt", "app/models/own.py", "site/own-1.dist-info/RECORD"]
)
def test_it_changes_with_the_data_and_with_the_images_code(take, streets, tmp_path, changed):
    data = shutil.copytree(streets, tmp_path / "data")
    (tmp_path / changed).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / changed).write_text("sky\nroad\ncar\n")
    first = take(data)
    (tmp_path / "app/notes.txt").write_text("no code")
    assert take(data) == first
    (tmp_path / changed).write_text("sky\nroad\nbus\n")
    assert take(data) != first


def test_it_changes_with_the_pipeline_root(take, streets):
    assert take(streets, "--root=s3://old/root") != take(streets, "--root=s3://new/root")


def test_code_that_cannot_be_listed_is_not_taken_for_none(take, streets, tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if path == str(tmp_path / "app"):
            raise OSError(errno.EIO, "Input/output error", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(SystemExit, match=r"Input/output error.*app"):
        take(streets)


def test_missing_data_is_explained_without_a_traceback(take, tmp_path):
    with pytest.raises(SystemExit, match=r"Error: .*nothing"):
        take(tmp_path / "nothing")
    assert not (tmp_path / "outputs").exists()
