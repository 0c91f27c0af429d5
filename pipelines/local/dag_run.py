"""Drives LocalDagRunner, and reads from ML Metadata what each step did."""

from __future__ import annotations

import copy
import datetime
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import ml_metadata as mlmd
from ml_metadata.proto import metadata_store_pb2
from tfx import v1 as tfx
from tfx.dsl.compiler import compiler, constants
from tfx.orchestration.portable import runtime_parameter_utils
from tfx.proto.orchestration import pipeline_pb2
from tfx.utils import path_utils

from ...components.serving.versions import served_as
from ...components.transform.preprocessing import Preprocessing
from ...records.converting.window import forget_listing
from ...records.errors import ShardsmithError, option
from ...records.features.schema import to_schema
from ...records.store import ownership, storage
from ...records.store.manifest import SPAN_STORE, Manifest
from ..beam_options import parse_beam_args
from ..choices import choices_in
from ..pipeline import create_pipeline, recipe_of
from ..preflight import check_task
from ..settings import MEMO, Settings
from .folder import ARTIFACTS, METADATA, SERVING
from .leftovers import clear_leftovers


@dataclass(frozen=True)
class Step:
    """What one step of a run did."""

    seconds: float
    cached: bool
    outputs: dict[str, metadata_store_pb2.Artifact]

    @property
    def blessed(self) -> bool:
        """Whether this validating step lets the model through."""
        return bool(self.outputs["blessing"].custom_properties["blessed"].int_value)


def run_steps(
    settings: Settings, folder: Path, say: Callable[[str], None], on_start: Callable[[str], None]
) -> dict[str, Step]:
    """Runs the pipeline in `folder`, which the caller must hold. Returns the steps by name."""
    parse_beam_args(settings.beam_args)
    root, serving_dir = folder / ARTIFACTS, str(folder / SERVING)
    pipeline = create_pipeline(
        settings,
        pipeline_root=str(root),
        serving_dir=serving_dir,
        metadata_path=str(folder / METADATA),
    )
    ownership.claim_folder(root, chosen_by="output")
    runner = _StepRunner(pipeline)
    steps: dict[str, Step] = {}

    def run(name: str, *, use_cache: bool = True) -> Step:
        on_start(name)
        step = steps[name] = runner.run(name, use_cache and settings.cache)
        say(f"  {name:<18}" + ("  cached" if step.cached else f"{step.seconds:6.1f} s"))
        return step

    source, *later = runner.nodes
    if not settings.cache:
        storage.remove_tree(root / source / SPAN_STORE)
        storage.remove_tree(root / MEMO)
    clear_leftovers(runner.store, root, resumed_step=source)
    manifest = Manifest.load(run(source).outputs["examples"].uri)
    forget_listing()
    clear_leftovers(runner.store, root)
    for line in manifest.notes.get("conclusions", []):
        say(f"    {line}")
    _check_examples(settings, manifest)
    for name in later:
        run(name, use_cache=not (name == "Pusher" and _awaits_push(steps, serving_dir)))
        uris = {key: artifact.uri for key, artifact in steps[name].outputs.items()}
        for line in choices_in(uris):
            say(f"    {line}")
    return steps


class _StepRunner:
    """LocalDagRunner has no hooks between steps, so it is given one step of the run at a time."""

    def __init__(self, pipeline: tfx.dsl.Pipeline) -> None:
        self._definition = compiler.Compiler().compile(pipeline)
        self._run_id = datetime.datetime.now().isoformat()
        runtime_parameter_utils.substitute_runtime_parameter(
            self._definition, {constants.PIPELINE_RUN_ID_PARAMETER_NAME: self._run_id}
        )
        self.store = mlmd.MetadataStore(pipeline.metadata_connection_config)
        self.nodes = {node.pipeline_node.node_info.id: node for node in self._definition.nodes}

    def run(self, name: str, use_cache: bool) -> Step:
        single: pipeline_pb2.Pipeline = copy.deepcopy(self._definition)
        del single.nodes[:]
        single.nodes.append(self.nodes[name])
        single.nodes[0].pipeline_node.execution_options.caching_options.enable_cache = use_cache
        started = time.monotonic()
        tfx.orchestration.LocalDagRunner().run_with_ir(single)
        seconds = time.monotonic() - started
        own_run = self.store.get_context_by_type_and_name("pipeline_run", self._run_id)
        execution = max(self.store.get_executions_by_context(own_run.id), key=lambda e: e.id)
        outputs = {
            event.path.steps[0].key: self.store.get_artifacts_by_id([event.artifact_id])[0]
            for event in self.store.get_events_by_execution_ids([execution.id])
            if event.type == event.OUTPUT
        }
        return Step(seconds, execution.last_known_state == execution.CACHED, outputs)


def _check_examples(settings: Settings, manifest: Manifest) -> None:
    """Refuses the examples that a later step would."""
    for split in ("train", "eval"):
        if split not in manifest.splits or not manifest.splits[split].count:
            raise ShardsmithError(
                f"The pipeline needs examples in the split {split!r}, and the dataset has only "
                f"{', '.join(manifest.splits)}. Add that split. {option('eval_fraction')} cuts "
                f"eval from image files, but not from records or a {option('dataset')} function, "
                "and never parts the pages of one file."
            )
    task = Preprocessing.of_schema(recipe_of(settings), to_schema(manifest.features)).task
    check_task(task, settings, manifest.classes, own_trainer=bool(settings.trainer))


def _awaits_push(steps: dict[str, Step], serving_dir: str) -> bool:
    """Whether the model passed but is not the one served. The cache may recall a deleted push."""
    model_dir = path_utils.serving_model_path(steps["Trainer"].outputs["model"].uri)
    return steps["Judge"].blessed and not served_as(serving_dir, model_dir)
