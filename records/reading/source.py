"""One split of some records, ours or other people's: its shards, features and record stream."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from ..errors import ShardsmithError
from ..features import Feature
from ..features.specs import to_feature
from ..features.stored import Stored
from ..features.wire import RowError, offsets_of
from ..store import storage
from ..store.framing import OVERHEAD_BYTES, chunks, iter_records
from .discovery import Listing, ShardFile

# Features of other people's records are inferred from this much, spread over this many shards.
SAMPLE_BYTES, SAMPLE_RECORDS, SAMPLE_SHARDS = 64 << 20, 50_000, 16


@dataclass(frozen=True)
class StoredSplit:
    """One split of a listing. `overrides` replace its stored or inferred features."""

    listing: Listing
    name: str
    overrides: Mapping[str, Any] = field(default_factory=dict)

    @property
    def shards(self) -> list[ShardFile]:
        return self.listing.splits[self.name]

    @property
    def structure(self) -> Any:
        manifest = self.listing.manifest
        return manifest.splits[self.name].structure if manifest else None

    @cached_property
    def features(self) -> dict[str, Feature]:
        """The features; none if the records are not Examples."""
        if self.listing.manifest is None:
            return self._sample[0]
        features = self.listing.manifest.splits[self.name].features
        for name in self.overrides.keys() - features.keys():
            raise ShardsmithError(
                f"{self.listing.root} has no field {name!r}, only {list(features)}"
            )
        return features | self._declared

    def arrays(
        self, shard: ShardFile, position: int, record: bytes, keys: Iterable[str] | None = None
    ) -> dict[str, Any]:
        """One record's fields, or only `keys`, as NumPy values. Raises if they do not fit."""
        if not self.features:
            return {"record": record}
        values, key = {}, None
        try:
            stored = Stored(record)
            for key in self.features if keys is None else keys:
                values[key] = self.features[key].decode_numpy(key, stored)
            if keys is None and not shard.listed and (key := next(iter(stored.unread()), None)):
                raise ValueError("it is not in the records that were sampled")
        except ValueError as error:
            where = f"{shard.uri}, record {position}" + (f", field {key!r}" if key else "")
            raise ShardsmithError(f"{where}: {error}; correct the record") from error
        return values

    def known_counts(self, sample: bool) -> list[int | None]:
        """Each shard's count, where it is listed or, with `sample`, inference read it through."""
        counted = self._sample[1] if sample and self.listing.manifest is None else {}
        return [counted.get(s.uri) if s.records is None else s.records for s in self.shards]

    def check_sizes(self) -> None:
        for shard in self.shards:
            check_size(shard)

    @property
    def _declared(self) -> dict[str, Feature]:
        return {name: to_feature(name, spec) for name, spec in self.overrides.items()}

    @cached_property
    def _sample(self) -> tuple[dict[str, Feature], dict[str, int]]:
        from .survey import Survey, are_examples  # loads Arrow, which our own records do not need

        survey, counted, started = Survey(self._declared), {}, bool(self.overrides)
        sampled = self.shards[:: -(-len(self.shards) // SAMPLE_SHARDS)]
        for shard in sampled:
            count = size = 0
            for chunk in shard_chunks(shard):
                if not started and not are_examples(chunk):
                    return {}, {}
                started = True
                try:
                    survey.add(chunk)
                except RowError as error:
                    remedy = RowError(error.row, f"{error.problem}, or read with raw=True")
                    raise remedy.located(f"{shard.uri}, record", count) from None
                count, size = count + len(chunk), size + sum(map(len, chunk))
                if max(size / SAMPLE_BYTES, count / SAMPLE_RECORDS) * len(sampled) > 1:
                    break
            else:
                counted[shard.uri] = count
        return survey.features(), counted


def check_size(shard: ShardFile) -> int:
    """The shard's size. Raises for a missing or truncated shard, without reading it."""
    remedy = "restore it or write the dataset again"
    try:
        size = storage.file_size(shard.uri)
    except FileNotFoundError:
        raise ShardsmithError(f"{shard.uri} is missing; {remedy}") from None
    if shard.listed and size != shard.listed.size:
        raise ShardsmithError(
            f"{shard.uri} has {size:,} bytes where the manifest lists {shard.listed.size:,}; "
            f"{remedy}"
        )
    return size


def shard_chunks(shard: ShardFile, buffer_size: int | None = None) -> Iterator[list[bytes]]:
    """The records of a shard, in lists, checked against their checksums and listed count."""
    check_size(shard)
    count = 0
    records = iter_records(shard.uri, shard.compression, buffer_size)
    for chunk in chunks(map(shard.fill, records) if shard.fill else records):
        count += len(chunk)
        yield chunk
    if shard.records not in (None, count):
        raise ShardsmithError(
            f"{shard.uri} has {count} records where {shard.records} are listed; restore it"
        )


def numbered_records(shard: ShardFile) -> Iterator[tuple[ShardFile, int, bytes]]:
    """Each record of a shard after the shard and its position, as `StoredSplit.arrays` takes it."""
    for position, record in enumerate(chain.from_iterable(shard_chunks(shard))):
        yield shard, position, record


def scan_offsets(shard: ShardFile) -> np.ndarray:
    """Where each record starts in the uncompressed stream, and where the last one ends."""
    lengths = [
        np.fromiter(map(len, chunk), np.int64) for chunk in shard_chunks(replace(shard, fill=None))
    ]
    return offsets_of(np.concatenate([np.empty(0, np.int64), *lengths]) + OVERHEAD_BYTES)
