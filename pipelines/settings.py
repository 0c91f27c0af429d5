"""Every option of the ready-made pipeline. Flags and TOML keys come from these fields."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from ..components.judging.gates import Gates
from ..components.portable.formats import Format
from ..components.training.choices import split_names
from ..records.errors import option
from ..records.images.choices import Colour, Decode, Fit, Levels, Normalization, Region, Side
from ..records.images.rendering import GREY
from ..records.sources.options import WindowOptions
from .training_options import TrainingOptions

PIPELINE_NAME = "shardsmith"
MEMO = ".memo"  # in a local pipeline's root: what was computed from each image
# The options that cannot take effect beside each of these.
_UNUSED_WITH = {
    "trainer": ("backbone", "augment_with", "minutes", "fine_tune_steps"),
    "dataset": tuple(n for n in WindowOptions.model_fields if n not in ("classes", "ignore_id")),
}


def _height_and_width(size: Any) -> Any:
    sides = re.split(r"\s*[x*,]\s*", size.strip().lower()) if isinstance(size, str) else size
    sides = [sides] if isinstance(sides, int) else sides
    return sides * 2 if isinstance(sides, list | tuple) and len(sides) == 1 else sides


def _mean_and_std(normalize: Any) -> Any:
    if isinstance(normalize, str) and "," in normalize:
        return [part.split(",") for part in normalize.split("/")]
    return normalize


Size = Annotated[tuple[Side, Side], BeforeValidator(_height_and_width)]


class Settings(Gates, TrainingOptions, WindowOptions):
    """The options of `shardsmith run` and `shardsmith compile`, one field for each flag.

    Raises:
        pydantic.ValidationError: a ValueError that names the field with a wrong value, or the
            options that contradict each other.
    """

    data: str | None = Field(
        default=None, description="The dataset's folder or bucket, or records from `convert`."
    )
    dataset: str | None = Field(
        default=None, description="In place of the data: a dotted path to a function of datasets."
    )
    size: Size | None = Field(
        default=None, description="The model's input: N or HEIGHTxWIDTH; chosen unless given."
    )
    fit: Fit | None = Field(
        default=None, description="How an image is brought to that size; beside --size, stretch."
    )
    region: Region | None = Field(
        default=None, description="The part of each image to use: ymin,xmin,ymax,xmax in 0..1."
    )
    levels: Levels | None = Field(
        default=None, description="The 16-bit values that become 0 and 255; measured unless given."
    )
    background: Colour = Field(default=GREY, description="What shows through transparency: R,G,B.")
    decode: Decode = Field(
        default="exact", description="With scaled, large JPEGs are decoded at a smaller size."
    )
    pixel_fn: str | None = Field(
        default=None, description="A dotted path to TensorFlow ops on each resized uint8 image."
    )
    normalize: Annotated[Normalization, BeforeValidator(_mean_and_std)] = Field(
        default="dataset",
        description="dataset, imagenet, 0..1, -1..1, 0..255, or mean/std as R,G,B/R,G,B in 0..1. "
        "A backbone brings its own.",
    )
    channels: Literal["last", "first"] = Field(default="last", description="HWC or CHW images.")
    store: Literal["uint8", "float32", "none"] = Field(
        default="uint8", description="The form in which transformed images are kept."
    )
    preprocessing_fn: str | None = Field(
        default=None, description="A dotted path to a TFT function for the other features."
    )
    trainer: str | None = Field(
        default=None, description="Your own training: a dotted path to a TFX run_fn."
    )
    steps: int | None = Field(
        default=None, ge=1, description="Training steps; chosen unless given."
    )
    export: Annotated[tuple[Format, ...], BeforeValidator(split_names)] = Field(
        default=(), description="Also push the model in these formats, of onnx,litert."
    )
    cache: bool = Field(
        default=True, description="Reuse the steps whose inputs are unchanged, or do all again."
    )
    cluster: str | None = Field(
        default=None,
        description="Run the passes over the images on this Dask scheduler: tcp://HOST:PORT.",
    )
    beam_args: tuple[str, ...] = Field(
        default=(), description="An option for Beam, such as --runner=NAME; repeatable."
    )

    @model_validator(mode="after")
    def _no_option_is_left_unused(self) -> Self:
        given = self.model_dump(exclude_defaults=True)
        if self.backbone == "none":
            del given["backbone"]
        if self.span_store and not self.cache:
            raise ValueError(
                f"{option('span_store')} has no effect without the cache. Leave it out"
            )
        for name, unused in _UNUSED_WITH.items():
            for other in unused:
                if name in given and other in given:
                    raise ValueError(
                        f"{option(other)} has no effect beside {option(name)}. Give one of them"
                    )
        return self

    @property
    def pretrained(self) -> str | None:
        return None if self.trainer else super().pretrained

    def for_demo(self, data: str) -> Self:
        """These settings for the generated scenes at `data`: small, quick and with no download."""
        usual = {"size": (128, 128), "steps": 200, "backbone": "none"}
        if self.fine_tune_steps:
            del usual["backbone"]
        unset = {name: value for name, value in usual.items() if getattr(self, name) is None}
        return self.model_copy(update=unset | {"data": data})


def part(settings: BaseModel, options: type[BaseModel]) -> dict[str, Any]:
    """The values that were given for the fields that `options` declares."""
    return settings.model_dump(include=set(options.model_fields), exclude_unset=True)
