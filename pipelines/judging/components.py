"""The steps that apply the gates: GateCheck before training, and Judge before Pusher."""

# ruff: noqa: RUF012  (TFX declares a component's spec in class-level dicts)

from typing import Any

from tfx import types
from tfx.dsl.components.base import (
    base_beam_component,
    base_component,
    base_driver,
    base_executor,
    executor_spec,
)
from tfx.orchestration.portable import base_driver as portable_driver
from tfx.proto.orchestration import driver_output_pb2
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter
from tfx.utils import path_utils

from ...components.executor import Artifacts, BeamExecutor, VersionedSpec, read_schema
from ...components.serving.skew import read_skew_report
from ...components.transform.preprocessing import Preprocessing
from ...components.transform.recipe import Recipe
from ..evaluation import read_evaluation
from ..preflight import check_task
from ..versions import find_baseline, fingerprint
from .data_warnings import StoredPixels
from .gates import Gates
from .verdict import judge


def _as_json(gates: Gates) -> str:
    return gates.model_dump_json(include=set(Gates.model_fields))


class GateCheckSpec(VersionedSpec):
    PARAMETERS = {
        "gates": ExecutionParameter(type=str),
        "trainer": ExecutionParameter(type=str, optional=True),
    }
    INPUTS = {"schema": ChannelParameter(type=standard_artifacts.Schema)}
    OUTPUTS: dict[str, ChannelParameter] = {}


class GateCheckExecutor(base_executor.BaseExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        task = Preprocessing.of_schema(Recipe(), read_schema(input_dict["schema"][0])).task
        gates = Gates.model_validate_json(exec_properties["gates"])
        check_task(task, gates, own_trainer=bool(exec_properties.get("trainer")))


class GateCheck(base_component.BaseComponent):
    """Fails if a gate cannot be applied to the task of `schema`, which compiling cannot see.

    `trainer` is the dotted path of the user's own `run_fn`, if there is one.
    """

    SPEC_CLASS = GateCheckSpec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(GateCheckExecutor)

    def __init__(self, schema: types.BaseChannel, gates: Gates, trainer: str | None) -> None:
        super().__init__(spec=GateCheckSpec(schema=schema, gates=_as_json(gates), trainer=trainer))


class JudgeSpec(VersionedSpec):
    PARAMETERS = {
        "gates": ExecutionParameter(type=str),
        "serving_dir": ExecutionParameter(type=str, optional=True),
    }
    INPUTS = {
        "model": ChannelParameter(type=standard_artifacts.Model),
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "pixels": ChannelParameter(type=standard_artifacts.Examples, optional=True),
        "transform_graph": ChannelParameter(type=standard_artifacts.TransformGraph),
        "infra_blessing": ChannelParameter(type=standard_artifacts.InfraBlessing),
        "evaluation": ChannelParameter(type=standard_artifacts.ModelEvaluation, optional=True),
    }
    OUTPUTS = {"blessing": ChannelParameter(type=standard_artifacts.ModelBlessing)}


def _model_and_baseline(inputs: Artifacts, properties: dict[str, Any]) -> tuple[str, str | None]:
    model_dir = path_utils.serving_model_path(inputs["model"][0].uri)
    serving_dir = properties.get("serving_dir")
    return model_dir, find_baseline(serving_dir, model_dir) if serving_dir else None


class JudgeDriver(base_driver.BaseDriver, portable_driver.BaseDriver):
    """Puts the baseline into LocalDagRunner's cache key."""

    def run(self, execution_info: Any) -> driver_output_pb2.DriverOutput:
        _, baseline = _model_and_baseline(execution_info.input_dict, execution_info.exec_properties)
        output = driver_output_pb2.DriverOutput()
        mark = baseline and (baseline, fingerprint(baseline))
        output.exec_properties["baseline"].string_value = repr(mark)
        return output


class JudgeExecutor(BeamExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        uris = {key: artifacts[0].uri for key, artifacts in input_dict.items() if artifacts}
        (blessing,) = output_dict["blessing"]
        model_dir, baseline_dir = _model_and_baseline(input_dict, exec_properties)
        evaluation = read_evaluation(uris["evaluation"]) if "evaluation" in uris else None
        preprocessing = Preprocessing.load(uris["transform_graph"])
        verdict = judge(
            model_dir,
            uris["examples"],
            evaluation and evaluation.named(preprocessing.classes),
            Gates.model_validate_json(exec_properties["gates"]),
            pixels=StoredPixels(uris["pixels"], preprocessing.as_pixels)
            if "pixels" in uris
            else None,
            baseline_dir=baseline_dir,
            problems=read_skew_report(uris["infra_blessing"])["problems"],
            runner=self.runner,
            scratch=blessing.uri,
        )
        verdict.save(blessing.uri)
        blessing.set_int_custom_property("blessed", int(not verdict.reasons))


class Judge(base_beam_component.BaseBeamComponent):
    """Output: `blessing`, for Pusher's `model_blessing`. Its folder holds `verdict.json`.

    Args:
        gates: What the model must reach.
        serving_dir: Where models are pushed. Its newest other version is the baseline.
        **inputs: The `model`, the raw `examples`, their `transform_graph`, SkewValidator's
            `infra_blessing`, and the `evaluation` of an Evaluator with `eval_config`. With
            `pixels`, the transformed examples, leaks include copies that have other bytes.
    """

    SPEC_CLASS = JudgeSpec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(JudgeExecutor)
    DRIVER_CLASS = JudgeDriver

    def __init__(self, gates: Gates, serving_dir: str | None, **inputs: types.BaseChannel) -> None:
        blessing = types.Channel(type=standard_artifacts.ModelBlessing)
        spec = JudgeSpec(
            gates=_as_json(gates), serving_dir=serving_dir, blessing=blessing, **inputs
        )
        super().__init__(spec=spec)
