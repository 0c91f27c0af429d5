"""TFX components that write, transform, export and check image data."""

import importlib.util

if importlib.util.find_spec("tfx") is None:
    raise ModuleNotFoundError(
        "Shardsmith's components and pipelines need TFX: install shardsmith with its [tfx] extra "
        "(Python 3.12, glibc 2.39 or newer).",
        name="tfx",
    )

from .dataset_example_gen import DatasetExampleGen
from .export import export_model
from .image_example_gen import ImageExampleGen
from .image_transform import ImageTransform
from .inputs import InputInfo, input_info, model_inputs
from .recipe import Recipe
from .skew_validator import SkewValidator

__all__ = [
    "DatasetExampleGen",
    "ImageExampleGen",
    "ImageTransform",
    "InputInfo",
    "Recipe",
    "SkewValidator",
    "export_model",
    "input_info",
    "model_inputs",
]
