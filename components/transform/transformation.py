"""ImageTransform's work, without TFX: its passes over the shards, and the graph between them."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from ...records.errors import ShardsmithError, option
from ...records.jobs.mapping import map_shards
from ...records.jobs.runner import Runner
from ...records.reading.discovery import ShardFile
from ...records.store import storage
from ...records.store.manifest import Shard
from ...records.store.memo import Memo
from ...records.store.transaction import Transaction
from .analysis import write_transform_graph
from .finishing import finish_shard, pixels_uri, stored_features
from .preprocessing import Preprocessing
from .recipe import RECIPE_JSON, declared_statistics
from .resizing import Moments, RawShard, is_measured, resize_shard


@dataclass(frozen=True)
class Transformation:
    """Fits `preprocessing`, and the user's function if any, to the raw `files` of each split.

    Raises:
        ShardsmithError: if an example cannot be used, or what must be measured is missing.
    """

    preprocessing: Preprocessing
    user_function: str | None
    schema: schema_pb2.Schema
    files: dict[str, list[ShardFile]]
    graph_uri: str
    runner: Runner
    memo: Memo = field(default_factory=Memo)

    def __post_init__(self) -> None:
        if self._measures and not self.files.get("train"):
            raise ShardsmithError(
                f"{option('normalize', 'dataset')} needs a split named 'train'; add one, or "
                "choose 'imagenet'."
            )

    def write_graph(self) -> None:
        """Writes the transform graph alone, reading only what it must measure."""
        measure = functools.partial(_measure, self.preprocessing, self.schema.SerializeToString())
        jobs = {"train": self._shards["train"]} if self._measures else {}
        scratch = storage.join(self.graph_uri, ".scratch")
        self._write_graph(
            map_shards(measure, jobs, self.runner, tally=Moments, scratch=scratch).total()
        )

    def write_graph_and_examples(self, uri: str, store: str) -> list[str]:
        """Also writes the examples at `uri`, as "uint8" or "float32". Returns their splits."""
        is_final = store == "uint8" and not self.user_function
        resize = functools.partial(
            resize_shard if is_final else _resize_for_finishing,
            self.preprocessing,
            self.schema.SerializeToString(),
        )
        with Transaction(uri, overwrite=True) as transaction:
            resized = map_shards(resize, self._shards, self.runner, tally=Moments, into=transaction)
            self._write_graph(resized.total())
            shards = resized.shards
            if not is_final:
                finish = functools.partial(finish_shard, self.graph_uri, store)
                shards = map_shards(finish, self._shards, self.runner, into=transaction).shards
            notes = {"recipe": RECIPE_JSON.dump_json(self.preprocessing.recipe).decode()}
            transaction.commit(stored_features(self.graph_uri, store), shards, notes=notes)
        return list(shards)

    @property
    def _measures(self) -> bool:
        return is_measured(self.preprocessing, "train")

    @property
    def _shards(self) -> dict[str, list[RawShard]]:
        jobs = sum(map(len, self.files.values()))
        return {
            s: [RawShard(s, file, self.memo.shared_by(jobs)) for file in files]
            for s, files in self.files.items()
        }

    def _write_graph(self, moments: Moments) -> None:
        recipe = self.preprocessing.recipe
        statistics = moments.statistics() if self._measures else declared_statistics(recipe)
        with tf.device("/CPU:0"):
            write_transform_graph(
                self.preprocessing.with_statistics(statistics),
                self.user_function,
                self.schema,
                self.files.get("train", []),
                self.graph_uri,
                self.runner,
            )


def _measure(preprocessing: Preprocessing, schema: bytes, source: RawShard) -> Moments:
    return resize_shard(preprocessing, schema, source, None)[1]


def _resize_for_finishing(
    preprocessing: Preprocessing, schema: bytes, source: RawShard, uri: str
) -> tuple[Shard | None, Moments]:
    return resize_shard(preprocessing, schema, source, pixels_uri(uri))
