"""`shardsmith predict`."""

from typing import Annotated, Any

import typer

from ..records.errors import ShardsmithError

ModelPath = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A SavedModel, a folder of its versions, or a run's output."
    ),
]
ClusterAddress = Annotated[
    str | None, typer.Option(metavar="tcp://HOST:PORT", help="Run on this Dask cluster.")
]
BeamArgs = Annotated[
    list[str] | None,
    typer.Option("--beam-arg", help="An option for Beam, as --beam-arg=--runner=NAME."),
]


def predict(
    model_path: ModelPath,
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="Images, folders, archives, tables or records."),
    ],
    table: Annotated[
        str | None, typer.Option(help="Write a row an image to this .csv, .jsonl or .parquet file.")
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(help="Where pictures of masks and boxes go.  [default: predictions]"),
    ] = None,
    overlays: Annotated[bool, typer.Option(help="Draw masks and boxes on the images.")] = True,
    id_masks: Annotated[
        bool, typer.Option("--id-masks", help="Write a segmenter's masks as PNGs of class ids.")
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(help="The score from which a box or label counts.  [default: the model's]"),
    ] = None,
    image_column: Annotated[
        str | None, typer.Option(help="The column of a table that holds the images.")
    ] = None,
    bands: Annotated[
        str | None, typer.Option(help="Which bands are used.  [default: as in training]")
    ] = None,
    cluster: ClusterAddress = None,
    beam_args: BeamArgs = None,
) -> None:
    """Print each image's classes, or draw its mask or boxes."""
    from ..components.inference import prediction, tables
    from ..components.inference.model import Model

    if output and not (id_masks or cluster or (overlays and Model.find(model_path).draws)):
        raise ShardsmithError(
            f"There are no masks or boxes to draw in --output {output}. A table goes in --table."
        )
    rows = prediction.predict(
        model_path,
        paths,
        table=table,
        output=output or "predictions",
        overlays=overlays,
        id_masks=id_masks,
        image_column=image_column,
        threshold=threshold,
        bands=bands,
        cluster=cluster,
        beam_args=beam_args or (),
        say=say,
    )
    for row in tables.rows_of(rows):
        path, error = row.pop("path"), row.pop("error")
        if error is None:
            print(path, *_cells(row), sep="\t")
        else:
            say(f"Error: {path}: {error}")
    if rows["error"].null_count < len(rows):
        raise typer.Exit(1)


def say(line: str) -> None:
    """Prints what is not the result itself."""
    typer.echo(line, err=True)


def _cells(row: dict[str, Any]) -> list[str]:
    if "probability" in row and "class_name" in row:
        return [row["class_name"], f"{row['probability']:.3f}"]
    if "class_names" in row:
        return [row[key] for key in ("overlay", "id_mask") if key in row] or row["class_names"]
    return [f"{key}={value}" for key, value in row.items()]
