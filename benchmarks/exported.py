"""An exported file's size, and its time for one image, beside the SavedModel's."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from pathlib import Path

import numpy as np
import PIL.Image

from shardsmith.components.portable.formats import SUFFIXES
from shardsmith.components.portable.runtime import runtime_of
from shardsmith.components.serving.served_model import served
from shardsmith.components.serving.versions import newest_model
from shardsmith.pipelines import export

from .harness import Figures, timed


def compare(work: Path) -> Figures:
    """For the model in `run/`. Each side's time includes decoding the photo."""
    photo, model = next(work.glob("distinct/*/*")), newest_model(work / "run")
    with served(model) as request:
        figures = {
            "saved ms": _milliseconds(lambda: request("serving_default", [photo.read_bytes()]))
        }
    figures["saved MB"] = sum(f.stat().st_size for f in Path(model).rglob("*") if f.is_file()) / 1e6
    for name, suffix in SUFFIXES.items():
        figures[f"{name} MB"] = export(model, file := work / f"model{suffix}")["bytes"] / 1e6
        run = runtime_of(name).load(file.read_bytes())
        figures[f"{name} ms"] = _milliseconds(
            lambda run=run: run(np.asarray(PIL.Image.open(photo)))
        )
    return figures


def _milliseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(21):
        with timed() as figures:
            call()
        times.append(1000 * figures["seconds"])
    return statistics.median(times)
