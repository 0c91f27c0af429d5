"""A run's output folder: one run at a time, and nothing of anyone else's is replaced."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...records.errors import ShardsmithError, option
from ...records.store import locking, ownership, storage
from ..demo_data import CLASS_LIST, generate_demo_data
from ..settings import PIPELINE_NAME

ARTIFACTS, METADATA, SERVING, LOG = "pipeline", "metadata.sqlite", "serving_model", "run.log"
SUMMARY, REPORT, REPORTS = "summary.json", "report.html", "reports"
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded|File too large|disk is full")
# Earlier releases left no receipts. Beside our ML Metadata, a file with this in it is theirs.
_SIGNS = {SUMMARY: b'"anomalies"', REPORT: b"<title>Shardsmith run", LOG: b""}
# A run that failed before its first step left only a log, with its traceback.
_SIGNS_OF_FAILURE = {LOG: b'/cli/running.py", line'}


@contextlib.contextmanager
def holding_folder(output: str | os.PathLike[str], data: str | None, *also: str) -> Iterator[Path]:
    """Makes the folder for a run on `data`, and keeps other runs out of it.

    `also` names any further files that the caller will write there.

    Raises:
        ShardsmithError: if a run is at work there, or would replace what we did not write.
    """
    folder, remedy = Path(output).expanduser().resolve(), f"choose another {option('output')}."
    if "://" in str(output) or glob.has_magic(str(folder)):
        raise ShardsmithError(
            f"Cannot write to {output}: TFX needs a local folder whose path has no *, ? or [; "
            + remedy
        )
    if (
        data is not None
        and storage.is_local(data)
        and folder.is_relative_to(Path(storage.absolute(data)).resolve())
    ):
        raise ShardsmithError(
            f"The output {folder} lies inside the dataset, where the next run would read it as "
            f"data; {remedy}"
        )
    with _naming_a_full_disk(folder), contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locking.exclusive(str(folder)))
        except ShardsmithError:
            raise ShardsmithError(
                f"Another run is at work in {folder}. Wait for it, or {remedy}"
            ) from None
        _check(folder, [SUMMARY, REPORT, *also])
        yield folder


def demo_data_in(folder: Path) -> str:
    """The path of the generated street scenes in a run's folder."""
    data, classes = folder / "demo_data", folder / "demo_data/classes.txt"
    is_ours = classes.is_file() and classes.read_bytes() == CLASS_LIST
    ownership.claim_folder(data, chosen_by="output", is_ours=is_ours)
    return generate_demo_data(data)


def is_run(folder: Path) -> bool:
    """Whether the ready-made pipeline has run in a folder."""
    return PIPELINE_NAME in (_contexts_in(folder / METADATA) or ())


def keep_report(folder: Path) -> None:
    """Copies the report and summary into `reports/`, if they are the first of a run that pushed."""
    if (folder / SUMMARY).is_file() and (folder / REPORT).is_file():
        pushed = json.loads((folder / SUMMARY).read_bytes())["model"]
        for file in (folder / SUMMARY, folder / REPORT) if pushed else ():
            if not (kept := folder / REPORTS / f"{Path(pushed).name}{file.suffix}").exists():
                ownership.write({kept: file.read_bytes()})


def _check(folder: Path, files: list[str]) -> None:
    contexts = _contexts_in(folder / METADATA)
    is_ours = PIPELINE_NAME in (contexts or ())
    for name, sign in (_SIGNS if is_ours else _SIGNS_OF_FAILURE).items():
        ownership.adopt(folder / name, sign)
    if not is_ours and contexts != set():  # a run that was killed early leaves an empty store
        files.append(METADATA)
    # A push only adds to these folders, whoever made them.
    files += [name for name in (SERVING, REPORTS) if not (folder / name).is_dir()]
    ownership.check([folder / name for name in files], chosen_by="output")
    if (folder / ARTIFACTS).exists():
        ownership.claim_folder(folder / ARTIFACTS, chosen_by="output", is_ours=is_ours)


def _contexts_in(database: Path) -> set[str] | None:
    """The names of the contexts in an ML Metadata store, or None if there is no such store."""
    try:
        with contextlib.closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as store:
            return {name for (name,) in store.execute("SELECT name FROM Context")}
    except sqlite3.Error:
        return None


@contextlib.contextmanager
def _naming_a_full_disk(folder: Path) -> Iterator[None]:
    """TensorFlow, Beam and SQLite each report it with an error of their own, in the usual words."""
    try:
        yield
    except Exception as error:
        if found := _NO_ROOM.search(str(error)):
            raise ShardsmithError(
                f"Cannot write in {folder} or {tempfile.gettempdir()}: {found[0]}. Make room and "
                "run again; the steps that are finished come from the cache."
            ) from error
        raise
