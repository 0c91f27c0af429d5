"""The command of the last step, which writes a local run's `report.html` and `summary.json`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Mapping
from typing import Any

from ...records.errors import ShardsmithError, spelling_flags
from ...records.store import storage
from ..summary import write_summary
from .entrypoint import TIMING, local_path


def main() -> None:
    """Reads inputs named STEP-OUTPUT, and reports the two files as the step's artifacts."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--target", choices=["kubeflow", "vertex"], required=True)
    parser.add_argument("--call", type=json.loads, required=True, help="an ExecutorInput")
    parser.add_argument("steps", nargs="+")
    arguments = parser.parse_args()
    given, wanted = arguments.call["inputs"], arguments.call["outputs"]
    artifacts = {name: entry["artifacts"][0] for name, entry in given["artifacts"].items()}

    outputs: dict[str, dict[str, str]] = {step: {} for step in arguments.steps}
    for name, artifact in artifacts.items():
        step, _, key = name.rpartition("-")
        outputs[step][key] = local_path(artifact["uri"], arguments.target)
    push = artifacts["Pusher-pushed_model"]["metadata"]
    # The launcher uploads whichever URI a step reports, so the files can have their usual names.
    folder = wanted["artifacts"]["report"]["artifacts"][0]["uri"].rpartition("/")[0]
    try:
        with spelling_flags():
            summary = write_summary(
                outputs,
                push["pushed_destination"] if push["pushed"] else None,
                {step: _timing(step, given["parameterValues"]) for step in arguments.steps},
                local_path(folder, arguments.target),
                {local_path(a["uri"], arguments.target): a["uri"] for a in artifacts.values()},
            )
    except (ShardsmithError, OSError) as error:
        sys.exit(f"Error: {error}")
    figures = {**summary["metrics"], "pushed": int(summary["pushed"])}
    made = {
        "report": {"artifacts": [{"uri": f"{folder}/report.html"}]},
        "summary": {"artifacts": [{"uri": f"{folder}/summary.json", "metadata": figures}]},
    }
    storage.write_bytes(wanted["outputFile"], json.dumps({"artifacts": made}).encode())


def _timing(step: str, parameters: Mapping[str, str]) -> dict[str, Any]:
    """No step is told that another was cached, but such a one ended before this run started."""
    timing = json.loads(parameters[f"{step}-{TIMING}"])
    cached = timing["ended"] < float(parameters.get("started", 0))
    return {"seconds": 0.0 if cached else timing["seconds"], "cached": cached}


if __name__ == "__main__":
    main()
