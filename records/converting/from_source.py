"""Converts a dataset's files: checks every example, and writes the shards."""

from __future__ import annotations

import functools
import importlib.metadata
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from ..errors import ShardsmithError, option
from ..images.levels import levels_of
from ..images.rendering import Rendering
from ..jobs.mapping import Mapped, map_shards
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
            Rendering(bands=options.bands),
            storing.refers,
            # A later step could not leave a bad file out.
            inflates=options.on_error == "skip" or not storing.is_decoded_later,
        )
        jobs = plan_shards(source.examples, resize, storing.shard_bytes)

        def write(conversion: Conversion) -> Mapped[ConversionTally]:
            convert = functools.partial(convert_shard, conversion)
            return map_shards(convert, jobs, runner, tally=ConversionTally, into=transaction)

        done = write(conversion)
        levels = levels_of(done.tallies.get("train", done.total()).ranges)
        conversion = replace(conversion, rendering=Rendering(levels, bands=options.bands))
        if resize and levels:  # resizing leaves 8 bits, and only now is it known which
            done = write(conversion)
        total = done.total()
        faults = source.faults + [Fault(*fault) for fault in total.faults]
        seen = set(map(int, total.class_counts))
        try:
            more_pages = total.kinds["pages"] - total.kinds["stacks"]
            enforce_policy(faults, len(source.examples) + len(source.faults) + more_pages, options)
            _check_bands(source, total.kinds)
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
            features_of(source, classes, levels), done.shards, storing.compression, notes, files
        )


def _check_bands(source: Source, kinds: Counter[str]) -> None:
    if 2 * kinds["doubtful"] > kinds["glanced"]:
        raise ShardsmithError(
            "The images' fourth band is marked as alpha, but it is nowhere clear and seldom "
            f"opaque, as with infrared. Pass {option('bands', '0,1,2')} to leave it out, or "
            f"{option('bands', '0,1,2,3')} if it is transparency."
        )
    # Bands that come with a reason are those of a model, and not the user's wish for this data.
    if source.plan.bands and not kinds["bands"] and "bands" not in source.reasons:
        raise ShardsmithError(
            f"{option('bands')} has no effect, since no image has more than three. Leave it out."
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
