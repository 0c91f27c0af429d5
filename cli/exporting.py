"""`shardsmith export`."""

import os
from typing import Annotated, Any

import typer

from ..components.portable.formats import Format
from ..pipelines.noise import output_to
from ..records.sources.options import SourceOptions
from .evaluating import headline
from .options import given, with_options
from .predicting import ModelPath
from .terminal import printable


@with_options(SourceOptions)
def export(
    context: typer.Context,
    model_path: ModelPath,
    output: Annotated[str, typer.Option(metavar="FILE", help="It ends in .onnx or .tflite.")],
    format: Annotated[Format | None, typer.Option(help="[default: that of the file]")] = None,
    int8: Annotated[
        str | None,
        typer.Option(
            "--int8", metavar="DATA", help="Quantise, calibrated and scored on this data."
        ),
    ] = None,
    max_drop: Annotated[
        float | None, typer.Option(help="How far --int8 may lower a score.  [default: 0.01]")
    ] = None,
    **options: Any,
) -> None:
    """Write a model with its preprocessing as one file for ONNX Runtime or LiteRT."""
    from ..pipelines import model_export

    options = given(options | {"max_drop": max_drop})
    if not int8:  # a config file serves other commands too
        options = {key: v for key, v in options.items() if key not in (context.default_map or ())}
    with output_to(os.devnull) as terminal:  # the converters talk a lot
        made = model_export.export(
            model_path,
            output,
            format=format,
            int8=int8,
            say=lambda line: print(printable(line), file=terminal, flush=True),
            **options,
        )
    if int8:
        print(f"On {made['examples']:,} examples:")
        print(f"  float {made['float_bytes'] / 1e6:7.2f} MB, {headline(made['float_metrics'])}")
        print(f"  int8  {made['bytes'] / 1e6:7.2f} MB, {headline(made['metrics'])}")
    else:
        print(f"It answers {made['images']} images as the SavedModel does.")
    print(f"Wrote {output}, {made['bytes'] / 1e6:.2f} MB")
