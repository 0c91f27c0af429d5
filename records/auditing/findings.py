"""`audit`: what is wrong with a dataset, before anyone trains on it."""

from __future__ import annotations

import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import ShardsmithError, option
from ..jobs.runner import Runner
from ..reading.counting import by_name
from ..reading.discovery import Listing, find_records, holds_records
from ..store import ownership, storage
from ..store.manifest import SKIPPED
from .copies import copies_in, named
from .examination import Examination, Member
from .page import render_page

# An image is odd if its sides are this many times off the median's, or its long side is.
_ODD_SIZE, _ODD_SHAPE = 4, 2.5


@dataclass(frozen=True)
class Audit:
    """What `audit` found. An example is given as a named tuple of its `split` and `id`.

    Attributes:
        splits: the number of examples in each split.
        class_counts: by split and class name, the number of images, boxes or pixels.
        missing_classes: for each split that lacks some classes, their names.
        duplicates: groups of copies of one image within a split.
        leaks: groups of copies in several splits.
        conflicts: groups of copies whose annotations differ.
        flaws: the examples of each kind that occurs: `empty_masks`, `tiny_boxes`, `odd_sizes`,
            `odd_shapes`, `blank_images` and `damaged_images`.
        skipped: the reason for each file that a conversion would leave out.
    """

    splits: dict[str, int]
    class_counts: dict[str, dict[str, int]]
    missing_classes: dict[str, list[str]]
    duplicates: list[list[Member]]
    leaks: list[list[Member]]
    conflicts: list[list[Member]]
    flaws: dict[str, list[Member]]
    skipped: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        """The same as plain values, with each example as its id."""
        groups = {
            kind: [[member.id for member in group] for group in getattr(self, kind)]
            for kind in ("duplicates", "leaks", "conflicts")
        }
        flaws = {kind: [member.id for member in found] for kind, found in self.flaws.items()}
        return vars(self) | groups | {"flaws": flaws}


def audit(
    path: storage.Uri,
    *,
    html: storage.Uri | None = None,
    beam_args: Iterable[str] = (),
    **source_options: Any,
) -> Audit:
    """Looks at every image of a dataset, and changes nothing.

    Args:
        path: Records, or anything that `convert` reads.
        html: Where to write a page that shows the findings as pictures.
        beam_args: Beam's flags, for a runner whose workers share this machine's temporary folder.
        source_options: As in `convert`, but bad files are listed in `skipped` by default.

    Raises:
        ShardsmithError: the dataset cannot be read, holds no images, or is records and was given
            source options; or a file that is not ours is at `html`.
    """
    beam_args = list(beam_args)
    if html:
        ownership.check([html], chosen_by="html", inputs=[path])
    if holds_records(path):
        for name in source_options:
            raise ShardsmithError(
                f"{path} holds records, on which {option(name)} has no effect; leave it out"
            )
        return _audit(find_records(path), str(path), html, Runner(beam_args))
    from ..converting.conversion import checked_options
    from ..converting.in_place import records_in_place
    from ..converting.reuse import Converted, find_input

    # The audit decodes every image itself.
    options: dict[str, Any] = {"check": "headers", "on_error": "skip", "max_skipped": 1}
    options |= source_options
    source, runner = (
        find_input(os.fspath(path), checked_options(options), as_named=True),
        Runner(beam_args),
    )
    if isinstance(source, Converted):  # the latest span of records
        return _audit(find_records(source.uri), str(path), html, runner)
    with tempfile.TemporaryDirectory(prefix="shardsmith-audit-") as folder:
        return _audit(records_in_place(source, folder, runner), str(path), html, runner)


def _audit(listing: Listing, title: str, html: storage.Uri | None, runner: Runner) -> Audit:
    found = Examination(listing, runner, scratch=None)
    copies, flaws = copies_in(found), defaultdict(list)
    for kind, position in found.seen.flaws + _odd_ones(found.prints["size"]):
        flaws[kind].append(position)
    counts = _class_counts(found)
    missing = {split: [name for name in own if not own[name]] for split, own in counts.items()}
    result = Audit(
        splits={split: len(positions) for split, positions in found.positions.items()},
        class_counts=counts,
        missing_classes={split: names for split, names in missing.items() if names},
        **named(copies, found)._asdict(),
        flaws={kind: list(map(found.member, positions)) for kind, positions in flaws.items()},
        skipped=_skipped(listing),
    )
    if html:
        groups = copies._asdict() | {kind: [[p] for p in flaws[kind]] for kind in flaws}
        page = render_page(title, result, groups, found)
        ownership.write({html: page.encode(errors="replace")})
    return result


def _class_counts(found: Examination) -> dict[str, dict[str, int]]:
    """Ids without names, as in other people's records, are named by their number."""
    seen = found.seen.class_counts
    every_id = {number for counts in seen.values() for number in counts}
    counts = {}
    for split in (split for split in found.splits if split.targets):
        names = split.classes.by_id or {number: str(number) for number in sorted(every_id)}
        names = {
            number: name for number, name in names.items() if number != split.classes.ignore_id
        }
        counts[split.name] = by_name([*names.values()], [seen[split.name][i] for i in names])
    return counts


def _odd_ones(sizes: np.ndarray) -> list[tuple[str, int]]:
    """The images that are far from the dataset's usual size or shape, given each one's sides."""
    known = np.flatnonzero(sizes.all(1))
    if not len(known):
        return []
    logs = np.log(sizes[known])
    side, length = logs.mean(1), np.ptp(logs, 1)
    odd = {
        "odd_sizes": abs(side - np.median(side)) > np.log(_ODD_SIZE),
        "odd_shapes": abs(length - np.median(length)) > np.log(_ODD_SHAPE),
    }
    return [(kind, position) for kind in odd for position in known[odd[kind]].tolist()]


def _skipped(listing: Listing) -> dict[str, str]:
    if listing.manifest is None or SKIPPED not in listing.manifest.files:
        return {}
    lines = storage.read_bytes(storage.join(listing.root, SKIPPED)).splitlines()
    return {fault["file"]: fault["reason"] for fault in map(json.loads, lines)}
