"""The component that lets a model through only if it can be served as it was trained."""

from __future__ import annotations

from typing import Any

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter
from tfx.utils import path_utils

from ...records.errors import ShardsmithError
from ...records.store import storage
from ..executor import Artifacts, ExamplesWindow, VersionedSpec
from .skew import measure_skew, write_skew_report


class Spec(VersionedSpec):
    PARAMETERS = {
        "sample_size": ExecutionParameter(type=int),
        "tolerance": ExecutionParameter(type=float),
    }
    INPUTS = {
        "model": ChannelParameter(type=standard_artifacts.Model),
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "transform_graph": ChannelParameter(type=standard_artifacts.TransformGraph),
        "transformed_examples": ChannelParameter(type=standard_artifacts.Examples, optional=True),
    }
    OUTPUTS = {"blessing": ChannelParameter(type=standard_artifacts.InfraBlessing)}


class Executor(base_executor.BaseExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        examples, (blessing,) = ExamplesWindow(input_dict["examples"]), output_dict["blessing"]
        trained_on = ExamplesWindow(
            input_dict.get("transformed_examples") or input_dict["examples"]
        )
        (model,) = input_dict["model"]
        is_bare = storage.exists(storage.join(model.uri, "saved_model.pb"))  # from an Importer
        report = measure_skew(
            model.uri if is_bare else path_utils.serving_model_path(model.uri),
            examples.uris,
            trained_on.uris,
            input_dict["transform_graph"][0].uri,
            examples.splits,
            int(exec_properties["sample_size"]),  # Kubeflow passes every number as a float
            exec_properties["tolerance"],
        )
        write_skew_report(report, blessing.uri)
        blessing.set_int_custom_property("blessed", int(report["passed"]))


class SkewValidator(base_component.BaseComponent):
    """Output: `blessing`, for Pusher's `infra_blessing`. Its folder holds `skew.json`.

    It refuses a model whose images or columns differ from training's, whose weights or answers
    are not finite, or which TF Serving could not run. The report gives each reason.

    Args:
        model: any SavedModel with `preprocess`, `serving_default` and `serve_examples`.
        examples: the raw examples, whose original bytes are sent to the model.
        transform_graph: from ImageTransform.
        transformed_examples: what the Trainer read. Leave it out with `store="none"`.
        sample_size: how many examples of each split to send.
        tolerance: the largest difference allowed. Float columns may also differ by their rounding.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(
        self,
        model: types.BaseChannel,
        examples: types.BaseChannel,
        transform_graph: types.BaseChannel,
        transformed_examples: types.BaseChannel | None = None,
        *,
        sample_size: int = 32,
        tolerance: float = 0.0,
    ) -> None:
        if sample_size < 1 or not tolerance >= 0:
            raise ShardsmithError("sample_size must be at least 1, and tolerance at least 0.")
        spec = Spec(
            model=model,
            examples=examples,
            transform_graph=transform_graph,
            transformed_examples=transformed_examples,
            sample_size=sample_size,
            tolerance=float(tolerance),
            blessing=types.Channel(type=standard_artifacts.InfraBlessing),
        )
        super().__init__(spec=spec)
