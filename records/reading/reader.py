"""`read`: a path to a `tf.data.Dataset`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from ..errors import ShardsmithError, check_positive
from ..features import Feature
from ..features.parsing import as_written, decode_dataset
from ..features.wire import RowError
from ..store import storage
from ..store.framing import compression_name
from ..store.shards import from_chunks, local_records
from .discovery import Paths, ShardFile, find_records, list_shards
from .source import StoredSplit, shard_chunks
from .survey import check_records

__all__ = ["list_shards", "read"]

_SHUFFLE_BYTES, _PARSE_BYTES = 256 << 20, 512 << 10
_OVERHEAD_BYTES = 2048  # Counted for each record, which also bounds how many tiny ones are held.


def read(
    path: Paths,
    split: str | None = None,
    *,
    batch_size: int | None = None,
    drop_remainder: bool = False,
    shuffle: bool | int = False,
    seed: int | None = None,
    worker: tuple[int, int] | None = None,
    select: Sequence[str] | None = None,
    features: Mapping[str, Any] | None = None,
    raw: bool = False,
    compression_type: str | None = None,
    buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    name: str | None = None,
) -> tf.data.Dataset:
    """Reads records as they were written, in the written order.

    Args:
        path: A folder that `write` or `convert` made, or any TFRecord file, glob or folder.
            A list of folders is read as one.
        split: May be left out if there is only one.
        batch_size: Batches before parsing. Values whose size varies become ragged.
        drop_remainder: Leaves out a last, smaller batch.
        shuffle: True, or the number of records in the shuffle buffer. Differs with each pass.
        seed: Makes the shuffling repeatable.
        worker: `(index, count)`: this worker's share. The shares hold each record once.
        select: The only fields to parse. They come as a flat dict.
        features: Feature types or `tf.io` specs that replace the stored or inferred ones.
        raw: Gives the serialized records.
        compression_type: Is found from the data; if given, it must agree.
        buffer_size: Bytes of read buffer for each file.
        num_parallel_reads: Files to read at once, which interleaves their records.
        name: A name for the tf.data operation.

    Raises:
        ShardsmithError: an option is wrong, or a shard is missing or has the wrong size. Damage
            found while iterating arrives as a `tf.errors.OpError`.
    """
    check_positive(batch_size=batch_size, shuffle=shuffle or None)
    if num_parallel_reads != tf.data.AUTOTUNE:
        check_positive(num_parallel_reads=num_parallel_reads)
    if raw and (select is not None or features):
        raise ShardsmithError("raw=True gives whole records; leave out select= and features=")
    listing = find_records(path)
    source = StoredSplit(listing, listing.split_name(split), features or {})
    source.check_sizes()
    _check_compression(source.shards, compression_type)
    chosen = {} if raw else _selected(source, select)

    # Parsing passes over keys that it was not told of, so unlisted records are checked first.
    checked = chosen if listing.manifest is None or features else {}
    closed = listing.manifest is None and select is None
    open_shard = as_written(_opener(source.shards, buffer_size, checked, closed))
    indices, counts = range(len(source.shards)), source.known_counts(sample=not raw)
    index, workers = _check_worker(worker)
    by_file = len(indices) >= workers
    if by_file:
        indices, counts = indices[index::workers], counts[index::workers]
    order = tf.data.Dataset.range(indices.start, indices.stop, indices.step)
    if shuffle and by_file and indices:
        order = order.shuffle(len(indices), seed)
    if num_parallel_reads is None:
        records = order.flat_map(open_shard, name=name)
    else:
        # A fixed cycle keeps the order the same on every machine.
        cycle = num_parallel_reads if num_parallel_reads > 0 else 4
        records = order.interleave(open_shard, cycle, 1, num_parallel_reads, True, name=name)
    if None not in counts:
        records = records.apply(tf.data.experimental.assert_cardinality(sum(filter(None, counts))))
    if not by_file:
        records = records.shard(workers, index)
    if shuffle:
        size = _fitting(source.shards, _SHUFFLE_BYTES) if shuffle is True else shuffle
        records = records.shuffle(size, seed)
    structure = source.structure if select is None else None
    if not chosen:
        return records.batch(batch_size, drop_remainder) if batch_size else records
    if batch_size:
        return decode_dataset(records, chosen, structure, batch_size, drop_remainder).prefetch(2)
    if all(map(_is_fixed, chosen.values())):
        # Parsing a batch costs little more than parsing one record.
        size = _fitting(source.shards, _PARSE_BYTES)
        rows = decode_dataset(records, chosen, structure, size, False).unbatch()
        count = records.cardinality()
        return rows.apply(tf.data.experimental.assert_cardinality(count)) if count >= 0 else rows
    return decode_dataset(records, chosen, structure, None, False)


def _is_fixed(feature: Feature) -> bool:
    spec = feature.element_spec
    return (
        feature.decodes_batches
        and isinstance(spec, tf.TensorSpec)
        and spec.shape.is_fully_defined()
    )


def _check_worker(worker: tuple[int, int] | None) -> tuple[int, int]:
    match worker or (0, 1):
        case (index, count) if 0 <= index < count:
            return index, count
    raise ShardsmithError(f"worker must be (index, count) with 0 <= index < count, not {worker!r}")


def _check_compression(shards: list[ShardFile], given: str | None) -> None:
    for shard in shards if given is not None else ():
        if shard.compression != compression_name(given):
            raise ShardsmithError(
                f"{shard.uri} has compression {shard.compression}, not {given!r}; leave out "
                "compression_type"
            )


def _selected(source: StoredSplit, select: Sequence[str] | None) -> dict[str, Feature]:
    features = source.features
    if select is None:
        return features
    names = [select] if isinstance(select, str) else list(select)
    if not names or not set(names) <= features.keys():
        raise ShardsmithError(
            f"cannot select {names}: the fields of {source.listing.root} are {list(features)}"
        )
    return {name: features[name] for name in names}


def _opener(
    shards: list[ShardFile], buffer_size: int | None, checked: Mapping[str, Feature], closed: bool
) -> Callable[[tf.Tensor], tf.data.Dataset]:
    """A function from a shard's position to its records."""
    are_alike = len({shard.compression for shard in shards}) == 1
    if not checked and are_alike and all(s.listed and storage.is_local(s.uri) for s in shards):
        uris = tf.constant([shard.uri for shard in shards])
        return lambda index: local_records(uris[index], shards[0].compression, buffer_size)

    def generate(index: int) -> Iterator[list[bytes]]:
        shard, first = shards[index], 0
        for chunk in shard_chunks(shard, buffer_size):
            try:
                if checked:
                    check_records(chunk, checked, closed)
            except RowError as error:
                raise error.located(f"{shard.uri}, record", first) from None
            first += len(chunk)
            yield chunk

    return lambda index: from_chunks(generate, index)


def _fitting(shards: list[ShardFile], memory: int) -> int:
    """How many records fit in `memory` bytes, judged by the first of them."""
    sample = next((chunk for shard in shards for chunk in shard_chunks(shard)), [b""])
    return 1 + memory // (_OVERHEAD_BYTES + sum(map(len, sample)) // len(sample))
