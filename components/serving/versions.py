"""Finds SavedModels among the numbered folders that a server watches. It needs no TensorFlow."""

from ...records.store import storage

GRAPH_FILE = "saved_model.pb"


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
