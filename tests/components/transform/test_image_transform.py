import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from PIL import Image
from tfx import v1 as tfx

from shardsmith import records
from shardsmith.components import (
    ImageExampleGen,
    ImageTransform,
    Recipe,
    export_model,
    input_info,
    model_inputs,
)
from shardsmith.components.serving.served_model import served

from ...pictures import encoded, noise
from ..running import rows, run, write_classes, write_pairs

STORES = ["uint8", "float32", "none"]


def extras(inputs):
    return {
        "height_z": tft.scale_to_z_score(tf.cast(inputs["height"], tf.float32)),
        "id_index": tft.compute_and_apply_vocabulary(inputs["id"]),
        "words": tf.strings.split(inputs["id"], "/").to_sparse(),
    }


def transformed(folder, data, recipe, stores, **options):
    """By store: the uris of what `model_inputs` reads, and of the graph."""
    source = ImageExampleGen(data)
    steps = [
        ImageTransform(**source.outputs, recipe=recipe, store=s, **options).with_id(s)
        for s in stores
    ]
    results = run(folder, source, *steps)
    raw = results["ImageExampleGen"]["examples"]
    return {
        s: (results[s].get("transformed_examples", raw), results[s]["transform_graph"])
        for s in stores
    }


@pytest.fixture(scope="module")
def padded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("padded")
    recipe = Recipe(size=(16, 20), fit="pad", layout="CHW")
    return transformed(
        folder, write_pairs(folder / "data"), recipe, STORES, preprocessing_fn=extras
    )


def test_every_stored_form_gives_the_same_batches(padded):
    expected = model_inputs(*padded["none"], batch_size=2)
    assert set(expected.element_spec) == {"id", "image", "mask", "height_z", "id_index", "words"}
    expected = rows(expected)
    for store in ["uint8", "float32"]:
        found = rows(model_inputs(*padded[store], batch_size=3))
        assert list(found) == list(expected)
        np.testing.assert_equal(found, expected)


def test_statistics_are_the_training_splits(padded):
    (batch,) = model_inputs(*padded["uint8"], split="train")
    assert batch["image"].shape == (5, 3, 16, 20)
    np.testing.assert_allclose(np.mean(batch["image"], (0, 2, 3)), 0, atol=1e-5)
    np.testing.assert_allclose(np.std(batch["image"], (0, 2, 3)), 1, atol=1e-5)
    np.testing.assert_allclose(
        [np.mean(batch["height_z"]), np.std(batch["height_z"])], [0, 1], atol=1e-5
    )
    assert sorted(batch["id_index"].numpy()) == [0, 1, 2, 3, 4]
    assert set(next(iter(model_inputs(*padded["uint8"], "eval")))["id_index"].numpy()) == {-1}


def test_padding_takes_the_ignore_id(padded):
    assert input_info(padded["uint8"][1]) == ("segmentation", (3, 16, 20), ("0", "1", "2"), 255)
    mask = rows(model_inputs(*padded["uint8"]))["images/train/0.jpg"]["mask"]
    assert (mask[:3] == 255).all() and (mask[13:] == 255).all() and (mask[3:13] < 3).all()


def test_float32_examples_follow_the_post_transform_schema(padded):
    examples, graph = padded["float32"]
    spec = tft.TFTransformOutput(graph).transformed_feature_spec()
    files = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{examples}/Split-train/*"))
    parsed = files.batch(2).map(lambda batch: tf.io.parse_example(batch, spec))
    np.testing.assert_equal(rows(parsed), rows(model_inputs(examples, graph)))


def test_the_graph_serves_without_labels(padded):
    layer = tft.TFTransformOutput(padded["none"][1]).transform_features_layer()
    assert layer({"image": tf.constant([encoded(noise())])})["image"].shape == (1, 3, 16, 20)


SERVE_ALONE = """
import sys
import tensorflow.compat.v1 as tf

with tf.Graph().as_default(), tf.Session() as session:
    signatures = tf.saved_model.load(session, ["serve"], sys.argv[1]).signature_def
    signature = signatures["serving_default"]
    feed = {signature.inputs["image_bytes"].name: [sys.stdin.buffer.read()]}
    sys.stdout.buffer.write(session.run(signature.outputs["mask_png_bytes"].name, feed)[0])
"""


def test_a_segmenter_serves_alone_at_the_requests_upright_size(padded, tmp_path):
    raw, model_dir = padded["none"][0], tmp_path / "model"
    graph = shutil.copytree(padded["none"][1], tmp_path / "graph")
    layers = [keras.Input((3, 16, 20)), keras.layers.Permute((2, 3, 1)), keras.layers.Dense(3)]
    export_model(keras.Sequential(layers), graph, model_dir)
    labelled = list(records.read(raw, "train", raw=True).as_numpy_iterator())
    expected = rows(model_inputs(raw, graph))
    shutil.rmtree(graph)

    exif = Image.Exif()
    exif[0x0112] = 6
    photo = encoded(noise(30, 50), "JPEG", exif=exif)
    command = [sys.executable, "-c", SERVE_ALONE, model_dir]
    png = subprocess.run(command, input=photo, stdout=subprocess.PIPE, check=True).stdout
    mask = np.array(Image.open(io.BytesIO(png)))
    assert mask.shape == (50, 30) and mask.max() < 3

    unlabelled = tf.train.Example()
    unlabelled.features.feature["image"].bytes_list.value.append(photo)
    with served(str(model_dir), optimized=False) as request:
        assert request("serve_examples", [unlabelled.SerializeToString()])["mask_png_bytes"] == png
        features = request("transform_features", labelled)
    for key in ["image", "mask", "id_index"]:
        np.testing.assert_array_equal(features[key], [row[key] for row in expected.values()])


def test_shuffling_and_augmenting_follow_the_seed(padded):
    def images(seed):
        options = {"shuffle": True, "repeat": True, "augment": True, "seed": seed}
        return [b["image"].numpy() for b in model_inputs(*padded["uint8"], **options).take(3)]

    np.testing.assert_array_equal(images(1), images(1))
    assert not np.array_equal(images(1), images(2))


def test_boxes_follow_a_crop(tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    for name in "ab":
        Image.new("RGB", (40, 20), "red" if name == "a" else "blue").save(data / f"{name}.png")
    boxes = [(1, [0, 0, 8, 20]), (2, [5, 5, 15, 10])]
    coco = {
        "images": [
            {"id": i, "file_name": f"{n}.png", "width": 40, "height": 20}
            for i, n in enumerate("ab")
        ],
        "categories": [{"id": 1, "name": "gone"}, {"id": 2, "name": "cut"}],
        "annotations": [
            {"id": c, "image_id": 0, "category_id": c, "bbox": box} for c, box in boxes
        ],
    }
    (data / "instances.json").write_text(json.dumps(coco))
    records.convert(data, tmp_path / "records", eval_fraction=0)
    recipe = Recipe(size=10, fit="crop", normalize="-1..1")
    for uris in transformed(tmp_path, tmp_path / "records", recipe, STORES).values():
        found = rows(model_inputs(*uris))
        np.testing.assert_allclose(found["a.png"]["boxes"], [[0.25, 0, 0.75, 0.5]])
        assert found["a.png"]["box_labels"].tolist() == [1]
        assert found["b.png"]["boxes"].shape == (0, 4)
        assert found["b.png"]["image"][0, 0].tolist() == [-1, -1, 1]


def test_resized_records_add_no_skew_and_refuse_another_size(tmp_path, padded):
    records.convert(write_pairs(tmp_path / "data"), tmp_path / "small", resize=(16, 20), fit="pad")
    recipe = Recipe(size=(16, 20), fit="pad", layout="CHW")
    uris = transformed(tmp_path, tmp_path / "small", recipe, ["uint8"])["uint8"]
    expected = rows(model_inputs(*padded["uint8"]))
    for name, row in rows(model_inputs(*uris)).items():
        np.testing.assert_equal(row, {key: expected[name][key] for key in row})
    with pytest.raises(ValueError, match="resize twice"):
        transformed(tmp_path, tmp_path / "small", Recipe(size=8), ["uint8"])
    with pytest.raises(ValueError, match="region= would act on small images"):
        transformed(tmp_path, tmp_path / "small", replace(recipe, region=(0, 0, 1, 0.5)), ["none"])


def test_stock_examples_with_an_inferred_schema(tmp_path):
    table = [{"image": encoded(noise(seed=i)), "label": i % 2} for i in range(12)]
    records.write(table, tmp_path / "plain")
    source = tfx.components.ImportExampleGen(str(tmp_path / "plain" / "Split-train"))
    statistics = tfx.components.StatisticsGen(source.outputs["examples"])
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    recipe = Recipe(size=(9, 13), normalize="0..255")
    transform = ImageTransform(source.outputs["examples"], schema.outputs["schema"], recipe)
    outputs = run(tmp_path, source, statistics, schema, transform)["ImageTransform"]
    labels = {np.float32(noise(seed=i)).tobytes(): i % 2 for i in range(12)}
    for split in ["train", "eval"]:
        batches = model_inputs(outputs["transformed_examples"], outputs["transform_graph"], split)
        for row in rows(batches).values():
            assert labels.pop(row["image"].tobytes()) == row["label"]
    assert not labels


def test_an_undecodable_image_is_named(tmp_path):
    good = encoded(noise())
    table = [{"id": "good.png", "image": good}, {"id": "cut.png", "image": good[:80]}]
    records.write(table, tmp_path / "records", features={"image": records.Image()})
    with pytest.raises(ValueError, match=r"Cannot use cut\.png"):
        transformed(tmp_path, tmp_path / "records", Recipe(size=8), ["uint8"])


def test_the_cache_notices_a_file_moved_to_another_class(tmp_path):
    data = write_classes(tmp_path / "data")

    def convert():
        return run(tmp_path, ImageExampleGen(data))["ImageExampleGen"]

    first = convert()
    assert (first["cached"], convert()["cached"]) == (False, True)
    assert 'value: "dog"' in Path(first["schema"], "schema.pbtxt").read_text()
    (data / "train/cat/cat0.png").rename(data / "train/dog/cat0.png")
    labels = [int(row["label"]) for row in records.read(convert()["examples"], "train")]
    assert sorted(labels) == [0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize(
    "options",
    [
        {"size": 0},
        {"fit": "squash"},
        {"region": (0.5, 0, 0.5, 1)},
        {"decode": "fast"},
        {"normalize": ((124, 116, 104), (58, 57, 57))},
    ],
)
def test_a_wrong_recipe_is_refused_at_once(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Recipe(**options)
