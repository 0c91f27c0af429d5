"""The ready-made pipeline. Names load on first use, so that `--help` never waits for TFX."""

from typing import TYPE_CHECKING

from ..components import require_tfx
from ..records.lazy import public_names

if TYPE_CHECKING:
    from ..components.inference.prediction import predict
    from .demo_data import generate_demo_boxes, generate_demo_data
    from .local.cleaning import clean
    from .local.run import run_local
    from .model_evaluation import evaluate
    from .model_export import export
    from .pipeline import beam_args, create_pipeline, infra_request
    from .pusher import Pusher
    from .settings import Settings
    from .stock_evaluator import eval_config
    from .versioning import rollback, versions

_MODULES = {
    "Pusher": "pusher",
    "Settings": "settings",
    "beam_args": "pipeline",
    "clean": "local.cleaning",
    "create_pipeline": "pipeline",
    "eval_config": "stock_evaluator",
    "evaluate": "model_evaluation",
    "export": "model_export",
    "generate_demo_boxes": "demo_data",
    "generate_demo_data": "demo_data",
    "infra_request": "pipeline",
    "predict": ".components.inference.prediction",
    "rollback": "versioning",
    "run_local": "local.run",
    "versions": "versioning",
}
__all__ = [
    "Pusher",
    "Settings",
    "beam_args",
    "clean",
    "create_pipeline",
    "eval_config",
    "evaluate",
    "export",
    "generate_demo_boxes",
    "generate_demo_data",
    "infra_request",
    "predict",
    "rollback",
    "run_local",
    "versions",
]
_NEED_TFX = ("Pusher", "beam_args", "create_pipeline", "eval_config", "infra_request")
__getattr__ = public_names(__name__, _MODULES, dict.fromkeys(_NEED_TFX, require_tfx))
