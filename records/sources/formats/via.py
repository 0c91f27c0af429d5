"""The VGG Image Annotator: exports and projects of versions 1 to 3, in JSON or CSV."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

from ..files.delimited import read_dicts
from ..files.file import File
from ..files.parsers import load_json
from ..files.tree import Tree
from ..pairing.references import ImageIndex
from ..plan import Plan
from . import figures
from .annotation_files import read_documents
from .markup import Attributes, Findings, Markup

_Entry = dict[str, Any]
"""An image as version 2 writes it: `filename`, `file_attributes` and `regions`."""
_Options = dict[str, dict[str, str]]
"""What the choices of each attribute are called."""

# By their numbers, from 1. The last is a box that is given by its four extreme points.
_VERSION_3_SHAPES = ("point", "rect", "circle", "ellipse", "line", "polyline", "polygon", "polygon")
_VERSION_3_KEYS = {"rect": "x y width height", "circle": "cx cy r", "ellipse": "cx cy rx ry"}


def read(tree: Tree, plan: Plan) -> Findings:
    """A region's attributes hold its class, and a file's attributes are its tags."""
    return read_documents(tree, plan, _markups)


def _markups(tree: Tree, file: File, index: ImageIndex) -> Iterator[Markup]:
    entries, options = _from_csv(tree, file) if file.extension == "csv" else _from_json(tree, file)
    for entry in entries:
        drawn, dropped = [], []
        for each in filter(None, _values(entry.get("regions") or [])):
            shape = each["shape_attributes"]
            if figure := _figure(_attributes(each.get("region_attributes"), options), shape):
                drawn.append(figure)
            else:
                dropped.append(f"{shape['name']}s")
        tags = _attributes(entry.get("file_attributes"), options)
        yield Markup(index.example(file, entry["filename"]), drawn, tags, dropped)


def _values(items: Any) -> Iterable[Any]:
    """The items of a list, or of the dict that version 1 writes in its place."""
    return items.values() if isinstance(items, dict) else items


def _from_json(tree: Tree, file: File) -> tuple[Iterable[_Entry], _Options]:
    content, options = load_json(tree, file), _Options()
    if "view" in content and "metadata" in content:
        return _from_version_3(content), options
    if "_via_img_metadata" in content:
        for declared in content.get("_via_attributes", {}).values():
            options |= {name: each.get("options", {}) for name, each in declared.items()}
        content = content["_via_img_metadata"]
    return [e for e in _values(content) if isinstance(e, dict) and "filename" in e], options


def _from_csv(tree: Tree, file: File) -> tuple[Iterable[_Entry], _Options]:
    entries: dict[str, _Entry] = {}
    for row in read_dicts(tree.text(file), file.path):
        name, tags = row["filename"], json.loads(row.get("file_attributes") or "{}")
        entry = entries.setdefault(name, {"filename": name, "file_attributes": tags, "regions": []})
        if shape := json.loads(row["region_shape_attributes"] or "{}"):
            values = json.loads(row["region_attributes"] or "{}")
            entry["regions"].append({"shape_attributes": shape, "region_attributes": values})
    return entries.values(), {}


def _from_version_3(project: dict[str, Any]) -> Iterable[_Entry]:
    entries: dict[str, _Entry] = {}
    for key, view in project["view"].items():
        name = project["file"][str(view["fid_list"][0])]["fname"]
        entries[key] = {"filename": name, "file_attributes": {}, "regions": []}
    for mark in project["metadata"].values():
        values = {}
        for key, value in mark["av"].items():
            attribute = project["attribute"][key]
            options = attribute.get("options")
            ticked = {options.get(n, n): True for n in str(value).split(",")} if options else value
            values[attribute["aname"]] = ticked
        entry = entries[str(mark["vid"])]
        if not mark["xy"]:
            entry["file_attributes"] |= values
            continue
        kind, *numbers = mark["xy"]
        name = dict(enumerate(_VERSION_3_SHAPES, 1)).get(kind, "other shape")
        shape = {"name": name, "all_points_x": numbers[::2], "all_points_y": numbers[1::2]}
        shape |= dict(zip(_VERSION_3_KEYS.get(name, "").split(), numbers, strict=False))
        entry["regions"].append({"shape_attributes": shape, "region_attributes": values})
    return entries.values()


def _attributes(given: dict[str, Any] | None, options: _Options) -> Attributes:
    """Text, a choice or ticked boxes. A choice with a number for its id goes by its description."""
    found = {}
    for name, value in (given or {}).items():
        texts = [key for key in value if value[key]] if isinstance(value, dict) else [value]
        texts = [str(text).strip() for text in texts if text is not None]
        described = options.get(name, {})
        if texts := [(text.isdigit() and described.get(text)) or text for text in texts if text]:
            found[name] = texts
    return found


def _figure(label: Attributes, shape: dict[str, Any]) -> figures.Figure | None:
    """None for a shape without an area."""
    kind = shape["name"]
    if kind == "rect":
        numbers = figures.numbers_at(shape, "x y width height")
        return figures.rectangle(label, figures.corners_of(numbers, "xywh"))
    if kind in ("circle", "ellipse"):
        numbers = figures.numbers_at(shape, "cx cy r r" if kind == "circle" else "cx cy rx ry")
        return figures.ellipse(label, numbers, float(shape.get("theta", 0)))
    if kind not in ("polygon", "polyline"):
        return None
    points = list(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
    figure = figures.polygon(label, points)
    # People outline objects with the polyline tool too, and then end near where they began.
    diagonal = math.dist(figure.bounds[:2], figure.bounds[2:])
    return figure if kind == "polygon" or math.dist(points[0], points[-1]) < diagonal / 2 else None
