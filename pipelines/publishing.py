"""Adds a model to a serving folder, which holds one numbered folder for each version."""

from __future__ import annotations

import os
import shutil
import tempfile

from ..components.serving.versions import GRAPH_FILE, served_as, versions
from ..records.store import storage


def publish(model_dir: str, serving_dir: str, version: int) -> str:
    """Copies a SavedModel in as the newest version, numbered `version` or above. Returns where.

    A server that watches the folder never sees half a model, and a failure leaves nothing. A model
    that is the newest version already stays that version.
    """
    if served := served_as(serving_dir, model_dir):
        return served
    for newest in versions(serving_dir)[:1]:
        version = max(version, int(newest.rpartition("/")[2]) + 1)
    target = storage.join(serving_dir, str(version))
    if not storage.is_local(serving_dir):
        _copy(model_dir, target)
        return target
    parent = storage.absolute(serving_dir)
    os.makedirs(parent, exist_ok=True)
    # A server takes only numbered folders for versions.
    with tempfile.TemporaryDirectory(prefix=".pushing-", dir=parent) as hidden:
        _copy(model_dir, storage.join(hidden, "model"))
        os.rename(storage.join(hidden, "model"), storage.absolute(target))
    return target


def _copy(model_dir: str, target: str) -> None:
    # In a bucket a server loads a version as soon as it sees the graph, so that goes last.
    names = sorted(storage.list_files(model_dir), key=lambda name: name == GRAPH_FILE)
    try:
        for name in names:
            with (
                storage.open_file(storage.join(model_dir, name)) as original,
                storage.create(storage.join(target, name)) as copy,
            ):
                shutil.copyfileobj(original, copy)
    except BaseException:
        storage.remove_tree(target)
        raise
