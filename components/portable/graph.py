"""A SavedModel's way from one image's pixels to its answer, as a graph that converters take."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ...records.errors import ShardsmithError, option
from ..serving.description import ModelDescription
from ..serving.served_model import FILES
from ..tasks import TASKS, Request
from ..transform.pixels import pixel_changer
from ..transform.preprocessing import Preprocessing
from ..transform.recipe import geometry_of
from .formats import INPUT
from .geometry import PortableGeometry

PIXELS = tf.TensorSpec([None, None, 3], tf.uint8, INPUT)


def portable_graph(model_dir: str) -> tuple[tf.Module, ModelDescription]:
    """A module whose function `answer` takes `PIXELS`, for the SavedModel in a local folder.

    Raises:
        ShardsmithError: if the model needs more than an image, or is from an earlier release.
    """
    described = ModelDescription.find(model_dir)
    if not (described and described.offset and described.scale):
        raise ShardsmithError(
            "The model does not record its normalisation, since an earlier release made it. Run "
            "the pipeline again, and export that model."
        )
    module, loaded = tf.Module(), tf.saved_model.load(model_dir)
    served, network = (loaded.signatures.get(name) for name in ("serving_default", "model_outputs"))
    if columns := sorted(served.structured_input_signature[1].keys() - {FILES}):
        raise ShardsmithError(
            f"The model also takes the columns {columns}, and an exported file takes only pixels. "
            f"Serve the SavedModel, or train without {option('preprocessing_fn')}."
        )
    facts = described.model_dump(include={"task", "classes", "ignore_id", "offset", "scale"})
    known = Preprocessing(recipe=described.recipe, targets=(), **facts)
    geometry, change = (
        PortableGeometry(**vars(geometry_of(known.recipe))),
        pixel_changer(known.recipe),
    )
    task, shapes = TASKS.get(known.task or ""), served.structured_outputs

    def answer(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        resized = geometry.image(pixels)
        image = known.finish({"image": (change(resized) if change else resized)[None]})["image"]
        named = network(image=image)
        outputs: Any = named.get("outputs", named)
        if not (task and described.is_answered):
            return {name: value[0] for name, value in named.items() if value.dtype != tf.string}
        most = {"most_boxes": shapes["boxes"].shape[1]} if "boxes" in shapes else {}
        frame = known.classes, geometry, tf.shape(pixels)[None, :2]
        request = Request(
            *frame, described.logits, known.fill, thresholds=described.thresholds, **most
        )
        return task.plain_answer(outputs, request)

    module.weights = loaded.variables
    module.answer = tf.function(answer, input_signature=[PIXELS], autograph=False)
    return module, described
