"""Takes a TFX pipeline to Kubeflow Pipelines or Vertex AI.

Names load on first use, so that the step which only lists the data never waits for TFX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ...components import require_tfx

require_tfx()

if TYPE_CHECKING:
    from .compiler import compile_pipeline
    from .submission import start_run

_MODULES = {"compile_pipeline": "compiler", "start_run": "submission"}
__all__ = ["compile_pipeline", "start_run"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
