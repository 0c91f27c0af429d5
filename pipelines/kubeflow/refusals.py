"""What TFX would compile, but the cluster could not run."""

from __future__ import annotations

import json
import posixpath
import re
from pathlib import PurePosixPath
from typing import Any

from tfx import v1 as tfx
from tfx.dsl.placeholder import placeholder

from ...records.errors import ShardsmithError, option
from ...records.jobs.cluster import split_beam_args
from ...records.store import storage
from ..beam_options import parse_beam_args

# A dotted path, alone or within JSON.
_IN_MAIN = re.compile(r'(?:^|")(__main__[.:][\w.]+)')
_REMOTE_RUNNER = re.compile("dataflow|flink|spark|portable", re.IGNORECASE)


def check_pipeline(pipeline: tfx.dsl.Pipeline, target: str, mount: str) -> None:
    """Raises ShardsmithError, naming the step, if `target` could not run `pipeline`.

    `mount` is the folder of a container that outlasts it, or "" if there is none.
    """
    for step in pipeline.components:
        beam_args = getattr(getattr(step, "executor_spec", None), "beam_pipeline_args", [])
        values = [getattr(value, "default", value) for value in step.exec_properties.values()]
        texts = [value for value in [*values, *beam_args] if isinstance(value, str)]
        _check_code(step, texts)
        _check_serving_dir(step, target, mount)
        for text in texts:
            if "{{" in text:
                raise ShardsmithError(
                    f"{step.id}: the cluster would take the {{{{ in {text!r} for a placeholder of "
                    "its own. Use a value without it."
                )
        if split_beam_args(arg for arg in beam_args if isinstance(arg, str))[0]:
            raise ShardsmithError(
                "A compiled step's artifacts are out of reach of a Dask cluster's workers. Run "
                f"`shardsmith convert` on Dask, and give its records as {option('data')}."
            )
        beam_options = parse_beam_args(beam_args)
        if target == "kubeflow":
            _check_for_kubeflow(step)
            _check_workers(beam_options)


def _check_code(step: Any, texts: list[str]) -> None:
    executor = getattr(getattr(step, "executor_spec", None), "executor_class", None)
    paths = [f"{executor.__module__}.{executor.__qualname__}"] if executor else []
    for text in [*texts, *paths]:
        if found := _IN_MAIN.search(text):
            raise ShardsmithError(
                f"{step.id} uses {found[1]}, which a container cannot import. Move it from the "
                "script or notebook into a module, and add that module to the image."
            )
    if step.exec_properties.get("module_file"):
        raise ShardsmithError(
            f"{step.id} has a module_file, which TFX would upload while compiling. Add the module "
            "to the image, and name its function by a dotted path."
        )


def _check_serving_dir(step: Any, target: str, mount: str) -> None:
    folder, push = (step.exec_properties.get(key) for key in ("serving_dir", "push_destination"))
    if isinstance(push, str):
        folder = json.loads(push).get("filesystem", {}).get("base_directory")
    if not folder or not isinstance(folder, str) or not storage.is_local(folder):
        return
    path = PurePosixPath(posixpath.normpath(folder.removeprefix("file://")))
    if not (mount and path.is_relative_to(mount)):
        volume = f", or a folder under {option('volume', 'CLAIM:/PATH')}" * (target == "kubeflow")
        raise ShardsmithError(
            f"{option('serving_dir', folder)} lies inside the container, where a pushed model is "
            f"lost with the pod. Give a bucket{volume}."
        )


def _check_for_kubeflow(step: Any) -> None:
    if isinstance(step, tfx.dsl.Resolver):
        raise ShardsmithError(f"{step.id} is a Resolver, and Kubeflow runs none. Use an Importer.")
    if not re.fullmatch("[A-Za-z0-9][-A-Za-z0-9]*", step.id):
        raise ShardsmithError(
            f"Kubeflow allows only letters, digits and - in the name of a step. Rename {step.id} "
            "with .with_id()."
        )
    for name, value in step.exec_properties.items():
        if isinstance(value, placeholder.Placeholder):
            raise ShardsmithError(
                f"{step.id} takes {name} from another step's output, which TFX compiles wrongly "
                "for Kubeflow. Pass it as an input artifact."
            )


def _check_workers(beam_options: dict[str, Any]) -> None:
    runner = beam_options["runner"] or ""
    if _REMOTE_RUNNER.search(runner) and beam_options["environment_type"] != "LOOPBACK":
        raise ShardsmithError(
            f"On Kubeflow a step's artifacts are on its own disk, out of reach of {runner}'s "
            "workers. Run `shardsmith convert` on that runner and give its records as "
            f"{option('data')}, or pass {option('target', 'vertex')}."
        )
