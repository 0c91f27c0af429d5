"""Assembles the commands. They import TensorFlow only when they run, so `--help` is instant."""

from __future__ import annotations

import functools
import importlib
import os
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import pydantic
import typer

from ..pipelines.noise import import_tensorflow_quietly
from ..records.errors import ShardsmithError, option, spelling_flags
from ..records.jobs.process import tune_process
from .terminal import printing_safely

_HELP = "Self-describing TFRecords, and models that preprocess requests exactly as training did."
_MODULES = {
    "plan": "converting",
    "convert": "converting",
    "inspect": "inspection",
    "verify": "inspection",
    "audit": "auditing",
    "run": "running",
    "compile": "compiling",
    "evaluate": "evaluating",
    "predict": "predicting",
    "export": "exporting",
    "versions": "versioning",
    "rollback": "versioning",
    "clean": "versioning",
}
# The others never need it, or check their input first.
_START_WITH_TENSORFLOW = ("convert", "evaluate", "predict", "export")
# These start without the others, whose options take longer to load than these take to run.
_QUICK = ("inspect", "verify", "versions", "rollback", "clean")


def build_app(names: Iterable[str] = _MODULES) -> typer.Typer:
    """The program with these commands, by default all."""
    app = typer.Typer(
        help=_HELP,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in names:
        module = importlib.import_module(f".{_MODULES[name]}", __package__)
        app.command(cls=getattr(module, "HELP", None))(_guarded(getattr(module, name)))
    return app


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(*args: Any, **kwargs: Any) -> None:
        with printing_safely(), spelling_flags():
            try:
                if command.__name__ in _START_WITH_TENSORFLOW:
                    import_tensorflow_quietly()
                command(*args, **kwargs)
            except pydantic.ValidationError as error:
                _fail(_bad_option(error, kwargs))
            except _Stopped as stop:
                raise typer.Exit(128 + stop.args[0]) from None
            except BrokenPipeError:
                raise
            except (ShardsmithError, OSError, ModuleNotFoundError) as error:
                _fail(str(error))

    return guarded


def _bad_option(error: pydantic.ValidationError, given: dict[str, Any]) -> str:
    problem = error.errors()[0]
    # A validator of ours gives a sentence of its own, to which pydantic adds a prefix.
    reason = str(problem.get("ctx", {}).get("error", problem["msg"])).rstrip(".")
    if not problem["loc"]:
        return f"{reason}."
    name = str(problem["loc"][0])
    value = given.get(name, problem["input"])
    shown = " ".join(value) if isinstance(value, list) and name in given else value
    return f"{option(name)} cannot be {shown!r}: {reason}."


def _fail(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    raise typer.Exit(1)


class _Stopped(KeyboardInterrupt):
    """Unwinds as Ctrl-C does, so that temporary copies and half-written files are removed."""


def _stop(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # `timeout` sends it twice, which would cut that short
    raise _Stopped(number)


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the command with `arguments`, by default the process's, and exits."""
    # Dotted paths may name modules in the working directory.
    sys.path.append(os.getcwd())
    name = next(iter(sys.argv[1:] if arguments is None else arguments), None)
    tune_process(trains=name == "run")
    app = build_app(_QUICK if name in _QUICK else _MODULES)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` ignores one
            signal.signal(number, _stop)
    app(args=arguments, prog_name="shardsmith")
