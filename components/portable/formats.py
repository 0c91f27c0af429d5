"""The names of the formats, and what each needs. Nothing heavy is imported."""

import importlib.util
from typing import Literal

from ...records.errors import ShardsmithError

Format = Literal["onnx", "litert"]
SUFFIXES: dict[Format, str] = {"onnx": ".onnx", "litert": ".tflite"}
TITLES = {"onnx": "ONNX Runtime", "litert": "LiteRT"}
INPUT = "pixels"
METADATA_KEY = "shardsmith"
_MODULES = {"onnx": ("onnx", "onnxruntime", "tf2onnx"), "litert": ("ai_edge_litert",)}


def format_of(uri: str) -> Format | None:
    """The format that a file's name stands for."""
    return next((name for name, suffix in SUFFIXES.items() if uri.lower().endswith(suffix)), None)


def require_format(name: Format) -> None:
    """Raises ShardsmithError unless the format's converter and runtime are installed."""
    if not all(map(importlib.util.find_spec, _MODULES[name])):
        raise ShardsmithError(f"Install shardsmith with its [{name}] extra for that format.")
