"""Decides, from names and sizes alone, which examples go into which shard."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from ..features import Feature, Image, Tensor
from ..images.geometry import Geometry
from ..images.levels import Range
from ..images.rendering import Rendering
from ..sources.dataset import Source
from ..sources.splits import stable_hash
from ..store.shards import DEFAULT_SHARD_BYTES
from ..targets.base import Rules, Target
from ..targets.classes import Classes
from ..targets.example import Example
from ..targets.registry import TARGETS

Item = TypeVar("Item")

_DTYPES = {bool: "int64", int: "int64", float: "float32", str: "string"}
REFERENCE = b"\0file:"
_KEYS_AND_FRAMING_BYTES = 256


@dataclass(frozen=True)
class Storing:
    """How the user wants the records stored."""

    resize: Geometry | None = None
    compression: str | None = None
    shard_bytes: int = DEFAULT_SHARD_BYTES
    overwrite: bool = False
    refers: bool = False  # an image that is a file of its own is stored as `REFERENCE` and its URI
    is_decoded_later: bool = False  # by a step that stops at an image which does not decode


@dataclass(frozen=True)
class Conversion:
    """What every shard of a conversion shares."""

    features: dict[str, Feature]
    target: Target | None
    rules: Rules
    decodes: bool
    resize: Geometry | None
    compression: str | None
    rendering: Rendering
    refers: bool = False
    inflates: bool = True


def features_of(
    source: Source, classes: Classes, levels: Range | None = None
) -> dict[str, Feature]:
    features: dict[str, Feature] = {
        "id": Tensor("string"),
        "image": Image(levels=levels),
        "height": Tensor("int64"),
        "width": Tensor("int64"),
    }
    if source.task:
        features |= TARGETS[source.task].features(classes)
    for name, kind in source.column_types.items():
        has_gaps = any((example.columns or {}).get(name) is None for example in source.examples)
        features[name] = Tensor(_DTYPES[kind], optional=has_gaps)
    return features


def plan_shards(
    examples: list[Example], resize: Geometry | None, shard_bytes: int
) -> dict[str, list[list[Example]]]:
    """Shuffles each split by a hash of the ids, and cuts it into runs of bounded size."""
    splits = defaultdict(list)
    for example in sorted(examples, key=_position):
        splits[str(example.split)].append(example)

    def stored_bytes(example: Example) -> int:
        size = example.size
        if resize:  # at worst a PNG takes its raw size; a mask adds one channel
            size = resize.size[0] * (resize.size[1] * 4 + 2)
        text = len(example.id) + len(str(example.columns or ""))
        return size + text + 20 * len(example.boxes or ()) + _KEYS_AND_FRAMING_BYTES

    return {
        split: list(runs_of(splits[split], stored_bytes, shard_bytes))
        for split in sorted(splits, key=lambda split: (split != "train", split))
    }


def runs_of(
    items: Iterable[Item], weight: Callable[[Item], int], limit: int
) -> Iterator[list[Item]]:
    """Consecutive items that together weigh at most `limit`, or else a single one."""
    run: list[Item] = []
    total = 0
    for item in items:
        added = weight(item)
        if run and total + added > limit:
            yield run
            run, total = [], 0
        run.append(item)
        total += added
    if run:
        yield run


def _position(example: Example) -> tuple[int, int]:
    block = example.image.block if example.image is not None else ""
    # Salted, or the order would follow the hash that chose the split.
    return stable_hash(block) if block else 0, stable_hash("order " + example.id)
