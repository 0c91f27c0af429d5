"""Label Studio's exports of image projects: JSON, JSON-MIN, and CSV with regions."""

import itertools
import json
import math
import re
import urllib.parse
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...errors import option
from ...targets.example import UNIT_FRAME, Example
from ..files.delimited import read_dicts
from ..files.file import File
from ..files.parsers import frame_of, load_json
from ..files.tree import Tree, has_image_extension
from ..pairing.references import ImageIndex
from ..plan import Plan
from . import figures
from .annotation_files import read_documents
from .markup import Attributes, Findings, Markup

_Json = dict[str, Any]

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_GEOMETRY = "x y width height rotation radiusX radiusY points vertices rle"
_BOOKKEEPING = "id annotator annotation_id created_at updated_at lead_time agreement history"


def read(tree: Tree, plan: Plan) -> Findings:
    """Of several annotations of one task, the ground truth is read, or else the newest."""
    # An upload renames `a (1).jpg` to `a_1.jpg`.
    uploaded = {re.sub(r"[^-\w.]", "", f.name.replace(" ", "_")): f.name for f in tree.images}

    def parse(tree: Tree, file: File, index: ImageIndex) -> list[Markup]:
        markups: list[Markup] = []
        for task in _tasks(tree, file):
            examples = {}
            for key, path in _image_paths(task["data"]):
                name = _UPLOAD_PREFIX.sub("", path.rpartition("/")[2])
                examples[key] = index.example(file, path, name, uploaded.get(name, name))
                examples[key].frame = UNIT_FRAME  # percentages hold for a resized copy too
            markups += _markups(task, examples) if examples else ()
        return markups if any(m.figures is not None or m.dropped for m in markups) else []

    return read_documents(tree, plan, parse)


def _tasks(tree: Tree, file: File) -> list[_Json]:
    """The tasks as the full JSON has them. JSON-MIN and CSV have a row for each annotation."""
    if file.extension == "csv":
        rows = [
            {key: json.loads(c) if c.startswith(("[{", '["', '{"')) else c for key, c in r.items()}
            for r in read_dicts(tree.text(file), file.path)
        ]
    else:
        content = load_json(tree, file)
        rows = content if isinstance(content, list) else [content]
        if not any(map(_is_task, rows)):
            return []
    if any(isinstance(row.get("data"), dict) for row in rows):
        return rows
    tasks: dict[object, _Json] = {}
    for number, row in enumerate(rows):
        key = str(row.get("id", number)), *_image_paths(row)
        task, results = tasks.setdefault(key, {"data": row, "annotations": []}), _results_in(row)
        if row.get("annotation_id", results) not in (None, "", []):  # or nobody has annotated it
            task["annotations"].append(row | {"id": row.get("annotation_id"), "result": results})
    return [*tasks.values()]


def _is_task(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    if isinstance(entry.get("data"), dict):
        return not entry.keys().isdisjoint(["annotations", "completions", "predictions"])
    values = (each for value in entry.values() if isinstance(value, list) for each in value)
    is_drawn = any(isinstance(each, dict) and "original_width" in each for each in values)
    return is_drawn or {"annotation_id", "annotator"} <= entry.keys()


def _image_paths(data: _Json) -> Iterator[tuple[str | int, str]]:
    """The path in each upload's address, URL or `?d=`, after its key or its place in a list."""
    for key, value in data.items():
        for place, address in enumerate(value) if isinstance(value, list) else [(key, value)]:
            if isinstance(address, str) and 0 < len(address) <= 4096:
                path, _, query = address.partition("?")
                path = urllib.parse.parse_qs(query).get("d", [urllib.parse.unquote(path)])[0]
                if key == "image" or has_image_extension(path):
                    yield place, path.replace("\\", "/").rpartition("://")[2].lstrip("/")


def _results_in(row: _Json) -> list[_Json]:
    """A row's answers. In JSON-MIN they follow the task's data and `id`; CSV sorts its columns."""
    names, images, results = [*row], dict(_image_paths(row)), []
    if "id" in row and names != sorted(names):
        names = names[names.index("id") :]
    for name in (name for name in names if name not in (*_BOOKKEEPING.split(), *images)):
        for value in filter(None, row[name] if isinstance(row[name], list) else [row[name]]):
            if isinstance(value, dict | str):
                answer = value if isinstance(value, dict) else {"choices": [value]}
                results.append(answer | {"from_name": name})
    return results


def _markups(task: _Json, examples: dict[str | int, Example]) -> list[Markup]:
    """One for each image that a result is for, or else one for the task's first image."""
    every = task.get("annotations") or task.get("completions") or []
    done = [each for each in every if not (each.get("was_cancelled") or each.get("skipped"))]
    dropped = ["predictions"] * len(task.get("predictions") or ())
    dropped += ["cancelled annotations"] * (len(every) - len(done))
    dropped += ["other annotations of the same image"] * (len(done) - 1)
    by_id = {each.id: key for key, each in examples.items() if each.image or key == "image"}
    present = [*by_id.values()] or [*examples][:1]
    if not done:
        return [Markup(examples[present[0]], dropped=dropped)]
    by_image = defaultdict(list)
    for result in max(reversed(done), key=_precedence)["result"] or ():
        # `to_name` names a tag of the project's form. That is often the data's key, but not always.
        key = result.get("item_index", result.get("to_name"))
        if key not in examples and key in task["data"] and "original_width" not in result:
            dropped.append("results for other things than images")
            continue
        for each in [key] if key in examples else present:
            by_image[each].append(result | result.get("value", {}))
            if each != key and len(present) > 1:
                examples[each].fault = (
                    "shares a task with other images, and its results name none; export JSON with "
                    f"each <Image> named as its value, or pass {option('ignore')} for the others"
                )
    markups = [_markup(examples[key], by_image[key]) for key in [*by_image] or present[:1]]
    markups[0].dropped += dropped
    return markups


def _precedence(annotation: _Json) -> tuple[bool, str, int]:
    """Ranks the ground truth highest, then the newest. The full JSON lists them in no set order."""
    created, number = annotation.get("created_at") or "", annotation.get("id") or 0
    return bool(annotation.get("ground_truth")), str(created), int(number)


def _markup(example: Example, results: list[_Json]) -> Markup:
    """An image's figures and tags. Results of one geometry, as a box and its label, are joined."""
    markup, regions = Markup(example), dict[str, tuple[Attributes, _Json]]()
    for result in results:
        name, attributes = result.get("from_name", "choice"), markup.tags
        if geometry := [result[key] for key in _GEOMETRY.split() if key in result]:
            attributes = regions.setdefault(repr(geometry), ({}, result))[0]
        elif "choices" not in result:
            markup.dropped.append(f"{result.get('type', name)} results")
            continue
        for key, texts in result.items():
            if texts and (key == "choices" or key.endswith("labels")):
                known = attributes.setdefault(name if key == "choices" else "label", [])
                known += [text for text in map(str, texts) if text not in known]
    markup.figures = []
    for attributes, result in regions.values():
        if figure := _figure(attributes, result):
            markup.figures.append(figure)
        else:
            markup.dropped.append("lines" if "vertices" in result else "keypoints")
    return markup


def _figure(label: Attributes, value: _Json) -> figures.Figure | None:
    """In fractions of the image; None for a keypoint or a line. Turning is done in pixels."""
    angle = math.radians(value.get("rotation") or 0)
    frame = frame_of(value.get("original_height"), value.get("original_width"))
    if frame is None and (angle or "rle" in value):
        raise ValueError("a turned or painted region lacks original_width and original_height")
    height, width = frame = frame or UNIT_FRAME

    def pixels(across: float, down: float) -> figures.Point:
        return across * width / 100, down * height / 100

    if "rle" in value:
        figure = figures.painted(label, _brushed(value["rle"], height, width), 0, 0, frame)
    elif "points" in value or ("vertices" in value and value.get("closed")):
        points = value["points"] if "points" in value else _traced(value["vertices"])
        figure = figures.polygon(label, itertools.starmap(pixels, points))
    elif "radiusX" in value:
        radii = pixels(value["radiusX"], value["radiusY"])
        figure = figures.ellipse(label, pixels(value["x"], value["y"]) + radii, angle)
    elif "height" in value:
        corner = pixels(value["x"], value["y"])
        opposite = pixels(value["x"] + value["width"], value["y"] + value["height"])
        figure = figures.rectangle(label, corner + opposite, angle, pivot=corner)
    else:
        return None
    return figures.as_fractions(figure, frame)


def _traced(vertices: list[_Json]) -> Iterator[np.ndarray]:
    """Points along a closed vector. Each vertex names the one before it, and may have handles."""
    after = {vertex.get("prevPointId"): vertex for vertex in vertices}
    chain = [after.pop(None, vertices[0])]
    while vertex := after.pop(chain[-1].get("id"), None):
        chain.append(vertex)
    chain = chain if len(chain) == len(vertices) else vertices
    for start, end in itertools.pairwise([*chain, chain[0]]):
        leaving = start["controlPoint2"] if start.get("isBezier") else start
        arriving = end["controlPoint1"] if end.get("isBezier") else end
        corners = [(point["x"], point["y"]) for point in (start, leaving, arriving, end)]
        for t in np.arange(16) / 16 if start.get("isBezier") or end.get("isBezier") else [0]:
            yield np.dot([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3], corners)


def _brushed(packed: list[int], height: int, width: int) -> np.ndarray:
    """Bool `[height, width]`, from a stream of bits that holds runs of RGBA values.

    Its header gives the number of values, the bits in a value, and four widths for a run's length.
    A run says whether it repeats one value or lists them, which width its length has, and that.
    """
    figures.require_area(height, width)
    bits, position = "".join(f"{byte:08b}" for byte in bytes(iter(packed))), 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        return int(bits[position - count : position], 2)

    total, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if total != height * width * 4:
        raise ValueError("a brush mask does not have its image's size")
    alpha, start = np.zeros(height * width, np.uint8), 0
    while start < total:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        for run in [length] if repeats else [1] * length:
            alpha[start // 4 : (start + run) // 4] = take(value_bits)
            start += run
    return alpha.reshape(height, width) > alpha.max() // 2
