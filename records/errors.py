"""The one error that users are meant to read."""

from typing import Any


class ShardsmithError(ValueError):
    """Bad input or damaged data. The message names the file, the field and the remedy."""


def check_positive(**options: Any) -> None:
    for name, value in options.items():
        if value is not None and not (hasattr(value, "__index__") and value > 0):
            raise ShardsmithError(f"{name} must be a whole number above 0, not {value!r}")
