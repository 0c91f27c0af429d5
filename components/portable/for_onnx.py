"""The `Runtime` of ONNX."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from .formats import INPUT, METADATA_KEY
from .runtime import Run, unconvertible

_OPSET = 18
_RESIZES = {"ResizeBilinear": "linear", "ResizeNearestNeighbor": "nearest"}


def convert(module: Any, metadata: str, calibration: Sequence[np.ndarray] = ()) -> bytes:
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    model, _ = tf2onnx.convert.from_function(
        module.answer,
        module.answer.input_signature,
        opset=_OPSET,
        custom_op_handlers={"Erfc": (_erfc, []), **dict.fromkeys(_RESIZES, (_resize, []))},
    )
    # The converter only logs what it does not know, and leaves it in the graph.
    if unknown := [node.op_type for node in _nodes(model.graph) if not onnx.defs.has(node.op_type)]:
        raise unconvertible(unknown, "ONNX")
    if calibration:
        model = _quantized(model, calibration)
    model.metadata_props.add(key=METADATA_KEY, value=metadata)
    return model.SerializeToString()


def metadata_of(content: bytes) -> str | None:
    found = onnx.ModelProto.FromString(content).metadata_props
    return next((entry.value for entry in found if entry.key == METADATA_KEY), None)


def load(content: bytes) -> Run:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised as well
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda pixels: dict(zip(names, session.run(names, {INPUT: pixels}), strict=True))


def _nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    inner = (attribute.g for node in graph.node for attribute in node.attribute)
    return [*graph.node, *(node for each in inner if each.node for node in _nodes(each))]


def _erfc(graph: Any, node: Any, name: str, arguments: Any) -> None:
    """GELU's Erfc, as 1 - Erf."""
    one = graph.make_const(f"{name}/one", np.ones((), np.float32))
    erf = graph.make_node("Erf", node.input[:1])
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


def _resize(graph: Any, node: Any, name: str, arguments: Any) -> None:
    """Names the new size. The converter would name a scale, which rounds 294 rows down to 293."""
    has_centres, aligns = (
        node.get_attr_value(k, 0) for k in ("half_pixel_centers", "align_corners")
    )
    frame = "half_pixel" if has_centres else "align_corners" if aligns else "asymmetric"
    how = {"mode": _RESIZES[node.type], "coordinate_transformation_mode": frame}
    how["nearest_mode"] = "floor" if frame == "asymmetric" else "round_prefer_ceil"

    def made(op: str, *inputs: str, **attributes: Any) -> str:
        return graph.make_node(op, list(inputs), attributes).output[0]

    planes = made("Transpose", node.input[0], perm=[0, 3, 1, 2])
    first = made(
        "Gather", made("Shape", planes), graph.make_const(f"{name}/first", np.arange(2)).output[0]
    )
    sizes = made("Concat", first, made("Cast", node.input[1], to=onnx.TensorProto.INT64), axis=0)
    resized = made("Resize", planes, "", "", sizes, **how)
    node.type = "Identity"
    graph.replace_inputs(node, [made("Transpose", resized, perm=[0, 2, 3, 1])])


def _quantized(model: onnx.ModelProto, calibration: Sequence[np.ndarray]) -> onnx.ModelProto:
    """Only layers with weights, of which the resize has none."""
    from onnxruntime import quantization

    class Images(quantization.CalibrationDataReader):
        def __init__(self) -> None:
            self._feeds = ({INPUT: pixels} for pixels in calibration)

        def get_next(self) -> Any:
            return next(self._feeds, None)

    weights = {each.name for each in model.graph.initializer}
    kinds = ["Conv", "MatMul", "Gemm"]
    layers = [n.name for n in model.graph.node if n.op_type in kinds and n.input[1] in weights]
    with tempfile.TemporaryDirectory(prefix="shardsmith-export-") as folder:
        given, made = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, given)
        quantization.quantize_static(
            given,
            made,
            Images(),
            op_types_to_quantize=kinds,
            nodes_to_quantize=layers,
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return onnx.load(made)
