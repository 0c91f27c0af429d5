"""TFX components that write, transform, export and check image data.

Names load on first use, so that calling a served model neither needs TFX nor waits for it.
"""

import importlib.util
from typing import TYPE_CHECKING

from ..records.lazy import public_names

if TYPE_CHECKING:
    from .example_gen.dataset_example_gen import DatasetExampleGen
    from .example_gen.image_example_gen import ImageExampleGen
    from .judging.judge import Judge
    from .serving.export import export_model
    from .serving.own_boxes import restore_boxes
    from .serving.skew_validator import SkewValidator
    from .statistics.image_statistics import ImageStatistics
    from .training.inputs import InputInfo, input_info, model_inputs
    from .transform.image_transform import ImageTransform
    from .transform.recipe import Recipe

_MODULES = {
    "DatasetExampleGen": "example_gen.dataset_example_gen",
    "ImageExampleGen": "example_gen.image_example_gen",
    "ImageStatistics": "statistics.image_statistics",
    "ImageTransform": "transform.image_transform",
    "InputInfo": "training.inputs",
    "Judge": "judging.judge",
    "Recipe": "transform.recipe",
    "SkewValidator": "serving.skew_validator",
    "export_model": "serving.export",
    "input_info": "training.inputs",
    "model_inputs": "training.inputs",
    "restore_boxes": "serving.own_boxes",
}
__all__ = [
    "DatasetExampleGen",
    "ImageExampleGen",
    "ImageStatistics",
    "ImageTransform",
    "InputInfo",
    "Judge",
    "Recipe",
    "SkewValidator",
    "export_model",
    "input_info",
    "model_inputs",
    "restore_boxes",
]


def require_tfx() -> None:
    """Raises ModuleNotFoundError, saying what to install, if TFX is missing."""
    if importlib.util.find_spec("tfx") is None:
        raise ModuleNotFoundError(
            "Shardsmith's components and pipelines need TFX: install shardsmith with its [tfx] "
            "extra (Python 3.12, glibc 2.39 or newer).",
            name="tfx",
        )


_NEED_TFX = _MODULES.keys() - {"Recipe", "restore_boxes"}
__getattr__ = public_names(__name__, _MODULES, dict.fromkeys(_NEED_TFX, require_tfx))


def __dir__() -> list[str]:
    return __all__
