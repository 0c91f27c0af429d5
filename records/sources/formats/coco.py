"""COCO's JSON: boxes, and outlines as polygons or RLE."""

import math
from array import array
from collections.abc import Iterator
from typing import Any

import pycocotools.mask

from ...errors import ShardsmithError
from ...targets.classes import Classes, Name
from ...targets.example import Example
from ..files.file import File
from ..files.parsers import frame_of, load_json
from ..files.tree import Tree
from ..pairing.references import ImageIndex
from ..plan import Plan
from .annotation_files import read_documents
from .figures import Figure, bounds_of, corners_of, rectangle, require_area
from .markup import Findings, Markup

_Entry = dict[str, Any]


def read(tree: Tree, plan: Plan) -> Findings:
    """The classes are the categories, in the order of their ids."""
    names: dict[File, list[str]] = {}
    with_boxes = set()

    def parse(tree: Tree, file: File, index: ImageIndex) -> Iterator[Markup]:
        content = load_json(tree, file, _compact)
        if not _lists_objects(content):
            return
        categories, markups = _categories(content), _images(content, file, index)
        names[file] = [*categories.values()]
        labels = {key: Name(name) for key, name in categories.items()}
        for entry in content["annotations"]:
            _add_object(entry, markups, labels, file)
        if any(map(_has_bbox, content["annotations"])):
            with_boxes.add(file)
        yield from markups.values()

    findings = read_documents(tree, plan, parse)
    order = dict.fromkeys(name for file in sorted(names) for name in names[file])
    findings.classes = Classes.of(order, "COCO's categories")
    findings.states_boxes = bool(with_boxes)
    return findings


def _lists_objects(content: Any) -> bool:
    """Whether it is COCO's file of objects, and not its captions or its panoptic pictures."""
    return isinstance(content, dict) and all(
        isinstance(part := content.get(key), list)
        and all(isinstance(e, dict) and "segments_info" not in e for e in part)
        for key in ("images", "annotations", "categories")
    )


def _has_bbox(entry: _Entry) -> bool:
    return isinstance(entry.get("bbox"), list) and len(entry["bbox"]) == 4


def _compact(entry: _Entry) -> _Entry:
    """The entry with its polygons as arrays. They are most of a file, and shrink to a quarter."""
    polygons = entry.get("segmentation")
    if polygons and isinstance(polygons, list):
        nested = polygons if isinstance(polygons[0], list) else [polygons]
        entry["segmentation"] = [array("d", points) for points in nested if points]
    return entry


def _categories(content: _Entry) -> dict[str, str]:
    """Names by id, in the order of the ids, without the heading that Roboflow puts above them."""
    listed = sorted(content["categories"], key=lambda each: each["id"])
    used = {str(each["category_id"]) for each in content["annotations"]}
    parents = {str(each.get("supercategory")) for each in listed}

    def is_heading(each: _Entry) -> bool:
        is_above = each.get("supercategory") == "none" and str(each["name"]) in parents - {"none"}
        return is_above and str(each["id"]) not in used

    return {str(each["id"]): str(each["name"]) for each in listed if not is_heading(each)}


def _images(content: _Entry, file: File, index: ImageIndex) -> dict[str, Markup]:
    markups: dict[str, Markup] = {}
    for entry in content["images"]:
        name = entry.get("file_name") or entry.get("filename")
        name = str(name or entry["coco_url"].rpartition("/")[2])
        try:
            image = index.find(name, file)
            example = Example(image.path, image, origin=file.path)
        except ShardsmithError as error:
            example = Example(name, origin=file.path, fault=f"is in {file.path}, but {error}")
        example.frame = frame_of(entry.get("height"), entry.get("width"))
        if markups.setdefault(str(entry["id"]), Markup(example, [])).example is not example:
            raise ValueError(f"two images have the id {entry['id']!r}")
    return markups


def _add_object(
    entry: _Entry, markups: dict[str, Markup], labels: dict[str, Name], file: File
) -> None:
    image_id, label = str(entry["image_id"]), labels.get(str(entry["category_id"]))
    if image_id not in markups:
        fault = f"has annotations in {file.path}, but is not listed under images"
        example = Example(f"image id {image_id}", origin=file.path, fault=fault)
        markups[image_id] = Markup(example, [])
    markup = markups[image_id]
    if label and (_has_bbox(entry) or entry.get("segmentation")) and markup.figures is not None:
        markup.figures.append(_figure(entry, label))
        markup.dropped += ["sets of keypoints"] * bool(entry.get("keypoints"))
    elif not markup.example.fault:
        unknown = f"the unknown category {entry['category_id']!r}; add it"
        problem = "no bbox of four numbers; add one, or remove it" if label else unknown
        markup.example.fault = f"annotation {entry.get('id')} in {file.path} has {problem}"


def _figure(entry: _Entry, label: Name) -> Figure:
    outline = entry.get("segmentation") or []
    # CVAT adds `attributes`, with a box's angle, and marks every brushed mask as a crowd.
    of_cvat = entry["attributes"] if isinstance(entry.get("attributes"), dict) else None
    angle = 0 if outline or not of_cvat else math.radians(float(of_cvat.get("rotation") or 0))
    is_crowd = entry.get("iscrowd") in (1, "1") and not (of_cvat and isinstance(outline, dict))
    if _has_bbox(entry):
        bounds = rectangle(label, corners_of(entry["bbox"], "xywh"), angle).bounds
    elif isinstance(outline, dict):
        require_area(*outline["size"])
        is_packed = isinstance(outline["counts"], str)
        packed = outline if is_packed else pycocotools.mask.frPyObjects(outline, *outline["size"])
        bounds = corners_of(pycocotools.mask.toBbox(packed), "xywh")
    else:
        bounds = bounds_of(outline)
    return Figure(label, bounds, outline, is_crowd or entry.get("ignore") in (1, "1"))
