"""The ready-made pipeline. Names load on first use, so that `--help` never waits for TFX."""

import importlib
from typing import TYPE_CHECKING, Any

from ..components import require_tfx

if TYPE_CHECKING:
    from ..components.inference.prediction import predict
    from .demo_data import generate_demo_boxes, generate_demo_data
    from .evaluating import evaluate
    from .evaluation import eval_config
    from .local.run import run_local
    from .pipeline import beam_args, create_pipeline
    from .settings import Settings

_MODULES = {
    "Settings": "settings",
    "beam_args": "pipeline",
    "create_pipeline": "pipeline",
    "eval_config": "evaluation",
    "evaluate": "evaluating",
    "generate_demo_boxes": "demo_data",
    "generate_demo_data": "demo_data",
    "predict": ".components.inference.prediction",
    "run_local": "local.run",
}
__all__ = [
    "Settings",
    "beam_args",
    "create_pipeline",
    "eval_config",
    "evaluate",
    "generate_demo_boxes",
    "generate_demo_data",
    "predict",
    "run_local",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULES[name] in ("evaluation", "pipeline"):
        require_tfx()
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
