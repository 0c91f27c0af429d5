"""Gives the labels and masks of a user's dataset their classes, by the rules of `convert`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from ...records.converting.from_records import with_values
from ...records.errors import ShardsmithError, option
from ...records.features import Feature, Label, Mask
from ...records.sources.options import SourceOptions
from ...records.sources.suggest.mask_survey import Look
from ...records.sources.suggest.mask_values import guess_from
from ...records.store.framing import iter_records
from ...records.store.manifest import Shard
from ...records.store.shards import write_shard
from ...records.targets.classes import MAX_ID, Classes
from ...records.targets.mask_files import read_mask
from ...records.targets.mask_rules import MaskRules


@dataclass
class IdsInUse:
    """What the labels and masks that have no names hold."""

    labels: set[int] = field(default_factory=set)
    pixels: Counter[int] = field(default_factory=Counter)
    looks: Counter[Look] = field(default_factory=Counter)

    @classmethod
    def of_shard(cls, uri: str, features: Mapping[str, Feature]) -> IdsInUse:
        found, labels, masks = cls(), _unnamed(features, Label), _unnamed(features, Mask)
        for record in iter_records(uri, None) if labels or masks else ():
            stored = tf.train.Example.FromString(record).features.feature
            for name in labels:
                found.labels.update(stored[name].int64_list.value)
            for name in masks:
                mask = read_mask(stored[name].bytes_list.value[0])
                found.pixels.update(mask.counts)
                found.looks[Look.of(mask)] += 1
        return found

    def __iadd__(self, other: IdsInUse) -> IdsInUse:
        self.labels |= other.labels
        self.pixels += other.pixels
        self.looks += other.looks
        return self


def with_classes(
    features: dict[str, Feature], used: IdsInUse, names: tuple[str, ...], ignore_id: int | None
) -> tuple[dict[str, Feature], MaskRules | None]:
    """The features with the one class list of all splits, and rules if the masks must change."""
    masks, rules = _unnamed(features, Mask), None
    classes = Classes.of(names, option("classes"))
    if masks:
        ignore_id = next(
            (m.ignore_id for m in masks.values() if m.ignore_id is not None), ignore_id
        )
        options = SourceOptions(classes=classes.origin if names else None, ignore_id=ignore_id)
        try:
            keys = guess_from([list(used.looks.elements())], classes, options).keys
        except ShardsmithError as doubt:
            raise ShardsmithError(
                f"{str(doubt).splitlines()[0]} Have your function give one id to each class, or "
                f"keep the values by naming them with {option('classes')}."
            ) from None
        rules = MaskRules.of(classes, ignore_id, keys["mask_values"], keys.get("mask_colors", ()))
        try:
            if rules.reading == "ids":
                rules.refuse_other_ids(used.pixels)
        except ShardsmithError as error:
            raise ShardsmithError(f"A mask {error}.") from None
        stored = set(used.pixels) if rules.reading == "ids" else set()
        classes = rules.conclude(used.labels | stored, is_padded=False)
    elif not names and 0 <= min(used.labels, default=-1) <= max(used.labels) <= MAX_ID:
        classes = Classes.of(map(str, range(max(used.labels) + 1)))
    if classes.names and (outside := used.labels - set(range(len(classes.names)))):
        raise ShardsmithError(
            f"The label {min(outside)} is outside the {len(classes.names)} classes; add to "
            f"{option('classes')}."
        )
    named = {k: replace(f, names=classes.names) for k, f in _unnamed(features, Label).items()}
    named |= {
        k: replace(f, names=classes.names, ignore_id=classes.ignore_id) for k, f in masks.items()
    }
    return features | named, rules if rules and rules.reading != "ids" else None


def renumber_masks(
    features: Mapping[str, Feature], rules: MaskRules, source: str, uri: str
) -> tuple[Shard, list[None]]:
    """Writes a staged shard again, with its masks' values as the ids that `rules` give them."""
    masks = _unnamed(features, Mask)

    def renumbered(record: bytes) -> bytes:
        stored = tf.train.Example.FromString(record).features.feature
        files = {name: read_mask(stored[name].bytes_list.value[0]) for name in masks}
        return with_values(record, masks, {k: rules.applied(v).encoded() for k, v in files.items()})

    return write_shard(uri, map(renumbered, iter_records(source, None))), []


def _unnamed(features: Mapping[str, Feature], kind: type) -> dict[str, Any]:
    found = {name: feature for name, feature in features.items() if isinstance(feature, kind)}
    return {name: feature for name, feature in found.items() if not getattr(feature, "names", ())}
