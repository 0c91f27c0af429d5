"""Users' functions, which cross the TFX boundary as dotted paths."""

from __future__ import annotations

import ast
import contextlib
import functools
import hashlib
import importlib.util
import inspect
import itertools
import pkgutil
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..records.errors import ShardsmithError

UserFunction = str | Callable[..., Any]
_INSTALLED = {"site-packages", "dist-packages"}


def dotted_path(function: UserFunction) -> str:
    """The name by which `load` finds a function. Raises ShardsmithError if it has none."""
    if isinstance(function, str):
        return function
    name = getattr(function, "__qualname__", f"<{type(function).__name__}>")
    if "<" in name:
        raise ShardsmithError(
            f"{name} cannot be imported by name; define it with `def` at the top level of a module."
        )
    return f"{function.__module__}.{name}"


def load(path: str) -> Callable[..., Any]:
    """The function at `package.module.function`, or at `package.module:function`.

    Raises:
        ShardsmithError: if there is none, or its module fails to import; it says which.
    """
    advice = (
        "give it as package.module.function, with the module installed or in the working directory."
    )
    if not re.fullmatch(r"\w+([.:]\w+)+", path):
        raise ShardsmithError(f"Cannot import {path!r}; {advice}")
    try:
        # Alone, resolve_name would take a failed import inside the module for a missing module.
        _import_leading_modules(path)
    except Exception as error:
        raise ShardsmithError(
            f"The module of {path!r} fails as it is imported: {type(error).__name__}: {error}"
        ) from error
    try:
        function = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ShardsmithError(f"Cannot import {path!r} ({error}); {advice}") from error
    if not callable(function):
        raise ShardsmithError(f"{path!r} is not a function; give it as package.module.function.")
    return function


def _import_leading_modules(path: str) -> None:
    """Imports `a`, `a.b` and so on, for as long as such modules exist."""
    for name in itertools.accumulate(re.split("[.:]", path)[:-1], "{}.{}".format):
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            if error.name != name:
                raise
            return


def source_hash(path: str) -> str:
    """Changes when the function's module is edited, or one of the user's own that it imports.

    TFX's cache sees only the function's name. The user's own modules are those in the function's
    package, and those that neither Python nor pip has installed.
    """
    function = load(path)
    function = inspect.unwrap(
        function.func if isinstance(function, functools.partial) else function
    )
    # For a partial or a factory's result, the module in the path is not the defining one.
    module = inspect.getmodule(function)
    waiting = [path.replace(":", "."), *([module.__name__] if module else [])]
    own = {name.partition(".")[0] for name in waiting}
    sources: dict[str, bytes] = {}
    if not hasattr(module, "__file__"):  # a notebook
        sources[path] = source = textwrap.dedent(inspect.getsource(function)).encode()
        used = map(inspect.getmodule, inspect.getclosurevars(function).globals.values())
        waiting += [*_imported_by(source, ""), *(each.__name__ for each in used if each)]
    while waiting:
        for name, file in _files_of(waiting.pop(), own):
            if name not in sources:
                sources[name] = file.read_bytes()
                package = name if file.stem == "__init__" else name.rpartition(".")[0]
                waiting += _imported_by(sources[name], package)
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


def _imported_by(source: bytes, package: str) -> Iterator[str]:
    """The full names that any import in a module of `package` asks for, even within a function."""
    # A module that cannot be parsed, or reaches above its package, fails only once it is used.
    with contextlib.suppress(SyntaxError, ImportError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def _files_of(name: str, own: set[str]) -> Iterator[tuple[str, Path]]:
    """Those of `a`, `a.b` and so on that are modules of the user's, with their files.

    It imports nothing. `own` names the top-level packages that count wherever they lie.
    """
    top, *parts = name.split(".")
    if top in sys.modules:
        file, folders = (getattr(sys.modules[top], key, None) for key in ("__file__", "__path__"))
    elif spec := importlib.util.find_spec(top):
        file, folders = spec.origin, spec.submodule_search_locations
    else:
        return
    places = {part for place in (file or "", *(folders or ())) for part in Path(place).parts}
    is_installed = top in (*sys.stdlib_module_names, "shardsmith") or places & _INSTALLED
    if is_installed and top not in own:
        return
    files = [(top, Path(file or ""))]
    for folder, end in itertools.product(folders or (), range(1, len(parts) + 1)):
        stem, module = Path(folder, *parts[:end]), ".".join([top, *parts[:end]])
        files += [(module, stem.with_suffix(".py")), (module, stem / "__init__.py")]
    yield from ((module, file) for module, file in files if file.suffix == ".py" and file.is_file())
