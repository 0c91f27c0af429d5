"""Turns the fields of an options model into flags, and a TOML file into their defaults."""

from __future__ import annotations

import difflib
import inspect
import re
import tomllib
import typing
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer.core import TyperCommand

from ..records.sources.options import SourceOptions

Command = Callable[..., None]
_SINGULAR = {"beam_args": "--beam-arg"}
_GROUPS = {
    "Start with": "data output minutes task ignore_id config",
    "Training": "backbone steps fine_tune_steps batch_size learning_rate augment augment_with seed",
    "Preprocessing": "size fit region levels background decode normalize channels store",
    "Pushing": "min max_drop allow strict export",
    "Data that keeps arriving": "spans span span_store",
    "Your own code": "dataset model pixel_fn preprocessing_fn trainer",
}
# The model parses these itself.
_TEXT = {
    "size",
    "normalize",
    "region",
    "levels",
    "background",
    "bands",
    "augment_with",
    "spans",
    "export",
}


def with_options(model: type[BaseModel], but: Collection[str] = ()) -> Callable[[Command], Command]:
    """Gives a command `--config` and a flag for each field `but` some, all in its `**options`."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command, eval_str=True).parameters.values()
        fields = model.model_fields.items()
        config = typer.Option(
            help="A TOML file that holds any of these options.",
            is_eager=True,
            callback=_load_config,
            exists=True,
            dir_okay=False,
        )
        parameters = [
            *(parameter for parameter in own if parameter.kind != parameter.VAR_KEYWORD),
            _parameter("config", Annotated[Path | None, config]),
            *(_flag(name, field) for name, field in fields if name not in but),
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set, by flag or by file."""
    return {k: v for k, v in options.items() if v not in (None, [], ()) and k != "config"}


class GroupedCommand(TyperCommand):
    """Lists a command's options under the titles of `_GROUPS`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        shown = {p.name or "": row for p in self.get_params(ctx) if (row := p.get_help_record(ctx))}
        groups = {
            title: [n for n in names.split() if n in shown] for title, names in _GROUPS.items()
        }
        rest = [name for name in shown if not any(name in names for names in groups.values())]
        groups["Reading the dataset"] = [
            name for name in rest if name in SourceOptions.model_fields
        ]
        groups["Running"] = [name for name in rest if name not in SourceOptions.model_fields]
        for title, names in groups.items():
            with formatter.section(title):
                formatter.write_dl([shown[name] for name in names])


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    is_repeated = re.search(r"\b(tuple|dict)\[", str(field.annotation))
    kind: Any = str if name in _TEXT else list[str] if is_repeated else field.annotation
    default = "" if field.default in (None, (), {}) else f"  [default: {_as_text(field.default)}]"
    option = typer.Option(
        *([_SINGULAR[name]] if name in _SINGULAR else []),
        help=f"{field.description}{default}",
        show_default=False,
        hidden=field.json_schema_extra is not None,
    )
    return _parameter(name, Annotated[typing.Optional[kind], option])  # noqa: UP045


def _as_text(value: Any) -> str:
    if not isinstance(value, list | tuple):
        return str(value)
    nested = any(isinstance(item, list) for item in value)
    return ("/" if nested else ",").join(map(_as_text, value))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _load_config(context: typer.Context, path: Path | None) -> None:
    if path is None:
        return
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        context.default_map = _defaults(context, config, path)
    except ValueError as error:
        raise typer.BadParameter(f"{path} is not UTF-8 TOML: {error}") from error
    except RecursionError:
        raise typer.BadParameter(f"{path} is nested far deeper than any option is") from None


def _defaults(context: typer.Context, config: dict[str, Any], path: Path) -> dict[str, Any]:
    """Top-level keys serve every command; a table such as `[run]` serves one."""
    commands = context.find_root().command.commands  # type: ignore[attr-defined]
    every = (p for command in commands.values() for p in command.params)
    known = {p.name: p.name for p in every if p.param_type_name == "option"}
    known |= {flag[2:].replace("-", "_"): name for name, flag in _SINGULAR.items()}
    tables = {k: v for k, v in config.items() if k in commands and isinstance(v, dict)}
    shared = {key: value for key, value in config.items() if key not in tables}
    defaults: dict[str, Any] = {}
    for key, value in [*shared.items(), *tables.get(context.command.name or "", {}).items()]:
        name = known.get(key.lower().replace("-", "_"))
        if name is None:
            near = "".join(
                f"; did you mean {n!r}?" for n in difflib.get_close_matches(key, known, 1)
            )
            raise typer.BadParameter(f"{path}: there is no option {key!r}{near}")
        repeated = any(p.name == name and p.multiple for p in context.command.params)
        if repeated and isinstance(value, dict):  # cpu = {Trainer = 8}
            defaults[name] = [f"{k}={v}" for k, each in value.items() for v in _listed(each)]
        elif repeated:  # a plan's empty `ignore` must not pass for one that is not given
            defaults[name] = list(map(str, _listed(value))) or [""] * (name == "ignore")
        else:
            defaults[name] = _as_text(value)
    return defaults
