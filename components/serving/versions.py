"""Finds SavedModels among the numbered folders that a server watches. It needs no TensorFlow."""

import xxhash

from ...records.store import storage
from .provenance import Provenance

GRAPH_FILE, _FINGERPRINT = "saved_model.pb", "fingerprint.pb"


def versions(serving_dir: str) -> list[str]:
    """The folders of the versions in a folder or bucket, newest first."""
    numbers = sorted(filter(str.isdecimal, storage.list_folder(serving_dir)), key=int, reverse=True)
    return [storage.join(serving_dir, number) for number in numbers]


def is_whole(folder: str) -> bool:
    """Whether a SavedModel is there. A push to a bucket that was killed lacks the graph."""
    return storage.is_file(storage.join(folder, GRAPH_FILE))


def newest_model(path: storage.Uri) -> str | None:
    """The SavedModel at `path`, or the newest of a run, of a folder of versions or of a Trainer."""
    uri = storage.absolute(path).removesuffix(f"/{GRAPH_FILE}")
    if is_whole(uri):
        return uri
    of_run = versions(storage.join(uri, "serving_model"))
    places = [*of_run, *versions(uri), storage.join(uri, "Format-Serving")]
    return next(filter(is_whole, places), None)


def fingerprint(model_dir: str) -> str | None:
    """What tells a SavedModel and its copies from all others, or None if it has no such mark."""
    path = storage.join(model_dir, _FINGERPRINT)
    return storage.read_bytes(path).hex() if storage.exists(path) else None


def content_digest(model_dir: str) -> str:
    """Changes with a SavedModel's graph or its weights, whose checksums are in their index."""
    paths = (storage.join(model_dir, name) for name in (GRAPH_FILE, "variables/variables.index"))
    return xxhash.xxh3_128_hexdigest(
        b"".join(map(storage.read_bytes, filter(storage.exists, paths)))
    )


def withdrawn(serving_dir: str) -> set[str]:
    """The fingerprints and `Provenance.inputs` of the models that rollbacks have withdrawn."""
    found = filter(None, map(Provenance.find, filter(is_whole, versions(serving_dir))))
    return next((set(each.withdrawn) for each in found if each.restores is not None), set())


def find_baseline(serving_dir: str, model_dir: str) -> str | None:
    """The newest version that is neither withdrawn, nor the model in `model_dir` itself."""
    others = {fingerprint(model_dir), *withdrawn(serving_dir)} - {None}
    whole = filter(is_whole, versions(serving_dir))
    return next((folder for folder in whole if fingerprint(folder) not in others), None)


def served_as(serving_dir: str, model_dir: str) -> str | None:
    """The newest version, if that is a whole copy of the model in `model_dir`."""
    own, newest = fingerprint(model_dir), versions(serving_dir)[:1]
    return next((v for v in newest if own and fingerprint(v) == own and is_whole(v)), None)
