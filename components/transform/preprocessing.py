"""A recipe fitted to one dataset, as graph ops: the costly half, the cheap half, and both."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pydantic
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from ...records.errors import ShardsmithError
from ...records.features import Feature, Mask
from ...records.features.parsing import as_written
from ...records.features.schema import read_classes, to_schema
from ...records.images.choices import MeanAndStd
from ...records.images.headers import SIZE
from ...records.images.rendering import Rendering
from ...records.store import storage
from ...records.store.manifest import Manifest
from ...records.targets.classes import Classes
from ...records.targets.registry import TARGETS, targets_in
from .annotations import each, flattened, is_list, resized_target
from .columns import ids_of, scalars
from .pixels import pixel_changer, pixel_reader
from .recipe import Recipe, geometry_of, rendering_of

Tensors = dict[str, Any]

_FILE_NAME = "recipe.json"
_VERSION = 3
_BATCH_PIXELS = 2**20


class Preprocessing(pydantic.BaseModel, frozen=True):
    """Saved beside the transform graph, so that its numbers outlive the code that found them.

    Attributes:
        offset, scale: by channel; the model receives `(float32(pixel) - offset) * scale`.
        task: what is learned, or None if the records hold no annotation.
        targets: the keys of every annotation that they hold.
        classes, ignore_id: as the records declare them, which they need not.
        untrained: the ids of the classes that the train split is known to lack.
        plan: by which the records were read from their dataset, as JSON, which can be hashed.
        only_jpegs_turn: see `Rendering`.
        class_counts: the images, boxes or pixels of each class in the train split, if known.
        size_reason: why the size was chosen; empty if the recipe named it.
        superseded: the folders among its examples whose span was converted again.
    """

    version: int = _VERSION
    recipe: Recipe
    offset: tuple[float, ...] = (0, 0, 0)
    scale: tuple[float, ...] = (1, 1, 1)
    task: str | None
    targets: tuple[str, ...]
    classes: tuple[str, ...]
    ignore_id: int | None
    untrained: tuple[int, ...] = ()
    plan: str = "{}"
    only_jpegs_turn: bool = False
    class_counts: tuple[int, ...] = ()
    size_reason: str = ""
    superseded: tuple[str, ...] = ()

    @classmethod
    def load(cls, transform_graph_uri: str) -> Preprocessing:
        """What `save` wrote. Raises ShardsmithError if it is missing, or from a newer release."""
        path = storage.join(transform_graph_uri, _FILE_NAME)
        if not storage.exists(path):
            raise ShardsmithError(
                f"{path} is missing; give the uri of an ImageTransform's transform_graph."
            )
        saved = json.loads(storage.read_bytes(path))
        if saved["version"] > _VERSION:
            raise ShardsmithError(f"{path} comes from a newer Shardsmith; upgrade to read it.")
        return cls(**{"only_jpegs_turn": saved["version"] < 3} | saved)

    @classmethod
    def of_schema(
        cls, recipe: Recipe, schema: schema_pb2.Schema, manifest: Manifest | None = None
    ) -> Preprocessing:
        """The preprocessing of records with this schema, still without its statistics.

        Their `manifest` supplies the classes and the ignore id that an inferred schema lacks.

        Raises:
            ShardsmithError: if they have no encoded `image`.
        """
        types = _types_of(schema)
        if types.get("image") != schema_pb2.BYTES:
            raise ShardsmithError(
                f"The examples need a feature 'image' of encoded files, and have {sorted(types)}. "
                "Write it from uint8 pixels, as records.Image('png')."
            )
        names, ignore_id = read_classes(schema)
        if manifest:
            names = names or manifest.classes
            ignore_id = manifest.ignore_id if ignore_id is None else ignore_id
        # A feature of another type, such as a label in words, is left to `preprocessing_fn`.
        keys = [
            key
            for target in TARGETS.values()
            if names or not target.needs_names
            for key, feature in target.features(Classes.of(names)).items()
            if _types_of(to_schema({key: feature})).items() <= types.items()
        ]
        targets = targets_in(keys)
        return cls(
            recipe=recipe,
            task=targets[0].task if targets else None,
            targets=tuple(k for t in targets for k in t.features(Classes.of(names)) if k in keys),
            classes=names,
            ignore_id=ignore_id,
            plan=json.dumps(manifest.notes.get("plan", {}) if manifest else {}),
        )

    def save(self, transform_graph_uri: str) -> None:
        """Writes `recipe.json` into a transform graph's folder."""
        path = storage.join(transform_graph_uri, _FILE_NAME)
        storage.write_bytes(path, self.model_dump_json(indent=2).encode())

    def with_statistics(self, statistics: MeanAndStd) -> Preprocessing:
        """A copy that normalises by these means and deviations, of pixels in 0..1."""
        means, deviations = statistics
        offset = tuple(255 * mean for mean in means)
        scale = tuple(1 / (255 * deviation) for deviation in deviations)
        return self.model_copy(update={"offset": offset, "scale": scale})

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the resized images."""
        return geometry_of(self.recipe).size

    @property
    def is_size_chosen(self) -> bool:
        """Whether the size follows from the data, and not from the user."""
        return bool(self.size_reason)

    @property
    def rendering(self) -> Rendering:
        """How a file becomes RGB."""
        return rendering_of(self.recipe, json.loads(self.plan), self.only_jpegs_turn)

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """The shape of one image as the model receives it."""
        height, width = self.size
        return (height, width, 3) if self.recipe.layout == "HWC" else (3, height, width)

    @property
    def batch_size(self) -> int:
        """How many resized images to hold at once."""
        height, width = self.size
        return min(max(_BATCH_PIXELS // (height * width), 1), 256)

    @property
    def known_classes(self) -> Classes:
        """`classes` with `ignore_id`."""
        return Classes.of(self.classes, ignore_id=self.ignore_id)

    @property
    def fill(self) -> int:
        """The id of mask pixels that no image covers."""
        return self.known_classes.fill

    @property
    def mask_dtype(self) -> str:
        """The narrowest type that holds every id."""
        return self.known_classes.mask_dtype

    @property
    def masks(self) -> list[str]:
        """The keys of the targets that have an id for each pixel."""
        return [key for key, feature in self.target_features.items() if isinstance(feature, Mask)]

    @property
    def moved_keys(self) -> list[str]:
        """The raw features that resizing changes, which a user's own function does not receive."""
        moving = (target for target in targets_in(self.targets) if target.moves)
        return ["image", *(key for target in moving for key in target.features(Classes.of(())))]

    @property
    def ignored_id(self) -> int | None:
        """The id of mask pixels to leave out, padding included; None if there are no masks."""
        return self.fill if self.masks else None

    @property
    def target_features(self) -> dict[str, Feature]:
        """How the targets of resized examples are stored, by key."""
        features: dict[str, Any] = {}
        for target in targets_in(self.targets):
            names = self.classes if target.task == self.task else ()
            features |= target.features(Classes.of(names, ignore_id=self.fill))
        return {
            key: dataclasses.replace(features[key], shape=self.recipe.size or (None, None))
            if isinstance(features[key], Mask)
            else features[key]
            for key in self.targets
        }

    def pixels(self, files: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The costly part: image files as resized uint8 pixels, and their upright sizes."""
        read = pixel_reader(self.recipe, self.rendering)
        return each(read, files, (tf.TensorSpec([*self.size, 3], tf.uint8), SIZE))

    def resize(self, inputs: Mapping[str, Any], known: Any = None) -> Tensors:
        """A batch of raw features as uint8 pixels after any `pixel_fn`, with targets to match.

        `known` is what `pixels` gives for their images, if the caller has that.
        """
        pixels, sizes = known or self.pixels(scalars(inputs["image"]))
        if change := pixel_changer(self.recipe):
            pixels = each(change, pixels, tf.TensorSpec([*self.size, 3], tf.uint8))
        outputs = {"id": ids_of(inputs), "image": pixels}
        geometry, classes = geometry_of(self.recipe), self.known_classes
        for target in targets_in(self.targets):
            features = {k: f for k, f in target.features(classes).items() if k in self.targets}
            outputs |= resized_target(target, features, inputs, sizes, geometry, classes)
        return outputs

    @as_written
    def finish(self, resized: Tensors) -> Tensors:
        """The cheap half: a resized batch as the model's input, with int64 masks."""
        height, width = self.size
        # Whole rows, because broadcasting along an axis of three is several times slower.
        rows = tf.cast(tf.reshape(resized["image"], [-1, width * 3]), tf.float32)
        offset, scale = (tf.constant(row * width, tf.float32) for row in (self.offset, self.scale))
        # A division would be rewritten by the graph optimiser on some paths and not on others.
        images = tf.reshape((rows - offset) * scale, [-1, height, width, 3])
        if self.recipe.layout == "CHW":
            images = tf.transpose(images, [0, 3, 1, 2])
        masks = {key: tf.cast(resized[key], tf.int64) for key in self.masks if key in resized}
        return resized | {"image": images} | masks

    def as_pixels(self, image: np.ndarray) -> np.ndarray:
        """One image as uint8 `[H, W, 3]`, whether or not `finish` has been applied to it."""
        if image.dtype == np.uint8:
            return image
        values = np.moveaxis(image, 0, -1) if self.recipe.layout == "CHW" else image
        return np.round(values / self.scale + self.offset).astype(np.uint8)

    def transform(self, inputs: Mapping[str, Any]) -> Tensors:
        """Both halves: the body of the transform graph, whose lists are flat and sparse."""
        outputs = self.finish(self.resize(inputs))
        return outputs | {key: flattened(outputs[key]) for key in self._lists}

    def unflattened(self, outputs: Tensors) -> Tensors:
        """The transform graph's outputs with the targets' lists ragged, as stored ones are read."""
        return outputs | {key: f.decode_batch(key, outputs) for key, f in self._lists.items()}

    @property
    def _lists(self) -> dict[str, Feature]:
        return {key: feature for key, feature in self.target_features.items() if is_list(feature)}


def _types_of(schema: schema_pb2.Schema) -> dict[str, int]:
    return {feature.name: feature.type for feature in schema.feature}
