"""The one error that users are meant to read, and how its message names an option."""

import contextlib
import shlex
from collections.abc import Iterator
from typing import Any

# Not a context variable, because the threads that a command starts must see it too.
_as_flags = False


class ShardsmithError(ValueError):
    """Bad input or damaged data. The message names the file, the field and the remedy."""


def option(name: str, value: object = None) -> str:
    """An option as the caller would write it: `ignore_id=255`, or `--ignore-id 255` in the command.

    Every message that names an option gets the spelling here, at the time it is made.
    """
    if not _as_flags:
        return f"{name}={'' if value is None else repr(value)}"
    flag = "--" + name.replace("_", "-")
    if isinstance(value, list):
        return " ".join(option(name, each) for each in value)
    value = ",".join(map(str, value)) if isinstance(value, tuple) else value
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


def spells_flags() -> bool:
    """Whether `option` now spells flags, for passing on to another process."""
    return _as_flags


@contextlib.contextmanager
def spelling_flags(as_flags: bool = True) -> Iterator[None]:
    """Within it, `option` spells the command's flags."""
    global _as_flags
    # A job's thread finds it set already, and must not restore it after its command has ended.
    changes, _as_flags = as_flags != _as_flags, as_flags
    try:
        yield
    finally:
        if changes:
            _as_flags = not as_flags


def check_positive(**options: Any) -> None:
    for name, value in options.items():
        if value is not None and not (hasattr(value, "__index__") and value > 0):
            raise ShardsmithError(f"{name} must be a whole number above 0, not {value!r}")
