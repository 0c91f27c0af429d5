"""The step that refuses, before training, a gate that the data's task does not have."""

# ruff: noqa: RUF012  (TFX declares a component's spec in class-level dicts)

from typing import Any

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from ..components.executor import Artifacts, VersionedSpec, read_schema
from ..components.judging.gates import Gates
from ..components.transform.preprocessing import Preprocessing
from ..components.transform.recipe import Recipe
from .preflight import check_task


class Spec(VersionedSpec):
    PARAMETERS = {
        "gates": ExecutionParameter(type=str),
        "trainer": ExecutionParameter(type=str, optional=True),
    }
    INPUTS = {"schema": ChannelParameter(type=standard_artifacts.Schema)}
    OUTPUTS: dict[str, ChannelParameter] = {}


class Executor(base_executor.BaseExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        known = Preprocessing.of_schema(Recipe(), read_schema(input_dict["schema"][0]))
        gates = Gates.model_validate_json(exec_properties["gates"])
        check_task(
            known.task, gates, known.classes, own_trainer=bool(exec_properties.get("trainer"))
        )


class GateCheck(base_component.BaseComponent):
    """Fails if the task of `schema` lacks a metric of `floors`, which compiling cannot see.

    `trainer` is the dotted path of the user's own `run_fn`, if there is one.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(
        self, schema: types.BaseChannel, floors: dict[str, float], trainer: str | None
    ) -> None:
        gates = Gates(min=floors).model_dump_json()
        super().__init__(spec=Spec(schema=schema, gates=gates, trainer=trainer))
