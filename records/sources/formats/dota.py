"""DOTA's oriented boxes, which Roboflow calls YOLOv5 OBB: four corners in pixels, then a class."""

from ...targets.classes import Name
from ..files.tree import Tree
from ..plan import Plan
from .annotation_files import line_parser, read_sidecars
from .figures import Figure, polygon
from .markup import Findings, Markup


def read(tree: Tree, plan: Plan) -> Findings:
    """The four corners are an outline."""
    return read_sidecars(tree, plan, line_parser(_figure, "imagesource:", "gsd:"), "label file")


def _figure(fields: list[str], markup: Markup) -> Figure:
    if len(fields) < 9:
        raise ValueError("expected four corners and a class")
    words = fields[8:]
    difficulty = words.pop() if len(words) > 1 and words[-1].isdigit() else "0"
    figure = polygon(Name(" ".join(words)), zip(fields[:8:2], fields[1:8:2], strict=True))
    return figure._replace(ignored=difficulty != "0")
