"""Flyte types that pass TFRecords between tasks. Importing this module registers them."""

import os
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from typing import Annotated, Any, Self, get_args, get_origin
from weakref import WeakKeyDictionary

import tensorflow as tf

from .errors import ShardsmithError
from .reading.discovery import find_records
from .reading.reader import read
from .reading.source import StoredSplit, shard_chunks
from .store import storage
from .store.shards import write_shard
from .writing.from_dataset import dataset_length, holds_strings, strings_of
from .writing.inputs import Encoded, encode_input
from .writing.writer import write_encoded

try:
    import msgpack
    from flytekit import (
        Blob,
        BlobMetadata,
        BlobType,
        FlyteContext,
        FlyteContextManager,
        Literal,
        LiteralType,
        Scalar,
    )
    from flytekit.core.type_engine import TypeEngine, TypeTransformer, TypeTransformerFailedError
    from flytekit.extras.tensorflow.record import TFRecordDatasetConfig as _FlytekitConfig
    from mashumaro.types import SerializableType
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; install shardsmith[flyte]") from error

__all__ = ["TFRecordDatasetConfig", "TFRecordFile", "TFRecordsDirectory"]

_FORMAT = "TensorFlowRecord"
_SINGLE, _MULTIPART = BlobType.BlobDimensionality.SINGLE, BlobType.BlobDimensionality.MULTIPART
# Tasks cannot choose a shard size, so even small records get shards to read in parallel.
_SHARD_ROWS = 1 << 15

# Where each dataset that a task received came from, so that returning it keeps its manifest.
_received: WeakKeyDictionary[tf.data.Dataset, list[StoredSplit]] = WeakKeyDictionary()


@dataclass
class TFRecordDatasetConfig(_FlytekitConfig):
    """How a task writes or reads records; it goes in `Annotated`, beside the type.

    Attributes:
        compression_type: "GZIP" or "ZLIB", for writing. Reading finds it from the files.
        buffer_size, num_parallel_reads, name: as in `records.read`.
        split: the split to write or read. Without it "train" is written, and serialized records
            come from all splits in turn.
    """

    split: str | None = None


@dataclass(frozen=True)
class _Location(SerializableType):
    """Inside a dataclass Flyte calls no transformer, but the two methods of `SerializableType`."""

    path: storage.Uri

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def _serialize(self) -> dict[str, str]:
        ctx, kind = FlyteContextManager.current_context(), type(self)
        literal = TypeEngine.to_literal(ctx, self, kind, TypeEngine.to_literal_type(kind))
        return {"path": literal.scalar.blob.uri}

    @classmethod
    def _deserialize(cls, value: dict[str, str]) -> Self:
        return cls(_local(FlyteContextManager.current_context(), value["path"]))


class TFRecordFile(_Location):
    """One file of records. A task receives it as a `tf.data.Dataset` of serialized records.

    A task may return a path, one or many Examples, or a dataset; anything else raises Flyte's
    TypeTransformerFailedError. A field of a dataclass holds `TFRecordFile(path)` on both sides.
    """


class TFRecordsDirectory(_Location):
    """A folder of shards and their manifest, which tasks give and receive as a `TFRecordFile`."""


class _Transformer(TypeTransformer[Any]):
    def __init__(self, kind: type, dimensionality: int, parsed: bool = False) -> None:
        super().__init__(f"Shardsmith {kind.__name__}", kind, enable_type_assertions=False)
        self._blob, self._parsed = BlobType(_FORMAT, dimensionality), parsed
        # Flyte ignores metadata when it connects tasks, so any two folder types connect.
        is_dataset = issubclass(kind, tf.data.Dataset)
        self._metadata = {"dataset": "parsed" if parsed else "raw"} if is_dataset else None

    def get_literal_type(self, t: type) -> LiteralType:
        return LiteralType(blob=self._blob, metadata=self._metadata)

    def guess_python_type(self, literal_type: LiteralType) -> type:
        kind = (literal_type.metadata or {}).get("dataset")
        if literal_type.blob != self._blob or kind != (self._metadata or {}).get("dataset"):
            raise ValueError(f"{literal_type} is no {self.name}")
        return self.python_type

    def assert_type(self, t: type, v: Any) -> None:
        """Many kinds of value are accepted; `to_literal` refuses the others."""

    def to_literal(
        self, ctx: FlyteContext, python_val: Any, python_type: type, expected: LiteralType
    ) -> Literal:
        scratch = ctx.file_access.get_random_local_directory()
        local = os.path.join(scratch, "records")
        try:
            self._write(ctx, python_val, _config(python_type), local)
            uri = ctx.file_access.put_raw_data(local)
        except (ShardsmithError, tf.errors.OpError) as error:
            raise TypeTransformerFailedError(f"Cannot write a {self.name}: {error}") from error
        finally:
            storage.remove_tree(scratch)
        return Literal(scalar=Scalar(blob=Blob(BlobMetadata(self._blob), uri)))

    def to_python_value(
        self, ctx: FlyteContext, lv: Literal, expected_python_type: type
    ) -> tf.data.Dataset:
        blob = lv.scalar.blob if lv.scalar else None
        if blob is None and lv.scalar and lv.scalar.binary:  # one field of a dataclass
            path = msgpack.loads(lv.scalar.binary.value)["path"]
            blob = Blob(BlobMetadata(self._blob), path)
        if blob is None:
            raise TypeTransformerFailedError(f"Cannot read a {self.name}: {lv} is no blob")
        config = _config(expected_python_type)
        try:
            is_folder = blob.metadata.type.dimensionality == _MULTIPART
            local = _download(ctx, blob.uri, is_folder)
            sources = _sources(local, config.split if is_folder else None, only_one=self._parsed)
            # Compression is not passed on: flytekit's own types wrote plain files whatever it said.
            reader = partial(
                read,
                raw=not self._parsed,
                buffer_size=config.buffer_size,
                num_parallel_reads=config.num_parallel_reads,
                name=config.name,
            )
            dataset = reduce(tf.data.Dataset.concatenate, [reader(local, s.name) for s in sources])
        except ShardsmithError as error:
            raise TypeTransformerFailedError(f"Cannot read {blob.uri}: {error}") from error
        _received[dataset] = sources
        return dataset

    def _write(
        self, ctx: FlyteContext, value: Any, config: TFRecordDatasetConfig, out: str
    ) -> None:
        received = _received.get(value, []) if isinstance(value, tf.data.Dataset) else []
        if isinstance(value, str | os.PathLike):
            sources = _sources(_local(ctx, os.fspath(value)), config.split)
            splits = {source.name: _copy(source) for source in sources}
        elif len(received) == 1 or (received and not config.split):
            splits = {config.split or source.name: _copy(source) for source in received}
        else:
            splits = {config.split or "train": self._encode(value)}
        if self._blob.dimensionality == _SINGLE:
            records = chain.from_iterable(encoded.records for encoded in splits.values())
            write_shard(out, records, config.compression_type)
            return
        for split in splits:
            start = partial(splits.__getitem__, split)
            write_encoded(
                start, out, split=split, compression=config.compression_type, shard_rows=_SHARD_ROWS
            )

    def _encode(self, value: Any) -> Encoded:
        if self._parsed and not isinstance(value, tf.data.Dataset):
            raise ShardsmithError(
                f"expected a tf.data.Dataset or a path, not {type(value).__name__}"
            )
        if self._parsed and holds_strings(value):
            # Strings must come back as strings, even if they are serialized Examples.
            return Encoded(strings_of(value), count=dataset_length(value))
        return encode_input(value, any_records=True)


def _config(python_type: Any) -> TFRecordDatasetConfig:
    annotations = get_args(python_type)[1:] if get_origin(python_type) is Annotated else ()
    found = (vars(item) for item in annotations if isinstance(item, _FlytekitConfig))
    return TFRecordDatasetConfig(**next(found, {}))


def _download(ctx: FlyteContext, uri: str, is_folder: bool) -> str:
    """A local copy, fetched with Flyte's own credentials."""
    local = ctx.file_access.get_random_local_path()
    ctx.file_access.get_data(uri, local, is_multipart=is_folder)
    return local


def _local(ctx: FlyteContext, path: str) -> str:
    if storage.is_local(path):
        return path
    # `isdir` would take a failed request for a file.
    kind = ctx.file_access.get_filesystem_for_path(path).info(path)["type"]
    return _download(ctx, path, kind == "directory")


def _sources(path: str, split: str | None, only_one: bool = False) -> list[StoredSplit]:
    listing = find_records(path)
    names = [listing.split_name(split)] if split or only_one else listing.splits
    return [StoredSplit(listing, name) for name in names]


def _copy(source: StoredSplit) -> Encoded:
    records = chain.from_iterable(chunk for s in source.shards for chunk in shard_chunks(s))
    if source.listing.manifest is None:
        return encode_input(records, any_records=True)
    return Encoded(records, source.features, source.structure)


def _register() -> None:
    others = list(TypeEngine.get_available_transformers())
    TypeEngine.register(_Transformer(TFRecordFile, _SINGLE))
    TypeEngine.register(_Transformer(TFRecordsDirectory, _MULTIPART))
    TypeEngine.register(_Transformer(tf.data.Dataset, _MULTIPART, parsed=True))
    TypeEngine.register(_Transformer(tf.data.TFRecordDataset, _MULTIPART))
    # Flyte maps a literal type back by asking transformers in order, and FlyteFile and
    # FlyteDirectory claim every blob. Ours claim only their own format, so they go first.
    for kind in others:
        TypeEngine._REGISTRY[kind] = TypeEngine._REGISTRY.pop(kind)


_register()
