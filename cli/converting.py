"""`shardsmith plan` and `shardsmith convert`."""

from typing import Annotated, Any, Literal

import pydantic
import typer
from rich.console import Console

from ..pipelines.settings import Size
from ..records.errors import ShardsmithError
from ..records.images.choices import Fit
from ..records.sources.options import SourceOptions
from .options import given, with_options


@with_options(SourceOptions)
def plan(
    source: Annotated[
        str, typer.Argument(metavar="DATA", help="The dataset's folder, archive or bucket.")
    ],
    **options: Any,
) -> None:
    """Print how a dataset is read, as the TOML that --config takes."""
    from ..records.converting.reuse import find_plan

    found = find_plan(source, SourceOptions(**given(options)))
    print(found.plan.as_toml(found.reasons))


@with_options(SourceOptions)
def convert(
    source: Annotated[
        str,
        typer.Argument(metavar="SRC", help="The dataset's folder, archive or bucket, or records."),
    ],
    destination: Annotated[str, typer.Argument(metavar="OUT", help="Where the records go.")],
    resize: Annotated[
        str | None, typer.Option(help="Store pixels at this size, losslessly: N or HEIGHTxWIDTH.")
    ] = None,
    fit: Annotated[
        Fit, typer.Option(help="How --resize brings an image to that size.")
    ] = "stretch",
    compression: Annotated[
        Literal["gzip", "zlib"] | None,
        typer.Option(case_sensitive=False, help="Compress the shards; JPEG and PNG gain nothing."),
    ] = None,
    shard_mb: Annotated[float, typer.Option(min=0.001, help="The size of a shard.")] = 128,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace records in OUT.")] = False,
    beam_args: Annotated[
        list[str] | None,
        typer.Option("--beam-arg", help="An option for Beam, as --beam-arg=--runner=NAME."),
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="tcp://HOST:PORT", help="Convert on this Dask cluster.")
    ] = None,
    **options: Any,
) -> None:
    """Convert a dataset to records."""
    from ..records.converting.conversion import checked_storing, write_records
    from ..records.converting.reuse import find_input
    from ..records.jobs.runner import Runner

    try:
        size = pydantic.TypeAdapter(Size).validate_python(resize) if resize else None
    except pydantic.ValidationError as error:
        raise ShardsmithError(f"--resize cannot be {resize!r}; give N or HEIGHTxWIDTH.") from error
    storing = checked_storing(size, fit, compression, int(shard_mb * 2**20), overwrite)
    runner = Runner(beam_args or (), cluster=cluster)
    runner.check(source)
    found = find_input(source, SourceOptions(**given(options)), as_named=True)
    print(*found.describe(), sep="\n")
    with Console(stderr=True).status("Converting"):
        manifest = write_records(found, destination, storing, runner)
    counts = ", ".join(f"{name} {split.count:,}" for name, split in manifest.splits.items())
    print(*manifest.notes.get("conclusions", []), f"Wrote {counts} to {destination}", sep="\n")
