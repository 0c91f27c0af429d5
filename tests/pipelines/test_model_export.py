"""`export`, with the real ONNX Runtime and LiteRT."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tfx.components.trainer.fn_args_utils import FnArgs

from shardsmith.components import Recipe
from shardsmith.components.portable.geometry import PortableGeometry
from shardsmith.components.portable.graph import PIXELS
from shardsmith.components.portable.proof import prove
from shardsmith.components.portable.runtime import runtime_of
from shardsmith.pipelines import evaluate, export, predict
from shardsmith.pipelines.trainer import run_fn
from shardsmith.records.errors import ShardsmithError

from ..components.transform.fitting import ANNOTATIONS, fit, write_records
from ..pictures import noise
from ..weeks import write_week
from .command import ROOT, invoke, run
from .tiny_backbones import write_resnet, write_transformer

SUFFIXES = [".onnx", ".tflite"]


def inverted(pixels):
    return tf.cast(255 - tf.cast(pixels, tf.int32), tf.uint8)


def as_jpeg(pixels):
    return tf.reshape(tf.io.decode_jpeg(tf.io.encode_jpeg(pixels)), pixels.shape)


def trained(folder, task, recipe, backbone=None):
    raw = write_records(folder / "raw", ANNOTATIONS[task])
    examples, graph = fit(raw, folder, recipe)
    run_fn(
        FnArgs(
            train_files=[f"{examples}/Split-train/*"],
            transform_graph_path=graph,
            train_steps=40 if task == "detection" else 5,
            model_run_dir=str(folder),
            serving_model_dir=str(folder / "model"),
            custom_config={"options": {"backbone": backbone(folder / "b") if backbone else "none"}},
        )
    )
    return folder / "model", raw


@pytest.mark.slow
@pytest.mark.parametrize(
    "task, options, backbone",
    [
        ("classification", {"fit": "crop", "pixel_fn": inverted}, write_transformer),
        ("multilabel", {"region": (0.1, 0, 1, 0.8)}, write_resnet),
        ("segmentation", {"fit": "pad", "layout": "CHW", "region": (0, 0.2, 1, 1)}, None),
        ("detection", {"fit": "pad"}, None),
    ],
)
def test_the_files_score_and_answer_as_the_saved_model(tmp_path, task, options, backbone):
    model, raw = trained(tmp_path, task, Recipe((32, 48), **options), backbone)
    scores, answers = evaluate(model, raw)["metrics"], predict(model, raw)
    for file in (tmp_path / f"model{suffix}" for suffix in SUFFIXES):
        assert export(model, file)["bytes"] == file.stat().st_size
        assert evaluate(file, raw)["metrics"] == pytest.approx(scores, abs=1e-3)
        names = "class_name" if task == "classification" else "class_names"
        assert predict(file, raw)[names] == answers[names]


@pytest.mark.slow
def test_an_op_without_a_counterpart_is_named_and_no_file_is_left(tmp_path):
    model, _ = trained(tmp_path, "classification", Recipe(16, pixel_fn=as_jpeg))
    for suffix in SUFFIXES:
        with pytest.raises(ShardsmithError, match=r"no counterpart of .*EncodeJpeg"):
            export(model, tmp_path / f"out/model{suffix}")
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def pushed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pushed")
    data = Path(write_week(folder, 1, ["red", "green"], 30)).with_name("week-1")
    options = ["--data", data, "--size=16", "--steps=60"]
    plain = run(folder / "out", *options)
    summary = run(folder / "out", *options, "--export", "ONNX, litert")
    assert summary["pushed"] and summary["model"] != plain["model"]
    return Path(summary["model"]), data


@pytest.mark.slow
def test_the_manuals_clients_need_neither_tensorflow_nor_shardsmith(pushed, tmp_path):
    model, data = pushed
    (tmp_path / "photo.jpg").write_bytes((data / "red/1-0.png").read_bytes())
    for suffix in SUFFIXES:
        (tmp_path / f"model{suffix}").symlink_to(model / f"assets.extra/model{suffix}")
    first, *clients = re.findall(r"(?s)```py\n(.*?)```", (ROOT / "docs/exporting.md").read_text())
    assert len(clients) == 2
    for client in clients:
        code = f"import sys; sys.modules.update(tensorflow=None, shardsmith=None)\n{first}{client}"
        done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
        assert done.stdout == b"red\n", done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_int8_is_smaller_and_is_held_to_its_scores(pushed, tmp_path, suffix, monkeypatch):
    (model, data), file = pushed, tmp_path / f"model{suffix}"
    made = export(model, file, int8=data)
    assert made["bytes"] < 0.6 * made["float_bytes"] and made["metrics"]["accuracy"] == 1
    monkeypatch.setattr("shardsmith.pipelines.model_export.Exporter.in_int8", blind)
    with pytest.raises(ShardsmithError, match=r"In int8, accuracy falls from 1\.000"):
        export(model, file, int8=data)
    assert file.stat().st_size == made["bytes"]


def blind(self, name, calibration):
    """A file that sees only black."""
    answer = self._module.answer

    def black(pixels):
        return answer(tf.cast(tf.cast(pixels, tf.int32) // 256, tf.uint8))

    self._module.answer = tf.function(black, answer.input_signature)
    return runtime_of(name).convert(self._module, self._metadata)


@pytest.mark.slow
def test_another_resize_fails_the_proof_and_stops_the_push(pushed, tmp_path, monkeypatch):
    image = PortableGeometry.image
    monkeypatch.setattr(PortableGeometry, "image", lambda self, pixels: image(self, pixels[::2]))
    with pytest.raises(ShardsmithError, match=r"ONNX Runtime does not .* 'probabilities' differs"):
        export(pushed[0], tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()
    options = ["--data", pushed[1], "--size=16", "--steps=60", "--backbone=none", "--export=litert"]
    assert invoke("run", "--output", tmp_path, *options).exit_code == 3
    assert "LiteRT does not" in json.loads((tmp_path / "summary.json").read_text())["reason"]
    assert not list(tmp_path.glob("serving_model/*"))


def test_one_confident_box_of_another_class_fails_the_proof_among_many_that_agree():
    scores, ids = np.linspace(0.9, 0.1, 100), np.zeros(100, int)
    answer = {
        "boxes": np.ones((100, 4)),
        "scores": scores,
        "class_id": ids,
        "count": 100,
        "confident": 3,
    }
    with pytest.raises(ShardsmithError, match="a confident box differs"):
        prove(
            lambda _: answer | {"class_id": np.eye(100, dtype=int)[2]},
            [np.asarray(noise())],
            [answer],
            "It",
        )


def test_onnx_resizes_to_a_size_that_no_float_scale_reaches():
    def answer(pixels):
        images = tf.reshape(tf.cast(pixels, tf.float32), [1, 364, 9, 3])
        return {how: tf.image.resize(images, (294, 20), how) for how in ("bilinear", "nearest")}

    module, pixels = tf.Module(), np.asarray(noise(364, 9))
    module.answer = tf.function(answer, input_signature=[PIXELS])
    said = runtime_of("onnx").load(runtime_of("onnx").convert(module, ""))(pixels)
    for how, wanted in answer(pixels).items():
        np.testing.assert_allclose(said[how], wanted, atol=0.02)


def test_boxes_may_come_in_another_order_and_must_otherwise_agree():
    boxes = np.float32([[0, 0, 1, 1], [0, 0, 0.5, 0.5]])
    answer = {"boxes": boxes, "scores": np.float32([0.5, 0.5]), "class_id": np.array([1, 1])}
    answer |= {"count": np.int64(2), "confident": np.int64(2)}
    images = [np.asarray(noise())]
    prove(lambda _: answer | {"boxes": boxes[::-1]}, images, [answer], "It")
    for change in [{"boxes": boxes + 2e-4}, {"class_id": np.array([1, 0])}, {"confident": 1}]:
        with pytest.raises(ShardsmithError, match=r"have no twin|a confident box differs"):
            prove(lambda _, change=change: answer | change, images, [answer], "It")


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--output=m.bin"], "Give --format onnx or --format litert"),
        (["--output=m.onnx", "--format=litert"], "End --output in .tflite"),
        (["--output=m.onnx", "--max-drop=0.1"], "--max-drop has no effect without --int8"),
        (["--output=mine.onnx"], "Move it away"),
        (["--output=m.onnx"], "is damaged, or not from `shardsmith export`"),
    ],
)
def test_what_cannot_be_exported_is_refused(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    for name in ("mine.onnx", "other.tflite"):
        (tmp_path / name).write_text("mine")
    done = invoke("export", "other.tflite", *arguments)
    assert done.exit_code == 1 and message in done.stderr
