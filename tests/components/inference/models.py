"""Small SavedModels whose answers follow from an image's colours, and need no training."""

import io

import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

from shardsmith.components import tasks
from shardsmith.components.serving.description import ModelDescription
from shardsmith.components.transform.recipe import Recipe, geometry_of

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "grey": (9, 9, 9)}
CLASSES, SIDE = ("red", "green", "blue"), 8
_saved = {}


def stripes(*names, height=SIDE):
    """Pixels with an upright stripe of each colour."""
    row = np.repeat(np.array([COLOURS[name] for name in names], np.uint8), SIDE, 0)
    return np.repeat(row[None], height, 0)


def png(pixels):
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def boxes_around_colours(images):
    """One box as high as the image for each colour, scored by how bright that gets."""
    columns, edges = tf.reduce_max(images, 1) > 0.5, tf.range(SIDE, dtype=tf.float32)[:, None]
    left = tf.reduce_min(tf.where(columns, edges, SIDE), 1) / SIDE
    right = tf.reduce_max(tf.where(columns, edges + 1, 0), 1) / SIDE
    scores, ids = tf.math.top_k(tf.reduce_max(images, [1, 2]), 3)
    boxes = tf.stack([0 * left, left, 0 * left + 1, right], -1)
    return {
        "boxes": tf.gather(boxes, ids, batch_dims=1),
        "scores": scores,
        "class_id": ids,
        "class_name": tf.gather(CLASSES, ids),
        "count": tf.math.count_nonzero(scores > 0.5, 1),
    }


def save_model(
    folder, task, *, fit="stretch", columns=None, described=True, ignore_id=255, white=255.0
):
    """With `columns`, a classifier adds `shift` to red's score, and ignores the others."""
    recipe = Recipe(size=SIDE, fit=fit)
    geometry = geometry_of(recipe)

    module = tf.Module()
    module.white = tf.Variable(white)

    def prepared(file):
        pixels = tf.io.decode_png(file, 3)
        return tf.cast(geometry.image(pixels), tf.float32) / module.white, tf.shape(pixels)[:2]

    def serve(image_bytes, **values):
        images, sizes = tf.map_fn(prepared, image_bytes, fn_output_signature=(tf.float32, tf.int32))
        if task is None:
            return {"brightest": tf.reduce_max(images, [1, 2])}
        if task == "detection":
            return boxes_around_colours(images)
        logits = {
            "classification": 10 * tf.reduce_mean(images, [1, 2]),
            "multilabel": 10 * tf.reduce_max(images, [1, 2]) - 5,
            "segmentation": images,
        }[task]
        if values:
            logits += values["shift"][:, None] * [1, 0, 0]
        request = tasks.Request(CLASSES, geometry, sizes, fill=ignore_id)
        return tasks.TASKS[task].answer(logits, request)

    types = {"image_bytes": tf.string, **(columns or {})}
    specs = {name: tf.TensorSpec([None], dtype, name) for name, dtype in types.items()}
    signature = tf.function(serve, autograph=False).get_concrete_function(**specs)
    signatures = {"serving_default": signature}
    if columns:
        spec = {name: tf.io.FixedLenFeature([], dtype) for name, dtype in types.items()}
        spec["image"], spec["shift"] = (
            spec.pop("image_bytes"),
            tf.io.FixedLenFeature([], tf.float32, 0),
        )

        @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
        def serve_examples(examples):
            parsed = tf.io.parse_example(examples, spec)
            return serve(parsed.pop("image"), **parsed)

        signatures["serve_examples"] = serve_examples
    tf.saved_model.save(module, str(folder), signatures)
    if described:
        ignore_id = ignore_id if task == "segmentation" else None
        description = ModelDescription(
            task=task, classes=CLASSES, ignore_id=ignore_id, recipe=recipe
        )
        description.save(str(folder))
    return folder


@pytest.fixture
def model_for(tmp_path_factory):
    """`save_model` without its folder. Each kind of model is saved once for all tests."""

    def saved(task, **options):
        key = repr((task, options))
        if key not in _saved:
            _saved[key] = save_model(tmp_path_factory.mktemp("model") / "1", task, **options)
        return _saved[key]

    return saved
