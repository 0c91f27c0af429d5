"""Adds a model to a serving folder, which holds one numbered folder for each version."""

from __future__ import annotations

import os
import tempfile

from ..components.serving.provenance import Provenance
from ..components.serving.versions import GRAPH_FILE, served_as, versions
from ..records.store import storage


def publish(
    model_dir: str, serving_dir: str, version: int, provenance: Provenance | None = None
) -> str:
    """Copies a SavedModel in as the newest version, numbered `version` or above. Returns where.

    A server that watches the folder never sees half a model, and a failure leaves nothing. A model
    that is the newest version already stays that version, unless it has gained a file.
    A `provenance` replaces its own.
    """
    served = served_as(serving_dir, model_dir)
    if served and set(storage.list_files(model_dir)) <= set(storage.list_files(served)):
        return served
    for newest in versions(serving_dir)[:1]:
        version = max(version, int(newest.rpartition("/")[2]) + 1)
    target = storage.join(serving_dir, str(version))
    if not storage.is_local(serving_dir):
        _copy(model_dir, target, provenance)
        return target
    parent = storage.absolute(serving_dir)
    os.makedirs(parent, exist_ok=True)
    # A server takes only numbered folders for versions.
    with tempfile.TemporaryDirectory(prefix=".pushing-", dir=parent) as hidden:
        _copy(model_dir, storage.join(hidden, "model"), provenance)
        os.rename(storage.join(hidden, "model"), storage.absolute(target))
    return target


def _copy(model_dir: str, target: str, provenance: Provenance | None) -> None:
    try:
        for name in set(storage.list_files(model_dir)) - {GRAPH_FILE}:
            storage.copy(storage.join(model_dir, name), storage.join(target, name))
        if provenance:
            provenance.save(target)
        # In a bucket a server loads a version as soon as it sees the graph, so that goes last.
        storage.copy(storage.join(model_dir, GRAPH_FILE), storage.join(target, GRAPH_FILE))
    except BaseException:
        storage.remove_tree(target)
        raise
