"""Answering a folder of photos: `predict`, and a hand-written loop over the same SavedModel."""

from __future__ import annotations

import csv
import shutil
from pathlib import Path

import tensorflow as tf

from shardsmith.pipelines import Settings, evaluate, predict, run_local

from .harness import Figures, timed


def make_model(work: Path) -> None:
    """`model/`: the built-in classifier, briefly trained on some of `photos/`."""
    for folder in (work / "photos").iterdir():
        (work / "few" / folder.name).mkdir(parents=True)
        for photo in sorted(folder.iterdir())[:20]:
            shutil.copy(photo, work / "few" / folder.name)
    settings = Settings(data=str(work / "few"), backbone="none", size=128, steps=10)
    summary = run_local(settings, work / "run")
    shutil.copytree(summary["artifacts"]["model"], work / "model")


def answer(work: Path, contestant: str, folder: str = "photos") -> Figures:
    """The rate from loading the model to a finished CSV file."""
    table = work / f"{contestant}.csv"
    with timed() as figures:
        if contestant == "ours":
            predict(work / "model", work / folder, table=table)
        else:
            _by_hand(work / "model", work / folder, table)
    return {"images/s": len(_classes_in(table)) / figures["seconds"]}


def score(work: Path, folder: str = "photos") -> Figures:
    with timed() as figures:
        result = evaluate(work / "model", work / folder, output=work / "evaluation")
    return {"images/s": result["examples"] / figures["seconds"]}


def check_same_content(work: Path) -> None:
    assert _classes_in(work / "ours.csv") == _classes_in(work / "loop.csv")


def _by_hand(model: Path, folder: Path, table: Path) -> None:
    loaded = tf.saved_model.load(str(model))
    paths = tf.data.Dataset.from_tensor_slices(sorted(map(str, folder.glob("*/*"))))
    files = paths.map(lambda path: (path, tf.io.read_file(path)), tf.data.AUTOTUNE)
    with table.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "class_name", "probability"])
        for names, images in files.batch(64).prefetch(tf.data.AUTOTUNE):
            answers = loaded.signatures["serving_default"](image_bytes=images)
            texts = (map(bytes.decode, column.numpy()) for column in (names, answers["class_name"]))
            writer.writerows(zip(*texts, answers["probabilities"].numpy().max(1), strict=True))


def _classes_in(table: Path) -> dict[str, str]:
    with table.open(newline="") as file:
        return {row["path"]: row["class_name"] for row in csv.DictReader(file)}
