import contextlib
import io
import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2
from tfx import v1 as tfx

from shardsmith import records
from shardsmith.components import ImageExampleGen, Recipe, export_model, model_inputs, restore_boxes
from shardsmith.components.serving.served_model import served
from shardsmith.components.serving.skew import measure_skew
from shardsmith.components.tasks import TASKS
from shardsmith.records.store.manifest import Manifest

from ..running import run, tiny_model
from ..transform.fitting import ANNOTATIONS, FILES, NAMES, fit, write_records
from ..transform.test_pixels import gamma

RECIPE = Recipe(16, "pad", region=(0, 0.5, 1, 1), pixel_fn=gamma, decode="scaled")
COLUMNS = {
    "Age": (records.Tensor("int64"), [3, 9, 4, 20]),
    "mass (g)": (records.Tensor("float32", optional=True), [1.5, None, 0.25, 8]),
    "site": (records.Tensor("string"), ["arm", "leg", "arm", "ear"]),
    "unused": (records.Tensor("int64"), [0, 1, 2, 3]),
}


def skew(exported, model=None, examples=None):
    model, examples = model or exported.model, examples or exported.examples
    return measure_skew(str(model), exported.raw, examples, exported.graph, ["train"], 32, 0)


def serialized(raw):
    return list(records.read(raw, "train", raw=True).as_numpy_iterator())


def warm_up_request(model):
    (log,) = tf.data.TFRecordDataset(f"{model}/assets.extra/tf_serving_warmup_requests")
    request = prediction_log_pb2.PredictionLog.FromString(log.numpy()).predict_log.request
    inputs = {name: tf.make_ndarray(value) for name, value in request.inputs.items()}
    return request.model_spec.signature_name, inputs


@pytest.fixture(scope="module")
def by_task(tmp_path_factory):
    exports = {}
    with contextlib.ExitStack() as stack:
        for task, fields in ANNOTATIONS.items():
            folder = tmp_path_factory.mktemp(task)
            raw, model = write_records(folder / "raw", fields), folder / "model/Format-Serving"
            examples, graph = fit(raw, folder, RECIPE)
            export_model(TASKS[task].network((16, 16, 3), len(NAMES)), graph, model, logits=True)
            ask = stack.enter_context(served(str(model), optimized=False))
            exports[task] = SimpleNamespace(
                raw=raw, examples=examples, graph=graph, model=model, ask=ask
            )
        yield exports


@pytest.mark.slow
@pytest.mark.parametrize("task", ANNOTATIONS)
def test_an_empty_batch_gets_an_empty_answer(by_task, task):
    ask = by_task[task].ask
    warm = ask(*warm_up_request(by_task[task].model))
    expected = {name: (0, *output.shape[1:]) for name, output in warm.items()}
    assert {name: output.shape for name, output in ask("serving_default", []).items()} == expected


@pytest.mark.slow
def test_a_segmenter_describes_itself_and_answers_within_its_region(by_task):
    exported = by_task["segmentation"]
    described = json.loads((exported.model / "assets.extra/shardsmith.json").read_text())
    assert Recipe(**described.pop("recipe")) == RECIPE
    assert (described.pop("untrained"), described.pop("plan")) == ([], {})
    assert (described["task"], described["ignore_id"]) == ("segmentation", 255)
    assert (described["classes"], described["thresholds"]) == (list(NAMES), [])
    (png,) = exported.ask("serving_default", FILES[:1])["mask_png_bytes"]
    mask = np.array(Image.open(io.BytesIO(png)))
    assert mask.shape == (20, 40) and (mask[:, :20] == 255).all() and (mask[:, 20:] < 3).all()


@pytest.mark.slow
def test_a_detector_with_every_option_of_the_recipe_has_no_skew(by_task):
    report = skew(by_task["detection"])
    assert (report["problems"], report["max_abs_diff"], report["examples"]) == ([], 0, 4)


@pytest.mark.slow
def test_scores_that_a_mask_would_hide_must_be_finite(by_task, tmp_path):
    exported, image = by_task["segmentation"], keras.Input((16, 16, 3))
    export_model(keras.Model(image, keras.ops.log(image)), exported.graph, tmp_path)
    (problem,) = skew(exported, tmp_path)["problems"]
    assert "not finite" in problem


@pytest.mark.slow
def test_stock_bulk_inferrer_takes_every_task(by_task, tmp_path):
    source, steps = ImageExampleGen(by_task["classification"].raw), []
    for task, exported in by_task.items():
        model = tfx.dsl.Importer(str(exported.model.parent), tfx.types.standard_artifacts.Model)
        outputs = exported.ask.meta_graph.signature_def["serve_examples"].outputs
        columns = [{"output_key": name, "output_column": f"said_{name}"} for name in outputs]
        inferrer = tfx.components.BulkInferrer(
            source.outputs["examples"],
            model.with_id(f"model_{task}").outputs["result"],
            data_spec=tfx.proto.DataSpec(example_splits=["train"]),
            model_spec=tfx.proto.ModelSpec(model_signature_name=["bulk_infer"]),
            output_example_spec=tfx.proto.OutputExampleSpec(
                output_columns_spec=[{"predict_output": {"output_columns": columns}}]
            ),
        )
        steps += [model, inferrer.with_id(task)]
    results = run(tmp_path, source, *steps)
    for task, exported in by_task.items():
        files = [str(file) for file in Path(results[task]["output_examples"]).glob("*/*")]
        written = list(tf.data.TFRecordDataset(files, "GZIP").as_numpy_iterator())
        assert len(written) == 4
        features = tf.train.Example.FromString(written[0]).features.feature
        for name, expected in exported.ask("serve_examples", written[:1]).items():
            said = features[f"said_{name}"]
            values = list(getattr(said, said.WhichOneof("kind")).value)
            expected = expected.astype(int) if expected.dtype == bool else expected
            assert values == pytest.approx(expected.ravel().tolist(), abs=1e-4)


def from_columns(inputs):
    mass = tf.RaggedTensor.from_sparse(inputs["mass (g)"]).to_tensor(-1.0, shape=[None, 1])
    return {
        "Age": inputs["Age"],
        "mass": mass[:, 0],
        "site_id": tft.compute_and_apply_vocabulary(inputs["site"]),
        "other": inputs["unused"] * 2,
    }


def model_of_columns():
    inputs = {
        "image": keras.Input((8, 8, 3)),
        "Age": keras.Input((1,)),
        "mass": keras.Input((1,)),
        "site_id": keras.Input((), dtype="int64"),
    }
    parts = [
        keras.layers.GlobalAveragePooling2D()(inputs["image"]),
        keras.layers.Embedding(4, 2)(inputs["site_id"] + 1),
        inputs["Age"] / 20,
        inputs["mass"],
    ]
    return keras.Model(inputs, keras.layers.Dense(3)(keras.layers.Concatenate()(parts)))


@pytest.fixture(scope="module")
def tabular(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tabular")
    raw = write_records(folder / "raw", ANNOTATIONS["classification"] | COLUMNS)
    examples, graph = fit(raw, folder, Recipe(size=8), function=from_columns)
    network, model = model_of_columns(), folder / "model"
    export_model(network, graph, model)
    return SimpleNamespace(raw=raw, examples=examples, graph=graph, network=network, model=model)


def test_a_model_of_columns_asks_for_the_raw_ones_that_it_needs(tabular):
    (batch,) = model_inputs(tabular.examples, tabular.graph)
    expected = tf.nn.softmax(tabular.network({key: batch[key] for key in tabular.network.input}))
    request = {"image_bytes": FILES[2:3], "Age": [4], "mass (g)": [0.25], "site": ["arm"]}
    with served(str(tabular.model), optimized=False) as ask:
        assert ask.inputs().keys() == request.keys()
        answer, twins = (
            ask("serving_default", request),
            ask("serve_examples", serialized(tabular.raw)),
        )
        assert len(ask(*warm_up_request(tabular.model))["class_id"]) == 1
        assert len(ask("serving_default", {name: [] for name in request})["class_id"]) == 0
        with pytest.raises(ValueError, match="'Age' takes int64"):
            ask("serving_default", request | {"Age": ["old"]})
    np.testing.assert_allclose(answer["probabilities"], expected[2:3], atol=1e-6)
    np.testing.assert_allclose(twins["probabilities"], expected, atol=1e-6)


@pytest.mark.slow
def test_skew_in_a_column_is_found(tabular, tmp_path):
    report = skew(tabular)
    assert (report["problems"], report["max_abs_diff"], report["examples"]) == ([], 0, 4)
    older = {"Age": (COLUMNS["Age"][0], [3, 9, 11, 20])}
    raw = write_records(tmp_path / "raw", ANNOTATIONS["classification"] | COLUMNS | older)
    examples, _ = fit(raw, tmp_path, Recipe(size=8), function=from_columns)
    (problem,) = skew(tabular, examples=examples)["problems"]
    assert "in 'Age' by up to 7, most for 2" in problem


class Subclassed(keras.Model):
    def call(self, batch):
        scores = keras.ops.mean(batch["image"], (1, 2))
        return keras.ops.softmax(scores * keras.ops.cast(batch["other"], "float32")[:, None])


def with_inexact_arithmetic(inputs):
    age = tf.cast(inputs["age"], tf.float32)
    return {
        "z": tft.scale_to_z_score(inputs["age"]),
        "unit": tft.scale_to_0_1(age),
        "log_z": tft.scale_to_z_score(tf.math.log(age)),
        "grown": tf.exp(age / 13) / 7,
    }


@pytest.mark.slow
def test_a_columns_rounding_is_no_skew_and_a_little_more_is(tmp_path):
    raw, features = str(tmp_path / "raw"), {"image": records.Image()}
    table = [{"id": str(age), "image": FILES[0], "age": age} for age in range(10, 130)]
    records.write(table, raw, features=features)
    examples, graph = fit(raw, tmp_path, Recipe(8), function=with_inexact_arithmetic)
    inputs = {name: keras.Input((), name=name) for name in ("z", "unit", "log_z", "grown")}
    outputs = keras.ops.stack(list(inputs.values()), 1)
    model = keras.Model(inputs | {"image": keras.Input((8, 8, 3), name="image")}, outputs)
    export_model(model, graph, tmp_path / "model")
    report = measure_skew(str(tmp_path / "model"), raw, examples, graph, ["train"], 120, 0)
    assert (report["problems"], report["examples"]) == ([], 120) and report["max_abs_diff"] > 0

    stored = records.open(examples, "train", as_numpy=True)
    for key, change in [("z", np.float32(1e-4)), ("image", np.uint8(1))]:
        rows = [row | {key: row[key] + change * (row["id"] == b"77")} for row in stored]
        records.write(rows, tmp_path / key, features=stored.features)
        manifest = Manifest.load(tmp_path / key)
        replace(manifest, notes=Manifest.load(examples).notes).save(tmp_path / key)
        report = measure_skew(
            f"{tmp_path}/model", raw, f"{tmp_path}/{key}", graph, ["train"], 120, 0
        )
        (problem,) = report["problems"]
        assert f"in {key!r}" in problem and "most for 77" in problem


def test_a_subclassed_model_and_a_callers_word_on_logits(tabular, tmp_path):
    network, (batch,) = Subclassed(), model_inputs(tabular.examples, tabular.graph)
    outputs = network(batch)
    export_model(network, tabular.graph, tmp_path, logits=True)
    with served(str(tmp_path), optimized=False) as ask:
        answer = ask("serving_default", {"image_bytes": FILES, "unused": [0, 1, 2, 3]})
    np.testing.assert_allclose(answer["probabilities"], tf.nn.softmax(outputs), atol=1e-6)


def test_an_input_that_the_batches_lack_is_named(tabular, tmp_path):
    inputs = {"image": keras.Input((8, 8, 3)), "site": keras.Input((3,))}
    model = keras.Model(inputs, tiny_model(tabular.graph)(inputs["image"]) + inputs["site"])
    with pytest.raises(ValueError, match=r"input named 'site'.*preprocessing_fn"):
        export_model(model, tabular.graph, tmp_path)


@pytest.mark.slow
def test_an_own_detector_is_served_as_it_is_and_its_boxes_can_be_restored(by_task, tmp_path):
    image = keras.Input((16, 16, 3))
    boxes = keras.ops.mean(image * 0, (1, 2))[:, :1, None] + np.float32([[0, 0, 0.5, 1]])
    export_model(keras.Model(image, {"corners": boxes}), by_task["detection"].graph, tmp_path)
    with served(str(tmp_path), optimized=False) as ask:
        (corners,) = ask("serving_default", FILES[:1]).values()
    assert corners.tolist() == [[[0, 0, 0.5, 1]]]
    assert restore_boxes(corners, FILES[:1], tmp_path).numpy().tolist() == [[[0, 0.5, 0.5, 1]]]


def test_boxes_are_restored_from_padding_for_each_file():
    boxes, recipe = [[[0.25, 0, 0.5, 0.5], [0, 0, 0.2, 1]]] * 2, Recipe(size=16, fit="pad")
    wide, square = restore_boxes(boxes, [FILES[0], FILES[2]], recipe)
    np.testing.assert_allclose(wide, [[0, 0, 0.5, 0.5], [0, 0, 0, 1]])
    np.testing.assert_allclose(square, boxes[0])
    with pytest.raises(ValueError, match=r"boxes \[B, N, 4\] and B files"):
        restore_boxes(boxes[0], FILES[:1], recipe)


@pytest.mark.slow
def test_a_multilabel_models_own_sigmoid_is_not_applied_twice(by_task, tmp_path):
    image = keras.Input((16, 16, 3))
    head = keras.layers.Dense(
        len(NAMES), "sigmoid", bias_initializer=keras.initializers.Constant(-3)
    )
    model = keras.Model(image, head(keras.ops.mean(image * 0, (1, 2))))
    export_model(model, by_task["multilabel"].graph, tmp_path)
    with served(str(tmp_path), optimized=False) as ask:
        found = ask("serving_default", FILES[:1])["probabilities"]
    np.testing.assert_allclose(found, tf.sigmoid(-3.0), atol=1e-6)
