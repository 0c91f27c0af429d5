"""Records for one look at a dataset, which name its image files and hold no copy of them."""

from __future__ import annotations

import functools
from dataclasses import replace

import tensorflow as tf

from ..errors import ShardsmithError
from ..images.checking import check_pages
from ..jobs.runner import Runner
from ..reading.discovery import Listing, find_records
from ..sources.dataset import Source
from ..store import storage
from .from_source import convert_source
from .sharding import REFERENCE, Storing

# Small, so that the work spreads and the progress bar moves.
_SHARD_BYTES = 64 << 20


def records_in_place(source: Source, folder: str, runner: Runner) -> Listing:
    """Converts `source` into `folder`. Only the listing that it returns reads the images back.

    Annotations are stored, and so are images from archives, tables and stacks.
    """
    convert_source(source, folder, Storing(shard_bytes=_SHARD_BYTES, refers=True), runner)
    listing, fill = find_records(folder), functools.partial(_filled, source.plan.bands)
    splits = {name: [replace(s, fill=fill) for s in each] for name, each in listing.splits.items()}
    return replace(listing, splits=splits)


def _filled(bands: tuple[int, ...] | None, record: bytes) -> bytes:
    example = tf.train.Example.FromString(record)
    files = example.features.feature["image"].bytes_list.value
    if not files[0].startswith(REFERENCE):
        return record
    uri = files[0].removeprefix(REFERENCE).decode(errors="surrogateescape")
    try:
        files[0] = check_pages(storage.read_bytes(uri), decode=False, bands=bands)[0].data
    except ShardsmithError as error:
        raise ShardsmithError(f"{uri} has changed, and now {error}.") from error
    return example.SerializeToString()
