"""A box around each object."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np

from ..errors import ShardsmithError, option
from ..features import Boxes, Feature, Label, Tensor
from ..images.checking import CheckedImage
from ..lazy import tf
from .base import EncodedTarget, Move, Row, Rules, Target
from .classes import Classes
from .drawing import draw_boxes
from .example import Blob, Box, Example
from .mask_files import read_mask_for

# Coordinates written with few digits overshoot the edge by this much without being wrong.
_ROUNDING = 1e-4
_TINY_PIXELS, _SAME_PLACE = 4, 0.05
_KEYS = ("boxes", "box_labels", "box_ignored")


class BoxTarget(Target):
    """`boxes`: float32 `[N, 4]`; `box_labels`: int64 `[N]`; `box_ignored`: bool `[N]`."""

    task, keys, class_key, unit = "detection", _KEYS[:2], "box_labels", "boxes"
    moves = True

    def features(self, classes: Classes) -> dict[str, Feature]:
        return {
            "boxes": Boxes(),
            "box_labels": Label(classes.names, shape=(None,)),
            "box_ignored": Tensor("bool", (None,)),
        }

    def encode(
        self, example: Example, image: CheckedImage, rules: Rules, move: Move | None
    ) -> EncodedTarget:
        frame, kept, changes = example.frame or image.size, [], []
        boxes = _boxes_in_mask(example.mask, image, rules) if example.mask else example.boxes
        for label, *given, ignored in boxes or ():
            corners, flaw = _checked(given, frame, rules.bad_boxes)
            is_fixed = rules.bad_boxes == "fix" and flaw in ("reversed", "overhanging")
            if flaw:
                action = "fixed" if is_fixed else "dropped"
                changes.append({"file": example.id, "flaw": flaw, "action": action, "xyxy": given})
            if is_fixed or not flaw:
                kept.append((corners, label, ignored))
        values: dict[str, Any] = {
            "boxes": np.array([box[0] for box in kept], np.float32).reshape(-1, 4),
            "box_labels": np.array([box[1] for box in kept], np.int64),
            "box_ignored": np.array([box[2] for box in kept], bool),
        }
        if move:
            values = {k: np.asarray(v) for k, v in self.moved(values, move, Classes({})).items()}
        return EncodedTarget(values, Counter(values["box_labels"].tolist()), tuple(changes))

    def moved(self, tensors: Row, move: Move, classes: Classes) -> dict[str, Any]:
        boxes, in_view = move.boxes(tensors["boxes"])
        columns = {key: tensors[key] for key in _KEYS if key in tensors} | {"boxes": boxes}
        return {key: tf.boolean_mask(values, in_view) for key, values in columns.items()}

    def extents(self, row: Row, size: tuple[int, int]) -> list[tuple[int, float]]:
        sides = np.sqrt(np.abs((row["boxes"][:, 2:] - row["boxes"][:, :2]) * size).prod(1))
        return [
            pair
            for pair in zip(row["box_labels"].tolist(), sides.tolist(), strict=False)
            if pair[1]
        ]

    def agree(self, one: Row, other: Row) -> bool:
        near = abs(one["boxes"][:, None] - other["boxes"]).max(2) <= _SAME_PLACE
        matches = near & (one["box_labels"][:, None] == other["box_labels"])
        return bool(matches.any(0).all() and matches.any(1).all())

    def flaw(self, row: Row, size: tuple[int, int], classes: Classes) -> str | None:
        sides = (row["boxes"][:, 2:] - row["boxes"][:, :2]) * size
        return "tiny_boxes" if (sides.round(2) < _TINY_PIXELS).any() else None

    def draw(self, pixels: Any, row: Row, classes: Classes) -> np.ndarray:
        return draw_boxes(pixels, row["boxes"], row["box_labels"], classes.names)


def _boxes_in_mask(blob: Blob, image: CheckedImage, rules: Rules) -> list[Box]:
    """A box around each object that a mask numbers."""
    try:
        mask = read_mask_for(blob, image).scaled(image.size)
        objects = rules.masks.objects_in(mask)
    except ShardsmithError as error:
        raise ShardsmithError(f"its mask {blob.path} {error}") from error
    sides = []
    for places in (np.arange(image.size[0])[:, None], np.arange(image.size[1])):
        is_at = np.zeros((max(mask.counts) + 1, places.size), bool)
        is_at[mask.ids, places] = True
        found = is_at[objects]
        sides.append((found.argmax(1).tolist(), (places.size - found[:, ::-1].argmax(1)).tolist()))
    (top, bottom), (left, right) = sides
    return [Box(0, *corners) for corners in zip(left, top, right, bottom, strict=True)]


def _checked(
    given: list[float], frame: tuple[int, int], policy: str
) -> tuple[list[float], str | None]:
    """A box of xmin, ymin, xmax, ymax as ymin, xmin, ymax, xmax within 0..1, and its flaw."""
    (xmin, ymin, xmax, ymax), (height, width) = given, frame
    if not all(map(math.isfinite, given)):
        raise ShardsmithError(f"has a box that is not numbers, {given}; correct it")
    rows, columns = sorted([ymin / height, ymax / height]), sorted([xmin / width, xmax / width])
    ordered = [rows[0], columns[0], rows[1], columns[1]]
    corners = [min(max(value, 0.0), 1.0) for value in ordered]
    if corners[0] == corners[2] or corners[1] == corners[3]:
        flaw = "empty" if xmin == xmax or ymin == ymax else "outside"
    elif xmin > xmax or ymin > ymax:
        flaw = "reversed"
    elif min(ordered) < -_ROUNDING or max(ordered) > 1 + _ROUNDING:
        flaw = "overhanging"
    else:
        return corners, None
    if policy == "fail":
        raise ShardsmithError(
            f"has a box that is {flaw}: xmin, ymin, xmax, ymax = {given} in {width}x{height}; "
            f"correct it, or pass {option('bad_boxes', 'fix')} or {option('bad_boxes', 'drop')}"
        )
    return corners, flaw
