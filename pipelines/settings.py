"""Every option of the ready-made pipeline. Flags and TOML keys come from these fields."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from ..records.errors import ShardsmithError
from ..records.images.choices import Fit, Normalization, Side
from ..records.sources.options import SourceOptions


def _height_and_width(size: Any) -> Any:
    sides = re.split(r"\s*[x*,]\s*", size.strip().lower()) if isinstance(size, str) else size
    sides = [sides] if isinstance(sides, int) else sides
    return sides * 2 if isinstance(sides, list | tuple) and len(sides) == 1 else sides


def _mean_and_std(normalize: Any) -> Any:
    if isinstance(normalize, str) and "," in normalize:
        return [part.split(",") for part in normalize.split("/")]
    return normalize


Size = Annotated[tuple[Side, Side], BeforeValidator(_height_and_width)]


class TrainingOptions(BaseModel):
    """What the built-in Trainer module reads."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str | None = Field(
        default=None,
        description="Your own model: a dotted path to build(input_shape, num_classes).",
    )
    batch_size: int = Field(default=8, ge=1, description="Images in a training step.")
    learning_rate: float = Field(default=3e-3, gt=0, description="Adam's peak learning rate.")
    augment: bool = Field(default=True, description="Flip and zoom training images at random.")
    seed: int = Field(
        default=0, ge=0, lt=2**32, description="Seeds weights, shuffling and augmentation."
    )


class Settings(TrainingOptions, SourceOptions):
    """The options of `shardsmith run` and `shardsmith compile`."""

    data: str | None = Field(
        default=None, description="The dataset's folder or bucket, or records from `convert`."
    )
    dataset: str | None = Field(
        default=None, description="In place of --data: a dotted path to a function of datasets."
    )
    size: Size = Field(default=(128, 128), description="The model's input: N or HEIGHTxWIDTH.")
    fit: Fit = Field(default="stretch", description="How an image is brought to that size.")
    normalize: Annotated[Normalization, BeforeValidator(_mean_and_std)] = Field(
        default="dataset",
        description="dataset, imagenet, 0..1, -1..1, 0..255, or mean/std as R,G,B/R,G,B in 0..1.",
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
    steps: int = Field(default=200, ge=1, description="Training steps.")
    min_accuracy: float = Field(
        default=0, ge=0, le=1, description="Push only at this accuracy (of images or pixels)."
    )
    min_mean_iou: float = Field(default=0, ge=0, le=1, description="Push only at this mean IoU.")
    max_drop: float = Field(
        default=0.01,
        ge=0,
        le=1,
        description="How far a metric may fall below the last pushed model.",
    )
    beam_args: tuple[str, ...] = Field(
        default=(), description="An option for Beam, as --beam-arg=--runner=NAME; repeatable."
    )


def part(settings: BaseModel, options: type[BaseModel]) -> dict[str, Any]:
    """The values of the fields that `options` declares."""
    return settings.model_dump(include=set(options.model_fields))


def require_builtin_task(task: str | None) -> None:
    if task == "detection":
        raise ShardsmithError(
            "This dataset holds boxes, and detection brings its own Trainer module: pass "
            "--trainer package.module.run_fn. If it has masks too, pass --task segmentation."
        )
    if task is None:
        raise ShardsmithError(
            "This dataset has no labels or masks to learn. Put its images in a folder per class, "
            "or name --masks or --annotations. Rows from --dataset need a `mask` or a `label`: "
            "an integer, or a name from --classes."
        )
