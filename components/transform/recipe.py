"""What a user declares about preprocessing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import pydantic
from pydantic.dataclasses import dataclass

from ...records.errors import ShardsmithError
from ...records.images.choices import (
    Colour,
    Decode,
    Fit,
    Levels,
    MeanAndStd,
    Normalization,
    Region,
    Side,
)
from ...records.images.geometry import Geometry
from ...records.images.rendering import GREY, Rendering
from .. import user_code

_NAMED: dict[str, MeanAndStd] = {
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "0..1": ((0, 0, 0), (1, 1, 1)),
    "-1..1": ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    "0..255": ((0, 0, 0), (1 / 255, 1 / 255, 1 / 255)),
}


@dataclass(frozen=True, config=pydantic.ConfigDict(extra="forbid"))
class Recipe:
    """How an image file becomes the tensor that a model receives.

    Attributes:
        size: (height, width), or one number for a square. Unless given, ImageTransform chooses it
            from the sizes of the training images and of their objects.
        fit: "stretch", or keep the aspect ratio and "pad" or "crop" around the centre. Unless
            given, it is chosen with the size, or "stretch" beside a size that is given.
        normalize: "dataset" (per-channel statistics of the training split), "imagenet", "0..1",
            "-1..1", "0..255", or `((mean R, G, B), (std R, G, B))` for pixels in 0..1.
        layout: "HWC" or "CHW".
        region: the part of the upright image that is used, as (ymin, xmin, ymax, xmax) in 0..1.
            It is cut out before resizing. Masks, boxes and the served answers follow.
        pixel_fn: a function, or its dotted path, of TensorFlow ops from one resized uint8
            `[H, W, 3]` image to the same shape and type. It runs before normalising.
        decode: "exact", or "scaled" to decode a large JPEG at 1/2, 1/4 or 1/8 of its size, which
            is quicker and gives slightly different pixels, in training and serving alike.
        levels: the (low, high) values of a 16-bit image that become 0 and 255. Unless given, they
            are measured on the training split.
        background: the (R, G, B) that shows through transparency.

    Raises:
        ValueError: if a field has a value that it cannot take.
    """

    size: tuple[Side, Side] | None = None
    fit: Fit | None = None
    normalize: Normalization = "dataset"
    layout: Literal["HWC", "CHW"] = "HWC"
    region: Region | None = None
    pixel_fn: str | None = None
    decode: Decode = "exact"
    levels: Levels | None = None
    background: Colour = GREY

    def __post_init__(self) -> None:
        if self.size and not self.fit:
            object.__setattr__(self, "fit", "stretch")

    @pydantic.field_validator("size", mode="before")
    @classmethod
    def _square(cls, size: Any) -> Any:
        return (size, size) if isinstance(size, int) else size

    @pydantic.field_validator("pixel_fn", mode="before")
    @classmethod
    def _named(cls, function: Any) -> Any:
        return user_code.dotted_path(function) if callable(function) else function


RECIPE_JSON = pydantic.TypeAdapter(Recipe)


def geometry_of(recipe: Recipe) -> Geometry:
    """How the recipe moves an image, and with it masks and boxes. It must have a size."""
    if not (recipe.size and recipe.fit):
        raise ShardsmithError(
            "This Recipe leaves its size to ImageTransform. Give the model's folder instead."
        )
    return Geometry(recipe.size, recipe.fit, recipe.region)


def rendering_of(recipe: Recipe, plan: Mapping[str, Any], only_jpegs_turn: bool) -> Rendering:
    """How the recipe turns a file into RGB, for records that were read by `plan`."""
    bands = tuple(plan["bands"]) if plan.get("bands") else None
    return Rendering(recipe.levels, recipe.background, bands, only_jpegs_turn)


def declared_statistics(recipe: Recipe) -> MeanAndStd:
    """The means and deviations that a recipe names. It must not say "dataset"."""
    return _NAMED[recipe.normalize] if isinstance(recipe.normalize, str) else recipe.normalize
