"""The one pipeline definition, for every runner."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tfx import v1 as tfx

from ..components import (
    DatasetExampleGen,
    ImageExampleGen,
    ImageStatistics,
    ImageTransform,
    Judge,
    Recipe,
    SkewValidator,
    user_code,
)
from ..components.executor import release
from ..components.judging.gates import Gates
from ..records.converting.window import require_spans
from ..records.errors import ShardsmithError, option
from ..records.jobs.cluster import cluster_args, split_beam_args
from ..records.jobs.runner import local_beam_args
from ..records.sources.class_files.class_lists import parse_class_list
from ..records.sources.options import WindowOptions
from ..records.store import storage
from . import trainer as builtin_trainer
from .gate_check import GateCheck
from .preflight import prepared
from .pusher import Pusher
from .settings import MEMO, PIPELINE_NAME, Settings, part
from .trial import backbone_fingerprint, is_absent_folder

_OWN_TRAINERS_STEPS = 200
# These decide where a run works and whether it pushes. Beam's flags may also hold credentials.
_NOT_OF_A_MODEL = {
    "data",
    "cache",
    "cluster",
    "beam_args",
    "span_store",
    "export",
    *Gates.model_fields,
}
_SHIPS_CODE = ("--sdk_container_image", "--extra_package", "--setup_file", "--requirements_file")


def create_pipeline(
    settings: Settings,
    *,
    pipeline_root: str,
    serving_dir: str | None = None,
    metadata_path: str | None = None,
    run_parameters: bool = False,
) -> tfx.dsl.Pipeline:
    """From `settings.data` to a model pushed under `serving_dir`, a folder or a bucket.

    The newest version already there is the baseline. With `metadata_path`, an SQLite file, the
    pipeline is for LocalDagRunner. With `run_parameters` it is for `compile_pipeline`, and
    `settings.data` and `settings.steps` are only the defaults of `data` and `steps`.

    Raises:
        ShardsmithError: for settings that can be seen to fail without the data.
    """
    is_elsewhere = run_parameters and is_absent_folder(settings.backbone)
    if settings.pretrained and "normalize" not in settings.model_fields_set and not is_elsewhere:
        settings = prepared(settings, settings.task)
    # On a cluster no folder outlasts a step.
    memo = storage.join(pipeline_root, MEMO) if metadata_path else None
    source = _example_gen(settings)
    examples, schema = source.outputs["examples"], source.outputs["schema"]
    statistics = ImageStatistics(examples, schema)
    validator = tfx.components.ExampleValidator(statistics.outputs["statistics"], schema)
    transform = ImageTransform(
        examples=examples,
        schema=schema,
        recipe=recipe_of(settings),
        store=settings.store,
        preprocessing_fn=settings.preprocessing_fn,
        memo=memo,
    )
    graph = transform.outputs["transform_graph"]
    transformed = transform.outputs.get("transformed_examples")
    backbone = backbone_fingerprint(settings.pretrained)
    trainer = _trainer(settings, transformed or examples, graph, memo, backbone)
    model = trainer.outputs["model"]
    skew = SkewValidator(
        model=model, examples=examples, transform_graph=graph, transformed_examples=transformed
    )
    judge = Judge(
        model,
        examples,
        skew.outputs["blessing"],
        serving_dir=serving_dir,
        memo=memo,
        export=settings.export,
        options=settings.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_OF_A_MODEL),
        code=[*_code_of(settings, "model", "trainer", "pixel_fn", "preprocessing_fn"), backbone],
        **part(settings, Gates),
    )
    if run_parameters:
        _add_run_parameters(settings, source, [trainer, judge])
    steps = [source, statistics, validator, transform, trainer, skew, judge]
    if settings.min:
        steps.append(GateCheck(schema, settings.min, settings.trainer))
        transform.add_upstream_node(steps[-1])

    for_dask, for_all = split_beam_args([*cluster_args(settings.cluster), *settings.beam_args])
    for step in (source, statistics, transform, judge):
        step.with_beam_pipeline_args(for_dask)

    destination = tfx.proto.PushDestination(filesystem={"base_directory": serving_dir or ""})
    pusher = Pusher(
        model=model,
        model_blessing=judge.outputs["blessing"],
        infra_blessing=skew.outputs["blessing"],
        push_destination=destination,
    )
    return tfx.dsl.Pipeline(
        pipeline_name=PIPELINE_NAME,
        pipeline_root=pipeline_root,
        components=[*steps, pusher],
        enable_cache=settings.cache,
        beam_pipeline_args=beam_args(for_all),
        metadata_connection_config=(
            tfx.orchestration.metadata.sqlite_metadata_connection_config(metadata_path)
            if metadata_path
            else None
        ),
    )


def recipe_of(settings: Settings) -> Recipe:
    """The preprocessing that `settings` ask for."""
    layout: Any = {"last": "HWC", "first": "CHW"}[settings.channels]
    same_names = {
        "size",
        "fit",
        "normalize",
        "region",
        "pixel_fn",
        "decode",
        "levels",
        "background",
    }
    return Recipe(layout=layout, **settings.model_dump(include=same_names))


def beam_args(given: Iterable[str] = ()) -> list[str]:
    """`given`, with a local runner unless it names one, and options that spare time and memory."""
    # The stock StatisticsGen would batch up to 1,000 records, however large they are.
    # Without a value, which TFX's own container entry point would refuse.
    args = [*local_beam_args(list(given)), "--tfxio_use_byte_size_batching"]
    if "--runner=FnApiRunner" in args and not any(arg.startswith(_SHIPS_CODE) for arg in args):
        # Otherwise every step first builds an sdist of TFX for remote workers.
        args.append("--sdk_container_image=unused")
    return args


def infra_request() -> tfx.proto.RequestSpec:
    """For stock InfraValidator, whose default request sends a record where a file is expected."""
    signature = tfx.proto.TensorFlowServingRequestSpec(signature_names=["serve_examples"])
    return tfx.proto.RequestSpec(tensorflow_serving=signature, split_name="eval", num_examples=1)


def _example_gen(settings: Settings) -> Any:
    if bool(settings.data) == bool(settings.dataset):
        raise ShardsmithError(
            f"Give one of {option('data')} and {option('dataset')}, and not both."
        )
    if settings.dataset:
        names: tuple[str, ...] = ()
        if settings.classes:
            text = storage.read_bytes(settings.classes).decode("utf-8-sig")
            names = parse_class_list(text, settings.classes).names
        return DatasetExampleGen(settings.dataset, classes=names, ignore_id=settings.ignore_id)
    if settings.spans:
        require_spans(str(settings.data))
    is_stored = settings.store != "none"
    return ImageExampleGen(settings.data, transformed=is_stored, **part(settings, WindowOptions))


def _trainer(
    settings: Settings, examples: Any, graph: Any, memo: str | None, backbone: str
) -> tfx.components.Trainer:
    return tfx.components.Trainer(
        examples=examples,
        transform_graph=graph,
        run_fn=settings.trainer or user_code.dotted_path(builtin_trainer.run_fn),
        train_args=tfx.proto.TrainArgs(num_steps=_steps(settings)),
        custom_config={
            "options": settings.for_trainer(),
            "keeps_normalization": "normalize" in settings.model_fields_set,
            "memo": memo,
            "code": [*_code_of(settings, "model", "trainer"), backbone],
            **release(),
        },
    )


def _code_of(settings: Settings, *functions: str) -> list[str]:
    """TFX's cache sees only names, so these stand for what is behind them."""
    paths = filter(None, (getattr(settings, name) for name in functions))
    return [*map(user_code.source_hash, paths)]


def _steps(settings: Settings) -> int:
    """With 0 the built-in Trainer chooses them. A user's own needs a number."""
    return settings.steps or (_OWN_TRAINERS_STEPS if settings.trainer else 0)


def _add_run_parameters(settings: Settings, source: Any, takes_steps: list[Any]) -> None:
    parameter = tfx.dsl.experimental.RuntimeParameter
    if settings.data:
        source.exec_properties["input_base"] = parameter("data", str, settings.data)
    # Trainer itself takes only a JSON text; our container's entry point puts the number into it.
    for step in takes_steps:
        step.exec_properties["steps"] = parameter("steps", int, _steps(settings))
