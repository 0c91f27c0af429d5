"""A plan: the source options with nothing left to guess, as keywords and as TOML."""

import contextlib
import json
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from ..errors import ShardsmithError
from .options import SourceOptions

Read = TypeVar("Read", bound=Any)

# These say where the files are, which changes as a dataset grows. The others say what they mean.
_FILES = {"images", "masks", "annotations", "ignore"}
_PLACES = _FILES | {"classes", "class_lists", "mask_classes", "without_masks", "without_objects"}
_PLACES |= {"splits", "split_lists", "split_index", "split_column", "split_values"}
_POLICIES = {"check", "on_error", "max_skipped", "bad_boxes", "eval_fraction", "stratify", "span"}


class Plan(SourceOptions):
    """What readers follow. Here None means that there is no such thing, not that it is unknown."""

    layout: str

    @classmethod
    def of(cls, options: SourceOptions, **keys: Any) -> Self:
        """The options with these keys set."""
        return cls(**(dict(options) | keys))

    def keywords(self) -> dict[str, Any]:
        """The keys that are set, in JSON's types, as `records.convert` takes them."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def as_toml(self, reasons: Mapping[str, str]) -> str:
        """The text that `--config` takes, with each key's reason as a comment above it."""
        lines = []
        for key, value in self.keywords().items():
            reason = "".join(c if c.isprintable() else "?" for c in reasons.get(key, ""))
            lines += [f"# {line}" for line in textwrap.wrap(reason, 98)]
            lines.append(f"{key.replace('_', '-')} = {_toml(value)}")
        return "\n".join(lines)


def starting_from(
    earlier: Mapping[str, Any], options: SourceOptions, read: Callable[[SourceOptions], Read]
) -> tuple[SourceOptions, Read]:
    """Reads a dataset with the meaning that it had in an earlier plan, as far as that still fits.

    `read` returns something with a `plan`. The options that it was given come back with it. They
    are `options` themselves if those give that meaning anyway, or ask for another reading.
    """
    given = options.model_dump(mode="json", exclude_defaults=True)
    known = SourceOptions.model_fields.keys() - _PLACES - _POLICIES - {"class_map", "ignore_id"}
    meaning = {key: value for key, value in earlier.items() if key in known}
    compared = given.keys() - _POLICIES - _FILES
    if "task" not in meaning or any(given[key] != earlier.get(key) for key in compared):
        return options, read(options)
    fresh: Read | ShardsmithError
    try:
        fresh = read(options)
        if meaning.items() <= fresh.plan.keywords().items():
            return options, fresh
    except ShardsmithError as error:
        fresh = error
    with contextlib.suppress(ShardsmithError):
        return (followed := SourceOptions(**(meaning | given))), read(followed)
    if isinstance(fresh, ShardsmithError):
        raise fresh
    return options, fresh


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        keys = (key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml(key) for key in value)
        pairs = zip(keys, value.values(), strict=True)
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if isinstance(value, str) and "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"  # so that a regular expression stays readable
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
