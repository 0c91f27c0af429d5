"""Imports at first use. TensorFlow takes seconds, and `--help` and NumPy readers never need it."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

_inherited = False


class _TensorFlow:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools such as `inspect` probe every global for these.
            raise AttributeError(name)
        value = getattr(importlib.import_module("tensorflow"), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import tensorflow as tf
else:
    tf = _TensorFlow()


def public_names(
    package: str, modules: Mapping[str, str], checks: Mapping[str, Callable[[], None]] | None = None
) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each name from its module, after any check of it."""

    def attribute(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if checks and name in checks:
            checks[name]()
        return getattr(importlib.import_module(f".{modules[name]}", package), name)

    return attribute


def is_tensorflow_inherited() -> bool:
    """Whether this process was forked from one with TensorFlow, whose ops may then never return."""
    return _inherited


def _note_fork() -> None:
    global _inherited
    _inherited = "tensorflow" in sys.modules


os.register_at_fork(after_in_child=_note_fork)
