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
import xxhash

from ...records.errors import ShardsmithError, option
from ...records.images.choices import Normalization
from ..tasks import Task
from .transformers import patch_grid

_EXAMPLE = "hf://timm/resnet18.a1_in1k"
# Where a Transformers model keeps its normalisation, which KerasHub does not read.
_PROCESSOR = "preprocessor_config.json"
# The published weights of these families expect ImageNet's. Those of a ViT, for one, differ.
_ON_IMAGENET = ("DenseNetBackbone", "DINOV2Backbone", "DINOV3Backbone", "ResNetBackbone")


def load_backbone(
    name: str, size: tuple[int, int], task: Task, *, is_limited: bool = False
) -> keras.Model:
    """A model from normalised images `[B, *size, 3]` to the list of features for `task.head`.

    With `is_limited`, a transformer sees large images at a smaller size.

    Raises ShardsmithError if `name` cannot be loaded, or cannot take that size.
    """
    with _loading(name, size) as hub:
        backbone, inputs = hub.models.Backbone.from_preset(name), keras.Input((*size, 3))
        if len(backbone.outputs[-1].shape) == 3:
            first, midway, patches = patch_grid(backbone, inputs, is_limited)
            summaries = [first, keras.layers.GlobalAveragePooling2D()(patches), _lean(midway)]
            features = (
                [keras.layers.Identity()(inputs), patches] if task.target.moves else summaries
            )
            return keras.Model(inputs, features, name="backbone")
        if backbone.inputs[0].shape[1] is not None:
            backbone = hub.models.Backbone.from_preset(name, image_shape=(*size, 3))
        (images,) = backbone.inputs
        pyramid = getattr(backbone, "pyramid_outputs", {}).values()
        maps = [level for level in pyramid if len(level.shape) == 4] or backbone.outputs
        # DenseNet and ResNet v2 list their last level before its normalisation and ReLU.
        sizes = keras.Model(images, [maps[-1], backbone.outputs[-1]])(inputs)
        if sizes[0].shape == sizes[1].shape:
            maps = [*maps[:-1], backbone.outputs[-1]]
        levels = keras.tree.flatten(keras.Model(images, maps)(inputs))
        summaries = [keras.layers.GlobalAveragePooling2D()(level) for level in levels[-2:]]
        summaries.append(_lean(levels[-2:][0]))
    return keras.Model(inputs, task.features(levels, summaries, size), name="backbone")


def download(name: str) -> None:
    """Fetches the default backbone, unless it is here. Raises ShardsmithError if that fails."""
    _require_hub()
    from huggingface_hub import hf_hub_download

    try:
        for file in ("config.json", "model.safetensors"):
            hf_hub_download(name.removeprefix("hf://"), file)
    except Exception as error:  # those of the network, the hub and the disk
        raise ShardsmithError(
            f"The default backbone, {name}, cannot be downloaded: {_first_line(error)}. Copy its "
            "config.json and model.safetensors into a folder and give "
            f"{option('backbone', 'FOLDER')}, or start from random weights with "
            f"{option('backbone', 'none')}."
        ) from error


def digest_of(backbone: keras.Model, shape: tuple[int, int, int]) -> str:
    """Changes with anything that the features depend on: the weights, and what it does to noise."""
    digest, noise = xxhash.xxh3_128(), np.random.default_rng(0).normal(size=(1, *shape))
    probed = backbone(noise.astype(np.float32))
    for values in [*backbone.weights, *keras.tree.flatten(probed)]:
        digest.update(np.ascontiguousarray(values))
    return digest.hexdigest()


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


def _lean(level: Any) -> Any:
    """How far each feature lies to the right. Backbones learn to give mirror images equal means."""
    ramp = np.linspace(-1, 1, level.shape[2], dtype=np.float32)[:, None]
    return keras.layers.GlobalAveragePooling2D()(level * ramp)


def _processor(name: str) -> dict[str, Any]:
    path = Path(name, _PROCESSOR)
    if name.startswith("hf://"):
        from huggingface_hub import hf_hub_download
        from huggingface_hub.utils import EntryNotFoundError

        with contextlib.suppress(EntryNotFoundError):
            path = Path(hf_hub_download(name.removeprefix("hf://"), _PROCESSOR))
    return json.loads(path.read_bytes()) if path.exists() else {}


def _require_hub() -> None:
    if importlib.util.find_spec("keras_hub") is None:
        raise ShardsmithError(
            "A backbone needs KerasHub: install shardsmith with its [tfx] extra, or give "
            f"{option('backbone', 'none')}."
        )


def _first_line(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return (lines[0] if lines else type(error).__name__)[:300].rstrip(".:")


@contextlib.contextmanager
def _loading(name: str, size: tuple[int, int] | None = None) -> Iterator[Any]:
    """Yields KerasHub, and turns the many errors of it and of the hubs into one message."""
    _require_hub()
    import keras_hub

    try:
        yield keras_hub
    except ShardsmithError:
        raise
    except Exception as error:
        reason = _first_line(error)
        at_size = f" at {option('size', f'{size[0]}x{size[1]}')}" if size else ""
        raise ShardsmithError(
            f"Cannot use {option('backbone', name)}{at_size}: {reason}. A backbone is a KerasHub "
            f"preset for images, such as {_EXAMPLE}, or a folder that holds one; or give "
            f"{option('backbone', 'none')}."
        ) from error
