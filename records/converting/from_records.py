"""Converts our own records again: to copy, resize or recompress them."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from ..errors import ShardsmithError, option
from ..features import Feature, Image, Mask
from ..features.encoding import encode_batch
from ..features.parsing import decode_record
from ..images.geometry import Geometry
from ..jobs.mapping import map_shards
from ..jobs.runner import Runner
from ..jobs.threads import in_threads
from ..reading.discovery import ShardFile, list_shards
from ..reading.image_survey import survey_images
from ..reading.source import shard_chunks
from ..store import storage
from ..store.manifest import CLASS_COUNTS, LEVELS, Manifest, Shard
from ..store.shards import STAGED, write_shards
from ..store.transaction import Transaction
from ..targets.classes import Classes
from ..targets.registry import target_of, targets_in
from .report import resize_note
from .reuse import Converted
from .sharding import Storing
from .worker import resized_png, threads_for


@dataclass
class _Copies:
    shards: list[Shard] = field(default_factory=list)
    class_counts: Counter[int] = field(default_factory=Counter)

    def __iadd__(self, other: _Copies) -> _Copies:
        self.shards += other.shards
        self.class_counts += other.class_counts
        return self


def convert_records(found: Converted, output: str, storing: Storing, runner: Runner) -> Manifest:
    """Keeps the order, the notes and the side files. Shards are cut, but never joined."""
    manifest, resize = found.manifest, storing.resize
    first = next(iter(manifest.splits.values()))
    if any(s.features != first.features for s in manifest.splits.values()) and resize:
        raise ShardsmithError(f"{found.uri}: the splits' features differ, so none can be resized.")
    if resize and manifest.notes.get("resized") == resize_note(resize)["resized"]:
        resize = None
    classes = Classes.of(manifest.classes, ignore_id=manifest.ignore_id)
    features = _resized_features(found, classes, resize) if resize else manifest.features
    jobs = {name: list_shards(found.uri, old) for old, name in found.split_names.items()}
    with Transaction(output, overwrite=storing.overwrite) as transaction:
        stored = manifest.features
        if resize and isinstance(image := stored["image"], Image):
            levels = image.levels
            if not levels and LEVELS not in manifest.notes and "train" in jobs:
                levels = survey_images({"train": jobs["train"]}, runner, transaction.staging).levels
            stored["image"] = replace(image, shape=None, dtype="uint8", levels=levels)
            features["image"] = Image(levels=levels)
        copy = functools.partial(_copy, stored, classes, resize, storing)
        copies = map_shards(copy, jobs, runner, tally=_Copies, into=transaction).tallies
        notes = manifest.notes | resize_note(resize)
        if counts := notes.get(CLASS_COUNTS):
            counts = {found.split_names.get(split, split): row for split, row in counts.items()}
            for split, made in copies.items() if resize else ():
                counts[split] = [made.class_counts[number] for number in range(len(classes.names))]
            notes[CLASS_COUNTS] = counts
        files = {name: storage.read_bytes(storage.join(found.uri, name)) for name in manifest.files}
        shards = {split: made.shards for split, made in copies.items()}
        return transaction.commit(
            features, shards, storing.compression, notes, files, structure=first.structure
        )


def with_values(record: bytes, features: Mapping[str, Feature], values: Mapping[str, Any]) -> bytes:
    """A serialized Example with some of its fields replaced, and the others as they are."""
    changed = {name: features[name] for name in values}
    (new,) = encode_batch(changed, {name: [value] for name, value in values.items()})
    # In a map, the last entry with a key wins.
    return bytes(tf.train.Example.FromString(record + new).SerializeToString(deterministic=True))


def _resized_features(found: Converted, classes: Classes, resize: Geometry) -> dict[str, Feature]:
    features = found.manifest.features
    if not isinstance(features.get("image"), Image):
        raise ShardsmithError(
            f"{option('resize')} needs a field 'image' of image files, which {found.uri} lacks."
        )
    if "resized" in found.manifest.notes:
        raise ShardsmithError(
            f"{found.uri} was resized already, and doing so twice would not give the pixels that a "
            "served model sees. Convert the original dataset."
        )
    if isinstance(features.get("mask"), Mask):
        ignore_id = classes.fill if resize.fit == "pad" else classes.ignore_id
        features["mask"] = Mask(classes.names, ignore_id)
    return features


def _copy(
    features: dict[str, Feature],
    classes: Classes,
    resize: Geometry | None,
    storing: Storing,
    source: ShardFile,
    uri: str,
) -> tuple[None, _Copies]:
    made = _Copies()

    def records() -> Iterator[bytes]:
        stored = (record for chunk in shard_chunks(source) for record in chunk)
        if resize is None:
            yield from stored
            return
        resized = functools.partial(_resized, features, classes, resize)
        for record, counts in in_threads(resized, stored, **threads_for(resize)):
            made.class_counts += counts
            yield record

    made.shards = write_shards(
        records(),
        lambda number: f"{uri}-{number}{STAGED}",
        compression=storing.compression,
        shard_bytes=storing.shard_bytes,
    )
    return None, made


def _resized(
    features: dict[str, Feature], classes: Classes, resize: Geometry, record: bytes
) -> tuple[bytes, Counter[int]]:
    targets = targets_in(features)
    keys = [key for target in targets for key in target.features(classes) if key in features]
    stored = {key: features[key] for key in ("image", *keys)}
    try:
        row = decode_record(tf.constant(record), stored)
    except tf.errors.InvalidArgumentError as error:
        raise ShardsmithError("A record's image or mask does not decode; replace it.") from error
    move = resize.move(tf.shape(row["image"])[:2])
    values = {k: v for target in targets for k, v in target.moved(row, move, classes).items()}
    values["image"] = resized_png(row["image"], resize)
    values |= {k: n for k, n in zip(("height", "width"), resize.size, strict=True) if k in features}
    target = target_of(features)
    written = features | {"image": Image()} | ({"mask": Mask()} if "mask" in values else {})
    return with_values(record, written, values), target.counts(values) if target else Counter()
