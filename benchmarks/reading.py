"""Shuffled reading of photos without TensorFlow, and the audit's search for copies."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import PIL.Image

from shardsmith import records
from shardsmith.records.auditing.likeness import FINGERPRINT, lookalikes

from .harness import Figures, timed


def prepare(work: Path) -> None:
    """Converts `photos/`, and checks that both contestants get the same pixels."""
    records.convert(work / "photos", work / "shuffled", eval_fraction=0, check="headers")
    for row in records.open(work / "shuffled", as_numpy=True)[:50]:
        assert (row["image"] == _loose(work / "photos" / row["id"].decode())).all()


def shuffled(work: Path, contestant: str) -> Figures:
    """One epoch in one process. Listing or opening the data is timed too."""
    with timed() as figures:
        ours = contestant == "ours"
        files = [] if ours else sorted((work / "photos").glob("*/*"))
        opened = records.open(work / "shuffled", as_numpy=True) if ours else files
        for index in np.random.default_rng(0).permutation(len(opened)).tolist():
            assert (opened[index]["image"] if ours else _loose(files[index])).shape[2] == 3
    return {"images/s": len(opened) / figures["seconds"]}


def grouping(work: Path, count: int) -> Figures:
    """Generated fingerprints, of which one in a hundred has a copy that is two bits away."""
    random, prints = np.random.default_rng(0), np.zeros(count, FINGERPRINT)
    for part in np.array_split(prints.view(np.uint8), 100):
        part[:] = random.integers(0, 256, len(part), np.uint8)
    copies = prints[1::100]
    copies[:] = prints[:-1:100]
    copies["digest"] += 1
    copies["hash"] ^= 1 << 9 | 1 << 40
    with timed() as figures:
        groups = lookalikes(prints)
    assert groups == [[first, first + 1] for first in range(0, count - 1, 100)]
    return figures


def _loose(file: Path) -> np.ndarray:
    """As torchvision's ImageFolder opens a file, and then as an array."""
    with PIL.Image.open(file) as image:
        return np.asarray(image.convert("RGB"))
