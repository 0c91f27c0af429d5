"""What the executors share: Beam set-up, and the parts of TFX's artifacts that they fill."""

from __future__ import annotations

import importlib.metadata
import os
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx import types
from tfx.dsl.components.base import base_beam_executor
from tfx.types import artifact_utils
from tfx.types.component_spec import ExecutionParameter

from ..records.errors import ShardsmithError
from ..records.features.schema import to_schema
from ..records.jobs.cluster import split_beam_args
from ..records.jobs.runner import Runner, local_beam_args
from ..records.store import storage
from ..records.store.manifest import SPANS, Manifest

Artifacts = dict[str, list[types.Artifact]]
_VERSION_KEY, _SOURCE = "shardsmith_version", "source"


def release() -> dict[str, str]:
    """Shardsmith's version, as a part of a cache key: an upgrade may change what a step makes."""
    return {_VERSION_KEY: importlib.metadata.version("shardsmith")}


class VersionedSpec(types.ComponentSpec, validate=False):  # type: ignore[call-arg]
    """A component's spec with `release()` among its parameters, and so in its cache key."""

    def __init_subclass__(cls) -> None:
        cls.PARAMETERS = {**cls.PARAMETERS, _VERSION_KEY: ExecutionParameter(type=str)}
        super().__init_subclass__()

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments | release())


class BeamExecutor(base_beam_executor.BaseBeamExecutor):
    """An executor whose jobs run where the pipeline's Beam arguments say."""

    @property
    def runner(self) -> Runner:
        """For `map_shards`."""
        return Runner(self._beam_pipeline_args, make_pipeline=self.make_pipeline)

    def make_pipeline(self) -> beam.Pipeline:
        """A new, empty Beam pipeline. It is a local one where the flags name Dask."""
        given: list[str] = self._beam_pipeline_args
        self._beam_pipeline_args: list[str] = local_beam_args(split_beam_args(given)[1])
        try:
            return self._make_beam_pipeline()
        finally:
            self._beam_pipeline_args = given


class ExamplesWindow:
    """The Examples artifacts of one input, such as a Resolver finds, to be read as one.

    A span that was converted again counts once, as it was converted last.

    Attributes:
        uris: Their folders, newest span first.
        superseded: The folders that do not count.
        splits: The splits that any of them has.
        span: The newest one's.
        spans: Those that they hold, oldest first.
        source: The path or function that the newest was made from, if it says.
    """

    def __init__(self, artifacts: Iterable[types.Artifact]) -> None:
        oldest_first = sorted(artifacts, key=lambda each: (_span(each), each.id or 0))
        last = {
            (each.get_string_custom_property(_SOURCE) or each.uri, _span(each)): each
            for each in oldest_first
        }
        kept = list(last.values())[::-1]
        self.uris, self.span = [each.uri for each in kept], _span(kept[0])
        self.superseded = tuple(each.uri for each in oldest_first if each.uri not in self.uris)
        names = (artifact_utils.decode_split_names(each.split_names) for each in kept)
        self.splits = list(dict.fromkeys(name for each in names for name in each))
        self.source = kept[0].get_string_custom_property(_SOURCE) or None
        joined = (span for each in kept for span in each.get_string_custom_property(SPANS).split())
        self.spans = sorted({*map(_span, kept), *map(int, joined)})


def _span(examples: types.Artifact) -> int:
    return examples.get_int_custom_property("span")


def describe_examples(examples: types.Artifact, splits: Iterable[str], span: int) -> None:
    """Sets the properties that stock components read from an Examples artifact."""
    examples.split_names = artifact_utils.encode_split_names(list(splits))
    examples.span = span
    examples.set_int_custom_property("span", span)  # where stock resolvers look
    examples.set_string_custom_property("payload_format", "FORMAT_TF_EXAMPLE")


def publish_records(outputs: Artifacts, manifest: Manifest, source: str, span: int = 0) -> None:
    """Completes an ExampleGen's `examples` and `schema`, which it made from `source`."""
    (examples,) = outputs["examples"]
    describe_examples(examples, manifest.splits, span)
    examples.set_string_custom_property(_SOURCE, source)
    examples.set_string_custom_property(SPANS, " ".join(manifest.notes.get(SPANS, ())))
    schema = text_format.MessageToString(to_schema(manifest.features))
    storage.write_bytes(storage.join(outputs["schema"][0].uri, "schema.pbtxt"), schema.encode())


def memo_folder(given: str | os.PathLike[str] | None) -> str | None:
    """A component's `memo` as a parameter. Raises ShardsmithError unless it is a local folder."""
    if given and not storage.is_local(given):
        raise ShardsmithError(f"memo={os.fspath(given)!r} must be a folder on a disk.")
    return storage.absolute(given) if given else None


def read_schema(schema: types.Artifact) -> schema_pb2.Schema:
    """The content of a Schema artifact."""
    text = storage.read_bytes(storage.join(schema.uri, "schema.pbtxt"))
    return text_format.Parse(text, schema_pb2.Schema())
