"""Measures how far a SavedModel's preprocessing is from what training received."""

from __future__ import annotations

import json
import math
from typing import Any

import tensorflow as tf

from ...records.errors import ShardsmithError
from ...records.store import storage
from ..graphs import reason_of
from .comparison import SkewComparison
from .servable import obstacles
from .served_model import kept_open
from .versions import content_digest

_REPORT = "skew.json"
_WORST_LISTED = 10


def measure_skew(
    model_dir: str,
    examples_uri: str | list[str],
    training_uri: str | list[str],
    graph_uri: str,
    splits: list[str],
    sample_size: int,
    tolerance: float,
) -> dict[str, Any]:
    """The report on a model, from the first `sample_size` raw examples of each split.

    It holds `passed`, the `problems` as sentences, the number of `examples` compared, the `worst`
    of them, the `tolerance`, and `max_abs_diff`, which is None if tensors could not be compared.
    A model that cannot be loaded or run fails; it does not raise.
    """
    rows: list[dict[str, Any]] = []
    try:
        with tf.device("/CPU:0"):
            # Judge asks it next, and is spared the loading and optimising.
            model = kept_open(model_dir, content_digest(model_dir), optimized=True, anew=True)
            problems = obstacles(model_dir, model.meta_graph)
            if not problems:
                comparison = SkewComparison(model, examples_uri, training_uri, graph_uri)
                for split in splits:
                    rows += comparison.rows(split, sample_size)
    except ShardsmithError as error:
        problems = [str(error)]
    except tf.errors.OpError as error:
        problems = [f"The model refuses a training image: {reason_of(error)}"]
    exact = [row for row in rows if not row["is_rounding"]]
    for key, among, what in [
        ("max_abs_diff", exact, "The served preprocessing differs from training's"),
        ("signature_diff", rows, "serving_default and serve_examples differ"),
    ]:
        worst = max(among, key=lambda row: row[key], default=None)
        if worst and worst[key] > tolerance:
            is_finite = worst[key] < math.inf
            amount = f"by up to {worst[key]:.6g}" if is_finite else "in shape or text, or by NaN"
            where = f" in {worst['feature']!r}" if key == "max_abs_diff" else ""
            problems.append(f"{what}{where} {amount}, most for {worst['id']} ({worst['split']}).")
    if not rows and not problems:
        problems.append("There were no examples to compare.")
    rows.sort(key=lambda row: (row["max_abs_diff"], row["signature_diff"]), reverse=True)
    differing = [row for row in rows if row["max_abs_diff"] or row["signature_diff"]]
    return _without_infinities(
        {
            "passed": not problems,
            "examples": len(rows),
            "max_abs_diff": rows[0]["max_abs_diff"] if rows else None,
            "tolerance": tolerance,
            "problems": problems,
            "worst": [_without_infinities(row) for row in differing[:_WORST_LISTED]],
        }
    )


def write_skew_report(report: dict[str, Any], uri: str) -> None:
    """Writes what `measure_skew` returned into a blessing's folder."""
    storage.write_bytes(storage.join(uri, _REPORT), json.dumps(report, indent=2).encode())


def read_skew_report(uri: str) -> dict[str, Any]:
    """What `measure_skew` returned, from a blessing's folder."""
    return json.loads(storage.read_bytes(storage.join(uri, _REPORT)))


def _without_infinities(values: dict[str, Any]) -> dict[str, Any]:
    return {key: None if value == math.inf else value for key, value in values.items()}
