"""What a user may say about a dataset. Flags, TOML keys and keyword arguments come from here."""

import os
import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from ..targets.classes import Reading
from .catalogue import LAYOUTS

Task = Literal["classification", "multilabel", "segmentation", "detection"]
LAYOUT_OPTIONS = (
    "images",
    "masks",
    "annotations",
    "image_column",
    "label_column",
    "label_pattern",
    "box_format",
)
"""The options that only some layouts can use. Each lists its own in `Layout.uses`."""


class SourceOptions(BaseModel):
    """Relative paths are looked for under the source, then in the working directory."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    task: Task | None = Field(
        default=None, description="What to learn; needed when the annotations allow several tasks."
    )
    layout: Literal[tuple(LAYOUTS)] | None = Field(  # type: ignore[valid-type]
        default=None, description="How the dataset is laid out; needed when two readings fit."
    )
    images: str | None = Field(
        default=None, description="The folder of images; may hold {split} and * wildcards."
    )
    masks: str | None = Field(
        default=None, description="The folder of masks; may hold {split} and * wildcards."
    )
    annotations: str | None = Field(
        default=None,
        description="The file or folder of annotations; may hold {split} and * wildcards.",
    )
    classes: str | None = Field(
        default=None, description="A file of class names, or a colour table for RGB masks."
    )
    class_map: str | None = Field(
        default=None,
        description="A file of old,new lines that rename or merge classes; an empty new drops one.",
    )
    ignore_id: int | None = Field(
        default=None, ge=0, le=65535, description="The mask value to leave out (usually 255)."
    )
    mask_values: Reading | None = Field(
        default=None, description="What the values in mask files are; guessed unless given."
    )
    mask_colors: tuple[str, ...] = Field(
        default=(),
        description="The masks' greys or colours, as #rrggbb, in the order of the ids.",
    )
    image_column: str | None = Field(
        default=None, description="The column of a table that holds the images."
    )
    label_column: str | None = Field(
        default=None, description="The column of a table that holds the labels or masks."
    )
    label_pattern: str | None = Field(
        default=None,
        description="A regular expression whose first group finds the class in a file's name.",
    )
    box_format: Literal["xywh", "xyxy", "cxcywh"] | None = Field(
        default=None, description="What a box's four numbers are, in a table that does not say."
    )
    check: Literal["decode", "headers"] = Field(
        default="decode", description="Decode every image, or only read its header (faster)."
    )
    on_error: Literal["fail", "skip"] = Field(
        default="fail", description="Fail on bad files, or skip them and list them."
    )
    max_skipped: float = Field(
        default=0.25, ge=0, le=1, description="Fail if more than this share of files is skipped."
    )
    bad_boxes: Literal["fix", "drop", "fail"] = Field(
        default="fix", description="What to do with reversed, empty and overhanging boxes."
    )
    eval_fraction: float = Field(
        default=0.2,
        ge=0,
        lt=1,
        description="The share cut from train when the source has no validation split.",
    )
    stratify: bool = Field(default=False, description="Cut the same share from every class.")
    group: str | None = Field(
        default=None,
        description="Keep examples in one split by a column, or by a regular expression on ids.",
    )
    span: int | None = Field(
        default=None, ge=0, description="The span to read from a {SPAN} path (default: the latest)."
    )

    @field_validator("*", mode="before")
    @classmethod
    def _paths_as_text(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("mask_colors")
    @classmethod
    def _are_colors(cls, given: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        colors = tuple("#" + color.lower().removeprefix("#") for color in given)
        if len({color for color in colors if re.fullmatch("#[0-9a-f]{6}", color)}) < len(colors):
            raise ValueError("write each colour once, as in #ff8000")
        if colors and info.data.get("mask_values") not in (None, "greys", "colors"):
            raise ValueError("only greys and colors are read by colour")
        return colors

    @field_validator("label_pattern")
    @classmethod
    def _has_a_group(cls, pattern: str | None) -> str | None:
        try:
            if pattern is None or re.compile(pattern).groups:
                return pattern
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"it is not a regular expression: {error}") from error
        raise ValueError("it needs brackets around the class, as in ^([a-z]+)")
