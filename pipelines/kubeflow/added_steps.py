"""Steps for what a local run does around the pipeline: look at the files, and write the report."""

from __future__ import annotations

import copy
from typing import Any

from tfx import v1 as tfx

from ...records.errors import ShardsmithError
from ..pusher import Pusher
from ..summary import SUMMARISED
from .entrypoint import TIMING

Spec = dict[str, Any]

REPORT = "Report"
# Kubeflow's interface draws only its own types, which TFX's compiler cannot write.
_REPORT_TYPES = {"report": "system.HTML", "summary": "system.Metrics"}
_ALWAYS = {"ExampleValidator", "ImageTransform", "Trainer", "SkewValidator", "Judge", "Pusher"}
_SOMETIMES = {"ImageExampleGen", "DatasetExampleGen", "GateCheck", "ImageStatistics"}


def task_of(spec: Spec, step: str) -> Spec:
    """Where a step's inputs come from, and whether it is cached."""
    return spec["root"]["dag"]["tasks"][step]


def component_of(spec: Spec, step: str) -> Spec:
    """The declaration of a step's inputs and outputs."""
    return spec["components"][task_of(spec, step)["componentRef"]["name"]]


def container_of(spec: Spec, step: str) -> Spec | None:
    """What a step runs. An Importer has none."""
    executors = spec["deploymentSpec"]["executors"]
    return executors[component_of(spec, step)["executorLabel"]].get("container")


def reported_steps(pipeline: tfx.dsl.Pipeline) -> list[str]:
    """The ready-made pipeline's steps, or no steps if this is another pipeline."""
    steps = [step.id for step in pipeline.components if step.id in _ALWAYS | _SOMETIMES]
    is_ready_made = any(isinstance(step, Pusher) for step in pipeline.components)
    return steps if is_ready_made and _ALWAYS.issubset(steps) else []


def add_report(spec: Spec, steps: list[str], image: str, target: str) -> None:
    """Adds a last step, which takes the outputs and the times of `steps`."""
    container = {
        "image": image,
        "command": ["python", "-m", f"{__package__}.report"],
        "args": [f"--target={target}", "--call", "{{$}}", *steps],
    }
    task, component = _add_step(spec, REPORT, container)
    component["outputDefinitions"]["artifacts"] = {
        key: {"artifactType": {"schemaTitle": title, "schemaVersion": "0.0.1"}}
        for key, title in _REPORT_TYPES.items()
    }
    task["inputs"]["artifacts"], component["inputDefinitions"]["artifacts"] = given, types = {}, {}
    for step in steps:
        _pass_parameter(spec, step, TIMING, REPORT, f"{step}-{TIMING}")
        for key, output in (
            component_of(spec, step)["outputDefinitions"].get("artifacts", {}).items()
        ):
            if key in SUMMARISED:
                origin = {"producerTask": step, "outputArtifactKey": key}
                given[f"{step}-{key}"] = {"taskOutputArtifact": origin}
                types[f"{step}-{key}"] = {"artifactType": dict(output["artifactType"])}


def add_fingerprint(spec: Spec, source: str, *, has_report: bool) -> str:
    """Puts a step that always runs before an ImageExampleGen, and its result into the cache key.

    It lists the same files, so it has the same limits. Returns its name.
    """
    step = f"{source}-Fingerprint"
    inputs, outputs = ("input_base", "options"), ("fingerprint", "started")
    original = container_of(spec, source) or {}
    container = {
        "image": original["image"],
        "command": ["python", "-m", f"{__package__}.fingerprint"],
        "args": [
            f"--root={spec.get('defaultPipelineRoot', '')}",
            *(f"--{key}={{{{$.inputs.parameters['{key}']}}}}" for key in inputs),
            *(f"--{key}={{{{$.outputs.parameters['{key}'].output_file}}}}" for key in outputs),
        ],
    }
    if limits := {k: v for k, v in original.get("resources", {}).items() if k != "accelerator"}:
        container["resources"] = limits
    task, component = _add_step(spec, step, container)
    task["dependentTasks"] = list(task_of(spec, source).get("dependentTasks", []))
    component["outputDefinitions"]["parameters"] = {key: _text() for key in outputs}
    for key in inputs:
        given = task_of(spec, source)["inputs"]["parameters"][key]
        task["inputs"].setdefault("parameters", {})[key] = copy.deepcopy(given)
        component["inputDefinitions"].setdefault("parameters", {})[key] = _text()
    _pass_parameter(spec, step, "fingerprint", source, "input_fingerprint")
    if has_report:
        _pass_parameter(spec, step, "started", REPORT, "started")
    return step


def _add_step(spec: Spec, step: str, container: Spec) -> tuple[Spec, Spec]:
    """Returns the task and the component of a new step, which is never cached."""
    tasks = spec["root"]["dag"]["tasks"]
    if step in tasks:
        raise ShardsmithError(f"Compiling adds a step called {step}. Rename yours with .with_id().")
    label = f"{step}_executor"
    spec["deploymentSpec"]["executors"][label] = {"container": container}
    spec["components"][step] = {
        "executorLabel": label,
        "inputDefinitions": {},
        "outputDefinitions": {},
    }
    tasks[step] = {
        "taskInfo": {"name": step},
        "componentRef": {"name": step},
        "cachingOptions": {"enableCache": False},
        "inputs": {},
    }
    return tasks[step], spec["components"][step]


def _pass_parameter(spec: Spec, producer: str, output: str, consumer: str, name: str) -> None:
    for step, side, key in [
        (producer, "outputDefinitions", output),
        (consumer, "inputDefinitions", name),
    ]:
        component_of(spec, step).setdefault(side, {}).setdefault("parameters", {})[key] = _text()
    task = task_of(spec, consumer)
    origin = {"producerTask": producer, "outputParameterKey": output}
    task["inputs"].setdefault("parameters", {})[name] = {"taskOutputParameter": origin}
    task["dependentTasks"] = sorted({*task.get("dependentTasks", []), producer})


def _text() -> Spec:  # a new one each time, or YAML would write aliases
    return {"parameterType": "STRING"}
