"""How good a model one command gives on real data, and at what cost."""

from __future__ import annotations

import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from .harness import Figures, timed

BACKBONE = "hf://timm/resnet18.a1_in1k"


class Goal(NamedTuple):
    """A dataset's options, its target, and fine-tuning steps that fit in half an hour."""

    options: str
    metric: str
    target: float
    fine_tune_steps: int


GOALS = {
    "photos": Goal("--size 224", "accuracy", 0.92, 600),
    "camvid": Goal("--ignore-id 11 --size 192x256 --steps 600", "mean_iou", 0.57, 720),
    "bccd": Goal("--size 320 --fit pad --steps 400", "ap50", 0.85, 480),
}


def class_pairs(real_data: str) -> list[tuple[str, str]]:
    """Every two classes of the photos."""
    folders = filter(Path.is_dir, Path(real_data, "photos").iterdir())
    return list(itertools.combinations(sorted(folder.name for folder in folders), 2))


def train(
    work: Path, real_data: str, name: str, fine_tune: bool, copies: int = 1, pair: int = 0
) -> Figures:
    """The "score" of the served model on the eval split, and the whole command's "seconds".

    Of the photos it takes one `pair` of classes, by its place in `class_pairs`.
    """
    goal, data, output = GOALS[name], Path(real_data, name), work / f"quality-{name}"
    shutil.rmtree(output, ignore_errors=True)
    if name == "photos":
        data = _only_classes(data, class_pairs(real_data)[pair], work / f"pair-{pair}")
    if copies > 1:
        data = _repeated(data, work / f"repeated-{name}", copies)
    command = [sys.executable, "-m", "shardsmith.cli", "run", "--data", data, "--output", output]
    command += ["--allow=leak"] * (copies > 1)  # a split of repeated files leaks
    command += ["--backbone", BACKBONE, *goal.options.split()]
    command += ["--fine-tune-steps", str(goal.fine_tune_steps if fine_tune else 0)]
    with timed() as figures:
        subprocess.run(command, check=True)
    summary = json.loads((output / "summary.json").read_text())
    assert summary["pushed"] and summary["skew"]["max_abs_diff"] == 0
    return figures | {"score": summary["metrics"].get(goal.metric, 0)}


def _only_classes(photos: Path, names: tuple[str, ...], folder: Path) -> Path:
    for name in names:
        shutil.copytree(photos / name, folder / name, dirs_exist_ok=True)
    return folder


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
