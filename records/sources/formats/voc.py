"""Pascal VOC trees, and VOC's XML boxes wherever they lie."""

import math
import posixpath
import re
from xml.etree.ElementTree import Element

from ...targets.classes import Classes, Color, Name
from ..files.file import File
from ..files.parsers import frame_of, load_xml
from ..files.tree import Tree
from ..plan import Plan
from . import figures, pairs
from .annotation_files import MAX_SIDECAR_BYTES, read_sidecars
from .markup import Findings, Markup

_OWN_IMAGE = re.compile(r"20[01]\d_\d{6}\.")
_POINT = re.compile(r"[xy]\d*")
_NAMES = (
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike "
    "person pottedplant sheep sofa train tvmonitor"
)


def _color(index: int) -> Color:
    """An id's colour. Its bits are dealt to red, green and blue, from their highest bit down."""
    bits = f"{index:09b}"[::-1]
    return int(bits[0::3], 2) << 5, int(bits[1::3], 2) << 5, int(bits[2::3], 2) << 5


def read(tree: Tree, plan: Plan) -> Findings:
    """Reads the plan's `masks`, or else its XML files.

    VOC's own class names hold only for images with VOC's own names, as many sets borrow the tree.
    """
    if plan.masks:
        findings = pairs.read(tree, plan)
    else:
        findings = read_sidecars(tree, plan, _fill, "XML file")
    is_original = all(_OWN_IMAGE.match(posixpath.basename(e.id)) for e in findings.examples)
    names = _NAMES.split() if is_original else []
    if plan.masks:
        by_id = dict(enumerate(["background", *names])) if names else {}
        colors = {_color(index): index for index in [*(by_id or range(255)), 255]}
        findings.classes = Classes(by_id, "VOC's table", colors, is_default=True)
    elif names and {figure.label.text for figure in findings.figures()} <= set(names):
        findings.classes = Classes(dict(enumerate(names)), "VOC's list", is_default=True)
    return findings


def _fill(tree: Tree, file: File, markup: Markup) -> None:
    root = load_xml(tree, file, MAX_SIDECAR_BYTES)
    if root.tag != "annotation":
        raise ValueError(f"it starts with <{root.tag}>, not <annotation>")
    objects = [each for each in root.findall("object") if not _is_set(each, "deleted")]
    markup.figures = [_figure(o)._replace(ignored=_is_set(o, "difficult")) for o in objects]
    markup.dropped += ["parts of objects" for each in objects for _ in each.findall("part")]
    markup.example.frame = frame_of(root.findtext("size/height"), root.findtext("size/width"))


def _is_set(element: Element, tag: str) -> bool:
    return (element.findtext(tag) or "").strip().lower() in ("1", "true")


def _figure(element: Element) -> figures.Figure:
    """A `bndbox`, a turned box of CVAT or roLabelImg, or a polygon of Roboflow or LabelMe."""

    def numbers(parent: str, tags: str) -> list[float]:
        texts = [element.findtext(f"{parent}/{tag}") for tag in tags.split()]
        if not all(texts):
            raise ValueError(f"{name!r} has no complete <{parent}>")
        return [float(text or "") for text in texts]

    if not (name := element.findtext("name", "").strip()):
        raise ValueError("an <object> has no <name>")
    label, box, outline = Name(name), "bndbox", None
    points = [each.text for each in element.iterfind("polygon//") if _POINT.fullmatch(each.tag)]
    if points:
        drawn = figures.polygon(label, zip(points[::2], points[1::2], strict=True))
        if element.find(box) is None:
            return drawn
        outline = drawn.outline
    elif element.find(box) is None and element.find("robndbox") is not None:
        *centred, angle = numbers("robndbox", "cx cy w h angle")
        return figures.rectangle(label, figures.around(*centred), angle)
    bounds = figures.corners_of(numbers(box, "xmin ymin xmax ymax"))
    if degrees := float(element.findtext("attributes/attribute[name='rotation']/value") or 0):
        return figures.rectangle(label, bounds, math.radians(degrees))
    return figures.Figure(label, bounds, outline)
