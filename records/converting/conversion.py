"""From a dataset as its owner keeps it to finished records, on Beam and without TFX."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, get_args

import pydantic

from ..errors import ShardsmithError, option
from ..images.choices import Fit
from ..images.geometry import Geometry
from ..jobs.runner import Runner
from ..sources.dataset import Source
from ..sources.options import SourceOptions
from ..store import storage
from ..store.framing import compression_name
from ..store.manifest import Manifest
from ..store.shards import DEFAULT_SHARD_BYTES
from .from_records import convert_records
from .from_source import convert_source
from .reuse import Converted, find_input, find_plan
from .sharding import Storing

_MAX_RESIZED_PIXELS = 8192 * 8192


def convert(
    source: storage.Uri,
    output: storage.Uri,
    *,
    resize: tuple[int, int] | None = None,
    fit: Fit = "stretch",
    compression: str | None = None,
    shard_bytes: int = DEFAULT_SHARD_BYTES,
    overwrite: bool = False,
    beam_args: Iterable[str] = (),
    cluster: str | None = None,
    **source_options: Any,
) -> Manifest:
    """Writes a dataset as records. After a kill, the same call goes on where it stopped.

    Args:
        source: A folder, archive or bucket in any layout that the manual lists, or a folder of
            Shardsmith's own records, which keep their splits and notes. It may hold `{SPAN}`.
        output: The folder or bucket for the records.
        resize: Stores images as PNGs of this (height, width); masks and boxes follow.
        fit: How `resize` gets there: "stretch", "pad" or "crop".
        compression: None, "GZIP" or "ZLIB".
        shard_bytes: The most bytes in a shard, before compression.
        overwrite: Replaces records that are in `output` already.
        beam_args: Beam's own flags, such as `--direct_num_workers=4`.
        cluster: The address of a Dask scheduler, whose workers then read and write the shards.
        **source_options: `task`, `classes`, `ignore_id` and the other options of the command.

    Returns:
        The manifest, with `splits`, `classes`, `ignore_id` and `notes`.

    Raises:
        ShardsmithError: An option is wrong, the dataset can be read in several ways or in none,
            or it has bad files. Nothing in `output` has then changed.
    """
    storing = checked_storing(resize, fit, compression, shard_bytes, overwrite)
    runner = Runner(beam_args, cluster=cluster)
    runner.check(source)
    found = find_input(os.fspath(source), checked_options(source_options), as_named=True)
    return write_records(found, os.fspath(output), storing, runner)


def plan(source: storage.Uri, **source_options: Any) -> dict[str, Any]:
    """How a dataset is read: the options with nothing left to guess.

    Args:
        source: As for `convert`.
        **source_options: What is not to be guessed.

    Returns:
        Keywords for `convert` and `ImageExampleGen`.

    Raises:
        ShardsmithError: An option is wrong, or the dataset can be read in several ways or in none.
    """
    return find_plan(os.fspath(source), checked_options(source_options)).plan.keywords()


def write_records(
    found: Source | Converted, output: str, storing: Storing, runner: Runner
) -> Manifest:
    """Converts what `find_input` found."""
    runner.check(found.uri)  # with spans, known only now
    if isinstance(found, Source):
        return convert_source(found, output, storing, runner)
    return convert_records(found, output, storing, runner)


def checked_options(given: dict[str, Any]) -> SourceOptions:
    try:
        return SourceOptions(**given)
    except pydantic.ValidationError as error:
        problems = (
            f"{option(str(each['loc'][0]), each['input'])}: {each['msg']}"
            for each in error.errors()
        )
        raise ShardsmithError("Bad options. " + "; ".join(problems)) from None


def checked_storing(
    resize: tuple[int, int] | None,
    fit: Fit,
    compression: str | None,
    shard_bytes: int,
    overwrite: bool,
) -> Storing:
    if shard_bytes < 1:
        raise ShardsmithError(f"shard_bytes must be positive, not {shard_bytes}.")
    if fit not in get_args(Fit):
        raise ShardsmithError(f"{option('fit', fit)} is unknown; use stretch, pad or crop.")
    if resize is not None and (
        len(resize) != 2 or min(resize) < 1 or resize[0] * resize[1] > _MAX_RESIZED_PIXELS
    ):
        raise ShardsmithError(
            f"{option('resize')} must be a height and a width that give 1 to "
            f"{_MAX_RESIZED_PIXELS:,} pixels, not {resize!r}."
        )
    geometry = Geometry((resize[0], resize[1]), fit) if resize else None
    return Storing(geometry, compression_name(compression), shard_bytes, overwrite)
