"""A whole run on a few photos, beside only importing what it needs."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

from .harness import Figures, timed


def small_run(work: Path) -> Figures:
    shutil.rmtree(work / "run", ignore_errors=True)
    options = ["--data", work / "photos", "--output", work / "run", "--size=32", "--steps=5"]
    options += ["--backbone=none", "--allow=no_better_than_guessing"]
    return _timed("-m", "shardsmith.cli", "run", *options)


def imports(work: Path) -> Figures:
    return _timed("-c", "import tfx.v1, tensorflow_transform, keras")


def _timed(*arguments: str | Path) -> Figures:
    with timed() as figures:
        subprocess.run([sys.executable, *arguments], check=True)
    return figures
