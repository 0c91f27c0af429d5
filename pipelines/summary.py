"""Turns a finished run's artifacts into `summary.json` and `report.html`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from tensorflow_metadata.proto.v0 import anomalies_pb2
from tfx.utils import path_utils

from ..components.judging.verdict import Verdict
from ..components.serving.skew import read_skew_report
from ..components.training.log import TrainingLog
from ..components.transform.preprocessing import Preprocessing
from ..records.store import ownership, storage
from ..records.store.manifest import Manifest
from .choices import of_training, of_transform
from .local.folder import REPORT, SUMMARY
from .report.page import report_page

Outputs = Mapping[str, Mapping[str, str]]
"""The URI of each artifact, by the name of its step and then of the output."""

_ARTIFACTS = ("examples", "transformed_examples", "transform_graph", "model")
SUMMARISED = (*_ARTIFACTS, "anomalies", "blessing", "pushed_model")
"""The outputs that a summary is made from."""


def write_summary(
    outputs: Outputs,
    pushed_to: str | None,
    steps: dict[str, Any],
    folder: storage.Uri,
    originals: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Writes `summary.json` and `report.html` in `folder`, and returns the summary.

    `pushed_to` is the version that Pusher made, if any, and `steps` has the `seconds` of each step
    and whether it was `cached`. Where `outputs` are passing copies, `originals` has the URI of each
    one's original, which the summary then names.
    """
    uris = {key: uri for step in outputs.values() for key, uri in step.items()}
    uris["model"] = path_utils.serving_model_path(uris["model"])
    manifest, verdict = Manifest.load(uris["examples"]), Verdict.load(outputs["Judge"]["blessing"])
    preprocessing, log = (
        Preprocessing.load(uris["transform_graph"]),
        TrainingLog.find(uris["model"]),
    )
    summary = {
        "model": pushed_to,
        "pushed": pushed_to is not None,
        "reason": " ".join(verdict.reasons) or None,
        "task": preprocessing.task,
        "training": log.model_dump(mode="json", exclude={"reasons"}) if log else None,
        "choices": [*of_transform(preprocessing), *of_training(log)],
        **verdict.model_dump(mode="json", exclude={"reasons"}),
        "skew": read_skew_report(outputs["SkewValidator"]["blessing"]),
        "splits": {name: split.count for name, split in manifest.splits.items()},
        "skipped": manifest.notes.get("skipped", 0),
        "anomalies": _anomalies(uris["anomalies"], list(manifest.splits)),
        "artifacts": {key: uris.get(key) for key in _ARTIFACTS},
        "steps": steps,
    }
    lasting = summary | {
        "artifacts": {key: _original(uris.get(key), originals or {}) for key in _ARTIFACTS}
    }
    ownership.write(
        {
            storage.join(folder, SUMMARY): f"{json.dumps(lasting, indent=2)}\n".encode(),
            storage.join(folder, REPORT): report_page(summary, verdict.evaluation),
        }
    )
    return lasting


def _original(uri: str | None, originals: Mapping[str, str]) -> str | None:
    for copy, original in originals.items():
        if uri and f"{uri}/".startswith(f"{copy}/"):
            return original + uri.removeprefix(copy)
    return uri


def _anomalies(anomalies_uri: str, splits: list[str]) -> list[str]:
    found = []
    for split in splits:
        data = storage.read_bytes(storage.join(anomalies_uri, f"Split-{split}", "SchemaDiff.pb"))
        anomalies = anomalies_pb2.Anomalies.FromString(data).anomaly_info
        found += [f"{split}, {name}: {anomalies[name].description}" for name in sorted(anomalies)]
    return found
