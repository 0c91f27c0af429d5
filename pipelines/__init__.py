"""The ready-made pipeline. Names load on first use, so that `--help` never waits for TFX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .local import run_local
    from .pipeline import create_pipeline
    from .settings import Settings

_MODULES = {"Settings": "settings", "create_pipeline": "pipeline", "run_local": "local"}
__all__ = ["Settings", "create_pipeline", "run_local"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
