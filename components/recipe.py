"""What a user declares about preprocessing."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import pydantic
from pydantic.dataclasses import dataclass

from ..records.images.geometry import Geometry

_Side = Annotated[int, pydantic.Field(ge=1, le=8192)]
_Mean = Annotated[float, pydantic.Field(ge=0, le=1)]
_Deviation = Annotated[float, pydantic.Field(gt=0, le=1)]
MeanAndStd = tuple[tuple[_Mean, _Mean, _Mean], tuple[_Deviation, _Deviation, _Deviation]]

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
        size: (height, width), or one number for a square.
        fit: "stretch", or keep the aspect ratio and "pad" or "crop" around the centre.
        normalize: "dataset" (per-channel statistics of the training split), "imagenet", "0..1",
            "-1..1", "0..255", or `((mean R, G, B), (std R, G, B))` for pixels in 0..1.
        layout: "HWC" or "CHW".
    """

    size: tuple[_Side, _Side] = (128, 128)
    fit: Literal["stretch", "pad", "crop"] = "stretch"
    normalize: Literal["dataset", "imagenet", "0..1", "-1..1", "0..255"] | MeanAndStd = "dataset"
    layout: Literal["HWC", "CHW"] = "HWC"

    @pydantic.field_validator("size", mode="before")
    @classmethod
    def _square(cls, size: Any) -> Any:
        return (size, size) if isinstance(size, int) else size


RECIPE_JSON = pydantic.TypeAdapter(Recipe)


def geometry_of(recipe: Recipe) -> Geometry:
    return Geometry(recipe.size, recipe.fit)


def declared_statistics(recipe: Recipe) -> MeanAndStd:
    return _NAMED[recipe.normalize] if isinstance(recipe.normalize, str) else recipe.normalize
