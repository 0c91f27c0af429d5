"""The component that turns a dataset's files into `Examples` and their `Schema`."""

from __future__ import annotations

import os
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_beam_component, base_driver, executor_spec
from tfx.orchestration import data_types
from tfx.orchestration.portable import base_driver as portable_driver
from tfx.proto.orchestration import driver_output_pb2
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from ...records.converting.conversion import write_records
from ...records.converting.sharding import Storing
from ...records.converting.window import find_window, write_window
from ...records.sources.options import WindowOptions
from ...records.store import storage
from ...records.store.manifest import SPAN_STORE
from ..executor import Artifacts, BeamExecutor, VersionedSpec, publish_records


def _options(properties: dict[str, Any]) -> WindowOptions:
    return WindowOptions.model_validate_json(properties["options"])


def _fingerprint(properties: dict[str, Any]) -> str:
    return find_window(properties["input_base"], _options(properties)).fingerprint()


class Spec(VersionedSpec):
    PARAMETERS = {
        "input_base": ExecutionParameter(type=str),
        "options": ExecutionParameter(type=str),
        "transformed": ExecutionParameter(type=int, optional=True),
    }
    INPUTS: dict[str, ChannelParameter] = {}
    OUTPUTS = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "schema": ChannelParameter(type=standard_artifacts.Schema),
    }


class Driver(base_driver.BaseDriver, portable_driver.BaseDriver):
    """Puts the state of every input file into the cache key."""

    def run(self, execution_info: Any) -> driver_output_pb2.DriverOutput:
        """LocalDagRunner's hook."""
        output = driver_output_pb2.DriverOutput()
        fingerprint = _fingerprint(execution_info.exec_properties)
        output.exec_properties["input_fingerprint"].string_value = fingerprint
        return output

    def resolve_exec_properties(
        self, exec_properties: dict[str, Any], pipeline_info: Any, component_info: Any
    ) -> dict[str, Any]:
        """InteractiveContext's hook."""
        return {**exec_properties, "input_fingerprint": _fingerprint(exec_properties)}


class Executor(BeamExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        given = _options(exec_properties)
        window = find_window(exec_properties["input_base"], given)
        output = output_dict["examples"][0].uri
        # Overwriting, because a retried step finds its own earlier output.
        storing = Storing(overwrite=True, is_decoded_later=bool(exec_properties.get("transformed")))
        if given.spans is None:
            manifest = write_records(window.newest, output, storing, self.runner)
        else:
            # An output's folder is STEP/examples/ID.
            store = given.span_store or storage.join(output.rsplit("/", 2)[0], SPAN_STORE)
            manifest = write_window(window, output, store, storing, self.runner)
        publish_records(output_dict, manifest, exec_properties["input_base"], window.newest.span)


class ImageExampleGen(base_beam_component.BaseBeamComponent):
    """Reads images with their labels, masks or boxes. Outputs: `examples`, `schema`.

    Each record has `id`, the encoded `image`, `height`, `width`, the annotation's keys, and any
    columns of a table. The step runs again whenever a file that it reads has changed.

    Args:
        input_base: the dataset's folder, archive or bucket, or a folder of Shardsmith records. It
            may hold `{SPAN}`.
        transformed: says that an ImageTransform stores all of these examples, which proves that
            they decode. A PNG then needs only right checksums here, unless bad files are skipped.
        **source_options: the options of `shardsmith convert`, such as `ignore_id=255`. Beside them,
            `spans` is how many of the latest spans to join, or "all". Each is converted once, and
            kept in the folder `span_store`, or else beside the step's outputs.

    Raises:
        ValueError: for an unknown or impossible option. A dataset that cannot be read raises
            `ShardsmithError` when the step runs.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    DRIVER_CLASS = Driver

    def __init__(
        self,
        input_base: str | os.PathLike[str] | data_types.RuntimeParameter,
        *,
        transformed: bool = False,
        **source_options: Any,
    ) -> None:
        options = WindowOptions(**source_options)
        spec = Spec(
            input_base=os.fspath(input_base) if isinstance(input_base, os.PathLike) else input_base,
            options=options.model_dump_json(exclude_defaults=True),
            transformed=int(transformed),
            examples=types.Channel(type=standard_artifacts.Examples),
            schema=types.Channel(type=standard_artifacts.Schema),
        )
        super().__init__(spec=spec)
