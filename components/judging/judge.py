"""The component that scores a model, and lets it through only if it is fit to serve."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import pydantic
from tfx import types
from tfx.dsl.components.base import base_beam_component, base_driver, executor_spec
from tfx.orchestration.portable import base_driver as portable_driver
from tfx.proto.orchestration import driver_output_pb2
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from ...records.errors import ShardsmithError
from ...records.reading.discovery import list_shards
from ...records.store import storage
from ...records.store.memo import memo_in
from ..executor import Artifacts, BeamExecutor, ExamplesWindow, VersionedSpec, memo_folder, release
from ..inference.examples import examples_in, upright_images
from ..inference.model import Model
from ..portable.exporting import SAMPLES, Exporter
from ..portable.formats import SUFFIXES, Format
from ..serving.provenance import Provenance, without_secrets
from ..serving.served_model import on_this_disk
from ..serving.skew import read_skew_report
from ..serving.versions import find_baseline, fingerprint, newest_model, versions, withdrawn
from .gates import Gates
from .verdict import Verdict, judge


class Spec(VersionedSpec):
    PARAMETERS = {
        "gates": ExecutionParameter(type=str),
        "memo": ExecutionParameter(type=str, optional=True),
        "export": ExecutionParameter(type=str, optional=True),
        "made_by": ExecutionParameter(type=str),
        "serving_dir": ExecutionParameter(type=str, optional=True),
    }
    INPUTS = {
        "model": ChannelParameter(type=standard_artifacts.Model),
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "infra_blessing": ChannelParameter(type=standard_artifacts.InfraBlessing, optional=True),
        "baseline_model": ChannelParameter(type=standard_artifacts.Model, optional=True),
    }
    OUTPUTS = {"blessing": ChannelParameter(type=standard_artifacts.ModelBlessing)}


def _saved_model(model: types.Artifact) -> str:
    return newest_model(model.uri) or model.uri


def _baseline(inputs: Artifacts, properties: dict[str, Any]) -> str | None:
    if serving_dir := properties.get("serving_dir"):
        return find_baseline(serving_dir, _saved_model(inputs["model"][0]))
    return next(map(_saved_model, inputs.get("baseline_model") or ()), None)


def _withdrawn(properties: dict[str, Any]) -> list[str]:
    return sorted(withdrawn(folder)) if (folder := properties.get("serving_dir")) else []


def _origin(examples: ExamplesWindow, properties: dict[str, Any]) -> Provenance:
    options, code = json.loads(properties["made_by"])
    if steps := properties.get("steps"):  # a run parameter of a compiled pipeline
        options["steps"] = int(steps)
    gates = Gates.model_validate_json(properties["gates"])
    return Provenance(
        release=next(iter(release().values())),
        data=without_secrets(examples.source),
        spans=examples.spans,
        options=options | gates.model_dump(mode="json", exclude_defaults=True),
        inputs=json.dumps([options, code], sort_keys=True),
    )


def _export(model_dir: str, formats: list[Format], examples: list[str], folder: str) -> None:
    """Writes the proven files where a version has them, for Pusher to take along."""
    scored = (each for shard in list_shards(examples, "eval") for each in examples_in(shard))
    samples = upright_images(scored, Model.find(model_dir).rendering, SAMPLES)
    with on_this_disk(model_dir) as local:
        exporter = Exporter(local, samples)
        for name in formats:
            file = storage.join(folder, f"assets.extra/model{SUFFIXES[name]}")
            storage.write_bytes(file, exporter.proven(name))


class Driver(base_driver.BaseDriver, portable_driver.BaseDriver):
    """Puts the served model into the cache key."""

    def run(self, execution_info: Any) -> driver_output_pb2.DriverOutput:
        """LocalDagRunner's hook."""
        baseline = _baseline(execution_info.input_dict, execution_info.exec_properties)
        output = driver_output_pb2.DriverOutput()
        mark = baseline and (baseline, fingerprint(baseline))
        output.exec_properties["baseline"].string_value = repr(
            [mark, _withdrawn(execution_info.exec_properties)]
        )
        return output

    def resolve_exec_properties(
        self, exec_properties: dict[str, Any], pipeline_info: Any, component_info: Any
    ) -> dict[str, Any]:
        """InteractiveContext's hook, which does not see the candidate."""
        serving_dir = exec_properties.get("serving_dir")
        return {**exec_properties, "baseline": repr(serving_dir and versions(serving_dir))}


class Executor(BeamExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        examples = ExamplesWindow(input_dict["examples"])
        (model,), (blessing,) = input_dict["model"], output_dict["blessing"]
        skews = [read_skew_report(each.uri) for each in input_dict.get("infra_blessing") or ()]
        verdict = Verdict(reasons=[problem for skew in skews for problem in skew["problems"]])
        if not verdict.reasons:  # a model that cannot be served may not even load
            with memo_in(exec_properties.get("memo")) as memo:
                verdict = judge(
                    _saved_model(model),
                    examples.uris,
                    Gates.model_validate_json(exec_properties["gates"]),
                    baseline_dir=_baseline(input_dict, exec_properties),
                    origin=_origin(examples, exec_properties),
                    withdrawn=_withdrawn(exec_properties),
                    runner=self.runner,
                    scratch=blessing.uri,
                    memo=memo.shared_by(4),  # the audit, eval, the baseline and test
                )
        if not verdict.reasons and (formats := exec_properties.get("export")):
            try:
                _export(_saved_model(model), formats.split(), examples.uris, blessing.uri)
            except ShardsmithError as error:
                verdict.reasons.append(f"The model cannot be exported. {error}")
        verdict.save(blessing.uri)
        # As stock Evaluator sets them, for Pusher and LatestBlessedModelStrategy.
        blessing.set_int_custom_property("blessed", int(not verdict.reasons))
        blessing.set_string_custom_property("current_model", model.uri)
        blessing.set_int_custom_property("current_model_id", model.id)


class Judge(base_beam_component.BaseBeamComponent):
    """Output: `blessing`, for Pusher's `model_blessing`. Its folder holds `verdict.json`.

    It scores the model on `eval` and `test`, without the images that are also in `train`. It
    refuses one that misses a gate, only guesses, or is worse than the model that it would replace.

    Args:
        model: a SavedModel from `export_model`.
        examples: the raw examples, with the splits `train` and `eval`. Several count as one.
        infra_blessing: from SkewValidator. A model that it refuses is not run.
        serving_dir: where models are pushed. Its newest other version is the baseline.
        baseline_model: in place of that, a model such as LatestBlessedModelStrategy resolves.
        memo: a local folder that keeps each model's answers, for later runs to reuse.
        export: any of "onnx" and "litert". The model is blessed only if it can be proven in these
            formats, and the files are left in the blessing's `assets.extra/`.
        options: JSON values that say how the model was made, for its provenance.
        code: digests of whatever else it depends on. A rollback holds until these, the options or
            the examples change.
        **gates: `min`, `max_drop`, `allow` and `strict`, as for `shardsmith run`.

    Raises:
        ValueError: for an unknown or impossible gate, or for two baselines.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    DRIVER_CLASS = Driver

    def __init__(
        self,
        model: types.BaseChannel,
        examples: types.BaseChannel,
        infra_blessing: types.BaseChannel | None = None,
        *,
        serving_dir: str | os.PathLike[str] | None = None,
        baseline_model: types.BaseChannel | None = None,
        memo: str | os.PathLike[str] | None = None,
        export: Sequence[Format] = (),
        options: Mapping[str, Any] | None = None,
        code: Sequence[str] = (),
        **gates: Any,
    ) -> None:
        if serving_dir and baseline_model:
            raise ShardsmithError("Judge has one baseline: give serving_dir or baseline_model.")
        checked = Gates(**gates)
        checked.require_known_metrics()
        spec = Spec(
            model=model,
            examples=examples,
            infra_blessing=infra_blessing,
            baseline_model=baseline_model,
            serving_dir=os.fspath(serving_dir) if serving_dir else None,
            memo=memo_folder(memo),
            export=" ".join(pydantic.TypeAdapter(list[Format]).validate_python(export)) or None,
            made_by=json.dumps([without_secrets(dict(options or {})), list(code)], sort_keys=True),
            gates=checked.model_dump_json(),
            blessing=types.Channel(type=standard_artifacts.ModelBlessing),
        )
        super().__init__(spec=spec)
