import shutil
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from tfx import v1 as tfx

from shardsmith import records
from shardsmith.components import (
    ImageExampleGen,
    ImageTransform,
    Recipe,
    SkewValidator,
    export_model,
    model_inputs,
)
from shardsmith.components.serving.comparison import _gap
from shardsmith.components.serving.served_model import served
from shardsmith.components.serving.skew import read_skew_report

from ...pictures import encoded, noise
from ..running import rows, run, tiny_model, write_classes
from ..transform.test_image_transform import transformed

RECIPE = Recipe(size=16, normalize="0..1")


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pets")
    data = write_classes(folder / "data")

    def validate(model_dir):
        """SkewValidator's report, and whether Pusher pushed."""
        source = ImageExampleGen(data)
        transform = ImageTransform(**source.outputs, recipe=RECIPE, store="uint8").with_id("uint8")
        model = tfx.dsl.Importer(str(model_dir), tfx.types.standard_artifacts.Model)
        skew = SkewValidator(
            model.outputs["result"], source.outputs["examples"], **transform.outputs
        )
        pushed = f"{model_dir}-pushed"
        pusher = tfx.components.Pusher(
            model=model.outputs["result"],
            infra_blessing=skew.outputs["blessing"],
            push_destination=tfx.proto.PushDestination(filesystem={"base_directory": pushed}),
        )
        results = run(folder, source, transform, model, skew, pusher)
        return read_skew_report(results["SkewValidator"]["blessing"]), Path(pushed).exists()

    examples, graph = transformed(folder, data, RECIPE, ["uint8"])["uint8"]
    return SimpleNamespace(data=data, examples=examples, graph=graph, validate=validate)


def save_by_hand(path, method="bilinear", channels=(0, 1, 2), scale=1 / 255, twin_offset=0.0):
    """A model written without Shardsmith. With its defaults it agrees with RECIPE."""

    def one(file):
        pixels = tf.image.resize(tf.io.decode_png(file, 3), (16, 16), method, antialias=True)
        return tf.gather(tf.round(tf.cast(pixels, tf.float32)), channels, axis=-1) * scale

    def preprocess(image_bytes):
        return {"image": tf.map_fn(one, image_bytes, fn_output_signature=tf.float32)}

    def serving_default(image_bytes):
        return {"score": tf.reduce_max(preprocess(image_bytes)["image"], [1, 2, 3])}

    def serve_examples(examples):
        files = tf.io.parse_example(examples, {"image": tf.io.FixedLenFeature([], tf.string)})
        return {"score": serving_default(files["image"])["score"] + twin_offset}

    strings = [tf.TensorSpec([None], tf.string)]
    functions = [preprocess, serving_default, serve_examples]
    signatures = {f.__name__: tf.function(f, input_signature=strings) for f in functions}
    tf.saved_model.save(tf.Module(), path / "Format-Serving", signatures)
    return path


def test_any_model_that_agrees_is_pushed(pets, tmp_path):
    report, pushed = pets.validate(save_by_hand(tmp_path / "model"))
    assert (report["max_abs_diff"], report["examples"], report["worst"], pushed) == (0, 8, [], True)


@pytest.mark.parametrize(
    "flaw", [{"method": "nearest"}, {"channels": (2, 1, 0)}, {"scale": 1 / 256}]
)
def test_a_skewed_model_is_refused(pets, tmp_path, flaw):
    report, pushed = pets.validate(save_by_hand(tmp_path / "model", **flaw))
    assert not pushed
    assert report["max_abs_diff"] == report["worst"][0]["max_abs_diff"] > 0
    assert (pets.data / report["worst"][0]["id"]).exists()
    assert report["worst"][0]["id"] in report["problems"][0]


def test_signatures_that_disagree_or_are_missing_are_refused(pets, tmp_path):
    report, pushed = pets.validate(save_by_hand(tmp_path / "twins", twin_offset=0.5))
    assert not pushed and report["max_abs_diff"] == 0
    assert "serving_default and serve_examples differ" in report["problems"][0]
    tf.saved_model.save(tf.Module(), tmp_path / "bare")
    report, pushed = pets.validate(tmp_path / "bare")
    assert not pushed and "no signature 'preprocess'" in report["problems"][0]


def test_outputs_with_several_names_an_image_are_compared():
    names = np.array([b"cat", b"dog"], object)
    assert (_gap(names, names.copy()), _gap(names, names[::-1])) == (0, np.inf)
    gap, one = np.float32(np.nan), np.float32(1)
    assert (_gap(gap, gap), _gap(gap, one), _gap(one, one + 2)) == (0, np.inf, 2)


def test_another_tasks_list_of_outputs_is_served(pets, tmp_path):
    graph = shutil.copytree(pets.graph, tmp_path / "graph")
    recipe = graph / "recipe.json"
    recipe.write_text(recipe.read_text().replace('"classification"', "null"))
    inputs = keras.Input((16, 16, 3))
    heads = [keras.layers.Dense(n)(keras.layers.Flatten()(inputs)) for n in (4, 1)]
    export_model(keras.Model(inputs, heads), graph, tmp_path / "model")
    with served(str(tmp_path / "model"), optimized=False) as request:
        answer = request("serving_default", [encoded(noise(), "PNG")])
    assert {k: v.shape for k, v in answer.items()} == {"output_0": (1, 4), "output_1": (1, 1)}


def test_a_classifier_answers_by_name_and_softmax_is_applied_once(pets, tmp_path):
    model = tiny_model(pets.graph, "softmax")
    export_model(model, pets.graph, tmp_path)
    batch = next(iter(model_inputs(pets.examples, pets.graph)))
    files = [(pets.data / name.decode()).read_bytes() for name in batch["id"].numpy()]
    with served(str(tmp_path), optimized=False) as request:
        answer = request("serving_default", files)
        with pytest.raises(tf.errors.InvalidArgumentError, match="Not an image"):
            request("serving_default", [files[0], b"hello"])
    np.testing.assert_allclose(answer["probabilities"], model(batch["image"]), atol=1e-6)
    assert answer["class_name"].tolist() == [[b"cat", b"dog"][i] for i in answer["class_id"]]


def test_a_model_with_the_wrong_outputs_is_refused(pets, tmp_path):
    model = keras.Sequential([tiny_model(pets.graph), keras.layers.Dense(1)])
    with pytest.raises(ValueError, match=r"one score a class, last: \(2,\)"):
        export_model(model, pets.graph, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    [
        Recipe((24, 32), "stretch", "dataset", "HWC"),
        Recipe((33, 17), "pad", "imagenet", "CHW"),
        Recipe((40, 40), "crop", "0..1", "HWC"),
        Recipe((24, 32), "stretch", "-1..1", "CHW"),
        Recipe((40, 40), "pad", ((0.1, 0.2, 0.3), (0.7, 0.3, 0.9)), "HWC"),
        Recipe((33, 17), "crop", "dataset", "CHW"),
    ],
    ids=str,
)
def test_no_difference_for_any_real_file(real_data, tmp_path, recipe):
    files = [
        f for name in ["exif", "odd", "pngsuite"] for f in sorted((real_data / name).iterdir())
    ]
    originals = {f.name: f.read_bytes() for f in files if f.suffix not in (".tif", ".tiff")}
    table = [{"id": name, "image": data} for name, data in originals.items()]
    records.write(table, tmp_path / "data", features={"image": records.Image()})
    stores = transformed(tmp_path, tmp_path / "data", recipe, ["uint8", "float32", "none"])
    graph = stores["uint8"][1]
    export_model(tiny_model(graph), graph, tmp_path / "model")
    with served(str(tmp_path / "model")) as request:
        together = request("preprocess", list(originals.values()))["image"]
        singly = [request("preprocess", [data])["image"][0] for data in originals.values()]
    assert len(together) == 62
    np.testing.assert_array_equal(together, singly)
    for uris in stores.values():
        for batch_size in [1, 7]:
            trained = rows(model_inputs(*uris, batch_size=batch_size))
            np.testing.assert_array_equal([trained[name]["image"] for name in originals], together)
