"""`shardsmith run`."""

import contextlib
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from ..pipelines.noise import output_to
from ..pipelines.settings import Settings
from ..records.errors import ShardsmithError
from .evaluating import doubt, headline
from .options import GroupedCommand, given, with_options
from .terminal import printable

HELP = GroupedCommand
_NOT_SERVED = 3
_LONGEST_LINE = 300


@with_options(Settings)
def run(
    output: Annotated[
        str, typer.Option(help="The folder for the model, report and cache.")
    ] = "out",
    **options: Any,
) -> None:
    """Train, check and push a model on this machine. Without --data, run the demo."""
    from ..components.serving.versions import served_as
    from ..components.training.progress import showing
    from ..pipelines.local.folder import LOG, REPORT, SERVING, holding_folder
    from ..pipelines.local.run import run_in
    from ..records.store import ownership

    settings = Settings(**given(options))
    started = time.monotonic()
    with (
        holding_folder(output, settings.data, LOG) as folder,
        ownership.growing(folder / LOG),
        output_to(str(folder / LOG)) as terminal,
    ):
        console = Console(file=terminal, markup=False, highlight=False, emoji=False, soft_wrap=True)

        def say(line: str, style: str | None = None) -> None:
            console.print(printable(line), style=style)

        try:
            with console.status("Looking at the dataset") as status:

                def show(line: str) -> None:
                    status.update(Text(line))

                # A file or a pipe gets a line now and then, where a terminal has one that moves.
                with showing(show, 0.2) if console.is_terminal else showing(say, 60):
                    summary = run_in(folder, settings, say, show)
        except (Exception, SystemExit) as error:  # an exit would leave its reason in the log
            with contextlib.suppress(OSError):  # the disk may be full
                traceback.print_exc(file=sys.__stderr__)  # the log, whatever replaced sys.stderr
            if isinstance(error, ShardsmithError | ModuleNotFoundError):
                raise
            raise ShardsmithError(
                f"{_in_brief(error)}\nThe details are in {_short(folder / LOG)}."
            ) from error
        served = served_as(str(folder / SERVING), summary["artifacts"]["model"])
        _summarize(say, summary, served, time.monotonic() - started)
        say(f"Report  {_short(folder / REPORT)}")
    if not (summary["pushed"] or served):
        raise typer.Exit(_NOT_SERVED)


def _in_brief(error: BaseException) -> str:
    """The end of a library's message, which may quote whole graphs or records."""
    lines = str(error).strip().splitlines()[-6:]
    brief = (line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..." for line in lines)
    return f"{type(error).__name__}: " + "\n".join(brief)


def _summarize(
    say: Callable[..., None], summary: dict[str, Any], served: str | None, seconds: float
) -> None:
    scores = f", {headline(summary['metrics'])}" if summary["metrics"] else ""
    say(f"\nFinished in {seconds:.0f} s{scores}")
    if summary["intervals"]:
        say(doubt(summary["intervals"], summary["scored"]["eval"]))
    if summary["test_metrics"]:
        say(f"On the test split: {headline(summary['test_metrics'])}")
        say(doubt(summary["test_intervals"], summary["scored"]["test"]))
    skew = summary["skew"]
    if (gap := skew["max_abs_diff"]) is not None:
        say(f"Training and serving differ by {float(gap):.2} over {skew['examples']} examples")
    for note in summary["notes"]:
        say(note)
    for warning in summary["warnings"]:
        if not warning["stops"]:  # the others are in the reason
            say(f"Warning ({warning['kind']}): {warning['message']}", "yellow")
    if summary["pushed"]:
        say(f"Pushed  {_short(summary['model'])}", "green")
    else:
        say(f"Not pushed: {summary['reason']}", "yellow")
        if served:
            say(f"An earlier run pushed this same model, which is served as {_short(served)}")


def _short(path: str | Path) -> str:
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else str(path)
