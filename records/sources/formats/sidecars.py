"""Annotation files, one an image, that are named after their image."""

from collections.abc import Callable

from ...errors import ShardsmithError
from ...targets.example import Example
from ..files.file import MEBIBYTE, File
from ..files.parsers import parsing
from ..files.tree import Tree
from ..pairing.references import selected
from ..pairing.stems import paired_examples, partners
from ..plan import Plan
from ..splits import Splits
from .figures import Figure
from .markup import Findings, Markup

MAX_SIDECAR_BYTES = 16 * MEBIBYTE

Parse = Callable[[File, Markup], None]
"""Fills a markup from its file. What it raises makes the image a bad file."""


def read_sidecars(tree: Tree, plan: Plan, parse: Parse, noun: str) -> Findings:
    """A markup for each of the plan's images. `noun` is what messages call an annotation file."""

    def markup_of(pair: tuple[Example, File | None]) -> Markup:
        markup, file = Markup(pair[0]), pair[1]
        try:
            if file and not markup.example.fault:
                with parsing(file):
                    parse(file, markup)
        except ShardsmithError as error:
            markup.example.fault, markup.figures = str(error), None
        return markup

    images = selected(tree, plan)
    owners = partners(images, selected(tree, plan, "annotations"), Splits(plan))
    return Findings.of(tree.for_each(markup_of, paired_examples(images, owners, noun)))


def line_parser(
    tree: Tree, figure_of: Callable[[list[str], Markup], Figure], header: tuple[str, ...] = ()
) -> Parse:
    """Parses files that have a figure on each line. `figure_of` raises `ValueError` for a bad one.

    Blank lines, repeated ones and those that start like a `header` give none.
    """

    def parse(file: File, markup: Markup) -> None:
        drawn: dict[Figure, Figure] = {}
        for number, line in enumerate(tree.text(file, MAX_SIDECAR_BYTES).splitlines(), 1):
            if not line.strip() or line.startswith(header):
                continue
            try:
                figure = figure_of(line.split(), markup)
            except ValueError as error:
                problem = f"{file.path}, line {number}: {str(error)[:200]}; correct it"
                raise ShardsmithError(problem) from error
            key = figure._replace(outline=figure.outline and figure.outline[0].tobytes())
            if drawn.setdefault(key, figure) is not figure:
                markup.dropped.append("repeated lines")
        markup.figures = [*drawn.values()]

    return parse
