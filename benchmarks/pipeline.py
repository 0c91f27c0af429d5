"""From image files to transformed examples: Shardsmith, stock TFX, and bare tf.data."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

import ml_metadata as mlmd
import numpy as np
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform.tf_metadata import schema_utils
from tfx import v1 as tfx

from shardsmith.components import (
    ImageExampleGen,
    ImageStatistics,
    ImageTransform,
    Recipe,
    model_inputs,
)
from shardsmith.pipelines import beam_args

from .harness import Figures, timed

SIZE, BATCH = (128, 128), 32
RAW_SPEC = {name: tf.io.FixedLenFeature([], tf.string) for name in ("id", "image", "mask")}


def ours(work: Path, data: str, decode: Any = "exact", store: Any = "uint8") -> Figures:
    root = _emptied(work / f"{'ours' if store == 'uint8' else store}-{data}")
    with timed() as figures:
        source = ImageExampleGen(work / data, transformed=True)  # as `create_pipeline` does
        statistics = ImageStatistics(**source.outputs)
        recipe = Recipe(SIZE, decode=decode)
        transform = ImageTransform(**source.outputs, recipe=recipe, store=store)
        steps = _run(root, [source, statistics, transform])
    return figures | steps


def stock(work: Path) -> Figures:
    root = _emptied(work / "stock")
    schema = schema_utils.schema_from_feature_spec(RAW_SPEC)
    for feature in schema.feature:
        if feature.name != "id":
            feature.image_domain.SetInParent()  # keeps the bytes out of TFDV's top-k counting
    (root / "schema.pbtxt").write_text(str(schema))
    with timed() as figures:
        _convert_by_hand(work / "pairs", root / "raw")
        splits = [{"name": name, "pattern": f"{name}/*"} for name in ("train", "eval")]
        source = tfx.components.ImportExampleGen(str(root / "raw"), tfx.proto.Input(splits=splits))
        imported = tfx.components.ImportSchemaGen(str(root / "schema.pbtxt"))
        inputs = {"examples": source.outputs["examples"], "schema": imported.outputs["schema"]}
        statistics = tfx.components.StatisticsGen(**inputs)
        transform = tfx.components.Transform(
            **inputs,
            preprocessing_fn=f"{__name__}.preprocessing_fn",
            disable_statistics=True,
            disable_analyzer_cache=True,
        )
        steps = _run(root, [source, imported, statistics, transform])
    return figures | steps


def only_decode(work: Path) -> Figures:
    with timed() as figures:
        pairs = [pair for split in ("train", "eval") for pair in _pairs(work / "pairs", split)]
        paths = tf.data.Dataset.from_tensor_slices([list(map(str, pair)) for pair in pairs])
        resized = paths.map(
            lambda pair: (_image(tf.io.read_file(pair[0])), _mask(tf.io.read_file(pair[1]))),
            tf.data.AUTOTUNE,
        )
        count = sum(len(images) for images, _ in resized.batch(BATCH).prefetch(2))
    assert count == len(pairs)
    return figures


def preprocessing_fn(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    images = tf.map_fn(_image, inputs["image"], fn_output_signature=tf.float32)
    masks = tf.map_fn(_mask, inputs["mask"], fn_output_signature=tf.uint8)
    # The analyzers get three numbers an image, not its pixels.
    mean, square = (
        tft.mean(tf.reduce_mean(values, [1, 2]), reduce_instance_dims=False)
        for values in (images, images**2)
    )
    normalized = (images - mean) / tf.sqrt(square - mean**2)
    return {"id": inputs["id"], "image": normalized, "mask": tf.cast(masks, tf.int64)}


def read_batches(work: Path, contestant: str, passes: int = 3) -> Figures:
    with timed() as figures:
        count = sum(len(batch["id"]) for batch in _batches(work, contestant).repeat(passes))
    files = _only(work / contestant, "transformed_examples").glob("Split-train/*")
    records = tf.data.TFRecordDataset([*map(str, files)], "GZIP" if contestant == "stock" else "")
    size = sum(map(len, records.as_numpy_iterator()))
    return {"images/s": count / figures["seconds"], "MB": size / 1e6}


def check_same_content(work: Path) -> None:
    sketches = [
        {
            row["id"].numpy(): (
                row["image"].numpy()[::13, ::11].copy(),
                hash(row["mask"].numpy().tobytes()),
            )
            for row in _batches(work, contestant).unbatch()
        }
        for contestant in ("ours-pairs", "stock")
    ]
    assert sketches[0].keys() == sketches[1].keys()
    for name, (image, mask) in sketches[0].items():
        # Stock TFT sums its statistics in float32.
        np.testing.assert_allclose(image, sketches[1][name][0], atol=1e-3)
        assert mask == sketches[1][name][1], name


def _batches(work: Path, contestant: str) -> tf.data.Dataset:
    examples, graph = (
        _only(work / contestant, k) for k in ("transformed_examples", "transform_graph")
    )
    if contestant != "stock":
        return model_inputs(examples, graph, "train", BATCH)
    spec = tft.TFTransformOutput(str(graph)).transformed_feature_spec()
    files = [*map(str, examples.glob("Split-train/*"))]
    records = tf.data.TFRecordDataset(files, "GZIP", num_parallel_reads=tf.data.AUTOTUNE)
    parsed = records.batch(BATCH).map(lambda b: tf.io.parse_example(b, spec), tf.data.AUTOTUNE)
    return parsed.prefetch(tf.data.AUTOTUNE)


def _image(data: tf.Tensor) -> tf.Tensor:
    pixels = tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE")  # this op takes PNG too
    return tf.round(tf.image.resize(pixels, SIZE, antialias=True))


def _mask(data: tf.Tensor) -> tf.Tensor:
    return tf.image.resize(tf.io.decode_png(data, 1), SIZE, "nearest")[..., 0]


def _pairs(data: Path, split: str) -> list[tuple[Path, Path]]:
    images = sorted((data / "images" / split).iterdir())
    return [(image, data / "masks" / split / f"{image.stem}.png") for image in images]


def _convert_by_hand(data: Path, out: Path) -> None:
    for split in ("train", "eval"):
        (out / split).mkdir(parents=True)
        pairs = _pairs(data, split)
        for start in range(0, len(pairs), 500):
            with tf.io.TFRecordWriter(str(out / split / f"{start}.tfrecord")) as writer:
                for image, mask in pairs[start : start + 500]:
                    values = [
                        str(image.relative_to(data)).encode(),
                        image.read_bytes(),
                        mask.read_bytes(),
                    ]
                    example = tf.train.Example()
                    for name, value in zip(RAW_SPEC, values, strict=True):
                        example.features.feature[name].bytes_list.value.append(value)
                    writer.write(example.SerializeToString())


def _run(root: Path, components: list[Any]) -> Figures:
    """Each step's seconds. Both contestants get the same Beam options."""
    connection = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(root / "mlmd"))
    pipeline = tfx.dsl.Pipeline(
        "bench", str(root), connection, components, beam_pipeline_args=beam_args()
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)
    steps = mlmd.MetadataStore(connection).get_executions()
    return {
        step.type.rpartition(".")[2]: (
            step.last_update_time_since_epoch - step.create_time_since_epoch
        )
        / 1000
        for step in steps
    }


def _only(root: Path, output: str) -> Path:
    (folder,) = root.glob(f"*Transform/{output}/*")
    return folder


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder
