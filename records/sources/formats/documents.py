"""Annotation files that name the images which they describe, as labelling tools write them."""

from collections.abc import Callable, Iterable

from ...errors import ShardsmithError
from ...targets.example import Example
from ..files.file import File
from ..files.parsers import parsing
from ..files.tree import Tree
from ..pairing.references import ImageIndex, selected
from ..plan import Plan
from .markup import Findings, Markup

ParseDocument = Callable[[File, ImageIndex], Iterable[Markup]]
"""Gives a file's markups, or none for another format. It may raise what `parsing` reports."""


def read_documents(
    tree: Tree, plan: Plan, parse: ParseDocument, *, one_image: bool = False
) -> Findings:
    """The markups in the plan's annotation files.

    A malformed file is one bad example if it is named after an image, or if files of its format
    have `one_image`. Any other raises `ShardsmithError`.
    """
    index = ImageIndex(tree, plan)

    def markups_in(file: File) -> list[Markup]:
        try:
            with parsing(file):
                # Nothing is lost with an empty entry for an image that is not here.
                return [m for m in parse(file, index) if m.example.image or m.figures or m.tags]
        except ShardsmithError as error:
            if not (one_image or index.has(file.stem)):
                raise
            return [Markup(Example(file.path, file, origin=file.path, fault=str(error)))]

    found = tree.for_each(markups_in, selected(tree, plan, "annotations"))
    markups, seen = [markup for each in found for markup in each], set()
    for example in (markup.example for markup in markups if not markup.example.fault):
        key = example.id, example.split or index.splits.of_file(example.origin or "")
        if key in seen:
            example.fault = "is annotated twice; remove one of its entries"
        seen.add(key)
    return Findings.of(markups)
