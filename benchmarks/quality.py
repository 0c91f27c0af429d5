"""How good a model `run` gives with no options on real data, and at what cost."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from .harness import Figures, timed


class Goal(NamedTuple):
    """What a dataset must be told, and its target."""

    options: str
    metric: str
    target: float


GOALS = {
    "photos": Goal("", "accuracy", 0.95),
    "camvid": Goal("--ignore-id 11", "mean_iou", 0.66),
    "bccd": Goal("", "ap50", 0.89),
}


def train(work: Path, real_data: str, name: str, minutes: float | None, copies: int = 1) -> Figures:
    """The "score" of the served model on the eval split, and the whole command's "seconds"."""
    goal, data, output = GOALS[name], Path(real_data, name), work / f"quality-{name}"
    shutil.rmtree(output, ignore_errors=True)
    if copies > 1:
        data = _repeated(data, work / f"repeated-{name}", copies)
    command = [sys.executable, "-m", "shardsmith.cli", "run", "--data", data, "--output", output]
    command += ["--allow=leak"] * (copies > 1)  # a split of repeated files leaks
    command += [*goal.options.split(), *([f"--minutes={minutes}"] if minutes else [])]
    with timed() as figures:
        subprocess.run(command, check=True)
    summary = json.loads((output / "summary.json").read_text())
    assert summary["pushed"] and summary["skew"]["max_abs_diff"] == 0
    return figures | {"score": summary["metrics"].get(goal.metric, 0)}


def _repeated(data: Path, folder: Path, copies: int) -> Path:
    """Every file under several names, which the lists of a split's images follow."""
    for file in filter(Path.is_file, data.rglob("*")):
        place = folder / file.relative_to(data)
        place.parent.mkdir(parents=True, exist_ok=True)
        if "ImageSets" in place.parts:
            names = file.read_text().split()
            place.write_text("".join(f"{n}-{name}\n" for n in range(copies) for name in names))
        else:
            for n in range(copies):
                shutil.copyfile(file, place.with_name(f"{n}-{file.name}"))
    return folder
