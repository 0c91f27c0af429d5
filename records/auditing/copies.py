"""What it means that several examples show one image: a duplicate, a leak, or a conflict."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..jobs.runner import Runner
from ..reading.discovery import find_records
from ..store import storage
from ..targets.base import Row
from .examination import AsPixels, Examination, Member
from .likeness import group_copies

Item = TypeVar("Item")


class Copies(NamedTuple, Generic[Item]):
    """Groups of examples that show one image. One image may appear under all three names."""

    duplicates: list[list[Item]]  # within one split
    leaks: list[list[Item]]  # in several splits
    conflicts: list[list[Item]]  # annotated differently


def find_copies(
    path: storage.Uri,
    as_pixels: AsPixels | None,
    runner: Runner | None = None,
    scratch: storage.Uri | None = None,
) -> Copies[Member]:
    """The copies among the records at `path`, without the rest of an audit and without decoding.

    Without `as_pixels`, only images with the same bytes are copies. `runner` and `scratch` are as
    in `map_shards`. Raises ShardsmithError if the records are damaged or hold no images.
    """
    found = Examination(
        find_records(path),
        runner or Runner(),
        annotated=False,
        scratch=scratch,
        as_pixels=as_pixels or _blank,
    )
    return named(copies_in(found), found)


def _blank(_stored: Any) -> np.ndarray:
    """An image without a pattern matches by its bytes alone."""
    return np.zeros((1, 1, 3), np.uint8)


def copies_in(found: Examination) -> Copies[int]:
    """The copies, by their positions in `found`."""
    copies: Copies[int] = Copies([], [], [])
    for group in group_copies(found.prints):
        by_split = defaultdict(list)
        for position in group:
            by_split[found.split_at(position).name].append(position)
        copies.duplicates.extend(part for part in by_split.values() if len(part) > 1)
        if len(by_split) > 1:
            copies.leaks.append(group)
        if not _agree(found, group):
            copies.conflicts.append(group)
    return copies


def named(copies: Copies[int], found: Examination) -> Copies[Member]:
    """The same with each position as its split and id."""
    return Copies(*([list(map(found.member, group)) for group in groups] for groups in copies))


def _agree(found: Examination, group: list[int]) -> bool:
    """Whether all are annotated as the first that has the same kind of annotation."""
    firsts: dict[str, Row] = {}
    for position in group:
        if targets := found.split_at(position).targets:
            row = found.row(position)
            if not all(t.agree(firsts.setdefault(t.task, row), row) for t in targets):
                return False
    return True
