"""TFRecords of TensorFlow's Object Detection API, with their `label_map.pbtxt`."""

import contextlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from ...errors import ShardsmithError, option
from ...images.checking import opened
from ...images.orientation import orientation_of, upright_bounds
from ...store import framing
from ...targets.classes import Classes, Index, Name
from ...targets.example import UNIT_FRAME, Example
from ...targets.mask_files import TurnedMask
from ..class_files.class_lists import read_class_list
from ..files.file import File
from ..files.parsers import parsing
from ..files.tree import Tree, is_lfs_pointer, lfs_advice
from ..pairing.references import selected
from ..plan import Plan
from .figures import Figure
from .markup import Findings, Markup

# Some sets store codes such as /m/01g317, and keep the readable name in the label map.
_CODE = re.compile(r"/[mg]/\w+|n\d{8}")


class _Stated(NamedTuple):
    """What a record says of an object's class. Either may be missing."""

    number: int | None
    text: str


def read(tree: Tree, plan: Plan) -> Findings:
    """The plan's `classes` is the label map. Without one, the records' own texts are the names."""
    files, with_masks = selected(tree, plan, "annotations"), plan.task == "segmentation"
    findings = Findings.of([markup for file in files for markup in _markups(file, with_masks)])
    found = {figure.label for figure in findings.figures()} - {None}
    if plan.classes:
        listed = read_class_list(tree, tree.one(plan.classes, "classes"))
        labels = _labels(found, listed)
        if unknown := [label for label in labels.values() if label not in listed]:
            raise ShardsmithError(
                f"A record has the class {unknown[0][0]!r}, which {listed.origin} lacks. Add "
                f"it, or name the records' own label map with {option('classes')}."
            )
        names = {each: listed.by_id[listed.id_of(label)] for each, label in labels.items()}
        order = [name for _, name in sorted(listed.by_id.items())]
    else:
        in_order = sorted(found, key=lambda each: (each.number or 0, each.text))
        names = {each: each.text or str(each.number) for each in in_order}
        order = list(dict.fromkeys(names.values()))
    for markup in findings.markups:
        markup.relabel(lambda stated: stated and Name(names[stated]))
    findings.classes = Classes.of(order, "the records")
    return findings


def _labels(found: set[_Stated], classes: Classes) -> dict[_Stated, Index | Name]:
    """Each class by its text if readable, or else its id. Ids start at 1, and a plain list at 0."""
    is_plain = 0 in classes.by_id and "background" not in classes.by_id[0].lower()
    first = int(is_plain and all(each.number != 0 for each in found))

    def label(number: int | None, text: str) -> Index | Name:
        is_code = not text or text == str(number) or _CODE.fullmatch(text)
        if number is None or Name(text) in classes or not is_code:
            return Name(text)
        return Index(number - first)

    return {each: label(*each) for each in found}


def _compression(file: File) -> str | None:
    return framing.sniff(file.read_range(0, 4096))[1]


def records_in(file: File) -> Iterator[tuple[int, bytes]]:
    """Each record, after the position of its first byte in the unpacked file."""
    if is_lfs_pointer(file):
        raise ShardsmithError(lfs_advice(file))
    if (compression := _compression(file)) == "ZLIB":
        raise ShardsmithError(f"{file.path} is packed with ZLIB. Write it plain or with GZIP.")
    unpacked = file.part(file.path, 0, sys.maxsize, gzipped=True) if compression else file
    position = 0
    with unpacked.open() as stream:
        for record in framing.unframe(stream, file.path):
            yield position + framing.HEADER_BYTES, record
            position += framing.OVERHEAD_BYTES + len(record)


def _markups(file: File, with_masks: bool) -> Iterator[Markup]:
    """One for each record. Its image and masks are ranges of the file, so none stays in memory."""
    is_gzipped, names = bool(_compression(file)), {""}
    for number, (start, record) in enumerate(records_in(file)):
        example = Example(f"{file.path}#{number}", frame=UNIT_FRAME, origin=file.path)
        markup = Markup(example)
        try:
            with parsing(file):
                fields = _fields(record)
                path = _text([*fields["filename"], *fields["source_id"], b""][0])
                if (name := re.split(r"[/\\]", path)[-1]) not in names:
                    example.id = f"{file.path}/{name}"
                    names.add(name)
                masks = fields["object/mask"] if with_masks else ()
                example.image, *outlines = (
                    file.part(example.id, start + record.index(data), len(data), is_gzipped)
                    for data in [fields["encoded"][0], *masks]
                )
                markup.figures = _figures(fields, outlines)
        except ShardsmithError as error:
            example.fault = str(error)
        else:
            markup.dropped += ["sets of masks"] * bool(fields["object/mask"] and not with_masks)
            markup.dropped += ["sets of keypoints"] * bool(fields["object/keypoint/x"])
        yield markup


def _fields(record: bytes) -> dict[str, Any]:
    """Each key's values, without the `image/` that starts it; none for a key that is absent."""
    import tensorflow as tf  # here, since most sources are listed without it

    fields: dict[str, Any] = defaultdict(list)
    with contextlib.suppress(DecodeError):
        for key, feature in tf.train.Example.FromString(record).features.feature.items():
            if kind := feature.WhichOneof("kind"):
                fields[key.removeprefix("image/")] = getattr(feature, kind).value
    if not fields["encoded"]:
        raise ValueError("a record is no tf.train.Example with image/encoded")
    return fields


def _text(value: object) -> str:
    return value.decode(errors="replace").strip() if isinstance(value, bytes) else str(value)


def _figures(fields: dict[str, Any], masks: list[File]) -> list[Figure]:
    sides = [fields[f"object/bbox/{side}"] for side in ("xmin", "ymin", "xmax", "ymax")]
    numbers, texts = fields["object/class/label"], [*map(_text, fields["object/class/text"])]
    count = len(numbers) or len(texts)
    if {*map(len, sides), len(texts) or count, len(masks) or count} != {count}:
        raise ValueError("its boxes, classes and masks differ in number")
    if any(value > 2 for side in sides for value in side):
        raise ValueError("boxes must be fractions of the image, not pixels")
    orientation = _orientation(fields) if count else 1
    flags = [fields[f"object/{key}"] for key in ("difficult", "is_crowd", "group_of")]
    drawn = []
    for n, box in enumerate(zip(*sides, strict=True)):
        label = _Stated(int(numbers[n]) if numbers else None, texts[n] if texts else "")
        is_blank = bool(texts) and not any(label)
        is_ignored = any(each[n] for each in flags if len(each) == count)
        mask = masks[n] if masks else None
        outline = TurnedMask(mask, orientation, mask.version) if mask and orientation > 1 else mask
        bounds = upright_bounds(box, orientation)
        drawn.append(Figure(None if is_blank else label, bounds, outline, is_ignored))
    return drawn


def _orientation(fields: dict[str, Any]) -> int:
    """The orientation that objects have yet to follow, for that API never turns an image."""
    data = fields["encoded"][0]
    if (orientation := orientation_of(data)) > 4:
        with contextlib.suppress(ShardsmithError), opened(data) as image:  # converting reports it
            stated = (*fields["height"], *fields["width"])
            if stated == image.size and image.width != image.height:  # its writer has turned them
                return 1
    return orientation
