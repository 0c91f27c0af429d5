"""What it means that several examples show one image: a duplicate, a leak, or a conflict."""

from __future__ import annotations

from collections import defaultdict
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..jobs.mapping import map_shards
from ..jobs.threads import in_threads
from ..targets.base import Row
from .details import DETAIL_PIXELS, originals
from .examination import Examination, Member, Place
from .likeness import groups_by, lookalikes

# Every two of this many lookalikes are ranked, so larger groups are cut up.
_COMPARED_TOGETHER = 2000
_GROUPS_A_JOB = 100
_Lookalikes = tuple[np.ndarray, list[Place]]  # their fingerprints, and where they lie

Item = TypeVar("Item")


class Copies(NamedTuple, Generic[Item]):
    """Groups of examples that show one image. One image may appear under all three names."""

    duplicates: list[list[Item]]  # within one split
    leaks: list[list[Item]]  # in several splits
    conflicts: list[list[Item]]  # annotated differently


def copies_in(found: Examination) -> Copies[int]:
    """The copies, by their positions in `found`."""
    copies: Copies[int] = Copies([], [], [])
    for group in _same_images(found):
        by_split = defaultdict(list)
        for position in group:
            by_split[found.place(position).split.name].append(position)
        copies.duplicates.extend(part for part in by_split.values() if len(part) > 1)
        if len(by_split) > 1:
            copies.leaks.append(group)
        if not _agree(found, group):
            copies.conflicts.append(group)
    return copies


def named(copies: Copies[int], found: Examination) -> Copies[Member]:
    """The same with each position as its split and id."""
    return Copies(*([list(map(found.member, group)) for group in groups] for groups in copies))


def _same_images(found: Examination) -> list[list[int]]:
    """The positions that show one image, in groups. Only lookalikes are read a second time."""
    prints = found.prints
    by_hash = (sorted(group, key=prints["hash"].item) for group in lookalikes(prints))
    groups = [
        sorted(group[start : start + _COMPARED_TOGETHER])
        for group in by_hash
        for start in range(0, len(group), _COMPARED_TOGETHER)
    ]
    jobs = (
        [(prints[group], list(map(found.place, group))) for group in groups[i : i + _GROUPS_A_JOB]]
        for i in range(0, len(groups), _GROUPS_A_JOB)
    )
    compared: list[list[int]] = map_shards(
        _compare, {"all": jobs}, found.runner, scratch=found.scratch, progress="Comparing"
    ).total()
    leaders = np.arange(len(prints))
    for group, within in zip(groups, compared, strict=True):
        leaders[group] = np.take(group, within)
    _, firsts, same_bytes = np.unique(prints["digest"], return_index=True, return_inverse=True)
    return groups_by(leaders[firsts][same_bytes])


def _compare(job: list[_Lookalikes]) -> list[list[int]]:
    def of_group(group: _Lookalikes) -> list[int]:
        prints, places = group
        return originals(
            prints, lambda i: places[i].split.picture(places[i].row(), DETAIL_PIXELS)[0]
        )

    return list(in_threads(of_group, job))


def _agree(found: Examination, group: list[int]) -> bool:
    """Whether all are annotated as the first that has the same kind of annotation."""
    firsts: dict[str, Row] = {}
    for position in group:
        if targets := found.place(position).split.targets:
            row = found.place(position).row()
            if not all(t.agree(firsts.setdefault(t.task, row), row) for t in targets):
                return False
    return True
