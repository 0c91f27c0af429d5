"""What in a run's examples makes its scores mean less than they seem to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...records.auditing.copies import find_copies
from ...records.auditing.examination import AsPixels, Member
from ...records.jobs.runner import Runner
from ...records.reading import handle

_NAMES_SHOWN = 5
_AUDIT = "To list them all, run: shardsmith audit"


class StoredPixels(NamedTuple):
    """A run's transformed examples, and the way from one of their images back to its pixels."""

    uri: str
    as_pixels: AsPixels


def data_warnings(
    examples_uri: str,
    runner: Runner | None = None,
    scratch: str | None = None,
    pixels: StoredPixels | None = None,
) -> Iterator[tuple[str, str]]:
    """The kind and the message of each warning about a folder of raw records.

    `runner` and `scratch` are those of `map_shards`, for one pass over the images. That pass
    decodes nothing: it compares the same examples' `pixels`, or else the bytes of their files.
    """
    uri, as_pixels = pixels or (examples_uri, None)
    copies = find_copies(uri, as_pixels, runner, scratch)
    if leaks := [pair for group in copies.leaks if (pair := _leaked(group))]:
        (trained, scored), *_ = leaks
        yield (
            "leak",
            (
                f"Images of eval or test are also in train ({len(leaks):,}), which flatters the "
                f"scores: {scored.id} in {scored.split} is {trained.id} in train. {_AUDIT}"
            ),
        )
    if conflicts := copies.conflicts:
        example = ", ".join(member.id for member in conflicts[0][:_NAMES_SHOWN])
        yield (
            "label_conflict",
            (
                f"Images have copies that are labelled differently ({len(conflicts):,}), such as "
                f"{example}. {_AUDIT}"
            ),
        )
    if unscored := _classes_without_eval(examples_uri):
        names = ", ".join(map(repr, unscored[:_NAMES_SHOWN]))
        more = f" and {len(unscored) - _NAMES_SHOWN:,} more" if unscored[_NAMES_SHOWN:] else ""
        yield "class_without_eval", f"Train has {names}{more}, which eval lacks and cannot score."


def _leaked(group: list[Member]) -> tuple[Member, Member] | None:
    """A copy that was trained on and a copy that is scored, if the group has both."""
    trained = next((member for member in group if member.split == "train"), None)
    scored = next((member for member in group if member.split in ("eval", "test")), None)
    return (trained, scored) if trained and scored else None


def _classes_without_eval(examples_uri: str) -> list[str]:
    examples = handle.open(examples_uri, as_numpy=True)
    counts = examples.class_counts()
    return [
        name
        for class_id, name in enumerate(examples.classes)
        if counts["train"][class_id]
        and not counts["eval"][class_id]
        and class_id != examples.ignore_id
    ]
