"""The component that describes image records without copying their pixels."""

from __future__ import annotations

import functools
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_beam_component, executor_spec
from tfx.types import artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter

from ...records.jobs.mapping import map_shards
from ...records.reading.counting import by_name
from ...records.reading.discovery import ShardFile, find_records
from ...records.reading.source import StoredSplit, numbered_records
from ...records.store import storage
from ...records.store.manifest import CLASS_COUNTS, Manifest
from ...records.targets.base import Target
from ...records.targets.registry import target_of
from ..executor import Artifacts, BeamExecutor, ExamplesWindow, VersionedSpec, read_schema
from .summary import Summary


class Spec(VersionedSpec):
    PARAMETERS: dict[str, Any] = {}
    INPUTS = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "schema": ChannelParameter(type=standard_artifacts.Schema),
    }
    OUTPUTS = {"statistics": ChannelParameter(type=standard_artifacts.ExampleStatistics)}


class Executor(BeamExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        examples, (statistics,) = ExamplesWindow(input_dict["examples"]), output_dict["statistics"]
        schema = read_schema(input_dict["schema"][0]).SerializeToString()
        listing = find_records(examples.uris)
        manifest = listing.manifest or Manifest({})
        target = target_of(manifest.features) if manifest.classes else None
        noted = manifest.notes.get(CLASS_COUNTS, {})  # which spares decoding each mask again
        jobs = {
            name: [
                (shard, None if name in noted or not target else StoredSplit(listing, name, {}))
                for shard in listing.splits[name]
            ]
            for name in examples.splits
        }
        summarize = functools.partial(_summarize, schema, target)
        empty = functools.partial(Summary, schema)
        found = map_shards(summarize, jobs, self.runner, tally=empty, scratch=statistics.uri)
        for split, summary in found.tallies.items():
            ids = range(len(manifest.classes))
            counts = noted.get(split) or [summary.class_counts[number] for number in ids]
            classes = {target.class_key: by_name(manifest.classes, counts)} if target else {}
            uri = storage.join(statistics.uri, f"Split-{split}", "FeatureStats.pb")
            storage.write_bytes(uri, summary.result(classes).SerializeToString())
        statistics.split_names = artifact_utils.encode_split_names(examples.splits)
        statistics.span = examples.span


def _summarize(
    schema: bytes, target: Target | None, job: tuple[ShardFile, StoredSplit | None]
) -> Summary:
    """The job has a split if its classes must be counted."""
    (shard, split), summary = job, Summary(schema)
    for _, position, record in numbered_records(shard):
        summary.add(record)
        if split and target:
            row = split.arrays(shard, position, record, [target.class_key])
            summary.class_counts += target.counts(row)
    summary.flush()
    return summary


class ImageStatistics(base_beam_component.BaseBeamComponent):
    """StatisticsGen for image records. Output: `statistics`, a standard `ExampleStatistics`.

    Every column gets TFDV's usual figures. Among its `custom_stats`, `image` also gets the least,
    mean and most of `height`, `width` and `aspect_ratio`, with a histogram of each. The column of
    class ids gets `class_counts`, which counts images, boxes or a mask's pixels by class name.

    Args:
        examples: records of `tf.train.Example`. Several artifacts are described together.
        schema: their schema, in which `image_domain` marks the columns of pictures.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(self, examples: types.BaseChannel, schema: types.BaseChannel) -> None:
        statistics = types.Channel(type=standard_artifacts.ExampleStatistics)
        super().__init__(spec=Spec(examples=examples, schema=schema, statistics=statistics))
