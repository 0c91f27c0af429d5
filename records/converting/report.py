"""What a conversion concluded and changed: the manifest's notes, and the lists beside it."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from ..images.geometry import Geometry
from ..images.rendering import FULL_RANGE
from ..sources.dataset import Source
from ..sources.faults import Fault
from ..store.manifest import CLASS_COUNTS, LEVELS, SKIPPED
from ..targets.classes import Classes, first_names
from ..targets.mask_colors import as_hex
from ..targets.mask_rules import READINGS, MaskRules
from .sharding import Conversion
from .worker import ConversionTally

BOXES, DUPLICATES = "boxes.jsonl", "duplicates.jsonl"
_MASK_FORMS = {
    "soft": "{:,} masks are lossy or have soft edges; the brighter half counts as white",
    "scaled": "{:,} masks are scaled copies, and are resized to their images by nearest neighbour",
    "specked": "{:,} masks have specks or smoothed edges, which join the nearest class",
    "array": "{:,} masks are NumPy arrays, and are stored as PNG",
    "objects": "{:,} masks are joined from one file for each object; the smaller wins an overlap",
}


def report(
    source: Source,
    conversion: Conversion,
    tallies: Mapping[str, ConversionTally],
    faults: list[Fault],
    classes: Classes,
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The notes, and the files to put beside the records."""
    counts = {
        split: [tally.class_counts[str(number)] for number in range(len(classes.names))]
        for split, tally in tallies.items()
    }
    skipped = sorted(faults + source.left_out)
    lists: dict[str, list[dict[str, Any]]] = {
        SKIPPED: [fault._asdict() for fault in skipped],
        BOXES: sorted(
            (c for t in tallies.values() for c in t.box_changes), key=lambda c: c["file"]
        ),
        DUPLICATES: _duplicates(tallies),
    }
    read = sum(len(tally.digests) for tally in tallies.values())
    found = read + len(skipped)
    rules, kinds = conversion.rules.masks, sum((t.kinds for t in tallies.values()), Counter[str]())
    masks = _about_masks(rules, kinds, classes) if source.task == "segmentation" else []
    lines = _about_classes(classes, counts, masks) if source.task else []
    if transcoded := sum((tally.transcoded for tally in tallies.values()), Counter[str]()):
        lines.append(f"Transcoded to PNG: {_counted(transcoded)}")
    if kinds["stacks"]:
        lines.append(f"Stacks: {kinds['stacks']:,} files give {kinds['pages']:,} pages as examples")
    if (levels := conversion.rendering.levels) and levels != FULL_RANGE:
        lines.append(f"16-bit images: train uses the values {levels[0]:,} to {levels[1]:,}")
    if changes := Counter(f"{change['flaw']} {change['action']}" for change in lists[BOXES]):
        lines.append(f"Boxes: {_counted(changes)} (see {BOXES})")
    if lists[DUPLICATES]:
        first = " and ".join(ids[0] for ids in lists[DUPLICATES][0].values())
        lines.append(
            f"Identical images in more than one split: {len(lists[DUPLICATES]):,}, such as {first} "
            f"(see {DUPLICATES})"
        )
    if skipped:
        lines.append(f"Skipped {len(skipped):,} of {found:,} files (see {SKIPPED})")
    notes: dict[str, Any] = {
        "layout": source.layout,
        "task": source.task,
        "plan": source.plan.keywords(),
        "span": source.span,
        "conclusions": lines,
        "found": found,
        "read": read,
        "skipped": len(skipped),
        CLASS_COUNTS: counts,
        LEVELS: levels and list(levels),
    }
    if source.class_map:
        notes["class_map"] = source.class_map
    if source.plan.mask_colors:
        colors = rules.classes.colors.items()
        notes["mask_colors"] = {rules.classes.names[i]: list(color) for color, i in colors}
    notes |= resize_note(conversion.resize)
    return notes, {name: _json_lines(rows) for name, rows in lists.items() if rows}


def resize_note(resize: Geometry | None) -> dict[str, Any]:
    """By which ImageTransform refuses a recipe that would resize the images once more."""
    return {"resized": {"size": list(resize.size), "fit": resize.fit}} if resize else {}


def _about_classes(classes: Classes, counts: dict[str, list[int]], masks: list[str]) -> list[str]:
    names = classes.names
    lines = [f"Classes: {len(names):,}, from {classes.origin}: {first_names(names)}", *masks]
    trained = counts.get("train", [1] * len(names))
    if absent := [n for i, n in enumerate(names) if not trained[i] and i != classes.ignore_id]:
        lines.append(f"Classes that train lacks ({len(absent):,}): {first_names(absent)}")
    return lines


def _about_masks(rules: MaskRules, kinds: Counter[str], classes: Classes) -> list[str]:
    lines = [text.format(kinds[kind]) for kind, text in _MASK_FORMS.items() if kinds[kind]]
    if rules.reading != "ids":
        colors = "" if rules.has_table else first_names(map(as_hex, rules.classes.colors))
        lines.append(READINGS[rules.reading] + (colors and f": {colors}"))
    return [*lines, f"Ignore id: {'none' if classes.ignore_id is None else classes.ignore_id}"]


def _duplicates(tallies: Mapping[str, ConversionTally]) -> list[dict[str, Any]]:
    """For each image that several splits hold, its ids by split."""
    splits = Counter(digest for t in tallies.values() for digest in set(t.digests.values()))
    groups: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for split, tally in tallies.items():
        for example_id, digest in sorted(i for i in tally.digests.items() if splits[i[1]] > 1):
            groups[digest].setdefault(split, []).append(example_id)
    return list(groups.values())


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()))


def _json_lines(rows: list[dict[str, Any]]) -> bytes:
    text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return text.encode(errors="backslashreplace")  # a file's name need not be UTF-8
