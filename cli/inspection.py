"""The `inspect` and `verify` commands."""

import json
import warnings
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

import typer

from ..records.errors import ShardsmithError


def inspect(
    path: Annotated[
        str,
        typer.Argument(metavar="PATH", help="Records, a TFRecord file or glob, a model or a run."),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write a gallery page.")
    ] = None,
) -> None:
    """Show the splits and features of records and the count of each class, or describe a model."""
    from ..components.portable.formats import format_of
    from ..components.serving.versions import newest_model
    from ..records.features import feature_to_json
    from ..records.reading import handle
    from ..records.reading.counting import by_name
    from ..records.store import ownership
    from ..records.store.manifest import Manifest

    if not Manifest.find(path) and (model := newest_model(path) or (format_of(path) and path)):
        if html:
            raise ShardsmithError(f"{path} holds a model, and --html shows only records.")
        return _inspect_model(model, as_json)
    if html:
        ownership.check([html], chosen_by="html", inputs=[path])
    records = handle.open(path, as_numpy=True)
    if as_json:
        summary = {
            "splits": records.splits,
            "classes": records.classes,
            "ignore_id": records.ignore_id,
            "class_counts": {
                split: by_name(records.classes, counts)
                for split, counts in records.class_counts().items()
            },
            "features": {name: feature_to_json(f) for name, f in records.features.items()},
        }
        typer.echo(json.dumps(summary, indent=2))
    else:
        print_table("Splits", [[k, f"{count:,} records"] for k, count in records.splits.items()])
        print_table("Features", [[name, _described(f)] for name, f in records.features.items()])
        _print_classes(records.classes, records.ignore_id, records.class_counts())
    if html:
        ownership.write({html: records.gallery().encode(errors="replace")})
        typer.echo(f"Wrote {html}", err=as_json)


def _inspect_model(uri: str, as_json: bool) -> None:
    from ..pipelines.noise import import_tensorflow_quietly

    import_tensorflow_quietly()
    from ..components.inference.model import Model
    from ..components.portable.formats import INPUT, TITLES, format_of
    from ..components.serving.served_model import FILES

    model, name = Model.find(uri), format_of(uri)
    described = model.described
    inputs = {INPUT: "uint8"} if name else {FILES: "string"}
    inputs |= {name: dtype.name for name, dtype in model.columns.items()}
    recipe = described.model_dump(mode="json")["recipe"] if described else {}
    task = model.task.name if model.task else None
    if as_json:
        summary = {"model": uri, "task": task, "inputs": inputs, "recipe": recipe}
        classes = {"classes": model.classes, "ignore_id": model.ignore_id}
        typer.echo(json.dumps(summary | classes, indent=2))
        return
    print_table(
        TITLES[name] if name else "SavedModel",
        [["file" if name else "folder", uri], ["task", task or "outputs of its own"]],
    )
    print_table("Inputs", [list(pair) for pair in inputs.items()])
    print_table("Preprocessing", [[k, str(v)] for k, v in recipe.items() if v is not None])
    _print_classes(model.classes, model.ignore_id, {})


def verify(
    path: Annotated[
        str,
        typer.Argument(metavar="DIR", help="A folder of records, or any TFRecord file or glob."),
    ],
) -> None:
    """Check every record and checksum, and name each damaged shard."""
    from ..records.reading import verification

    with warnings.catch_warnings(record=True) as notes:
        counts = verification.verify(path)
    for note in notes:
        typer.echo(f"Note: {note.message}")
    for split, count in counts.items():
        typer.echo(f"{split}: {count:,} records are intact")


def _print_classes(
    names: Sequence[str], ignore_id: int | None, counts: Mapping[str, Sequence[int]]
) -> None:
    """Prints a line for each class: its id, its name, and its count in each split."""
    rows = [
        [str(number), name + " (ignored)" * (number == ignore_id)]
        + [f"{split[number]:,}" for split in counts.values()]
        for number, name in enumerate(names)
    ]
    rows = [["id", "name", *counts], *rows] if rows else []
    if ignore_id is not None and ignore_id >= len(names):
        rows.append([str(ignore_id), "(ignored)"])
    print_table("Classes", rows)


def print_table(title: str, rows: list[list[str]], words: int = 2) -> None:
    """Prints rows under a title, if there are any. After `words` columns come numbers."""
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    lines = (
        "".join(f"  {cell:{'<>'[i >= words]}{widths[i]}}" for i, cell in enumerate(row)).rstrip()
        for row in rows
    )
    if rows:
        typer.echo("\n".join([title, *lines]))


def _described(feature: Any) -> str:
    dtype, shape = feature.form
    return f"{feature.tag}, {dtype} {'<unknown>' if shape is None else shape}"
