"""`read`: a path to a `tf.data.Dataset`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from . import storage
from .discovery import ShardFile, discover, list_shards
from .errors import ShardsmithError, check_positive
from .features import Feature
from .framing import compression_name
from .parsing import decode_dataset
from .shards import from_chunks
from .source import Source, shard_chunks
from .survey import check_records, located
from .wire import RowError

__all__ = ["list_shards", "read"]

_SHUFFLE_BYTES, _SHUFFLE_RECORDS = 256 << 20, 100_000


def read(
    path: storage.Uri,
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
    """
    check_positive(batch_size=batch_size, shuffle=shuffle or None)
    if num_parallel_reads != tf.data.AUTOTUNE:
        check_positive(num_parallel_reads=num_parallel_reads)
    if raw and (select is not None or features):
        raise ShardsmithError("raw=True gives whole records; leave out select= and features=")
    layout = discover(path)
    source = Source(layout, layout.split_name(split), features or {})
    source.check_sizes()
    _check_compression(source.shards, compression_type)
    chosen = {} if raw else _selected(source, select)

    # Parsing passes over keys that it was not told of, so unlisted records are checked first.
    checked = chosen if layout.manifest is None or features else {}
    open_shard = _opener(source.shards, buffer_size, checked, closed=select is None)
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
        records = records.shuffle(_buffer(source.shards) if shuffle is True else shuffle, seed)
    if chosen:
        structure = source.structure if select is None else None
        records = decode_dataset(records, chosen, structure, batch_size, drop_remainder)
    elif batch_size:
        records = records.batch(batch_size, drop_remainder)
    return records.prefetch(2) if batch_size else records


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


def _selected(source: Source, select: Sequence[str] | None) -> dict[str, Feature]:
    features = source.features
    if select is None:
        return features
    names = [select] if isinstance(select, str) else list(select)
    if not names or not set(names) <= features.keys():
        raise ShardsmithError(
            f"cannot select {names}: the fields of {source.layout.root} are {list(features)}"
        )
    return {name: features[name] for name in names}


def _opener(
    shards: list[ShardFile], buffer_size: int | None, checked: Mapping[str, Feature], closed: bool
) -> Callable[[tf.Tensor], tf.data.Dataset]:
    """A function from a shard's position to its records."""
    if not checked and shards and all(s.listed and storage.is_local(s.uri) for s in shards):
        uris = tf.constant([shard.uri for shard in shards])
        return lambda index: tf.data.TFRecordDataset(
            uris[index], shards[0].compression, buffer_size
        )

    def generate(index: int) -> Iterator[list[bytes]]:
        shard, first = shards[index], 0
        for chunk in shard_chunks(shard, buffer_size):
            try:
                if checked:
                    check_records(chunk, checked, closed)
            except RowError as error:
                raise located(error, f"{shard.uri}, record", first) from None
            first += len(chunk)
            yield chunk

    return lambda index: from_chunks(generate, index)


def _buffer(shards: list[ShardFile]) -> int:
    """A shuffle buffer that stays within its memory, judged by the first records."""
    sample = next((chunk for shard in shards for chunk in shard_chunks(shard)), [b""])
    size = 1 + sum(map(len, sample)) // len(sample)
    return max(2, min(_SHUFFLE_RECORDS, _SHUFFLE_BYTES // size))
