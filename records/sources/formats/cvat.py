"""CVAT's XML, for images or for video."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from ...targets.classes import Classes
from ...targets.example import Example
from ..files.file import File
from ..files.parsers import frame_of, load_xml
from ..files.tree import Tree
from ..pairing.references import ImageIndex
from ..plan import Plan
from . import figures
from .annotation_files import read_documents
from .markup import Findings, Markup, name_of

_AREAS = {"box", "rectangle", "polygon", "ellipse", "mask"}
_FRAME = re.compile(r"frame_(\d{6})")


def read(tree: Tree, plan: Plan) -> Findings:
    """The classes keep the project's order, without labels that are only for tags or points."""
    kinds: dict[tuple[File, str], set[str]] = defaultdict(set)

    def parse(tree: Tree, file: File, index: ImageIndex) -> Iterator[Markup]:
        root = load_xml(tree, file)
        if root.tag != "annotations":
            return
        for label in root.iterfind("meta//labels/label"):
            if label.find("parent") is None:  # else it is a joint of a skeleton
                kinds[file, label.findtext("name", "").strip()].add(label.findtext("type") or "any")
        for image in [*root.iterfind("image"), *_frames(root, file, index.files)]:
            name, subset = image.attrib["name"], image.get("subset", "")
            references = [f"{subset}/{name}", name] if subset else [name]
            words = (subset, *re.split(r"[\W_]+", subset))
            word = next(filter(index.splits.of_known_word, words), None)
            example = index.example(file, *references, word=word)
            example.frame = frame_of(image.get("height"), image.get("width"))
            for element in image:
                kinds[file, element.attrib["label"].strip()].add(element.tag)
            yield _markup(example, image)

    findings = read_documents(tree, plan, parse)
    uses: dict[str, set[str]] = defaultdict(set)
    for (_, name), found in sorted(kinds.items(), key=lambda item: item[0][0]):
        uses[name] |= found - {"any"}
    names = [name for name, found in uses.items() if name and (not found or found & _AREAS)]
    findings.classes = Classes.of(names, "CVAT's labels")
    return findings


def _frames(root: Element, file: File, images: list[File]) -> Iterator[Element]:
    """Each frame of the videos as an `<image>`, with the elements of the tracks that it shows.

    In a project, the videos of a subset are numbered in one run, and share `images/<subset>/`.
    """
    shown: dict[tuple[str, int], list[Element]] = defaultdict(list)
    for track in root.iterfind("track"):
        for element in track:
            if element.get("outside") != "1" and "frame" in element.attrib:
                element.attrib = track.attrib | element.attrib
                shown[track.get("subset", ""), int(element.attrib["frame"])].append(element)
    subsets, within = {subset for subset, _ in shown}, f"{file.folder}/".lstrip("/")
    for image in images:  # frames that show no track
        if image.path.startswith(within) and (match := _FRAME.fullmatch(image.stem)):
            for subset in subsets & {"", *image.folders[-1:]}:
                shown.setdefault((subset, int(match[1])), [])
    sizes = {t.findtext("id"): t.find("original_size") for t in root.iterfind("meta//tasks/task")}
    sizes[None] = None if sizes else root.find("meta//original_size")  # a lone task or job
    for (subset, number), elements in sorted(shown.items()):
        size = sizes.get(elements[0].get("task_id") if elements else None)
        sides = {} if size is None else {side.tag: side.text or "" for side in size}
        frame = Element("image", sides, name=f"frame_{number:06}", subset=subset)
        frame.extend(elements)
        yield frame


def _markup(example: Example, image: Element) -> Markup:
    markup = Markup(example)
    markup.figures = []
    for element in sorted(image, key=lambda each: int(each.get("z_order", 0))):
        if element.tag in _AREAS:
            group = element.get("group_id", "0")
            figure = _figure(element, example.frame)
            markup.figures.append(figure._replace(group=None if group == "0" else group))
        elif element.tag == "tag":
            markup.tags.setdefault("tag", []).append(element.attrib["label"].strip())
        else:
            markup.dropped.append(element.tag.removesuffix("s") + "s")
    return markup


def _figure(element: Element, frame: tuple[int, int] | None) -> figures.Figure:
    fields = element.attrib
    label, angle = name_of(fields["label"]), math.radians(float(fields.get("rotation", 0)))
    if element.tag == "polygon":
        return figures.polygon(label, (point.split(",") for point in fields["points"].split(";")))
    if element.tag == "ellipse":
        return figures.ellipse(label, figures.numbers_at(fields, "cx cy rx ry"), angle)
    if element.tag == "mask":
        left, top, width, height = map(int, figures.numbers_at(fields, "left top width height"))
        runs = [int(run) for run in fields["rle"].split(",")]  # along rows, unpainted first
        figures.require_area(height, width)
        if frame is None or sum(runs) != height * width or min(runs) < 0:
            raise ValueError("a mask's runs do not fit its size, or its image has no size")
        pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
        return figures.painted(label, pixels.reshape(height, width), left, top, frame)
    bounds = figures.corners_of(figures.numbers_at(fields, "xtl ytl xbr ybr"))
    return figures.rectangle(label, bounds, angle)
