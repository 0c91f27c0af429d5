"""Label Studio's exports of image projects: JSON, JSON-MIN, and CSV with regions."""

import functools
import json
import math
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...targets.example import UNIT_FRAME
from ..files.delimited import read_rows
from ..files.file import File
from ..files.parsers import frame_of, load_json
from ..files.tree import Tree, has_image_extension
from ..pairing.references import ImageIndex
from ..plan import Plan
from . import figures
from .documents import read_documents
from .markup import Attributes, Findings, Markup

_Result = tuple[str, dict[str, Any]]
"""The name of a control, and one value that was entered with it."""

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_GEOMETRY = ("x", "y", "width", "height", "rotation", "radiusX", "radiusY", "points", "rle")
_BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
_BOOKKEEPING |= {"agreement"}


def read(tree: Tree, plan: Plan) -> Findings:
    """Of several annotations of one image, the ground truth is read, or else the newest."""

    @functools.cache
    def by_upload() -> dict[str, str]:
        """Each image's name by the one that an upload gives it: `a (1).jpg` becomes `a_1.jpg`."""
        names = (file.name for file in tree.images)
        return {re.sub(r"[^-\w.]", "", name.replace(" ", "_")): name for name in names}

    def parse(file: File, index: ImageIndex) -> Iterator[Markup]:
        markups: dict[object, Markup] = {}
        # JSON-MIN has a row for each annotation of a task.
        tasks = sorted(_tasks(tree, file), key=lambda task: int(task.get("annotation_id") or 0))
        for number, task in enumerate(tasks):
            is_full = isinstance(task.get("data"), dict)
            data = task["data"] if is_full else task
            paths = {key: path for key in data if (path := _image_path(key, data[key]))}
            if not paths:
                continue
            path = paths.get("image") or next(iter(paths.values()))
            name = _UPLOAD_PREFIX.sub("", path.rpartition("/")[2])
            example = index.example(file, path, name, by_upload().get(name, name))
            example.frame = UNIT_FRAME  # percentages hold for a resized copy too
            results, dropped = _from_full(task) if is_full else (_from_min(task, paths), [])
            markup = Markup(example, dropped=dropped)
            if results is not None:
                _fill(markup, results)
            if (key := (example.id, str(task.get("id", number)))) in markups:
                markup.dropped += [*markups[key].dropped, "other annotations of the same image"]
            markups[key] = markup
        if any(markup.figures is not None or markup.dropped for markup in markups.values()):
            yield from markups.values()

    return read_documents(tree, plan, parse)


def _tasks(tree: Tree, file: File) -> list[dict[str, Any]]:
    if file.extension == "csv":
        header, *rows = (row.cells for row in read_rows(tree.text(file), file.path))
        cells = ([json.loads(c) if c.startswith(("[{", '{"')) else c for c in row] for row in rows)
        return [dict(zip(header, row, strict=True)) for row in cells]
    content = load_json(tree, file)
    tasks = content if isinstance(content, list) else [content]
    return tasks if any(map(_is_task, tasks)) else []


def _is_task(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    if isinstance(entry.get("data"), dict):
        return not entry.keys().isdisjoint(["annotations", "completions", "predictions"])
    values = (each for value in entry.values() if isinstance(value, list) for each in value)
    is_drawn = any(isinstance(each, dict) and "original_width" in each for each in values)
    return is_drawn or {"annotation_id", "annotator"} <= entry.keys()


def _image_path(key: str, value: Any) -> str | None:
    """The path in an upload's address, in a URL, or in the `?d=` of local storage."""
    if not isinstance(value, str) or len(value) > 4096:
        return None
    path, _, query = value.partition("?")
    path = urllib.parse.parse_qs(query).get("d", [urllib.parse.unquote(path)])[0]
    path = path.replace("\\", "/").rpartition("://")[2].lstrip("/")
    return path if key == "image" or has_image_extension(path) else None


def _from_full(task: dict[str, Any]) -> tuple[list[_Result] | None, list[str]]:
    """The results of the ground truth, or else of the last annotation; and what that leaves."""
    every = task.get("annotations") or task.get("completions") or []
    done = [each for each in every if not (each.get("was_cancelled") or each.get("skipped"))]
    dropped = ["predictions"] * len(task.get("predictions") or ())
    dropped += ["cancelled annotations"] * (len(every) - len(done))
    dropped += ["other annotations of the same image"] * (len(done) - 1)
    if not done:
        return None, dropped
    chosen = max(reversed(done), key=lambda each: bool(each.get("ground_truth")))
    results = [
        (each.get("from_name", "choice"), each | each.get("value", {})) for each in chosen["result"]
    ]
    return results, dropped


def _from_min(task: dict[str, Any], paths: dict[str, str]) -> list[_Result] | None:
    results: list[_Result] = []
    # A JSON row has the task's imported data, then `id`, then the answers. CSV sorts its columns.
    names = [*task][[*task].index("id") :] if "id" in task and [*task] != sorted(task) else [*task]
    for name in (name for name in names if name not in _BOOKKEEPING and name not in paths):
        for value in task[name] if isinstance(task[name], list) else [task[name]]:
            if isinstance(value, dict):
                results.append((name, value))
            elif isinstance(value, str) and value:
                results.append((name, {"choices": [value]}))
    return results if results or task.get("annotation_id") else None


def _fill(markup: Markup, results: list[_Result]) -> None:
    """Results with the same geometry describe one region, such as a rectangle and its label."""
    drawn: dict[str, tuple[dict[str, Any], Attributes]] = {}
    for name, value in results:
        attributes = markup.tags
        if geometry := [value[key] for key in _GEOMETRY if key in value]:
            attributes = drawn.setdefault(repr(geometry), (value, {}))[1]
        elif "choices" not in value:
            markup.dropped.append(f"{value.get('type', name)} results")
        for key, texts in value.items():
            if texts and (key == "choices" or key.endswith("labels")):
                known = attributes.setdefault(name if key == "choices" else "label", [])
                known += [text for text in map(str, texts) if text not in known]
    found = [_figure(attributes, value) for value, attributes in drawn.values()]
    markup.figures = [figure for figure in found if figure]
    markup.dropped += ["keypoints"] * found.count(None)


def _figure(label: Attributes, value: dict[str, Any]) -> figures.Figure | None:
    """In fractions of the image; None for a keypoint. Turning is done in pixels."""
    angle = math.radians(value.get("rotation") or 0)
    frame = frame_of(value.get("original_height"), value.get("original_width"))
    if frame is None and (angle or "rle" in value):
        raise ValueError("a turned or painted region lacks original_width and original_height")
    height, width = frame = frame or UNIT_FRAME

    def pixels(across: float, down: float) -> figures.Point:
        return across * width / 100, down * height / 100

    if "rle" in value:
        figure = figures.painted(label, _brushed(value["rle"], height, width), 0, 0, frame)
    elif "points" in value:
        figure = figures.polygon(label, (pixels(*point) for point in value["points"]))
    elif "radiusX" in value:
        radii = pixels(value["radiusX"], value["radiusY"])
        figure = figures.ellipse(label, pixels(value["x"], value["y"]), radii, angle)
    elif "height" in value:
        corner = pixels(value["x"], value["y"])
        opposite = pixels(value["x"] + value["width"], value["y"] + value["height"])
        figure = figures.rectangle(label, corner + opposite, angle, pivot=corner)
    else:
        return None
    return figures.as_fractions(figure, frame)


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
