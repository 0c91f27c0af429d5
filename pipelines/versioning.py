"""`versions` and `rollback`: what a serving folder holds, and a way back, without TensorFlow."""

from __future__ import annotations

import contextlib
import json
import time
from typing import Any

from ..components.serving import versions as serving
from ..components.serving.provenance import Provenance
from ..components.training.log import TrainingLog
from ..records.errors import ShardsmithError
from ..records.store import locking, storage
from .local.folder import REPORTS, SERVING, SUMMARY
from .publishing import publish

_LISTED = {"metrics", "intervals", "test_metrics", "data", "spans", "splits", "options", "restores"}


def versions(run: storage.Uri) -> list[dict[str, Any]]:
    """The pushed models of a run's folder, or of a folder of versions, oldest first.

    Each has its `version`, its `folder`, whether it is `serving` or `withdrawn`, its `metrics`,
    `data`, `spans`, `options` and `training`, the version that it `restores`, and its `report`.
    What an earlier release did not record is None or empty.

    Raises:
        ShardsmithError: if there is no version.
    """
    serving_dir, folders = _find(run)
    withdrawn, rows = serving.withdrawn(serving_dir), []
    for number, folder in folders.items():
        known, log = _provenance(serving_dir, folder), TrainingLog.find(folder)
        report = storage.join(_parent(serving_dir), REPORTS, f"{known.restores or number}.html")
        rows.append(
            {
                "version": number,
                "serving": number == max(folders),
                "withdrawn": serving.fingerprint(folder) in withdrawn,
                **known.model_dump(mode="json", include=_LISTED),
                "training": log and log.model_dump(mode="json", exclude={"curve", "reasons"}),
                "folder": folder,
                "report": report if storage.is_file(report) else None,
            }
        )
    return rows


def rollback(run: storage.Uri, version: int | str | None = None) -> dict[str, Any]:
    """Serves an earlier model again, as a new and highest version. Returns its row of `versions`.

    Without `version`, that is the newest one that is neither served nor withdrawn. The models after
    it are withdrawn: they stay, but no run pushes one of the same data and options.

    Raises:
        ShardsmithError: if there is no such version, or a run is at work in the folder.
    """
    serving_dir = _find(run)[0]
    is_run = storage.is_local(serving_dir) and serving_dir.endswith(f"/{SERVING}")
    with locking.exclusive(_parent(serving_dir)) if is_run else contextlib.nullcontext():
        folders, withdrawn = _find(run)[1], serving.withdrawn(serving_dir)
        chosen = _chosen(folders, version, withdrawn)
        for number in (number for number in folders if number > chosen):
            withdrawn |= _marks(folders[number])
        known = _provenance(serving_dir, folders[chosen])
        changes = {
            "restores": known.restores or chosen,
            "withdrawn": sorted(withdrawn - _marks(folders[chosen])),
        }
        publish(folders[chosen], serving_dir, int(time.time()), known.model_copy(update=changes))
    return versions(run)[-1]


def _find(run: storage.Uri) -> tuple[str, dict[int, str]]:
    """The serving folder, and its whole versions by number, oldest first."""
    for place in (storage.join(storage.absolute(run), SERVING), storage.absolute(run)):
        if whole := list(filter(serving.is_whole, serving.versions(place))):
            return place, {int(folder.rpartition("/")[2]): folder for folder in whole[::-1]}
    raise ShardsmithError(
        f"{run} holds no pushed model. Give a run's output, or the folder that it pushes to."
    )


def _chosen(folders: dict[int, str], version: int | str | None, withdrawn: set[str]) -> int:
    *earlier, served = folders
    own = serving.fingerprint(folders[served])
    if version is None:
        others = withdrawn | {own or ""}
        if fit := [n for n in earlier if serving.fingerprint(folders[n]) not in others]:
            return fit[-1]
        remedy = " that is not withdrawn. Name the version that you mean" if earlier else ""
        raise ShardsmithError(f"Before {served} there is no other model{remedy}.")
    if not str(version).isdecimal() or (chosen := int(version)) not in folders:
        raise ShardsmithError(f"There is no version {version}; the latest are {[*folders][-5:]}.")
    if chosen == served or (own and serving.fingerprint(folders[chosen]) == own):
        raise ShardsmithError(f"The model of {chosen} is served already. Name an earlier version.")
    return chosen


def _marks(folder: str) -> set[str]:
    known = Provenance.find(folder)
    return set(filter(None, [serving.fingerprint(folder), known.inputs if known else None]))


def _provenance(serving_dir: str, folder: str) -> Provenance:
    """Of an earlier release's version, only a summary of its run may know the scores."""
    if known := Provenance.find(folder):
        return known
    number = folder.rpartition("/")[2]
    for name in (f"{REPORTS}/{number}.json", SUMMARY):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            summary = json.loads(storage.read_bytes(storage.join(_parent(serving_dir), name)))
            if str(summary["model"]).rpartition("/")[2] == number:
                return Provenance(metrics=summary["metrics"], splits=summary["splits"])
    return Provenance()


def _parent(uri: str) -> str:
    return uri.rpartition("/")[0]
