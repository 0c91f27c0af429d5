"""Assembles the commands. They import TensorFlow only when they run, so `--help` is instant."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import pydantic
import typer

from ..pipelines.noise import import_tensorflow_quietly
from ..records.errors import ShardsmithError, option, spelling_flags
from ..records.jobs.collector import collect_seldom
from .auditing import audit
from .compiling import compile
from .converting import convert
from .evaluating import evaluate
from .inspection import inspect, verify
from .predicting import predict
from .running import run
from .terminal import printing_safely

app = typer.Typer(
    help="Self-describing TFRecords, and models that preprocess requests exactly as training did.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _register(command: Callable[..., None], *, needs_tensorflow: bool = True) -> None:
    @functools.wraps(command)
    def guarded(*args: Any, **kwargs: Any) -> None:
        if needs_tensorflow:
            import_tensorflow_quietly()
        with printing_safely(), spelling_flags():
            try:
                command(*args, **kwargs)
            except pydantic.ValidationError as error:
                _fail(_bad_option(error, kwargs))
            except BrokenPipeError:
                raise
            except (ShardsmithError, OSError, ModuleNotFoundError) as error:
                _fail(str(error))

    app.command()(guarded)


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


_register(convert)
_register(inspect, needs_tensorflow=False)
_register(verify, needs_tensorflow=False)
_register(audit, needs_tensorflow=False)
_register(run, needs_tensorflow=False)  # it checks the dataset first
_register(compile, needs_tensorflow=False)  # it checks the options first
_register(evaluate)
_register(predict)


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the command with `arguments`, by default the process's, and exits."""
    # Dotted paths may name modules in the working directory.
    sys.path.append(os.getcwd())
    collect_seldom()
    app(args=arguments, prog_name="shardsmith")
