"""Pretrained networks from KerasHub, in one form whatever their family."""

from __future__ import annotations

import contextlib
import importlib.util
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ...records.errors import ShardsmithError, option
from ...records.images.choices import Normalization
from ..tasks import Task

_EXAMPLE = "hf://timm/resnet18.a1_in1k"
# Where a Transformers model keeps its normalisation, which KerasHub does not read.
_PROCESSOR = "preprocessor_config.json"
# The published weights of these families expect ImageNet's. Those of a ViT, for one, differ.
_ON_IMAGENET = ("DenseNetBackbone", "DINOV2Backbone", "DINOV3Backbone", "ResNetBackbone")


def load_backbone(name: str, size: tuple[int, int], task: Task) -> keras.Model:
    """A model from normalised images `[B, *size, 3]` to the list of features for `task.head`.

    Raises ShardsmithError if `name` cannot be loaded, or cannot take that size.
    """
    with _loading(name, size) as hub:
        backbone = hub.models.Backbone.from_preset(name, image_shape=(*size, 3))
        (images,) = backbone.inputs
        pyramid = getattr(backbone, "pyramid_outputs", {}).values()
        maps = [level for level in pyramid if len(level.shape) == 4] or backbone.outputs
        # DenseNet and ResNet v2 list their last level before its normalisation and ReLU.
        if backbone.outputs[-1].shape == maps[-1].shape:
            maps = [*maps[:-1], backbone.outputs[-1]]
        # Not every family heeds image_shape, so the levels get their sizes from a new input.
        inputs = keras.Input((*size, 3))
        levels = keras.tree.flatten(keras.Model(images, maps)(inputs))
        if len(levels[-1].shape) == 4:
            summaries = [keras.layers.GlobalAveragePooling2D()(level) for level in levels[-2:]]
        else:
            levels, summaries = _from_tokens(levels[-1], size, backbone.patch_size)
    return keras.Model(inputs, task.features(levels, summaries, size), name="backbone")


def unfreeze(model: keras.Model) -> None:
    """Lets a backbone train, but for its batch normalisation, which small batches would upset."""
    model.trainable = True
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            unfreeze(layer)
        elif isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False


def normalization_of(name: str) -> Normalization:
    """The normalisation that the backbone was trained with.

    Raises ShardsmithError if it does not say, and its family does not settle it.
    """
    with _loading(name) as hub:
        converter = None
        with contextlib.suppress(FileNotFoundError, ValueError):  # a preset need not have one
            converter = hub.layers.ImageConverter.from_preset(name)
        if converter is not None:
            scale = np.broadcast_to(1.0 if converter.scale is None else converter.scale, 3)
            offset = np.broadcast_to(0.0 if converter.offset is None else converter.offset, 3)
            mean, std = -offset / scale / 255, 1 / scale / 255
        elif (processor := _processor(name)).get("do_normalize") is False:
            return "0..1"
        elif {"image_mean", "image_std"} <= processor.keys():
            mean, std = processor["image_mean"], processor["image_std"]
        elif type(hub.models.Backbone.from_preset(name, False)).__name__ in _ON_IMAGENET:
            return "imagenet"
        else:
            raise ShardsmithError(
                f"{name} does not say how its images were normalised. Copy the model's "
                f"{_PROCESSOR} (in KerasHub, image_converter.json) into its folder, or give "
                f"{option('normalize')} as its model card says: most often -1..1 or imagenet."
            )
    return tuple(np.round(mean, 9).tolist()), tuple(np.round(std, 9).tolist())


def _from_tokens(tokens: Any, size: tuple[int, int], patch: Any) -> tuple[list[Any], list[Any]]:
    """A transformer's patches as one level; its first token and their mean as the summaries."""
    if np.any(np.mod(size, patch)):
        nearest = np.maximum(np.round(np.divide(size, patch)), 1).astype(int) * patch
        raise ValueError(f"its sides must be multiples of {patch}, as in {nearest[0]}x{nearest[1]}")
    rows, columns = np.floor_divide(size, patch).tolist()
    patches = keras.layers.Reshape((rows, columns, -1))(tokens[:, -rows * columns :])
    return [patches], [tokens[:, 0], keras.layers.GlobalAveragePooling2D()(patches)]


def _processor(name: str) -> dict[str, Any]:
    path = Path(name, _PROCESSOR)
    if name.startswith("hf://"):
        from huggingface_hub import hf_hub_download
        from huggingface_hub.utils import EntryNotFoundError

        with contextlib.suppress(EntryNotFoundError):
            path = Path(hf_hub_download(name.removeprefix("hf://"), _PROCESSOR))
    return json.loads(path.read_bytes()) if path.exists() else {}


@contextlib.contextmanager
def _loading(name: str, size: tuple[int, int] | None = None) -> Iterator[Any]:
    """Yields KerasHub, and turns the many errors of it and of the hubs into one message."""
    if importlib.util.find_spec("keras_hub") is None:
        raise ShardsmithError(
            f"{option('backbone')} needs KerasHub: install shardsmith with its [hub] extra."
        )
    import keras_hub

    try:
        yield keras_hub
    except ShardsmithError:
        raise
    except Exception as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        reason = (lines[0] if lines else type(error).__name__)[:300].rstrip(".:")
        at_size = f" at {option('size', f'{size[0]}x{size[1]}')}" if size else ""
        raise ShardsmithError(
            f"Cannot use {option('backbone', name)}{at_size}: {reason}. A backbone is a KerasHub "
            f"preset for images, such as {_EXAMPLE}, or a folder that holds one."
        ) from error
