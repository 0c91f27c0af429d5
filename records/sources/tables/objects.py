"""The figures in a row: in its own columns, in a cell of boxes or runs, or in a nested column."""

import array
import contextlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import ShardsmithError
from ...targets.example import Runs
from ..files.delimited import plain
from ..formats.figures import Figure, bounds_of, corners_of
from ..plan import Plan
from .cells import as_list, cut, flag_of, is_gap, listed, plain_number, text_of, unpacked
from .table import Fields

Roles = Mapping[Any, Sequence[str]]
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_MALFORMED = (TypeError, ValueError, LookupError, OverflowError)


def holder_of(roles: Roles) -> str:
    """The column that a table must have for its objects; empty if the roles have none."""
    return next((c for r in ("objects", "runs", "box", "outline") for c in roles.get(r, ())), "")


def objects_in(fields: Fields, roles: Roles, label: str) -> Iterator[tuple[Fields, list[Any]]]:
    """Each object's fields, with those of the row around it, and its box. Raises a fault."""
    path, keys = roles.get("objects", ()), roles.get("box", ())
    if path:
        items = [item for item in as_list(unpacked(fields.get(path[0]))) if not is_gap(item)]
        for outer, item in zip(_shared_out(fields, len(items), label), items, strict=True):
            if not isinstance(item, dict):
                raise ShardsmithError(f"has no list of objects under {path[0]!r}; correct it")
            yield from objects_in(outer | item, {**roles, "objects": path[1:]}, label)
        return
    # There are four keys for each way in which the objects spell a box.
    spellings = (keys[at : at + 4] for at in range(0, len(keys), 4))
    sides = [*map(fields.get, next((s for s in spellings if fields.keys() >= {*s}), keys[:4]))]
    boxes = (boxes_in(sides[0]) or [[]]) if len(sides) == 1 else [sides]
    if len(sides) == 4 and isinstance(sides[0], list):
        boxes = [*map(list, zip(*map(as_list, sides), strict=False))]
    yield from zip(_shared_out(fields, len(boxes), label), boxes, strict=True)


def boxes_in(cell: Any) -> list[list[Any]]:
    """The boxes in a cell. Text may have any brackets, or ; between boxes."""
    if not isinstance(cell, str):
        is_nested = any(isinstance(each, list) for each in as_list(cell))
        return [*map(as_list, cell)] if is_nested else [as_list(cell)]
    boxes = [*filter(None, map(_NUMBER.findall, re.split(r"[;|\])]", cell)))]
    if any(len(box) > 2 for box in boxes) or plain(cell) in ("", "nobox"):
        return boxes
    return [[number for corner in boxes for number in corner] or [cell]]


def figure_of(fields: Fields, box: list[Any], roles: Roles, plan: Plan, mark: str) -> Figure | None:
    """An object without its label, or None if it is blank. `mark` groups digits. Raises a fault."""
    runs, outline, angle = (fields.get(roles.get(r, [""])[0]) for r in ("runs", "outline", "angle"))
    is_ignored = any(flag_of(fields.get(key)) for key in roles.get("ignored", ()))
    outline, has_box = None if is_gap(outline) else unpacked(outline), not all(map(is_gap, box))
    if numbers := runs_in(runs):
        return Figure(None, (0, 0, 0, 0), Runs(numbers, plan.run_order == "across"))
    if isinstance(outline, dict) and outline.get("counts") and plan.task == "segmentation":
        return Figure(None, (0, 0, 0, 0), outline)
    if outline and not (has_box and plan.task == "detection"):
        return _polygons(outline)._replace(ignored=is_ignored)
    if not has_box:
        return None
    if re.search("[1-9]", text_of(angle)):
        raise ShardsmithError(f"has a box turned by {angle}; give the upright box around it")
    with contextlib.suppress(*_MALFORMED):
        sides = [float(plain_number(n, mark) if isinstance(n, str) else n) for n in box]
        if math.isfinite(sum(sides)):
            return Figure(None, corners_of(sides, plan.box_format or "xyxy"), [], is_ignored)
    raise ShardsmithError(f"has a box that is not four numbers, {text_of(box)[:60]}; correct it")


def runs_in(cell: Any) -> Sequence[int]:
    """Pairs of a first pixel and a count; none for a blank or -1. Raises a fault."""
    if is_gap(text := text_of(cell)) or text == "-1":
        return []
    with contextlib.suppress(*_MALFORMED):
        numbers = array.array("i", map(int, text.strip("[]").replace(",", " ").split()))
        starts, lengths = np.array(numbers, np.int64).reshape(-1, 2).T
        if (starts > 0).all() and (lengths > 0).all() and (np.diff(starts) >= lengths[:-1]).all():
            return numbers
    remedy = "write pairs of a start, counted from 1, and a length, in order"
    raise ShardsmithError(f"has the run lengths {text[:40]!r}; {remedy}")


def _polygons(outline: Any) -> Figure:
    """From COCO's lists of numbers, or from a list of points."""
    with contextlib.suppress(*_MALFORMED):
        parts = outline if isinstance(outline[0], list | tuple) else [outline]
        if all(len(part) == 2 for part in parts):
            parts = [[number for point in parts for number in point]]
        if all(len(part) > 4 and len(part) % 2 == 0 for part in parts):
            parts = [[*map(float, part)] for part in parts]
            return Figure(None, bounds_of(parts), parts)
    raise ShardsmithError(f"has an object whose outline is {text_of(outline)[:40]!r}; correct it")


def _shared_out(fields: Fields, count: int, label: str) -> list[Fields]:
    """The fields for each of `count` objects, which share out the lists of that length."""
    if isinstance(text := fields.get(label), str) and count > 1:
        names = listed(text) or cut(text.replace("|", ";"), ";")
        fields = fields | {label: names} if len(names) > 1 else fields
    lists = {key: v for key, v in fields.items() if isinstance(v, list) and len(v) == count}
    return [fields | {key: items[i] for key, items in lists.items()} for i in range(count)]
