"""The `Runtime` of LiteRT. Its files have only built-in ops."""

from __future__ import annotations

import re
import tempfile
import threading
from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tensorflow as tf
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema

from .formats import INPUT, METADATA_KEY
from .runtime import Run, unconvertible

# The resize has none of these, and so stays in float.
_QUANTIZED = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "MAX_POOL_2D"}


def convert(module: Any, metadata: str, calibration: Sequence[np.ndarray] = ()) -> bytes:
    with tempfile.TemporaryDirectory(prefix="shardsmith-export-") as folder:
        tf.saved_model.save(module, folder, module.answer)  # which gives the file a signature
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        try:
            content = _quantized(converter, calibration) if calibration else converter.convert()
        except Exception as error:  # the converter's own class is private
            if ops := re.findall(r"'tf\.(\w+)' op", str(error)):
                raise unconvertible(ops, "LiteRT") from None
            raise
    model = schema.ModelT.InitFromPackedBuf(content)
    model.buffers.append(schema.BufferT(np.frombuffer(metadata.encode(), np.uint8)))
    model.metadata.append(schema.MetadataT(METADATA_KEY, len(model.buffers) - 1))
    builder = flatbuffers.Builder(len(content) + len(metadata) + 4096)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def metadata_of(content: bytes) -> str | None:
    model = schema.Model.GetRootAs(content)
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == METADATA_KEY.encode():
            return model.Buffers(entry.Buffer()).DataAsNumpy().tobytes().decode()
    return None


def load(content: bytes) -> Run:
    runner, lock = (
        interpreter.Interpreter(model_content=content).get_signature_runner(),
        threading.Lock(),
    )

    def run(pixels: np.ndarray) -> dict[str, np.ndarray]:
        with lock:
            return runner(**{INPUT: pixels})

    return run


def _quantized(converter: Any, calibration: Sequence[np.ndarray]) -> bytes:
    def images() -> Any:
        return ([pixels] for pixels in calibration)

    converter.optimizations, converter.representative_dataset = [tf.lite.Optimize.DEFAULT], images
    others = [
        name for name in vars(schema.BuiltinOperator) if name.isupper() and name not in _QUANTIZED
    ]
    options = tf.lite.experimental.QuantizationDebugOptions(denylisted_ops=others)
    debugger = tf.lite.experimental.QuantizationDebugger(
        converter=converter, debug_dataset=images, debug_options=options
    )
    return debugger.get_nondebug_quantized_model()
