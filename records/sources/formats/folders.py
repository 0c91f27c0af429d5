"""A folder for each class, or text lists that give each image a label."""

import contextlib
import functools

from ...errors import ShardsmithError
from ...targets.classes import Name, as_id
from ...targets.example import Example
from ..files.file import File
from ..files.globs import compiled, composed
from ..files.tree import Tree
from ..pairing.references import ImageIndex, selected
from ..plan import Plan
from .markup import Findings


def read(tree: Tree, plan: Plan) -> Findings:
    """An image's class is what `{class}` stands for in `images`, or else its label in a list.

    The lists are the plan's `annotations`, with lines such as `1.jpg cat`.
    """
    index = ImageIndex(tree, plan)
    globs = [tree.glob_of(glob) for glob in plan.images or () if "{class}" in glob]
    patterns = [compiled(glob, index.splits.names or None) for glob in globs]
    listed = listed_fields(tree, index, selected(tree, plan, "annotations"))

    @functools.cache
    def class_of(folder: str) -> Name | None:
        matches = (pattern.match(composed(folder)) for pattern in patterns)
        return next((Name(match["class"]) for match in matches if match), None)

    examples = []
    for file in index.files:
        example = Example(file.path, file, label=class_of(file.folder))
        if example.label is None and file in listed:
            example.origin, (text, *_) = listed[file]
            example.label = Name(text if patterns or as_id(text) is None else str(as_id(text)))
        elif example.label is None:
            lack = "is in no class folder" if patterns else "has no label in the lists"
            example.fault = f"{lack}; give it a class, or leave it out with the option ignore"
        examples.append(example)
    return Findings(examples, numerals_are_ids=not patterns)


def listed_fields(
    tree: Tree, index: ImageIndex, lists: list[File]
) -> dict[File, tuple[str, list[str]]]:
    """Each listed image's list, and the fields that follow its name there."""
    found: dict[File, tuple[str, list[str]]] = {}
    for file in lists:
        for name, *fields in filter(None, map(str.split, tree.text(file).splitlines())):
            with contextlib.suppress(ShardsmithError):  # an image left unlabelled is reported
                if fields:
                    found.setdefault(index.find(name, file), (file.path, fields))
    return found
