"""Takes a TFX pipeline to Kubeflow Pipelines or Vertex AI.

Names load on first use, so that the step which only lists the data never waits for TFX.
"""

from typing import TYPE_CHECKING

from ...components import require_tfx
from ...records.lazy import public_names

require_tfx()

if TYPE_CHECKING:
    from .compiler import compile_pipeline
    from .submission import start_run

_MODULES = {"compile_pipeline": "compiler", "start_run": "submission"}
__all__ = ["compile_pipeline", "start_run"]
__getattr__ = public_names(__name__, _MODULES)
