"""`shardsmith compile`."""

import importlib.metadata
import os
from typing import Annotated, Any, Literal

import typer

from ..pipelines.noise import output_to
from ..pipelines.settings import Settings
from ..records.errors import ShardsmithError
from ..records.store import storage
from .options import GroupedCommand, given, with_options

HELP = GroupedCommand
_DEMO_DATA = "/opt/shardsmith/demo_data"  # the Dockerfile generates it


def _option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


@with_options(Settings, but=["cluster"])
def compile(
    output: Annotated[
        str | None, _option("[default: pipeline.yaml; for Vertex AI, pipeline.json]", "FILE")
    ] = None,
    target: Annotated[
        Literal["kubeflow", "vertex"], typer.Option(help="Where the pipeline will run.")
    ] = "kubeflow",
    image: Annotated[
        str | None, _option("The image built from the Dockerfile.  [default: shardsmith:VERSION]")
    ] = None,
    pipeline_root: Annotated[
        str, _option("The bucket folder for artifacts.  [default: Kubeflow's own]", "URI")
    ] = "",
    serving_dir: Annotated[
        str | None,
        _option("Push numbered versions to this bucket, or to a folder under --volume.", "URI"),
    ] = None,
    cpu: Annotated[
        list[str] | None, _option("Cores for every step, or for one; repeatable.", "[STEP=]N")
    ] = None,
    memory: Annotated[
        list[str] | None, _option("Memory, such as 8G, likewise.", "[STEP=]SIZE")
    ] = None,
    gpus: Annotated[
        list[str] | None, _option("GPUs for Trainer, or for another step.", "[STEP=]N")
    ] = None,
    gpu_type: Annotated[
        str | None, _option("[default: nvidia.com/gpu; for Vertex AI, NVIDIA_TESLA_T4]")
    ] = None,
    volume: Annotated[
        str | None, _option("Mount a PersistentVolumeClaim that holds the data.", "CLAIM:/PATH")
    ] = None,
    host: Annotated[
        str | None, _option("Upload to this Kubeflow Pipelines API and start a run.", "URL")
    ] = None,
    **options: Any,
) -> None:
    """Compile the pipeline for Kubeflow Pipelines or Vertex AI. Without --data, the demo."""
    settings = Settings(**given(options))
    output = output or {"kubeflow": "pipeline.yaml", "vertex": "pipeline.json"}[target]
    image = image or f"shardsmith:{importlib.metadata.version('shardsmith')}"
    if not settings.data and not settings.dataset:
        print("No --data given: the default is the image's generated street scenes.")
        settings = settings.for_demo(_DEMO_DATA)
    if host and (target == "vertex" or not storage.is_local(output)):
        raise ShardsmithError("--host needs --target kubeflow and a local --output.")
    for flag, uri in [("--data", settings.data), ("--serving-dir", serving_dir)]:
        if uri and uri.startswith("minio://"):
            raise ShardsmithError(
                f"{flag} {uri}: only Kubeflow itself opens minio://. Write it as s3://, and set "
                "AWS_ENDPOINT_URL and the keys in the pods; or use --volume."
            )

    with output_to(os.devnull) as terminal:
        from ..pipelines.kubeflow import compile_pipeline, start_run
        from ..pipelines.pipeline import create_pipeline
        from ..pipelines.preflight import check_task, prepared
        from ..pipelines.trial import is_absent_folder

        if settings.task:
            check_task(settings.task, settings, own_trainer=bool(settings.trainer))
        is_on_volume = volume and str(settings.backbone).startswith(f"{volume.partition(':')[2]}/")
        if not (is_on_volume and is_absent_folder(settings.backbone)):
            settings = prepared(settings, settings.task)
        compile_pipeline(
            create_pipeline(
                settings, pipeline_root=pipeline_root, serving_dir=serving_dir, run_parameters=True
            ),
            output,
            image=image,
            target=target,
            cpu=_by_step(cpu, "*"),
            memory=_by_step(memory, "*"),
            gpus=_by_step(gpus, "Trainer"),
            gpu_type=gpu_type,
            volume=volume,
        )
        print(f"Wrote {output}, which runs the image {image}", file=terminal, flush=True)
        if settings.spans and settings.cache and not settings.span_store:
            note = "To convert each span only once, give --span-store a bucket or a volume's path."
            print(note, file=terminal, flush=True)
        if host:
            run_id = start_run(output, host=host)
            print(f"Started {host.rstrip('/')}/#/runs/details/{run_id}", file=terminal)


def _by_step(amounts: list[str] | None, unnamed: str) -> dict[str, str]:
    parts = (amount.rpartition("=") for amount in amounts or [])
    return {step or unnamed: amount for step, _, amount in parts}
