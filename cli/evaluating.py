"""`shardsmith evaluate`."""

import json
from typing import Annotated, Any

import typer

from ..records.sources.options import SourceOptions
from .options import given, with_options
from .predicting import BeamArgs, ClusterAddress, ModelPath, say


@with_options(SourceOptions)
def evaluate(
    model_path: ModelPath,
    dataset_path: Annotated[
        str, typer.Argument(metavar="DATA", help="Records, or any dataset that `convert` reads.")
    ],
    split: Annotated[
        str | None, typer.Option(help="Score this split, or `all`.  [default: all but train]")
    ] = None,
    output: Annotated[
        str, typer.Option(help="The folder for the metrics, the table and the page.")
    ] = "evaluation",
    as_json: Annotated[bool, typer.Option("--json", help="Print the metrics as JSON.")] = False,
    cluster: ClusterAddress = None,
    beam_args: BeamArgs = None,
    **options: Any,
) -> None:
    """Score a model on labelled data, and show where it fails."""
    from ..pipelines import model_evaluation
    from ..records.store import storage

    result = model_evaluation.evaluate(
        model_path,
        dataset_path,
        split=split,
        output=output,
        cluster=cluster,
        beam_args=beam_args or (),
        say=say,
        **given(options),
    )
    for note in result["notes"]:
        say(f"Note: {note}")
    if as_json:
        print(json.dumps(result, indent=2))
        return
    print(f"{result['examples']:,} examples: {headline(result['metrics'])}")
    if result["intervals"]:
        print(doubt(result["intervals"], result["examples"]))
    if len(result["split_metrics"]) > 1:
        for name, metrics in result["split_metrics"].items():
            print(f"  {name}: {headline(metrics)}")
    print(f"Report  {storage.join(output, model_evaluation.PAGE_FILE)}")


def headline(metrics: dict[str, float]) -> str:
    """The metrics in words."""
    return ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in metrics.items())


def doubt(intervals: dict[str, Any], examples: int) -> str:
    """The metrics' intervals in words."""
    spans = (f"{name.replace('_', ' ')} {a:.3f} to {b:.3f}" for name, (a, b) in intervals.items())
    return f"95% intervals, from {examples:,} examples: {', '.join(spans)}"
