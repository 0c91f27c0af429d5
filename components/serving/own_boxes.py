"""For users' own detectors, which are served as they are and so answer in their input's frame."""

from __future__ import annotations

import os
from typing import Any

import tensorflow as tf

from ...records.errors import ShardsmithError
from ...records.images.headers import upright_size
from ..transform.annotations import each
from ..transform.recipe import Recipe, geometry_of
from .description import ModelDescription


def restore_boxes(
    boxes: Any, image_bytes: Any, recipe: Recipe | str | os.PathLike[str]
) -> tf.Tensor:
    """Maps boxes from the model's input back to the upright images that were sent.

    It undoes the recipe's region, crop and padding. It runs eagerly or inside a `tf.function`.

    Args:
        boxes: `[B, N, 4]`, as (ymin, xmin, ymax, xmax) in 0..1 of the model's input.
        image_bytes: the `B` image files of the request.
        recipe: the model's `Recipe`, or the folder of its SavedModel, which holds that.

    Returns:
        Float32 `[B, N, 4]` in 0..1 of each upright image, clipped to the part that the model saw.

    Raises:
        ShardsmithError: if the shapes do not match, or the folder holds no recipe.
    """
    only_jpegs_turn = False
    if not isinstance(recipe, Recipe):
        described = _description_in(os.fspath(recipe))
        recipe, only_jpegs_turn = described.recipe, described.only_jpegs_turn
    geometry = geometry_of(recipe)
    boxes, files = tf.cast(boxes, tf.float32), tf.convert_to_tensor(image_bytes, tf.string)
    if not boxes.shape.is_compatible_with([*files.shape, None, 4]) or files.shape.rank != 1:
        raise ShardsmithError(
            f"restore_boxes takes boxes [B, N, 4] and B files, not {boxes.shape} and {files.shape}."
        )
    return each(
        lambda row: geometry.restore_boxes(row[0], upright_size(row[1], only_jpegs_turn)),
        (boxes, files),
        tf.TensorSpec(boxes.shape[1:], tf.float32),
    )


def _description_in(saved_model_dir: str) -> ModelDescription:
    description = ModelDescription.find(saved_model_dir)
    if description is None:
        raise ShardsmithError(
            f"{saved_model_dir} holds no assets.extra/shardsmith.json; give the folder that holds "
            "saved_model.pb, or the Recipe itself."
        )
    return description
