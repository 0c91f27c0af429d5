"""Runs real components under LocalDagRunner, on small generated datasets."""

import keras
import ml_metadata as mlmd
import numpy as np
import tensorflow as tf
from PIL import Image
from tfx import v1 as tfx

from shardsmith.components import input_info
from shardsmith.pipelines.pipeline import beam_args

from ..pictures import noise

SIZES = [(20, 40), (36, 24), (30, 30)]


def run(folder, *components):
    """Each component's output uris by its id, with "cached" among them."""
    connection = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(folder / "mlmd"))
    pipeline = tfx.dsl.Pipeline(
        "test",
        str(folder / "root"),
        metadata_connection_config=connection,
        components=list(components),
        enable_cache=True,
        beam_pipeline_args=beam_args(),
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)
    store, results = mlmd.MetadataStore(connection), {}
    for component in components:
        context = store.get_context_by_type_and_name("node", f"test.{component.id}")
        execution = max(store.get_executions_by_context(context.id), key=lambda found: found.id)
        results[component.id] = {"cached": execution.last_known_state == execution.CACHED} | {
            event.path.steps[0].key: store.get_artifacts_by_id([event.artifact_id])[0].uri
            for event in store.get_events_by_execution_ids([execution.id])
            if event.type == event.OUTPUT
        }
    return results


def write_pairs(root):
    for split, count in [("train", 5), ("val", 2)]:
        for kind in ("images", "masks"):
            (root / kind / split).mkdir(parents=True)
        for index in range(count):
            size = SIZES[index % 3]
            noise(*size, seed=index + count * 10).save(root / "images" / split / f"{index}.jpg")
            ids = np.random.default_rng(index).integers(0, 3, size, dtype=np.uint8)
            Image.fromarray(ids).save(root / "masks" / split / f"{index}.png")
    return root


def write_classes(root):
    for number, name in enumerate(["cat", "dog"]):
        for split, count in [("train", 3), ("val", 1)]:
            (root / split / name).mkdir(parents=True)
            for index in range(count):
                image = noise(*SIZES[index], seed=index + count * 10 + number * 100)
                image.save(root / split / name / f"{name}{index}.png")
    return root


def rows(batches):
    """A dataset of batches as {id: {feature: array}}."""

    def plain(value):
        return (tf.sparse.to_dense(value) if isinstance(value, tf.SparseTensor) else value).numpy()

    found = list(batches.unbatch())
    by_id = {row["id"].numpy().decode(): {k: plain(v) for k, v in row.items()} for row in found}
    assert len(by_id) == len(found) > 0
    return by_id


def tiny_model(graph_uri, activation=None):
    info = input_info(graph_uri)
    pool = [] if info.task == "segmentation" else [keras.layers.GlobalAveragePooling2D()]
    scores = keras.layers.Dense(len(info.classes) or 1, activation=activation)
    return keras.Sequential([keras.Input(info.shape), *pool, scores])
