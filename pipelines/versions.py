"""A serving folder, which holds one numbered folder for each pushed model."""

from __future__ import annotations

import os
import shutil
import tempfile

from ..components.serving.versions import GRAPH_FILE, is_whole, versions
from ..records.store import storage

_FINGERPRINT = "fingerprint.pb"


def fingerprint(model_dir: str) -> str | None:
    """What tells a SavedModel and its copies from all others, or None if it has no such mark."""
    path = storage.join(model_dir, _FINGERPRINT)
    return storage.read_bytes(path).hex() if storage.exists(path) else None


def find_baseline(serving_dir: str, model_dir: str) -> str | None:
    """The newest version that is not the model in `model_dir`, which a repeated run has pushed."""
    own = fingerprint(model_dir)
    whole = filter(is_whole, versions(serving_dir))
    return next((folder for folder in whole if not own or fingerprint(folder) != own), None)


def publish(model_dir: str, serving_dir: str, version: int) -> str:
    """Copies a SavedModel in as the newest version, numbered `version` or above. Returns where.

    A server that watches the folder never sees half a model, and a failure leaves nothing. A model
    that is the newest version already stays that version.
    """
    for newest in versions(serving_dir)[:1]:
        if _is_whole_copy(newest, model_dir):
            return newest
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


def _is_whole_copy(folder: str, model_dir: str) -> bool:
    own = fingerprint(model_dir)
    return bool(own) and fingerprint(folder) == own and is_whole(folder)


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
