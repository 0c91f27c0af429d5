"""`write`: any data to a folder of records."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from ..errors import ShardsmithError, check_positive
from ..features import Image
from ..features.stored import Stored
from ..images.arrays import is_deep
from ..images.levels import Range, levels_of, range_in_use
from ..store import storage
from ..store.framing import compression_name, iter_records
from ..store.manifest import Shard
from ..store.shards import DEFAULT_SHARD_BYTES, write_shard, write_shards
from ..store.transaction import Transaction
from .inputs import Encoded, encode_input
from .progress import with_progress

_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def write(
    data: Any,
    path: storage.Uri,
    *,
    split: str = "train",
    features: Any = None,
    encode: Callable[[Any], Any] | None = None,
    compression: str | None = None,
    shard_bytes: int | None = None,
    num_shards: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> int:
    """Writes one split of a dataset, whole or not at all, and returns the number of records.

    Args:
        data: A `tf.data.Dataset`, an iterable of dicts, a dict of arrays, an Arrow table, a
            DataFrame, or Examples, SequenceExamples or serialized records, one or many.
        path: A folder, local or in a bucket. It may hold other splits.
        split: The split's name.
        features: Feature types or `tf.io` specs by field name, in place of the inferred ones.
        encode: A function from one row, with NumPy values for tensors, to an Example.
        compression: None, "GZIP" or "ZLIB".
        shard_bytes: The most bytes in a shard before compression; 128 MiB by default.
        num_shards: The exact number of shards, in place of `shard_bytes`.
        overwrite: Replaces this split if it exists. Other splits and files are left alone.
        progress: Reports on stderr once a write has taken two seconds.

    Raises:
        ShardsmithError: a row does not fit, the data is infinite, the split exists, another writer
            is at work, or the disk is full. The folder is then as it was.
    """
    return write_encoded(
        lambda: encode_input(data, features, encode),
        path,
        split=split,
        compression=compression,
        shard_bytes=shard_bytes,
        num_shards=num_shards,
        overwrite=overwrite,
        progress=progress,
    )


def write_encoded(
    start: Callable[[], Encoded],
    path: storage.Uri,
    *,
    split: str = "train",
    compression: str | None = None,
    shard_bytes: int | None = None,
    shard_rows: int | None = None,
    num_shards: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> int:
    """`write`, for records that are only started once the output is known to be free."""
    compression = compression_name(compression)
    check_positive(shard_bytes=shard_bytes, num_shards=num_shards)
    if shard_bytes and num_shards:
        raise ShardsmithError("give shard_bytes or num_shards, not both")
    with Transaction(path, overwrite, split=split) as tx:
        encoded = start()
        records, count = encoded.records, encoded.count
        images = {name: f for name, f in encoded.features.items() if isinstance(f, Image)}
        ranges: dict[str, list[Range]] = {
            name: [] for name, image in images.items() if image.is_rendered and not image.levels
        }
        if ranges and split == "train":
            records = _measured(iter(records), ranges)
        if progress:
            records = chain.from_iterable(with_progress(records, f"Writing {split}", count))
        if num_shards is None:
            shards = write_shards(
                records,
                lambda index: tx.shard_uri(split, index),
                compression=compression,
                shard_bytes=shard_bytes or DEFAULT_SHARD_BYTES,
                shard_rows=shard_rows,
            )
        else:
            if count is None and num_shards > 1:
                # Even shards that keep the order need the count, so the records wait in a file.
                spool = storage.join(tx.staging, "spool")
                count, records = write_shard(spool, records).records, iter_records(spool, None)
            shards = _write_even(records, count or 0, num_shards, tx, split, compression)
        measured = {name: replace(images[name], levels=levels_of(r)) for name, r in ranges.items()}
        tx.commit(
            {**encoded.features, **measured},
            {split: shards},
            compression,
            structure=encoded.structure,
        )
    return sum(shard.records for shard in shards)


def _measured(records: Iterator[bytes], ranges: dict[str, list[Range]]) -> Iterator[bytes]:
    """The same records. The range of each 16-bit image is added to its field's list."""
    for record in records:
        if _has_deep_png(record):
            with suppress(ValueError):  # records that were given serialized may lack the field
                stored = Stored(record)
                for name, found in ranges.items():
                    found += filter(None, [range_in_use(stored.file(name))])
        yield record


def _has_deep_png(record: bytes) -> bool:
    """Whether a 16-bit PNG starts anywhere in a record. Parsing each would slow a write by half."""
    at = record.find(_PNG_START)
    while at >= 0 and not is_deep(record[at : at + 32]):
        at = record.find(_PNG_START, at + 1)
    return at >= 0


def _write_even(
    records: Iterator[bytes],
    count: int,
    shards: int,
    tx: Transaction,
    split: str,
    compression: str | None,
) -> list[Shard]:
    # The last shard takes all that is left, so a wrong count loses nothing.
    lengths = [count // shards + (index < count % shards) for index in range(shards - 1)]
    return [
        write_shard(tx.shard_uri(split, index), islice(records, length), compression)
        for index, length in enumerate([*lengths, None])
    ]
