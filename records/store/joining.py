"""One manifest for several folders of records, such as the spans of a window."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from ..errors import ShardsmithError, option
from ..features import Feature, Image, Label, Mask, Tensor, classes_of
from .manifest import CLASS_COUNTS, LEVELS, Manifest, Split


def joined_manifest(manifests: Mapping[str, Manifest]) -> Manifest:
    """What the folders, given by URI, hold together. Its notes are the first's, with counts summed.

    The shards' paths stay relative to their own folders.

    Raises:
        ShardsmithError: if the records cannot be read alike, or their class ids differ in meaning.
    """
    (first_uri, first), *others = manifests.items()
    features, every = first.features, manifests.values()
    for uri, other in others:
        short, long = sorted([classes_of(features)[0], other.classes], key=len)
        for number in (n for n, name in enumerate(short) if name != long[n]):
            raise ShardsmithError(
                f"The class id {number} is {other.classes[number]!r} in {uri}, and "
                f"{classes_of(features)[0][number]!r} in another span. Give {option('classes')} "
                "one list for all, with new classes at its end. Masks must be numbered by that "
                "list, and records converted with it."
            )
        differences = [] if other.notes.get("resized") == first.notes.get("resized") else ["image"]
        for name in sorted(features.keys() | other.features.keys()):
            if both := _common(features.get(name), other.features.get(name)):
                features[name] = both
            else:
                differences.append(name)
        if differences:
            raise ShardsmithError(
                f"{uri} and {first_uri} differ in the classes, type or size of {differences[0]!r}. "
                "Convert them with the same options."
            )
    splits = {}
    for name in dict.fromkeys(name for each in every for name in each.splits):
        parts = [each.splits[name] for each in every if name in each.splits]
        shards = tuple(shard for part in parts for shard in part.shards)
        splits[name] = Split(shards, features, parts[0].compression, parts[0].structure)
    notes = {
        key: value
        for key, value in first.notes.items()
        if key not in (CLASS_COUNTS, LEVELS) or all(key in each.notes for each in every)
    }
    for key in notes.keys() & {"found", "read", "skipped"}:
        notes[key] = sum(each.notes.get(key, 0) for each in every)
    if CLASS_COUNTS in notes:
        nothing = [0] * max(len(each.classes) for each in every)
        rows = {s: [each.notes[CLASS_COUNTS].get(s, ()) for each in every] for s in splits}
        notes[CLASS_COUNTS] = {
            s: list(map(sum, zip_longest(nothing, *rows[s], fillvalue=0))) for s in splits
        }
    return Manifest(splits, notes)


def _common(one: Any, other: Any) -> Feature | None:
    """The feature that reads the values of both, if there is one. Either may be None."""
    if one is None or other is None:
        only = one or other
        return replace(only, optional=True) if type(only) is Tensor else None
    if type(one) is not type(other):
        return None
    changes: dict[str, Any] = {}
    if type(one) is Tensor:
        changes["optional"] = one.optional or other.optional
    if isinstance(one, Image):
        ends = [*(one.levels or ()), *(other.levels or ())]
        changes["levels"] = (min(ends), max(ends)) if ends else None
        changes["only_jpegs_turn"] = one.only_jpegs_turn or other.only_jpegs_turn
    if isinstance(one, Label | Mask):
        short, changes["names"] = sorted([one.names, other.names], key=len)
        if changes["names"][: len(short)] != short:
            return None
    if isinstance(one, Mask) and None in (ids := (one.ignore_id, other.ignore_id)):
        changes["ignore_id"] = ids[ids[0] is None]
    return both if (both := replace(one, **changes)) == replace(other, **changes) else None
