"""Create ML's JSON: a list of images, each with boxes that are given by their centres."""

from collections.abc import Iterator
from typing import Any

from ..files.file import File
from ..files.parsers import load_json
from ..files.tree import Tree
from ..pairing.references import ImageIndex
from ..plan import Plan
from .annotation_files import read_documents
from .figures import Figure, around, numbers_at
from .markup import Findings, Markup, name_of

_IMAGE_KEYS = ("image", "imagefilename", "filename", "path", "imageurl")


def read(tree: Tree, plan: Plan) -> Findings:
    """The keys of an entry may be in any letter case."""
    return read_documents(tree, plan, _markups)


def _markups(tree: Tree, file: File, index: ImageIndex) -> Iterator[Markup]:
    for number, entry in enumerate(load_json(tree, file)):
        entry = {key.lower(): entry[key] for key in entry} if isinstance(entry, dict) else {}
        name = next((entry[key] for key in _IMAGE_KEYS if key in entry), None)
        objects = entry.get("annotations", entry.get("annotation"))
        if not number and not (isinstance(name, str) and isinstance(objects, list)):
            return
        yield Markup(index.example(file, str(name)), [*map(_figure, objects or ())])


def _figure(entry: dict[str, Any]) -> Figure:
    numbers = numbers_at(entry["coordinates"], "x y width height")
    return Figure(name_of(entry["label"]), around(*numbers))
