"""Lets an ONNX or LiteRT file stand in for the SavedModel that it was made from."""

from __future__ import annotations

from typing import Any

import imagecodecs
import numpy as np

from ...records.errors import ShardsmithError
from ...records.images.decoding import decode_image
from ...records.store import storage
from ..portable.formats import Format
from ..portable.runtime import Run, explained, runtime_of
from ..serving.description import ModelDescription


def description_in(uri: str, name: Format, content: bytes) -> ModelDescription:
    """What an exported file says of itself. Raises ShardsmithError for any other file."""
    runtime = runtime_of(name)
    try:
        return ModelDescription.model_validate_json(runtime.metadata_of(content) or "")
    except Exception as error:  # those of protobuf, flatbuffers and pydantic
        raise ShardsmithError(f"{uri} is damaged, or not from `shardsmith export`.") from error


def load_exported(uri: str, name: Format) -> Run:
    """The file in its runtime. Raises ShardsmithError if that refuses it."""
    with explained(f"{uri} cannot be loaded"):
        return runtime_of(name).load(storage.read_bytes(uri))


def answer_to(file: bytes, run: Run, described: ModelDescription) -> dict[str, Any]:
    """What `serving_default` would give for an image file, strings included."""
    pixels = decode_image(file, described.rendering).numpy()
    with explained(f"The file fails on an image of {pixels.shape[1]}x{pixels.shape[0]}"):
        answer: dict[str, Any] = run(pixels)
    if not described.is_answered:
        return answer
    if "class_id" in answer and described.classes:
        names = np.array([*(name.encode() for name in described.classes), b""], object)
        answer["class_name"] = names[answer["class_id"]]
    if described.task == "segmentation":
        ids = answer["mask"].astype(np.uint8 if answer["mask"].max() < 256 else np.uint16)
        answer["mask_png_bytes"] = bytes(imagecodecs.png_encode(ids, level=1))
        answer["mask"] = ids[ids != described.ignore_id]  # the ids that the network itself gave
    return answer
