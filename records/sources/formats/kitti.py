"""KITTI's labels: a text file for each image, with a class and 14 numbers a line."""

import re

from ...targets.classes import Name
from ..files.tree import Tree
from ..plan import Plan
from .annotation_files import line_parser, read_sidecars
from .figures import Figure
from .markup import Findings, Markup

_NUMBERS = 14


def read(tree: Tree, plan: Plan) -> Findings:
    """Reads the class and the 2D box. `DontCare` is an area without a class."""
    return read_sidecars(tree, plan, line_parser(_figure), "label file")


def _figure(fields: list[str], markup: Markup) -> Figure:
    """From a line of the class, truncation, occlusion, angle, box, 3D values and any score."""
    start = len(fields) - _NUMBERS
    if start > 1 and re.fullmatch(r"-?[01](\.\d*)?", fields[start - 1]):  # a score moved the rest
        start -= 1
    if start < 1 or any(re.fullmatch(r"-?\d+\.\d*", word) for word in fields[1:start]):
        raise ValueError(f"expected a class and {_NUMBERS} numbers")
    _, _, _, xmin, ymin, xmax, ymax, *_ = map(float, fields[start:])
    name = " ".join(fields[:start])
    return Figure(None if name.lower() == "dontcare" else Name(name), (xmin, ymin, xmax, ymax))
