"""Users' functions, which cross the TFX boundary as dotted paths."""

from __future__ import annotations

import functools
import hashlib
import inspect
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from ..records.errors import ShardsmithError

UserFunction = str | Callable[..., Any]


def dotted_path(function: UserFunction) -> str:
    if isinstance(function, str):
        return function
    name = getattr(function, "__qualname__", f"<{type(function).__name__}>")
    if "<" in name:
        raise ShardsmithError(
            f"{name} cannot be imported by name; define it with `def` at the top level of a module."
        )
    return f"{function.__module__}.{name}"


def load(path: str) -> Callable[..., Any]:
    try:
        function = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ShardsmithError(
            f"Cannot import {path!r} ({error}); give it as package.module.function, with the "
            "module installed or in the working directory."
        ) from error
    if not callable(function):
        raise ShardsmithError(f"{path!r} is not a function; give it as package.module.function.")
    return function


def source_hash(path: str) -> str:
    """Changes when the function's module is edited. TFX's cache sees only the function's name."""
    function = load(path)
    function = inspect.unwrap(
        function.func if isinstance(function, functools.partial) else function
    )
    # For a partial or a factory's result, the module in the path is not the defining one.
    named = path.replace(":", ".")
    while named and named not in sys.modules:
        named = named.rpartition(".")[0]
    # A notebook is a module without a file.
    sources = (
        inspect.getsource(module if module and hasattr(module, "__file__") else function)
        for module in dict.fromkeys([sys.modules.get(named), inspect.getmodule(function)])
    )
    return hashlib.sha256("".join(sources).encode()).hexdigest()
