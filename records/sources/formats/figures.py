"""Rectangles, ellipses, polygons and painted pixels, each with its bounding box and its outline."""

import math
import operator
from array import array
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from ...targets.example import Box, Shape

Bounds = tuple[float, float, float, float]
"""xmin, ymin, xmax, ymax."""
Point = tuple[float, float]

_CIRCLE = [(math.cos(math.tau * n / 128), math.sin(math.tau * n / 128)) for n in range(128)]


class Figure(NamedTuple):
    """One thing drawn on an image. The functions below raise `ValueError` on bad numbers.

    Attributes:
        label: An `Index` or a `Name`. None is an area without a class, which is ignored. A dict
            holds attributes, of which the plan's `label_column` is the class.
        outline: As a `Shape` has it, or None for an upright rectangle. With an empty list the
            figure is a box only, and is not drawn into masks.
        ignored: Whether it is a crowd or a difficult object.
        group: Shared by the parts of one object.
    """

    label: Any
    bounds: Bounds
    outline: Any = None
    ignored: bool = False
    group: Hashable = None


def rectangle(label: Any, bounds: Bounds, angle: float = 0, pivot: Point | None = None) -> Figure:
    """Turned clockwise by `angle` radians about `pivot`, or else about its centre."""
    if not angle:
        return Figure(label, bounds)
    xmin, ymin, xmax, ymax = bounds
    x, y = pivot or ((xmin + xmax) / 2, (ymin + ymax) / 2)
    return _turned(label, [(px - x, py - y) for px, py in _corners(bounds)], angle, (x, y))


def ellipse(label: Any, numbers: Sequence[float], angle: float = 0) -> Figure:
    """From its centre and its radii across and down. Turned clockwise by `angle` radians."""
    cx, cy, across, down = numbers
    return _turned(label, [(across * x, down * y) for x, y in _CIRCLE], angle, (cx, cy))


def polygon(label: Any, points: Iterable[Sequence[Any]]) -> Figure:
    """From pairs of x and y, as numbers or as text."""
    flat = array("d", [float(value) for x, y in points for value in (x, y)])
    return Figure(label, bounds_of([flat]), [flat])


def painted(label: Any, pixels: np.ndarray, left: int, top: int, frame: tuple[int, int]) -> Figure:
    """From bool `[h, w]` pixels that lie at `left` and `top` of an image of size `frame`."""
    height, width = frame
    pixels = pixels[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    xs, ys = np.nonzero(np.diff(pixels.T, prepend=False, append=False))
    xs, ys = xs + max(left, 0), ys + max(top, 0)
    runs = np.diff(xs * height + ys, prepend=0, append=height * width)  # down the columns
    bounds = (xs.min(), ys.min(), xs.max() + 1, ys.max()) if xs.size else (0, 0, 0, 0)
    xmin, ymin, xmax, ymax = map(float, bounds)
    return Figure(label, (xmin, ymin, xmax, ymax), {"size": frame, "counts": runs.tolist()})


def require_area(height: int, width: int) -> None:
    """Raises `ValueError` unless a mask of this size may be unpacked."""
    from ...images.headers import MAX_PIXELS  # loads TensorFlow, which most listings never need

    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ValueError(f"a mask must have 1 to {MAX_PIXELS:,} pixels, not {width}x{height}")


def numbers_at(fields: Mapping[str, Any], keys: str) -> list[float]:
    """The numbers, which may be text, under keys such as `cx cy r`."""
    return [float(fields[key]) for key in keys.split()]


def around(x: float, y: float, width: float, height: float) -> Bounds:
    """The bounds of a box that is given by its centre."""
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def corners_of(numbers: Iterable[Any], form: str = "xyxy") -> Bounds:
    """The bounds of a box whose four numbers, which may be text, are `xyxy`, `xywh` or `cxcywh`."""
    x, y, third, fourth = map(float, numbers)
    if form == "cxcywh":
        return around(x, y, third, fourth)
    return (x, y, third, fourth) if form == "xyxy" else (x, y, x + third, y + fourth)


def bounds_of(polygons: Iterable[Sequence[float]]) -> Bounds:
    """The bounding box of polygons, each x0, y0, x1, y1 and so on."""
    xs, ys = array("d"), array("d")
    for flat in polygons:
        xs.extend(flat[::2])
        ys.extend(flat[1::2])
    if not ys or not math.isfinite(sum(xs) + sum(ys)):
        raise ValueError("a shape has no points, or one that is not a number")
    return min(xs), min(ys), max(xs), max(ys)


def as_fractions(figure: Figure, frame: tuple[int, int]) -> Figure:
    """For `UNIT_FRAME`, from pixels of `frame`. Painted pixels stay the image's own."""
    height, width = frame
    xmin, ymin, xmax, ymax = figure.bounds
    outline = figure.outline
    if isinstance(outline, list):
        outline = [array("d", map(operator.truediv, p, cycle((width, height)))) for p in outline]
    bounds = xmin / width, ymin / height, xmax / width, ymax / height
    return figure._replace(bounds=bounds, outline=outline)


def boxes_of(figures: list[Figure]) -> list[Box]:
    """A box for each object. Outlines that share a label and a group are parts of one."""
    boxes: dict[Hashable, Box] = {}
    for number, (label, bounds, outline, ignored, group) in enumerate(figures):
        key = number if group is None or outline is None else (label, group)
        if key in boxes:
            bounds = bounds_of([bounds, boxes[key][1:5]])
        boxes[key] = Box(label, *bounds, ignored)
    return list(boxes.values())


def shapes_of(figures: list[Figure]) -> list[Shape]:
    """A shape for each figure. A rectangle is filled."""
    return [
        Shape(label, outline or polygon(label, _corners(bounds)).outline, ignored=label is None)
        for label, bounds, outline, _, _ in figures
        if outline != []
    ]


def _corners(bounds: Bounds) -> list[Point]:
    xmin, ymin, xmax, ymax = bounds
    return [(xmin, ymin), (xmax, ymin), (xmax, ymax), (xmin, ymax)]


def _turned(label: Any, offsets: list[Point], angle: float, pivot: Point) -> Figure:
    cos, sin = math.cos(angle), math.sin(angle)
    points = ((pivot[0] + x * cos - y * sin, pivot[1] + x * sin + y * cos) for x, y in offsets)
    return polygon(label, points)
