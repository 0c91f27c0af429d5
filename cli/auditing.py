"""The `audit` command."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ..pipelines.noise import import_tensorflow_quietly
from ..records.sources.options import SourceOptions
from .inspection import print_table
from .options import given, with_options

_SHOWN = 5


@with_options(SourceOptions)
def audit(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A dataset, or records.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every finding as JSON.")] = False,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Also write a page with the pictures."),
    ] = None,
    beam_args: Annotated[
        list[str] | None,
        typer.Option("--beam-arg", help="An option for Beam, as --beam-arg=--runner=NAME."),
    ] = None,
    **options: Any,
) -> None:
    """Find duplicates, leaks between splits, conflicting labels and odd examples.

    Unless --on-error or --max-skipped is given, bad files are listed and do not stop the audit.
    """
    from ..records.auditing import findings
    from ..records.store.manifest import Manifest

    if not Manifest.find(path):
        import_tensorflow_quietly()
    found = findings.audit(path, html=html, beam_args=beam_args or (), **given(options))
    if as_json:
        typer.echo(json.dumps(found.to_json(), indent=2))
    else:
        _print(found)
    if html:
        typer.echo(f"Wrote {html}", err=as_json)


def _print(found: Any) -> None:
    from ..records.auditing.page import TITLES

    print_table("Splits", [[name, f"{count:,} examples"] for name, count in found.splits.items()])
    if counts := found.class_counts:
        names = dict.fromkeys(name for own in counts.values() for name in own)
        rows = [[name, *(f"{own.get(name, 0):,}" for own in counts.values())] for name in names]
        print_table("Classes", [["name", *counts], *rows], words=1)
    groups = vars(found) | {kind: [[m] for m in members] for kind, members in found.flaws.items()}
    lists = {
        title: [_first([f"{m.id} ({m.split})" for m in group], ", ") for group in groups[kind]]
        for kind, title in TITLES.items()
        if groups.get(kind)
    }
    lists |= {f"Classes that {split} lacks": own for split, own in found.missing_classes.items()}
    if found.skipped:
        lists["Files that were left out"] = [": ".join(fault) for fault in found.skipped.items()]
    for title, lines in lists.items():
        typer.echo(f"{title} ({len(lines):,})\n  " + _first(lines, "\n  "))
    if not lists:
        typer.echo("No duplicates, leaks, conflicts or odd examples were found.")


def _first(items: list[str], separator: str) -> str:
    more = [f"and {len(items) - _SHOWN:,} more"] if len(items) > _SHOWN else []
    return separator.join(items[:_SHOWN] + more)
