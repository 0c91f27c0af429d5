"""The `versions`, `rollback` and `clean` commands."""

import json
from typing import Annotated, Any

import typer

from ..records.sources.files.spans import has_spans, span_name
from .inspection import print_table

Run = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's output, or a folder or bucket of versions.")
]


def versions(
    run: Run,
    as_json: Annotated[bool, typer.Option("--json", help="Print all that is known.")] = False,
) -> None:
    """List the pushed models, oldest first, with their scores and their data."""
    from ..pipelines import versioning

    rows = versioning.versions(run)
    if as_json:
        typer.echo(json.dumps(rows, indent=2))
    else:
        print_table("Versions", [_cells(row) for row in rows], words=5)


def rollback(
    run: Run,
    version: Annotated[
        str | None,
        typer.Argument(metavar="[VERSION]", help="By default, the one before the newest."),
    ] = None,
) -> None:
    """Serve an earlier model again, until the data or the options change."""
    from ..pipelines import versioning

    row = versioning.rollback(run, version)
    typer.echo(f"Serving the model of {row['restores']} again, as {row['folder']}")


def clean(run: Annotated[str, typer.Argument(metavar="RUN", help="A run's output.")]) -> None:
    """Remove the artifacts that neither the last run nor the served version needs."""
    from ..pipelines.local import cleaning

    typer.echo(f"Freed {cleaning.clean(run) / 1e6:,.1f} MB")


def _cells(row: dict[str, Any]) -> list[str]:
    state = ["serving"] * row["serving"] + ["withdrawn"] * row["withdrawn"]
    state += [f"restores {row['restores']}"] if row["restores"] else []
    ends = (min, max) if has_spans(row["data"] or "") else ()
    spans = sorted({end(row["spans"]) for end in ends})
    return [
        str(row["version"]),
        ", ".join(state),
        ", ".join(f"{name} {value:.3f}" for name, value in row["metrics"].items()),
        f"span{'s' * (len(spans) > 1)} {' to '.join(span_name(row['data'], n) for n in spans)}"
        if spans
        else "",
        row["data"] or "",
    ]
