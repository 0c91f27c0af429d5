"""Takes a TFX pipeline to Kubeflow Pipelines or Vertex AI."""

from ... import components  # noqa: F401  (says what to install if TFX is missing)
from .compiler import compile_pipeline
from .submission import start_run

__all__ = ["compile_pipeline", "start_run"]
