"""The two kinds of annotation file: documents name their images; sidecars are named after one."""

from collections.abc import Callable, Iterable

from ...errors import ShardsmithError
from ...targets.example import Example
from ..files.file import MEBIBYTE, File
from ..files.parsers import parsing
from ..files.tree import Tree
from ..pairing.references import ImageIndex, selected
from ..pairing.stems import paired_examples, partners
from ..plan import Plan
from ..splits import Splits
from .figures import Figure
from .markup import Findings, Markup

MAX_SIDECAR_BYTES = 16 * MEBIBYTE

ParseDocument = Callable[[Tree, File, ImageIndex], Iterable[Markup]]
"""Gives a file's markups, or none for another format. It may raise what `parsing` reports."""
ParseSidecar = Callable[[Tree, File, Markup], None]
"""Fills a markup from its file. What it raises makes the image a bad file."""


def read_documents(tree: Tree, plan: Plan, parse: ParseDocument, single: bool = False) -> Findings:
    """The markups in the plan's annotation files.

    A malformed file is one bad example if it is named after an image, or if each file of the
    format has a `single` image. Any other raises `ShardsmithError`.
    """
    index = ImageIndex(tree, plan)

    def markups_in(file: File) -> list[Markup]:
        try:
            with parsing(file):
                markups = [*parse(tree, file, index)]
        except ShardsmithError as error:
            if not (single or index.has(file.stem)):
                raise
            return [Markup(Example(file.path, file, origin=file.path, fault=str(error)))]
        # Nothing is lost with an empty entry for an image that is not here.
        return [each for each in markups if each.example.image or each.figures or each.tags]

    found = tree.for_each(markups_in, selected(tree, plan, "annotations"))
    markups, firsts = [markup for each in found for markup in each], dict[object, Example]()
    for example in (markup.example for markup in markups if not markup.example.fault):
        split = example.split or index.splits.of_file(example.origin or "")
        if firsts.setdefault((example.id, split), example) is not example:
            example.fault = "is annotated twice; remove one of its entries"
    return Findings.of(markups)


def read_sidecars(tree: Tree, plan: Plan, parse: ParseSidecar, noun: str) -> Findings:
    """A markup for each of the plan's images. `noun` is what messages call an annotation file."""

    def markup_of(pair: tuple[Example, File | None]) -> Markup:
        markup, file = Markup(pair[0]), pair[1]
        try:
            if file and not markup.example.fault:
                with parsing(file):
                    parse(tree, file, markup)
        except ShardsmithError as error:
            markup.example.fault, markup.figures = str(error), None
        return markup

    images = selected(tree, plan)
    owners = partners(images, selected(tree, plan, "annotations"), Splits.of(plan))
    return Findings.of(tree.for_each(markup_of, paired_examples(images, owners, noun)))


def line_parser(figure_of: Callable[[list[str], Markup], Figure], *headers: str) -> ParseSidecar:
    """Parses files that have a figure on each line. `figure_of` raises `ValueError` for a bad one.

    Blank lines, repeated ones and those that start with one of the `headers` give none.
    """

    def parse(tree: Tree, file: File, markup: Markup) -> None:
        drawn: dict[Figure, Figure] = {}
        for number, line in enumerate(tree.text(file, MAX_SIDECAR_BYTES).splitlines(), 1):
            if not line.strip() or line.startswith(headers):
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
