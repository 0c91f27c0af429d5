"""`clean`: removes the artifacts of a run's folder that nothing needs any more."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ...components.serving.lineage import artifact_behind
from ...components.serving.versions import is_whole, versions
from ...records.errors import ShardsmithError
from ...records.store import locking, storage
from ...records.store.manifest import SPAN_STORE, SPANS, Manifest
from ..settings import MEMO
from .folder import ARTIFACTS, METADATA, SERVING, is_run

# ML Metadata itself is not in the base install. Each row is an artifact, a run that used or made
# it, and whether that run's last step did.
_USES = """
    SELECT Artifact.uri, run.id, Artifact.uri LIKE '%/Pusher/pushed_model/%' FROM Artifact
    JOIN Event ON Event.artifact_id = Artifact.id
    JOIN Association ON Association.execution_id = Event.execution_id
    JOIN Context AS run ON run.id = Association.context_id
    JOIN Type ON Type.id = run.type_id AND Type.name = 'pipeline_run'
"""
_SOURCES = "SELECT DISTINCT string_value FROM ExecutionProperty WHERE name = 'input_base'"


def clean(run: str | os.PathLike[str]) -> int:
    """Removes the artifacts that neither the last run nor the served version needs.

    What was kept of each image goes too. No pushed model and no report is removed.
    Returns how many bytes that freed.

    Raises:
        ShardsmithError: if `run` is no run's folder, or a run is at work there.
    """
    folder = Path(run).expanduser().resolve()
    if not is_run(folder):
        raise ShardsmithError(f"{run} is not the output of `shardsmith run` on this machine.")
    root, trash = folder / ARTIFACTS, folder / ARTIFACTS / ".removing"
    with locking.exclusive(str(folder)):
        before = _size(root)
        storage.remove_tree(trash)
        storage.remove_tree(root / MEMO)
        for path in _unneeded(folder):
            # The cache would take a folder that is half removed for a whole one.
            path.rename(trash)
            trash.unlink() if trash.is_symlink() else storage.remove_tree(trash)
        return before - _size(root)


def _unneeded(folder: Path) -> Iterator[Path]:
    root = folder / ARTIFACTS
    with contextlib.closing(sqlite3.connect(folder / METADATA)) as store:
        # The folder may have moved since. An artifact's is STEP/OUTPUT/ID.
        uses = [
            (root.joinpath(*Path(uri).parts[-3:]), run, last)
            for uri, run, last in store.execute(_USES)
        ]
        sources = [f"{uri}/" for (uri,) in store.execute(_SOURCES)]
    # A run that failed left the summary of the one before it, and goes on from the cache.
    finished = max((run for _, run, is_last_step in uses if is_last_step), default=0)
    needed: set[Path | None] = {path for path, run, _ in uses if run >= finished}
    # A user may have given an artifact as the data of a run.
    needed |= {
        path for path, *_ in uses for uri in sources if f"/{path.relative_to(folder)}/" in uri
    }
    models = list(filter(is_whole, versions(str(folder / SERVING))))
    # A model of release 0.1 has its class names there, and `evaluate` looks for what was learnt.
    needed |= {artifact_behind(model, "transform_graph") for model in models}
    needed |= {artifact_behind(model, "transform_graph", "examples") for model in models[:1]}
    made = {
        path
        for path, *_ in uses
        if path.is_dir() and path.parent.resolve().is_relative_to(root.resolve())
    }
    yield from sorted(made - needed)
    manifests = filter(
        None, (Manifest.find(p) for p in made & needed if p and p.parent.name == "examples")
    )
    spans = {name for manifest in manifests for name in manifest.notes.get(SPANS, {}).values()}
    yield from [path for path in root.glob(f"*/{SPAN_STORE}/*") if path.name not in spans]


def _size(root: Path) -> int:
    found = (os.lstat(Path(top, name)) for top, _, names in os.walk(root) for name in names)
    return sum({each.st_ino: each.st_size for each in found}.values())
