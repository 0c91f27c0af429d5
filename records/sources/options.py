"""What a user may say about a dataset. Flags, TOML keys and keyword arguments come from here."""

import os
import re
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    field_validator,
    model_validator,
)

from ..errors import option
from ..images.choices import Bands
from ..targets.classes import Reading
from .catalogue import LAYOUTS

TaskName = Literal["classification", "multilabel", "segmentation", "detection"]
YoloLine = Literal["plain", "keypoints", "tracked", "confidence-first"]
Role = Literal[
    "flags", "present", "objects", "box", "outline", "runs", "size", "ignored", "angle", "unused"
]


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_texts(value: Any) -> Any:
    return [*map(_as_text, value if isinstance(value, list | tuple) else [value])]


def _as_table(value: Any) -> Any:
    """Flags give a table as `name=value`, once for each value."""
    if not isinstance(value, list | tuple):
        return value
    pairs = [str(each).partition("=") for each in value]
    return {name: [v for other, _, v in pairs if other == name] for name, _, _ in pairs}


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]
Globs = Annotated[Texts, PlainSerializer(lambda texts: texts[0] if len(texts) == 1 else [*texts])]
BySplit = Annotated[dict[str, Globs], BeforeValidator(_as_table)]
ByRole = Annotated[dict[Role, Globs], BeforeValidator(_as_table)]


def _of_plans(description: str) -> Any:
    """A key that `shardsmith plan` writes and people seldom type, so `--help` leaves it out."""
    return Field(default=None, description=description, json_schema_extra={"hidden": True})


class SourceOptions(pydantic.BaseModel):
    """What is None is guessed. A relative path starts at the source or the working directory."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    layout: Literal[tuple(LAYOUTS)] | None = None  # type: ignore[valid-type]
    """How the dataset is laid out; needed when two readings fit."""
    task: TaskName | None = None
    """What to learn; needed when the annotations allow several tasks."""
    reader: str | None = None
    """A dotted path to a function that reads a format of your own."""
    images: Globs | None = None
    """The images: a folder, or a glob that may hold {split}."""
    masks: Globs | None = None
    """The masks: a folder, or a glob that may hold {split}."""
    annotations: Globs | None = None
    """The annotations: a file, a folder, or a glob that may hold {split}."""
    classes: str | None = None
    """A file of class names, or a colour table for RGB masks."""
    class_lists: Globs | None = _of_plans("Class lists that each hold for the folder they lie in.")
    class_map: str | None = None
    """A file of old,new lines that rename or merge classes; an empty new drops one."""
    ignore_id: int | None = Field(default=None, ge=0, le=65535)
    """The mask value to leave out (usually 255)."""
    mask_values: Reading | None = None
    """What the values in mask files are; guessed unless given."""
    mask_colors: Texts = ()
    """The masks' greys or colours, as #rrggbb, in the order of the ids."""
    mask_classes: Texts | None = _of_plans("Classes that the paths of one-object masks spell.")
    without_masks: Globs | None = _of_plans("Images that have no mask, being all background.")
    bands: Bands | None = None
    """Which bands of an image with more than three are red, green and blue, as in 0,1,2."""
    image_column: str | None = None
    """The column of a table that holds the images."""
    label_column: str | None = None
    """The column of a table that holds the labels or masks; or none."""
    column_names: Texts | None = _of_plans("The columns of a table that has no header.")
    column_roles: ByRole | None = _of_plans("The columns that hold boxes, flags or runs.")
    label_separator: str | None = _of_plans("What stands between the labels in a cell.")
    run_order: Literal["down", "across"] | None = _of_plans("Which way run lengths count pixels.")
    without_objects: Globs | None = _of_plans("Images that have no objects, unless a row has some.")
    label_pattern: str | None = None
    """A regular expression whose first group finds the class in a file's name."""
    box_format: Literal["xywh", "xyxy", "cxcywh"] | None = None
    """What a box's four numbers are, in a table or from a reader."""
    coordinates: Literal["pixels", "fractions"] | None = _of_plans("The unit of drawn objects.")
    yolo_line: YoloLine | None = _of_plans("What a YOLO line has beside its box or polygon.")
    splits: BySplit | None = _of_plans("Each split's folders and annotation files.")
    split_lists: Globs | None = _of_plans("Files that list the images of the splits.")
    split_index: str | None = _of_plans("A file that numbers the images for the split lists.")
    split_column: str | None = _of_plans("The column that gives each row's split.")
    split_values: BySplit | None = _of_plans("What that column calls each split.")
    eval_fraction: float = Field(default=0.2, ge=0, lt=1)
    """The share cut from train when the source has no validation split."""
    stratify: bool = False
    """Cut the same share from every class."""
    group: str | None = None
    """Keep examples in one split: a column, a regular expression on ids, or none."""
    check: Literal["decode", "headers"] = "decode"
    """Decode every image, or only read its header (faster)."""
    on_error: Literal["fail", "skip"] = "fail"
    """Fail on bad files, or skip them and list them."""
    max_skipped: float = Field(default=0.25, ge=0, le=1)
    """Fail if more than this share of files is skipped."""
    bad_boxes: Literal["fix", "drop", "fail"] = "fix"
    """What to do with reversed, empty and overhanging boxes."""
    span: int | None = Field(default=None, ge=0)
    """The span to read from a {SPAN} path (default: the latest)."""
    ignore: Texts | None = None
    """A glob of files that are no part of the dataset; repeatable."""

    _paths_as_text = field_validator("*", mode="before")(_as_text)

    @field_validator("mask_colors")
    @classmethod
    def _are_colors(cls, given: tuple[str, ...], info: pydantic.ValidationInfo) -> tuple[str, ...]:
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


class WindowOptions(SourceOptions):
    """Those of a source, and how many of its spans a pipeline takes."""

    spans: int | Literal["all"] | None = None
    """Train and judge on the latest N spans together, or on all."""
    span_store: str | None = Field(default=None, min_length=1)
    """A folder or bucket that keeps each converted span; needed on a cluster."""

    @field_validator("spans", mode="before")
    @classmethod
    def _a_count_or_all(cls, given: Any) -> Any:
        text = str(given).strip().lower()
        if given is not None and not re.fullmatch("all|0*[1-9][0-9]*", text):
            raise ValueError("it is a whole number above 0, or all")
        return given and text

    @model_validator(mode="after")
    def _a_store_has_spans(self) -> Self:
        if self.span_store and not self.spans:
            raise ValueError(f"{option('span_store')} has no effect without {option('spans')}")
        return self

    def of_source(self) -> SourceOptions:
        """The options by which each span is read."""
        names = self.model_fields_set & SourceOptions.model_fields.keys()
        return SourceOptions(**{name: getattr(self, name) for name in names})
