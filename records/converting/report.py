"""What a conversion concluded and changed: the manifest's notes, and the lists beside it."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ..sources.discovery import Source
from ..sources.faults import Fault
from .plan import Settings
from .worker import Tally

SKIPPED, BOXES, DUPLICATES = "skipped.jsonl", "boxes.jsonl", "duplicates.jsonl"


def report(
    source: Source,
    settings: Settings,
    tallies: Mapping[str, Tally],
    faults: list[Fault],
    names: tuple[str, ...],
    ignore_id: int | None,
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The notes, and the files to put beside the records."""
    counts = {
        split: [tally.class_counts[str(number)] for number in range(len(names))]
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
    found = len(source.examples) + len(source.faults) + len(source.left_out)
    lines = _about_classes(source, settings, names, ignore_id, counts) if source.task else []
    if transcoded := sum((tally.transcoded for tally in tallies.values()), Counter[str]()):
        lines.append(f"Transcoded to PNG: {_counted(transcoded)}")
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
        "span": source.span,
        "conclusions": lines,
        "found": found,
        "read": read,
        "skipped": len(skipped),
        "class_counts": counts,
    }
    if settings.resize:
        notes["resized"] = {"size": list(settings.resize.size), "fit": settings.resize.fit}
    return notes, {name: _json_lines(rows) for name, rows in lists.items() if rows}


def _about_classes(
    source: Source,
    settings: Settings,
    names: tuple[str, ...],
    ignore_id: int | None,
    counts: dict[str, list[int]],
) -> list[str]:
    is_named = settings.mask_rules.is_named and source.classes
    origin = source.classes.origin if is_named and source.classes else "the masks' values"
    lines = [f"Classes: {len(names):,}, from {origin}: {_first(names)}"]
    if settings.mask_rules.is_binary:
        lines.append("The masks hold only 0 and 255, so 255 is a class; it is stored as id 1")
    if source.task == "segmentation":
        lines.append(f"Ignore id: {'none' if ignore_id is None else ignore_id}")
    trained = counts.get("train", [1] * len(names))
    if absent := [n for i, n in enumerate(names) if not trained[i] and i != ignore_id]:
        lines.append(f"Classes that train lacks ({len(absent):,}): {_first(absent)}")
    return lines


def _duplicates(tallies: Mapping[str, Tally]) -> list[dict[str, Any]]:
    """For each image that several splits hold, its ids by split."""
    splits = Counter(digest for t in tallies.values() for digest in set(t.digests.values()))
    groups: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for split, tally in tallies.items():
        for example_id, digest in sorted(i for i in tally.digests.items() if splits[i[1]] > 1):
            groups[digest].setdefault(split, []).append(example_id)
    return list(groups.values())


def _first(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()))


def _json_lines(rows: list[dict[str, Any]]) -> bytes:
    text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return text.encode(errors="backslashreplace")  # a file's name need not be UTF-8
