"""Guesses what the numbers on YOLO's lines mean, and which splits and class lists they have."""

import contextlib
import math
import posixpath
import re
from collections.abc import Iterable

from ...errors import ShardsmithError, option
from ...store.split_names import USUAL_SPLITS
from ...targets.classes import Name
from ..class_files.class_lists import read_class_list
from ..class_files.yaml_files import load_yaml
from ..files.file import MEBIBYTE, File
from ..files.globs import beginnings, escaped
from ..formats.figures import around, bounds_of
from ..pairing.stems import whole_stem
from .scene import Proposal, Scene, spread
from .shipped_classes import naming_files
from .split_folders import Entries
from .words import split_named

_SLACK, _ROUNDING, _MAX_PATH = 0.02, 0.001, 1024


def attempt(scene: Scene, images: list[File], labels: list[File]) -> Proposal:
    """Tries YOLO on these files. If a YAML gives the splits, images in no split are left out."""
    options = scene.options
    filled = [file for file in labels if file.size]
    sample = [*spread(filled), *sorted(filled, key=lambda file: file.size)[-1:]]
    lines = [line for file in sample for line in scene.tree.peek(file).splitlines()[:50]]
    has_pose = bool(_yaml_files(scene, "kpt_shape"))
    has_splits = options.splits or "{split}" in "".join(options.images or ())
    places = {} if has_splits else _yaml_splits(scene, images)
    lists = [escaped(path) for path in places if path.endswith(".txt")]
    if places and not lists:
        # Beside the YAML's train, a folder such as `old-training` is another export.
        placed = {*places, *(n for n, s in scene.splits.items() if s != "train" or split_named(n))}
        images = [i for i in images if not placed.isdisjoint([*beginnings(i.folder), *i.folders])]
        stems = set(map(whole_stem, images))
        labels = [f for f in labels if whole_stem(f) in stems or whole_stem(f) not in scene.stems]
    # The YAML overrules the names of the folders that it gives, unless it agrees with them.
    entries = {name: "" for path in places for name in path.split("/")}
    for path, split in places.items():
        names = [name for name in path.split("/") if scene.splits.get(name) == split]
        entries[names[0] if names else escaped(path)] = split
    return scene.attempt(
        "yolo",
        images,
        labels,
        entries=entries,
        split_lists=options.split_lists or lists or None,
        yolo_line=options.yolo_line or line_form(lines, has_pose),
        class_lists=options.class_lists or _lists_by_folder(scene, labels) or None,
    )


def _yaml_files(scene: Scene, key: str) -> list[File]:
    """The YAML files with this key. If the option `classes` names a YAML, no other counts."""
    named = scene.tree.select([*filter(None, [scene.options.classes])], scene.every("yaml", "yml"))
    return [file for file in scene.yaml_with(key) if file in named or not named]


def line_form(lines: Iterable[str], has_pose: bool = False) -> str:
    """The `yolo_line` of these lines. `has_pose` counts only if the long ones are of one length."""
    rows: list[list[float]] = []
    for line in lines:
        with contextlib.suppress(ValueError):  # reported when the line is read
            rows += filter(None, [[float(field) for field in line.split()[1:]]])
    numbers = [row[-1] for row in rows if len(row) > 4 and row[-1] >= 1 and not row[-1] % 1]
    fives, longer = [row for row in rows if len(row) == 5], [row for row in rows if len(row) > 5]
    poses = sum(_is_pose(row[:4], row[4:]) for row in longer)
    if poses * 2 > len(longer) or (has_pose and len({*map(len, longer)}) == 1):
        return "keypoints"
    are_boxes = all(len(row) <= 6 and _fits(row[:4], _SLACK) for row in fives + longer)
    if len(numbers) * 2 > len(fives + longer) and (max(numbers) > 1 or (longer and are_boxes)):
        return "tracked"
    if longer and all(map(_may_end_in_first_track, longer)):
        raise ShardsmithError(
            "Every polygon in the YOLO files ends in 1. If that is a track number after a "
            f"confidence, pass {option('yolo_line', 'tracked')}. If it is a last point on the "
            f"image's lower edge, pass {option('yolo_line', 'plain')}."
        )
    overhanging = sum(not _fits(row[:4], _ROUNDING) for row in fives)
    is_first = overhanging * 4 > len(fives) and all(_fits(row[1:], _ROUNDING) for row in fives)
    return "confidence-first" if is_first else "plain"


def _may_end_in_first_track(row: list[float]) -> bool:
    """Whether the last pair ends in 1, though no other point lies on the lower edge."""
    return len(row) % 2 == 0 and row[-1] == 1 and max(row[1:-1:2]) < 1 - _ROUNDING


def _fits(box: list[float], slack: float) -> bool:
    bounds = around(*box)
    return min(box[2:]) > 0 and min(bounds) >= -slack and max(bounds) <= 1 + slack


def _is_pose(box: list[float], rest: list[float]) -> bool:
    """Whether a line's numbers are a box and keypoints in it, rather than a polygon."""
    x, y, width, height = box
    if not _fits(box, _SLACK):
        return False
    if len(rest) % 3 == 0 and set(rest[2::3]) <= {0, 1, 2}:  # x, y and visibility
        return True

    def is_inside(point: tuple[float, float]) -> bool:
        return abs(point[0] - x) <= 0.6 * width and abs(point[1] - y) <= 0.6 * height

    rest = rest[:-1] if rest[-1] > 1 else rest  # a track number; a confidence may remain
    for step in (n for n in (2, 3) if len(rest) % n == 0 or len(rest) > 3 * n):
        pairs = zip(rest[: 1 - step : step], rest[1::step], strict=False)
        points = [point for point in pairs if max(point) > 0]
        if points and all(map(is_inside, points)):
            # Were it a polygon, (x, y) would be on its rim, and (width, height) among its corners.
            left, top, right, bottom = bounds_of(points)
            is_amid = math.isclose(x, (left + right) / 2, abs_tol=(right - left) / 4)
            is_amid &= math.isclose(y, (top + bottom) / 2, abs_tol=(bottom - top) / 4)
            return is_amid or not is_inside((width, height))
    return False


def _lists_by_folder(scene: Scene, labels: list[File]) -> list[str]:
    """The nearest class list of each folder of labels, if each has one and they differ."""
    tree = scene.tree
    places = {file.folder: file for file in reversed(naming_files(scene))}
    nearest = {
        next(filter(None, map(places.get, [*beginnings(folder), ""])), None)
        for folder in {file.folder for file in labels}
    }
    files = sorted(filter(None, nearest))
    if None in nearest or len({tuple(tree.peek(file).split()) for file in files}) < 2:
        return []
    if scene.options.classes:  # a list with none of their names renames the ids
        given = read_class_list(tree, tree.one(scene.options.classes, "classes"))
        if not any(Name(n) in given for file in files for n in read_class_list(tree, file).names):
            return []
    return [escaped(file.path) for file in files]


def _yaml_splits(scene: Scene, images: list[File]) -> Entries:
    """The splits that the YAML files give. Two must agree, unless each keeps to its own folder."""
    known = {file.path for file in scene.every("txt")}
    known.update(*map(beginnings, {image.folder for image in images}))
    found = {file: _places(scene, file, known) for file in _yaml_files(scene, "train")}
    found = {file: places for file, places in found.items() if "train" in places.values()}
    are_apart = len({file.folder for file in found}) == len(found) and all(
        path.startswith(f"{file.folder}/") for file in found for path in found[file]
    )
    for other in (file for file in found if found[file] != found[min(found)] and not are_apart):
        raise ShardsmithError(
            f"{min(found).path} and {other.path} give different splits. Choose one, as with "
            f"{option('classes', min(found).path)}."
        )
    return {path: split for places in found.values() for path, split in places.items()}


def _places(scene: Scene, file: File, known: set[str]) -> Entries:
    """The split of each `known` folder or list in a YAML. One named twice keeps its first split."""
    content = load_yaml(scene.tree.text(file, 4 * MEBIBYTE), file.path)
    content = content if isinstance(content, dict) else {}
    base = content["path"] if isinstance(content.get("path"), str) else ""
    places: Entries = {}
    for key, split in USUAL_SPLITS.items():
        value = content.get(key)
        for entry in filter(None, value if isinstance(value, list) else [value]):
            # Exports keep their maker's paths, so the longest ending that exists here is taken.
            parts = re.split(r"[/\\]", f"{base}/{entry}"[-_MAX_PATH:])
            parts = [part for part in parts if part not in ("", ".", "..")]
            # The `images` of an absent `valid/images` must not stand for all the images.
            is_bare = parts[-1:] == ["images"] and not USUAL_SPLITS.keys().isdisjoint(parts[-2:])
            ends = ("/".join(parts[start:]) for start in range(len(parts) - is_bare))
            paths = (path for end in ends for path in (posixpath.join(file.folder, end), end))
            if path := next((path for path in paths if path in known), None):
                places.setdefault(path, split)
    return places
