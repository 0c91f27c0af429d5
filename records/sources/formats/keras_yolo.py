"""The lists of keras-yolo3, which Roboflow calls YOLO v3 Keras and YOLO v4 PyTorch."""

import re
from collections.abc import Iterator

from ...targets.classes import Index
from ..files.file import File
from ..files.tree import Tree
from ..pairing.references import ImageIndex
from ..plan import Plan
from .annotation_files import read_documents
from .figures import Figure
from .markup import Findings, Markup

_BOX = re.compile(r"(-?[\d.]+,){4}\d+")


def read(tree: Tree, plan: Plan) -> Findings:
    """A line has an image's path, and then `xmin,ymin,xmax,ymax,id` for each of its objects."""
    return read_documents(tree, plan, _markups)


def _markups(tree: Tree, file: File, index: ImageIndex) -> Iterator[Markup]:
    for line in filter(str.strip, tree.text(file).splitlines()):
        parts, drawn = line.strip().split(" "), []
        while parts and _BOX.fullmatch(parts[-1]):  # from the end, since a path may hold spaces
            xmin, ymin, xmax, ymax, label = map(float, parts.pop().split(","))
            drawn.append(Figure(Index(int(label)), (xmin, ymin, xmax, ymax)))
        yield Markup(index.example(file, " ".join(parts).strip()), drawn[::-1])
