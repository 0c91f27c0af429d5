"""A second run after a small change of the data, and what else spares work on each image."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import PIL.Image

from .harness import Figures, timed

RESNET = "hf://timm/resnet18.a1_in1k"


def make_photos(work: Path, count: int, start: int = 0) -> None:
    """`distinct/`: generated photos, of which no two are alike, with a tint for each class."""
    for seed in range(start, start + count):
        random, label = np.random.default_rng(seed), seed % 5
        coarse = random.integers(20, 175, (12, 16, 3)) + 50 * ((label + 1) >> np.arange(3) & 1)
        pixels = np.asarray(PIL.Image.fromarray(coarse.astype(np.uint8)).resize((500, 333)))
        (folder := work / "distinct" / f"class{label}").mkdir(parents=True, exist_ok=True)
        grain = random.integers(0, 20, (333, 500, 1), np.uint8)
        PIL.Image.fromarray(np.minimum(pixels, 235) + grain).save(
            folder / f"{seed}.jpg", quality=90
        )


def change_photos(work: Path, count: int) -> None:
    """Adds a hundredth, and relabels five."""
    make_photos(work, max(count // 100, 1), count)
    for file in sorted((work / "distinct/class0").iterdir())[:5]:
        shutil.move(file, work / "distinct/class1")


def run(work: Path, backbone: str | None, cache: bool = True) -> Figures:
    """A whole run, and each of its steps."""
    command = [sys.executable, "-m", "shardsmith.cli", "run", "--data", work / "distinct"]
    command += ["--output", work / "run", "--max-drop=1", "--cache" if cache else "--no-cache"]
    with timed() as figures:
        subprocess.run([*command, *([f"--backbone={backbone}"] if backbone else [])], check=True)
    summary = json.loads((work / "run/summary.json").read_text())
    assert summary["skew"]["max_abs_diff"] == 0
    (work / f"model-{cache}.txt").write_text(summary["artifacts"]["model"])
    return figures | {name: step["seconds"] for name, step in summary["steps"].items()}


def compare_models(work: Path) -> Figures:
    """The largest gap between the probabilities of the last models with and without the cache."""
    from shardsmith.components.serving.served_model import served

    files, answers = [f.read_bytes() for f in sorted(work.glob("distinct/*/*"))[::50]], []
    for cache in (True, False):
        with served((work / f"model-{cache}.txt").read_text(), optimized=False) as model:
            answers.append(model("serving_default", files)["probabilities"])
    return {"gap": float(np.abs(answers[0] - answers[1]).max())}


def features(work: Path) -> Figures:
    """ResNet-18's seconds for a batch as the Trainer computes it, and under ONNX Runtime."""
    import onnxruntime
    import tensorflow as tf
    import tf2onnx

    from shardsmith.components.tasks import TASKS
    from shardsmith.components.training.backbones import load_backbone
    from shardsmith.components.training.learners import feature_function

    images = np.random.default_rng(0).normal(size=(10, 224, 224, 3)).astype(np.float32)
    spec = tf.TensorSpec([None, 224, 224, 3], name="images")
    ours = feature_function(load_backbone(RESNET, (224, 224), TASKS["classification"]), spec)
    model = tf2onnx.convert.from_function(ours, [spec], opset=18)[0].SerializeToString()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # they take turns
    session = onnxruntime.InferenceSession(model, options)
    calls = {"ours": lambda: ours(images), "onnx": lambda: session.run(None, {"images": images})}
    times = {name: [] for name in calls}
    for name, call in [*calls.items()] * 16:
        with timed() as figures:
            call()
        times[name].append(figures["seconds"])
    return {name: float(np.median(seconds)) for name, seconds in times.items()}


def temporary_bytes(work: Path, command: str) -> Figures:
    """The most that a command holds in its temporary folder, and the size of the photos."""
    (folder := work / "temporary").mkdir(exist_ok=True)
    given = [work / "run"] * (command == "evaluate") + [work / "distinct"]
    arguments = ["env", f"TMPDIR={folder}", sys.executable, "-m", "shardsmith.cli", command, *given]
    done = threading.Thread(target=subprocess.run, args=[arguments], kwargs={"cwd": work})
    done.start()
    most = 0
    while done.is_alive():
        most = max(most, _bytes_in(folder))
        time.sleep(0.2)
    return {"temporary": most, "photos": _bytes_in(work / "distinct")}


def _bytes_in(folder: Path) -> int:
    return int(subprocess.run(["du", "-sb", folder], capture_output=True).stdout.split()[0])
