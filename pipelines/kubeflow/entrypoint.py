"""The command of every compiled step: TFX's own, adapted to what Kubeflow's launcher passes."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from collections.abc import Iterator, Mapping

from google.protobuf import json_format
from kfp.pipeline_spec import pipeline_spec_pb2 as kfp_pb2
from tfx.dsl.io import fileio
from tfx.orchestration.kubeflow.v2.container import kubeflow_v2_run_executor
from tfx.proto.trainer_pb2 import TrainArgs
from tfx.types import value_artifact

from ...records.errors import ShardsmithError, spelling_flags
from ...records.jobs.process import tune_process

TIMING = "timing"  # an output parameter of each step that the report lists
_FOLDERS = {"minio": "minio", "s3": "s3", "gs": "gcs"}
# These artifacts are one file, where all others are a folder.
_VALUES = {f"title: tfx.{kind.__name__}" for kind in value_artifact.ValueArtifact.__subclasses__()}


def main() -> None:
    """Runs the step that the process's arguments describe."""
    tune_process(trains=True)
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--target", choices=["kubeflow", "vertex"], default="kubeflow")
    parser.add_argument("--executor_class_path", required=True)
    parser.add_argument("--json_serialized_invocation_args", required=True)
    parser.add_argument("--json_serialized_inputs_spec_args", required=True)
    arguments, beam_args = parser.parse_known_args()
    call, declared = kfp_pb2.ExecutorInput(), kfp_pb2.ComponentInputsSpec()
    json_format.Parse(arguments.json_serialized_invocation_args, call, ignore_unknown_fields=True)
    json_format.Parse(arguments.json_serialized_inputs_spec_args, declared)
    is_timed = call.outputs.parameters.pop(TIMING, None) is not None  # TFX would refuse it
    started = time.monotonic()
    try:
        _restore_types(call, declared)
        _apply_steps(call)
        uris = _use_local_copies(call, arguments.target)
        _make_output_folders(call)
        arguments.json_serialized_invocation_args = json_format.MessageToJson(call)
        with spelling_flags():
            kubeflow_v2_run_executor.main((arguments, beam_args))
    except ShardsmithError as error:
        sys.exit(f"Error: {error}")
    with fileio.open(call.outputs.output_file, "rb") as file:
        result = json_format.Parse(file.read(), kfp_pb2.ExecutorOutput())
    _restore_uris(result, uris)
    if is_timed:
        timing = {"seconds": round(time.monotonic() - started, 2), "ended": time.time()}
        result.parameter_values[TIMING].string_value = json.dumps(timing)
    with fileio.open(call.outputs.output_file, "wb") as file:
        file.write(json_format.MessageToJson(result).encode())


def local_path(uri: str, target: str) -> str:
    """Where the launcher downloads an input to, and uploads an output from.

    Kubeflow's gs:// is copied too, since TensorFlow's folder markers there would break a download.
    """
    scheme, _, path = uri.partition("://")
    if scheme not in _FOLDERS or (scheme, target) == ("gs", "vertex"):
        return uri
    top = os.environ.get("SHARDSMITH_LAUNCHER_ROOT", "")  # tests cannot write to /
    return f"{top}/{_FOLDERS[scheme]}/{path}"


def _restore_types(call: kfp_pb2.ExecutorInput, declared: kfp_pb2.ComponentInputsSpec) -> None:
    """Kubeflow blanks the types of inputs, and adds an output of a type that TFX cannot import."""
    call.outputs.artifacts.pop("executor-logs", None)
    for name, inputs in call.inputs.artifacts.items():
        for artifact in inputs.artifacts:
            artifact.type.CopyFrom(declared.artifacts[name].artifact_type)


def _apply_steps(call: kfp_pb2.ExecutorInput) -> None:
    """The run parameter is a plain number, and the stock Trainer reads it from a JSON text."""
    values = call.inputs.parameter_values
    if "steps" in values and "train_args" in values:
        steps = values["steps"].number_value
        if steps < 0 or not steps.is_integer():
            raise ShardsmithError("The run parameter `steps` must be a whole number, or 0.")
        train_args = json_format.Parse(values["train_args"].string_value, TrainArgs())
        train_args.num_steps = int(steps) or train_args.num_steps
        values["train_args"].string_value = json_format.MessageToJson(train_args)


def _use_local_copies(call: kfp_pb2.ExecutorInput, target: str) -> dict[str, str]:
    """TensorFlow opens neither minio:// nor s3://. Returns the original URIs by local path."""
    uris = {}
    for artifact in [*_each(call.inputs.artifacts), *_each(call.outputs.artifacts)]:
        path = local_path(artifact.uri, target)
        uris[path], artifact.uri = artifact.uri, path
    return uris


def _make_output_folders(call: kfp_pb2.ExecutorInput) -> None:
    for artifact in _each(call.outputs.artifacts):
        is_file = _VALUES.intersection(artifact.type.instance_schema.splitlines())
        if "://" not in artifact.uri and not is_file:
            os.makedirs(artifact.uri, exist_ok=True)


def _restore_uris(result: kfp_pb2.ExecutorOutput, uris: dict[str, str]) -> None:
    """Given a local path, the launcher would skip the upload and record that path."""
    for artifact in _each(result.artifacts):
        artifact.uri = uris.get(artifact.uri, artifact.uri)
        for value in artifact.metadata.fields.values():
            if value.string_value in uris:
                value.string_value = uris[value.string_value]


def _each(lists: Mapping[str, kfp_pb2.ArtifactList]) -> Iterator[kfp_pb2.RuntimeArtifact]:
    return (artifact for entry in lists.values() for artifact in entry.artifacts)


if __name__ == "__main__":
    main()
