"""YOLO: a text file for each image, with a line of `class x y width height` or a polygon."""

import functools

from ...targets.classes import Classes, Index, Name, as_id
from ...targets.example import UNIT_FRAME
from ..class_files.class_lists import read_class_list
from ..files.file import File
from ..files.globs import beginnings
from ..files.tree import Tree
from ..plan import Plan
from ..splits import Splits
from .annotation_files import line_parser, read_sidecars
from .figures import Figure, around, polygon
from .markup import Findings, Markup


def read(tree: Tree, plan: Plan) -> Findings:
    """An image without a label file has no objects, unless its whole split has none."""
    lists = {f.folder: read_class_list(tree, f) for f in tree.select(plan.class_lists or ())}
    parse_lines = line_parser(functools.partial(_figure, form=plan.yolo_line))

    def parse(tree: Tree, file: File, markup: Markup) -> None:
        markup.example.frame = UNIT_FRAME
        parse_lines(tree, file, markup)
        if own := next(filter(None, map(lists.get, [*beginnings(file.folder), ""])), None):
            markup.relabel(lambda label: Name(own.by_id[own.id_of(label)]))

    findings, splits = read_sidecars(tree, plan, parse, "label file"), Splits.of(plan)
    placed = [(m, splits.of_folder(m.example.id.rpartition("/")[0])) for m in findings.markups]
    labelled = {split for markup, split in placed if markup.example.origin}
    bare = [markup for markup, split in placed if not markup.example.origin and split in labelled]
    for markup in bare:
        markup.figures, markup.example.fault = [], None
    if bare:
        findings.remarks.append(f"{len(bare):,} images have no label file, and so no objects")
    findings.classes = functools.reduce(Classes.extended, lists.values()) if lists else None
    return findings


def _figure(fields: list[str], markup: Markup, form: str | None) -> Figure:
    """A line's object, in fractions of the image. Raises `ValueError` if it is none."""
    label, numbers = as_id(fields[0]), [float(field) for field in fields[1:]]
    if label is None:
        raise ValueError(f"{fields[0]!r} is not a class id")
    if form == "keypoints" and len(numbers) > 5:
        markup.dropped.append("sets of keypoints")
        del numbers[4:]
    elif form == "tracked" and len(numbers) > 4 and numbers[-1] >= 1:  # a line may have none
        markup.dropped.append("track numbers")
        numbers.pop()
    if len(numbers) % 2 and len(numbers) > 4:
        markup.dropped.append("confidences")
        if not 0 <= numbers.pop(0 if form == "confidence-first" else -1) <= 1:
            raise ValueError("it has a number too many, which is no confidence")
    if len(numbers) < 4 or len(numbers) % 2:
        raise ValueError("expected a class, then x, y, width and height, or a polygon")
    if max(numbers) > 2:
        raise ValueError("the numbers must be fractions of the image, not pixels")
    if len(numbers) > 4:
        return polygon(Index(label), zip(numbers[::2], numbers[1::2], strict=True))
    return Figure(Index(label), around(*numbers))
