"""Clears up after runs that were killed, whose half-written outputs TFX would keep for ever."""

from __future__ import annotations

import shutil
from pathlib import Path

import ml_metadata as mlmd

from ...records.store.transaction import WORK


def clear_leftovers(store: mlmd.MetadataStore, root: Path, resumed_step: str | None = None) -> None:
    """Removes the outputs of unfinished executions under the pipeline's `root`.

    What `resumed_step` had staged moves to its next output folder, where a conversion of the same
    files goes on from it. No other run may be at work, and that step must be the next to run.
    """
    executions = store.get_executions()
    unfinished = {str(e.id) for e in executions if e.last_known_state != e.COMPLETE}
    # An output's folder is STEP/OUTPUT/ID, and ML Metadata numbers executions in order.
    next_id = str(max((execution.id for execution in executions), default=0) + 1)
    steps = [node.name.partition(".")[2] for node in store.get_contexts_by_type("node")]
    outputs = (path for step in steps for path in (root / step).glob("[!.]*/*"))
    for folder in [path for path in outputs if path.name in unfinished]:
        staged, following = folder / WORK, folder.with_name(next_id)
        if folder.parts[-3] == resumed_step and staged.exists() and not following.exists():
            following.mkdir()
            staged.rename(following / WORK)
        shutil.rmtree(folder)
