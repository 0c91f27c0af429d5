"""Finds the examples that a model was trained on and must not be scored on."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from ...records.auditing.copies import copies_in
from ...records.auditing.examination import Examination
from .gates import Kind

_IDS_SHOWN = 5
_AUDIT = "`shardsmith audit` lists them all."


class Leaks:
    """The images of other splits that are also in the `trained` ones, by the audit's comparison.

    Attributes:
        counts: How many there are, by split.
        positions: Which records they are, by the URI of their shard.
    """

    def __init__(self, found: Examination, trained: Collection[str] = ("train",)) -> None:
        self._found, self._copies = found, copies_in(found)
        self.counts: Counter[str] = Counter()
        self.positions: defaultdict[str, set[int]] = defaultdict(set)
        self._example = ""
        for group in self._copies.leaks:
            learnt = [each for each in map(found.member, group) if each.split in trained]
            for position in group if learnt else ():
                place, scored = found.place(position), found.member(position)
                if scored.split not in trained:
                    self.counts[scored.split] += 1
                    self.positions[place.records.shard.uri].add(place.position)
                    self._example = f"{scored.id} in {scored.split} is {learnt[0].id} in train"

    def remaining(self, split: str) -> int:
        """How many examples of a split are left to score."""
        return len(self._found.positions.get(split, ())) - self.counts[split]

    def warnings(self) -> Iterator[tuple[Kind, str, bool]]:
        """The kind and the message of each warning about copies, and whether it stops a push."""
        if counts := +self.counts:
            shares = " and ".join(
                f"{count:,} of the {len(self._found.positions[split]):,} images of {split}"
                for split, count in sorted(counts.items())
            )
            message = (
                f"Train also has {shares}, which are left out of the scores. For one, "
                f"{self._example}; {_AUDIT}"
            )
            yield "leak", message, counts["eval"] > self.remaining("eval")
        if conflicts := self._copies.conflicts:
            ids = ", ".join(self._found.member(p).id for p in conflicts[0][:_IDS_SHOWN])
            message = (
                f"Images have copies that are labelled differently ({len(conflicts):,}), such as "
                f"{ids}; {_AUDIT}"
            )
            yield "label_conflict", message, False
