"""The one way in which a dataset's YAML is loaded."""

import re
from typing import Any

import yaml

from ...errors import ShardsmithError

_MAX_VALUES = 1_000_000
_MAX_CHARACTERS = 16_000_000


def load_yaml(text: str, path: str) -> Any:
    """The document as dicts, lists and text, or None if it is empty.

    Every scalar stays text, so a class called `no` or `007` keeps its name. Raises
    `ShardsmithError`, naming `path`, if it is not YAML or its aliases unfold past the limit.
    """
    try:
        content = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ShardsmithError(f"{path} is not valid YAML ({error}). Correct it.") from error
    # The loader shares what an alias repeats, so only a walk shows the size that a reader meets.
    waiting, values, characters = [content], 1, 0
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += [*value, *value.values()] if isinstance(value, dict) else value
            values += len(value)
        else:
            characters += len(value or "")
        if values > _MAX_VALUES or characters > _MAX_CHARACTERS:
            raise ShardsmithError(
                f"{path} unfolds to over {_MAX_VALUES:,} values or {_MAX_CHARACTERS:,} characters. "
                "Write it without aliases (*name)."
            )
    return content


def has_key(text: str, *keys: str) -> bool:
    """Whether YAML text, or only its start, has one of these top-level keys. Loads nothing."""
    starts = r"(?:^|[\r\n])|^\s*\{(?:[^{}]*,)?\s*"
    return bool(re.search(rf"""(?:{starts})["']?(?:{"|".join(keys)})["']? *:""", text))
