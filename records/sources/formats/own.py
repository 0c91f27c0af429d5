"""A format of the user's own: a function that yields a dict for each image."""

import hashlib
import pkgutil
import traceback
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import ShardsmithError, option
from ...targets.classes import Name
from ...targets.example import Example, InMemory
from ...targets.mask_files import mask_of_array
from ..files.file import File
from ..files.paths import SourcePath
from ..files.tree import Tree
from ..options import TaskName
from ..plan import Plan
from ..tables.cells import scalar_of
from .figures import Figure, corners_of
from .markup import Findings, Markup
from .webdataset import with_columns

_KEYS = dict(classification="label", multilabel="labels", detection="boxes", segmentation="mask")


def read(tree: Tree, plan: Plan) -> Findings:
    """Calls the plan's `reader`. A dict that is wrong makes its image a bad file."""
    named = option("reader", plan.reader)
    try:
        function = pkgutil.resolve_name(plan.reader or "")
    except (ImportError, AttributeError, ValueError) as error:
        raise ShardsmithError(
            f"{named} cannot be imported ({error}). Give pkg.module.function, installed or in the "
            "working directory."
        ) from error
    root = SourcePath.root_of(tree)
    try:
        markups = [_markup(root, row, plan) for row in function(root)]
    except Exception as error:  # the user's code may raise anything
        if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
            raise  # the storage failed
        frames = traceback.extract_tb(error.__traceback__)
        place = next((f for f in frames if f.filename != __file__), frames[-1])
        raise ShardsmithError(
            f"{named} failed in {place.filename}, line {place.lineno}, with "
            f"{type(error).__name__}: {error}"
        ) from error
    if not markups:
        raise ShardsmithError(f"{named} yields nothing for {tree.root}. Check its globs.")
    findings = with_columns([markup.example for markup in markups], "labels")
    findings.markups = [markup for markup in markups if markup.figures is not None]
    findings.files, firsts = sorted(root.touched), dict[str, Example]()
    is_annotated = any(example.origin for example in findings.examples)
    for example in findings.examples:
        if firsts.setdefault(example.id, example) is not example:
            example.fault = "is given twice by the reader; yield one dict for each image"
        elif is_annotated and not (example.origin or example.fault):
            example.fault = "has no annotation from the reader, unlike the others; give it one"
    return findings


def tasks_in(findings: Findings) -> list[TaskName]:
    """The tasks for which the reader gave annotations."""
    examples = findings.examples
    given: dict[TaskName, bool] = {
        "classification": any(example.label for example in examples),
        "multilabel": any(example.labels is not None for example in examples),
        "detection": bool(findings.markups),
        "segmentation": any(example.mask for example in examples),
    }
    return [task for task, is_given in given.items() if is_given]


def _markup(root: SourcePath, row: Any, plan: Plan) -> Markup:
    if not isinstance(row, Mapping) or row.get("image") is None:
        raise ValueError(f"it must yield a dict with the key 'image', not {row!r:.80}")
    file, split = (root / row["image"]).file, row.get("split")
    example = Example(file.path if file else str(row["image"]), file)
    markup, example.split = Markup(example), None if split is None else str(split)
    wanted = [_KEYS[plan.task]] if plan.task else _KEYS.values()
    given = {key: row[key] for key in wanted if row.get(key) is not None}
    others = [key for key in row if key not in (*_KEYS.values(), "image", "box_labels", "split")]
    example.columns = {str(key): scalar_of(_plain(row[key])) for key in others}
    try:
        if example.image is None:
            raise ValueError("it is not a file of the source")
        if "label" in given:
            example.label = Name(str(given["label"]))
        if "labels" in given:
            names = [given["labels"]] if isinstance(given["labels"], str) else given["labels"]
            example.labels = [Name(str(name)) for name in names]
        if "mask" in given:
            example.mask = _mask(root, given["mask"], example.id)
        if "boxes" in given:
            markup.figures = _figures(given["boxes"], row.get("box_labels"), plan)
    except (ValueError, TypeError) as error:
        example.fault = f"comes from the reader, but {error}; correct it"
    example.origin = example.id if given else None
    return markup


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _figures(boxes: Any, names: Any, plan: Plan) -> list[Figure]:
    names = ["object"] * len(boxes) if names is None else names
    if len(names) != len(boxes) or any(len(box) != 4 for box in boxes):
        raise ValueError("each box needs four numbers, and a name in box_labels")
    bounds = (corners_of(box, plan.box_format or "xyxy") for box in boxes)
    return [Figure(Name(str(name)), box) for name, box in zip(names, bounds, strict=True)]


def _mask(root: SourcePath, mask: Any, image: str) -> File | InMemory:
    """A file of the source, or an array, which is kept as a PNG until it is converted."""
    if isinstance(mask, SourcePath | str):
        if (file := (root / mask).file) is None:
            raise ValueError(f"its mask {mask} is not a file of the source")
        return file
    try:
        data = mask_of_array(np.asarray(mask)).encoded()
    except ShardsmithError as error:
        raise ValueError(f"its mask {error}") from error
    return InMemory(f"{image}#mask", data, hashlib.sha256(data).hexdigest())
