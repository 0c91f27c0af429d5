"""Converts a dataset's files: checks every example, and writes the shards."""

from __future__ import annotations

import functools
import importlib.metadata
from collections.abc import Mapping

from ..errors import ShardsmithError, option
from ..jobs import collector
from ..jobs.mapping import map_shards
from ..jobs.runner import Runner
from ..sources.classes import refuse_title
from ..sources.dataset import Source
from ..sources.faults import Fault, enforce_policy
from ..store import storage
from ..store.manifest import Manifest
from ..store.transaction import Transaction
from ..targets.base import Rules
from ..targets.classes import Classes
from ..targets.mask_colors import palette_conflict
from ..targets.mask_rules import MaskRules
from ..targets.registry import TARGETS
from .report import report
from .sharding import Conversion, Storing, features_of, plan_shards
from .worker import ConversionTally, convert_shard


@collector.only_new_objects()
def convert_source(source: Source, output: str, storing: Storing, runner: Runner) -> Manifest:
    """After a kill, the same call goes on from the shards that were finished."""
    options, resize = source.plan, storing.resize
    version = importlib.metadata.version("shardsmith")
    key = repr((source.fingerprint(), resize, storing.compression, storing.shard_bytes, version))
    masks = MaskRules.of(
        source.classes, options.ignore_id, options.mask_values, options.mask_colors
    )
    classes = masks.classes
    if source.has_masks and source.task == "detection":  # boxes have no class for the ground
        classes = Classes.of(classes.names[1:], classes.origin).mapped(source.class_map)[0]
    elif source.has_masks and source.class_map:
        masks = masks.with_class_map(source.class_map, source.ids_seen)
    stores_masks = source.task == "segmentation"
    with Transaction(output, overwrite=storing.overwrite, resume_key=key) as transaction:
        conversion = Conversion(
            # A mask's classes are known only at the end, and its bytes do not depend on them.
            features_of(source, Classes({}) if stores_masks else classes),
            TARGETS[source.task] if source.task else None,
            Rules(masks, options.bad_boxes),
            options.check == "decode" or resize is not None,
            resize,
            storing.compression,
        )
        done = map_shards(
            functools.partial(convert_shard, conversion),
            plan_shards(source.examples, resize, storing.shard_bytes),
            runner,
            tally=ConversionTally,
            into=transaction,
        )
        total = done.total()
        faults = source.faults + [Fault(*fault) for fault in total.faults]
        seen = set(map(int, total.class_counts))
        try:
            enforce_policy(faults, len(source.examples) + len(source.faults), options)
            _refuse_mixed_palettes(total.palette)
            if options.mask_values == "ids" and not source.class_map:
                refuse_title(masks.classes, seen)
        except ShardsmithError:
            # The remedy changes a file or an option, so these shards would never be resumed.
            storage.remove_tree(transaction.staging)
            storage.remove_if_empty(transaction.staging.rpartition("/")[0])
            raise
        if stores_masks:
            is_padded = resize is not None and resize.fit == "pad"
            classes = masks.conclude(seen | source.ids_seen, is_padded)
        tallies = {split: done.tallies[split] for split in done.shards}
        notes, files = report(source, conversion, tallies, faults, classes)
        return transaction.commit(
            features_of(source, classes), done.shards, storing.compression, notes, files
        )


def _refuse_mixed_palettes(first_use: Mapping[str, str]) -> None:
    """`first_use` maps each "index=colour" that was taken for an id to a mask that has it."""
    entries = (entry.split("=") for entry in first_use)
    if conflict := palette_conflict((int(index), color) for index, color in entries):
        one, other = (f"{index} in {first_use[f'{index}={color}']}" for index, color in conflict)
        raise ShardsmithError(
            f"The masks' palettes disagree: the colour {conflict[0][1]} has the index {one}, but "
            f"{other}. Pass {option('mask_values', 'colors')} to read them by colour."
        )
