"""Exported models under the C++ loader of older TensorFlows. `make test-serving` runs it.

Its name keeps it out of the other test runs, which do not install those libraries.
"""

import functools
import os
import pickle
import subprocess
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2
from tfx.components.trainer.fn_args_utils import FnArgs

from shardsmith import records
from shardsmith.components import Recipe
from shardsmith.components.serving.served_model import served
from shardsmith.pipelines.trainer import run_fn

from ..components.transform.fitting import ANNOTATIONS, fit, write_records
from ..components.transform.fitting import FILES as STORED_FILES
from ..pictures import deep_png, encoded, exif, noise
from ..pipelines.tiny_backbones import write_resnet, write_transformer

# Conda environments, each with a Python and the library, in folders named libtensorflow-VERSION.
PREFIXES = [Path(prefix).absolute() for prefix in os.environ["LIBTENSORFLOW"].split()]
# A build that fuses multiplying and adding may round a resized pixel the other way.
FUSING = {"libtensorflow-2.19.1"}
recipe = functools.partial(Recipe, normalize="0..1")
COLUMNS = {
    "mass (g)": (records.Tensor("float32"), [1.0, 2.0, 4.0, 8.0]),
    "site": (records.Tensor("string"), ["arm", "leg", "arm", "ear"]),
}
# The task, the recipe, and what writes the backbone.
MODELS = {
    "classification": ("classification", recipe(32, decode="scaled"), write_resnet),
    "transformer": ("classification", recipe(32), write_transformer),
    "transformer for boxes": ("detection", recipe((32, 48)), write_transformer),
    "columns": ("classification", recipe(16, levels=(900, 40000), background=(0, 9, 255)), None),
    "multilabel": ("multilabel", recipe(32, "crop", region=(0.1, 0, 1, 0.8)), None),
    "segmentation": ("segmentation", recipe((32, 48), "pad", layout="CHW"), None),
    "detection": ("detection", recipe(48, "pad", decode="scaled"), None),
}


def generated(format, mode="RGB", size=(30, 50), **options):
    return encoded(noise(*size).convert(mode), format, **options)


WEBP = generated("WEBP")
FILES = [
    *(generated("JPEG", mode) for mode in ["RGB", "L", "CMYK"]),
    *(generated("JPEG", exif=exif(orientation)) for orientation in (3, 6)),
    *(generated("JPEG", size=(side, side + 9)) for side in (100, 200, 400)),
    generated("JPEG", progressive=True),
    *(generated("PNG", mode) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]),
    encoded(Image.fromarray(np.asarray(noise())[..., 0].astype(np.uint16) * 251)),
    deep_png(np.dstack([noise(), noise(seed=1)])[..., :4].astype(np.uint16) * 251),
    encoded(Image.fromarray(np.dstack([noise(), noise(seed=1)])[..., :4]), exif=exif(6)),
    *(generated("BMP", mode) for mode in ["L", "P", "RGB", "RGBA"]),
    generated("GIF", "P", transparency=174),
    generated("GIF", "P", save_all=True, append_images=[noise(30, 50, seed=1)]),
]


def real_files():
    folder = os.environ.get("SHARDSMITH_TEST_DATA")
    names = ["exif", "odd", "pngsuite"] if folder else []
    files = (file for name in names for file in sorted(Path(folder, name).iterdir()))
    return [f.read_bytes() for f in files if Image.open(f).format not in ("TIFF", "WEBP")]


def columns(inputs):
    site = tft.compute_and_apply_vocabulary(inputs["site"])
    return {"mass": tft.scale_to_z_score(inputs["mass (g)"]), "site_id": tf.cast(site, tf.float32)}


def with_columns(shape, count):
    inputs = {"image": keras.Input(shape), "mass": keras.Input((1,)), "site_id": keras.Input((1,))}
    seen = keras.layers.GlobalAveragePooling2D()(inputs["image"])
    joined = keras.layers.Concatenate()([seen, inputs["mass"], inputs["site_id"]])
    return keras.Model(inputs, keras.layers.Dense(count)(joined))


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory):
    """A model's folder, as the built-in Trainer leaves it, and the same model loaded in Python."""
    (task, chosen, backbone), folder = MODELS[request.param], tmp_path_factory.mktemp("model")
    has_columns = request.param == "columns"
    raw = write_records(folder / "raw", ANNOTATIONS[task] | (COLUMNS if has_columns else {}))
    examples, graph = fit(raw, folder, chosen, function=columns if has_columns else None)
    options = {
        "backbone": backbone(folder / "backbone") if backbone else "none",
        "model": f"{__name__}.with_columns" if has_columns else None,
    }
    run_fn(
        FnArgs(
            train_files=[f"{examples}/Split-train/*"],
            transform_graph_path=graph,
            train_steps=2,
            model_run_dir=str(folder),
            serving_model_dir=str(folder / "1"),
            custom_config={"options": options},
        )
    )
    with served(str(folder / "1")) as in_python:
        yield folder, in_python


def packed(values, dtype):
    array = np.asarray(values, dtype.as_numpy_dtype)
    content = [*map(tf.compat.as_bytes, array.flat)] if dtype == tf.string else array.tobytes()
    return dtype.as_datatype_enum, array.shape, content


def unpacked(dtype, shape, content):
    kind = tf.as_dtype(dtype).as_numpy_dtype
    flat = np.array(content, kind) if dtype == tf.string else np.frombuffer(content, kind)
    return flat.reshape(shape)


def in_cpp(prefix, model, requests):
    """For each signature and its inputs by name, the outputs by name, or the text of a refusal."""
    (folder, in_python), sent = model, []
    signatures = in_python.meta_graph.signature_def
    for name, inputs in requests:
        types, definition = in_python.inputs(name), signatures[name]
        feed = {definition.inputs[key].name: packed(inputs[key], types[key]) for key in inputs}
        sent.append((feed, [output.name for _, output in sorted(definition.outputs.items())]))
    command = [prefix / "bin/python", "-I", Path(__file__).with_name("c_api.py"), folder / "1"]
    done = subprocess.run(command, input=pickle.dumps(sent), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    version, answers = pickle.loads(done.stdout)
    assert prefix.name == f"libtensorflow-{version}"
    return [
        answer
        if isinstance(answer, str)
        else {
            key: unpacked(*tensor)
            for key, tensor in zip(sorted(signatures[name].outputs), answer, strict=True)
        }
        for (name, _), answer in zip(requests, answers, strict=True)
    ]


def warm_up(folder):
    (record,) = tf.data.TFRecordDataset(folder / "1/assets.extra/tf_serving_warmup_requests")
    request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
    inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
    return request.model_spec.signature_name, inputs


@pytest.mark.parametrize("prefix", PREFIXES, ids=lambda prefix: prefix.name)
def test_the_cpp_loader_answers_as_python_does(model, prefix):
    folder, in_python = model

    def inputs(files):
        own = {"mass (g)": np.arange(len(files)), "site": np.resize(["leg", "new"], len(files))}
        return {name: own.get(name, files) for name in in_python.inputs()}

    def alike(name, found, expected, rows):
        assert isinstance(found, dict), f"{name}: {found}"
        for key in expected:
            ours, theirs, about = expected[key][rows], found[key][rows], f"{name}, {key}"
            if ours.dtype.kind == "f":
                np.testing.assert_allclose(theirs, ours, 0, 1e-5, err_msg=about, strict=True)
            else:
                np.testing.assert_array_equal(theirs, ours, about, strict=True)

    examples = [*records.read(folder / "raw", raw=True).as_numpy_iterator()]
    files = inputs([*STORED_FILES, *FILES, *real_files()])
    requests = [
        ("preprocess", files),
        ("serving_default", files),
        ("serve_examples", {"examples": examples}),
        ("bulk_infer", {"examples": examples}),
        ("serving_default", inputs([])),
        warm_up(folder),
    ]
    refused = [("serving_default", inputs([file])) for file in (b"hello", WEBP)]
    no_image, webp, *answers = in_cpp(prefix, model, [*refused, *requests])
    assert "Not an image" in no_image and "Unknown image file format" in webp

    assert isinstance(answers[0], dict), answers[0]
    levels = np.rint(255 * np.abs(answers[0]["image"] - in_python(*requests[0])["image"]))
    assert levels.max() <= (prefix.name in FUSING) and levels.mean() < 0.005
    is_same = ~levels.any((1, 2, 3))
    assert is_same.mean() > 0.5 and is_same[: len(examples)].any()
    same_rows = [is_same] * 2 + [is_same[: len(examples)]] * 2 + [...] * 2
    for request, answer, rows in zip(requests, answers, same_rows, strict=True):
        alike(request[0], answer, in_python(*request), rows)
