"""Compiles with KubeflowV2DagRunner, and completes what it leaves out."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from typing import Any, Literal

import yaml
from tfx import v1 as tfx
from tfx.orchestration.kubeflow.v2 import kubeflow_v2_dag_runner as v2

from ...components import ImageExampleGen
from ...records.errors import ShardsmithError, option
from ...records.store import ownership
from .added_steps import (
    REPORT,
    Spec,
    add_fingerprint,
    add_report,
    component_of,
    container_of,
    reported_steps,
    task_of,
)
from .refusals import check_pipeline
from .resources import resources_by_step

Platform = Literal["kubeflow", "vertex"]

_COMMAND = ["python", "-m", f"{__package__}.entrypoint"]
_GPU_TYPES = {"kubeflow": "nvidia.com/gpu", "vertex": "NVIDIA_TESLA_T4"}
# Kubeflow's is its server's own rule, which allows a query such as ?region=.
_ROOTS = {
    "kubeflow": (r"(minio|s3|gs)://[^/?]+(/[^?]*)?(\?.+)?", "minio://, s3:// or gs://"),
    "vertex": (r"gs://[^/?]+(/[^?]*)?", "gs://"),
}
_VOLUME = re.compile(r"(?P<claim>[a-z0-9]([-a-z0-9]*[a-z0-9])?):(?P<path>/[^:{]+)")


def compile_pipeline(
    pipeline: tfx.dsl.Pipeline,
    output: str | os.PathLike[str],
    *,
    image: str,
    target: Platform = "kubeflow",
    cpu: Mapping[str, float | str] | None = None,
    memory: Mapping[str, str] | None = None,
    gpus: Mapping[str, int | str] | None = None,
    gpu_type: str | None = None,
    volume: str | None = None,
) -> None:
    """Writes a PipelineSpec in YAML for Kubeflow, or a PipelineJob in JSON for Vertex AI.

    Args:
        pipeline: from `create_pipeline`, or your own.
        output: the file to write.
        image: the container image of every step, with Shardsmith and your own code installed.
        cpu, memory, gpus: amounts by step name, as Kubernetes writes them; "*" is every other step.
        gpu_type: the name that the cluster has for its GPUs.
        volume: "CLAIM:/PATH" mounts a PersistentVolumeClaim where data or a backbone is read, and
            where models are pushed.

    Raises:
        ShardsmithError: for a wrong option, a pipeline that the cluster could not run, or an
            `output` that holds someone else's file.
    """
    _check_options(os.fspath(output), image, target, pipeline.pipeline_info.pipeline_root, volume)
    mount = "/gcs" if target == "vertex" else (volume or "").partition(":")[2]
    check_pipeline(pipeline, target, mount)
    ownership.adopt(output, _COMMAND[-1].encode())
    ownership.check([output], chosen_by="output")
    defaults = {
        value.name: value.default
        for step in pipeline.components
        for value in step.exec_properties.values()
        if isinstance(value, tfx.dsl.experimental.RuntimeParameter) and value.default is not None
    }
    config = v2.KubeflowV2DagRunnerConfig(
        default_image=image,
        default_commands=[*_COMMAND, f"--target={target}"],
        use_pipeline_spec_2_1=True,
    )
    job = v2.KubeflowV2DagRunner(config).run(pipeline, defaults, write_out=False)
    spec = job["pipelineSpec"]
    for name, default in defaults.items():  # which TFX drops
        spec["root"]["inputDefinitions"]["parameters"][name] |= {
            "defaultValue": default,
            "isOptional": True,
        }
    if pipeline.pipeline_info.pipeline_root:
        spec["defaultPipelineRoot"] = pipeline.pipeline_info.pipeline_root
    steps = [step.id for step in pipeline.components if step.id in spec["root"]["dag"]["tasks"]]
    if reported := reported_steps(pipeline):
        add_report(spec, reported, image, target)
        steps.append(REPORT)
    resources = resources_by_step(
        steps, cpu or {}, memory or {}, gpus or {}, gpu_type or _GPU_TYPES[target]
    )
    for step, amounts in resources.items():
        if container := container_of(spec, step):
            container.setdefault("resources", {}).update(amounts)
    opening_files = _account_for_files(spec, pipeline, mount if volume else None)
    _name_as_kubeflow_does(spec)

    if target == "vertex":
        text = json.dumps(job, indent=2, sort_keys=True) + "\n"
    else:
        labels = [component_of(spec, step)["executorLabel"] for step in opening_files]
        text = yaml.safe_dump_all([spec, _mounts(volume, labels)] if volume else [spec])
    ownership.write({output: text.encode()})


def _account_for_files(spec: Spec, pipeline: tfx.dsl.Pipeline, mount: str | None) -> list[str]:
    """Neither cache sees files, so a step that opens some gets their fingerprint, or always runs.

    Returns the names of those steps.
    """
    names = []
    for step in pipeline.components:
        is_trainer = isinstance(step, tfx.components.Trainer)
        opens_volume = is_trainer and mount and f'"{mount}/' in str(step.exec_properties)
        if step.inputs and not (_opens_serving_dir(step) or opens_volume):
            continue
        names.append(step.id)
        if isinstance(step, ImageExampleGen) and pipeline.enable_cache:
            has_report = step.id in reported_steps(pipeline)
            names.append(add_fingerprint(spec, step.id, has_report=has_report))
        else:
            task_of(spec, step.id)["cachingOptions"] = {"enableCache": False}
    return names


def _name_as_kubeflow_does(spec: Spec) -> None:
    for step, task in spec["root"]["dag"]["tasks"].items():
        # From 2.3 on, steps whose containers are equal all get the first one's outputs.
        if container := container_of(spec, step):
            container.setdefault("env", []).append({"name": "SHARDSMITH_STEP", "value": step})
        # Kubeflow's SDK cuts off this prefix without looking.
        task["componentRef"]["name"] = f"comp-{task['componentRef']['name']}"
    spec["components"] = {f"comp-{name}": value for name, value in spec["components"].items()}


def _check_options(output: str, image: str, target: str, root: str, volume: str | None) -> None:
    if target not in _GPU_TYPES:
        raise ShardsmithError(f"The target is {target!r}; use kubeflow or vertex.")
    if not re.fullmatch(r"\w[\w./:@-]*", image):
        raise ShardsmithError(
            f"{option('image', image)} is no image name; give it as REGISTRY/NAME:TAG."
        )
    if volume and not _VOLUME.fullmatch(volume):
        raise ShardsmithError(
            f"{option('volume', volume)} must be CLAIM:/PATH, such as datasets:/data."
        )
    if target == "kubeflow" and not output.endswith((".yaml", ".yml")):
        raise ShardsmithError(
            f"Kubeflow would not accept {output}: end {option('output')} in .yaml, or pass "
            f"{option('target', 'vertex')}."
        )
    if target == "vertex" and volume:
        raise ShardsmithError(
            f"Vertex AI mounts no volumes; drop {option('volume')} and keep data on gs://."
        )
    if target == "vertex" and not root:
        raise ShardsmithError(
            f"Vertex AI needs a place for artifacts: give {option('pipeline_root', 'gs://...')}"
        )
    pattern, schemes = _ROOTS[target]
    if root and not re.fullmatch(pattern, root):
        raise ShardsmithError(
            f"The server would refuse {option('pipeline_root', root)}. Give a bucket and a folder "
            f"in it, starting with {schemes}."
        )


def _opens_serving_dir(step: Any) -> bool:
    return isinstance(step, tfx.components.Pusher) or bool(step.exec_properties.get("serving_dir"))


def _mounts(volume: str, executor_labels: list[str]) -> Spec:
    """The PlatformSpec, which follows the PipelineSpec as a second document."""
    claim, _, path = volume.partition(":")
    # Every server reads `constant`. Those before 2.5 fail on its successor, `pvcNameParameter`.
    executors = {
        label: {"pvcMount": [{"constant": claim, "mountPath": path}]} for label in executor_labels
    }
    return {"platforms": {"kubernetes": {"deploymentSpec": {"executors": executors}}}}
