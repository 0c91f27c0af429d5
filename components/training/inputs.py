"""Batches for a Trainer, the same from every stored form."""

from __future__ import annotations

import functools
import inspect
import os
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, get_args

import tensorflow as tf
import tensorflow_transform as tft

from ...records.errors import ShardsmithError, option
from ...records.features.parsing import as_written
from ...records.reading.reader import read
from ...records.store.manifest import Manifest
from ..tasks import TASKS
from ..transform.preprocessing import Preprocessing, Tensors
from ..transform.recipe import RECIPE_JSON
from .augmentation import augmented
from .choices import USUAL, Augmentation, split_names

Path = str | os.PathLike[str]
_BATCHES_AT_ONCE = 4


class InputInfo(NamedTuple):
    """What a model needs to know. `ignore_id` marks mask pixels to leave out, padding included."""

    task: str | None
    shape: tuple[int, int, int]
    classes: tuple[str, ...]
    ignore_id: int | None


def input_info(transform_graph_uri: Path) -> InputInfo:
    """The task, one image's shape and the classes, from an ImageTransform's `transform_graph`."""
    known = Preprocessing.load(os.fspath(transform_graph_uri))
    return InputInfo(known.task, known.input_shape, known.classes, known.ignored_id)


def model_inputs(
    examples_uri: Path | Sequence[str],
    transform_graph_uri: Path,
    split: str | None = None,
    batch_size: int = 32,
    *,
    shuffle: bool | int = False,
    repeat: bool = False,
    augment: bool | str | Collection[str] | Callable[..., Tensors] = False,
    seed: int | None = None,
) -> tf.data.Dataset:
    """Dicts of `id`, the float32 `image`, the targets and the user's own features.

    Targets are `label` (int64 `[B]`), `labels` (multi-hot float32 `[B, classes]`), `mask` (int64
    `[B, H, W]`), or `boxes` (ragged `[B, N, 4]`) with `box_labels` and, where the records have it,
    `box_ignored`. It makes one plain pass, in the stored order, unless asked otherwise.

    Args:
        examples_uri: transformed examples, or raw ones, or a Trainer's `fn_args.train_files` or
            `eval_files`, which name their split themselves. Several are read as one.
        split: "train" unless given.
        shuffle: True, or the number of records to shuffle among.
        augment: any of "flip", "turn", "zoom" and "color", which masks and boxes follow; True for
            flip and zoom; or a function `(batch)` or `(batch, seed)` that returns what it changed
            of the batch. `seed` is a new pair of integers each time, for `tf.random.stateless_*`.

    Raises:
        ShardsmithError: for an unknown augmentation, or examples made with another recipe.
    """
    stored = StoredInputs(examples_uri, transform_graph_uri, split)
    how: Any = {"batch_size": batch_size, "shuffle": shuffle, "seed": seed}
    batches = read(stored.uris, stored.split, raw=not stored.is_transformed, **how)
    batches = stored.finished(batches.repeat() if repeat else batches)
    return stored.for_training(batches, augment, seed).prefetch(2)


class StoredInputs:
    """One split of transformed or raw examples, and the steps from its batches to a model's."""

    def __init__(
        self, examples_uri: Path | Sequence[str], graph_uri: Path, split: str | None = None
    ) -> None:
        uris, self.split = _folders_and_split(examples_uri, split)
        self._graph_uri = os.fspath(graph_uri)
        self.preprocessing = Preprocessing.load(self._graph_uri)
        self.uris = [uri for uri in uris if uri not in self.preprocessing.superseded] or uris
        manifests = {uri: Manifest.find(uri) for uri in self.uris}
        recipes = {u: m.notes["recipe"] for u, m in manifests.items() if m and "recipe" in m.notes}
        for uri, made_by in recipes.items():
            _check_same_recipe(made_by, self.preprocessing, uri)
        self.is_transformed = bool(recipes)

    def finished(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        """Parsed batches of transformed examples, or serialized raw ones, with float32 images."""
        if not self.is_transformed:
            return batches.map(self._transform, _BATCHES_AT_ONCE)
        if batches.element_spec["image"].dtype == tf.uint8:
            return batches.map(self.preprocessing.finish, _BATCHES_AT_ONCE)
        return batches

    def for_training(
        self, batches: tf.data.Dataset, augment: Any, seed: int | None
    ) -> tf.data.Dataset:
        """Finished batches with targets in the task's form, augmented as in `model_inputs`."""
        if self.preprocessing.task:
            task, count = TASKS[self.preprocessing.task], len(self.preprocessing.classes)
            batches = batches.map(as_written(lambda batch: task.for_training(batch, count)))
        if not augment:
            return batches
        draws = tf.data.Dataset.random(seed, rerandomize_each_iteration=True).batch(2)
        change = _augmenter(augment, self.preprocessing)
        return tf.data.Dataset.zip(batches, draws).map(change, _BATCHES_AT_ONCE)

    @functools.cached_property
    def _transform(self) -> Callable[[tf.Tensor], Tensors]:
        return _from_raw(self._graph_uri, self.preprocessing)


def _augmenter(augment: Any, preprocessing: Preprocessing) -> Callable[..., Tensors]:
    """The function of a batch and a seed that `augment` asks for."""
    if callable(augment):
        parameters = inspect.signature(augment).parameters
        needed = [
            name
            for name, given in parameters.items()
            if given.default is given.empty and given.kind <= given.POSITIONAL_OR_KEYWORD
        ]

        def own(batch: Tensors, seed: tf.Tensor) -> Tensors:
            changed = augment(dict(batch), seed) if len(needed) > 1 else augment(dict(batch))
            if not isinstance(changed, dict):
                raise ShardsmithError(f"The function of {option('augment')} must return a dict.")
            return batch | changed

        return own
    names = USUAL if augment is True else split_names(augment)
    known = get_args(Augmentation)
    if unknown := [name for name in names if name not in known]:
        raise ShardsmithError(
            f"{option('augment')} has no {unknown[0]!r}; choose from {', '.join(known)}."
        )
    return as_written(lambda batch, seed: augmented(batch, seed, names, preprocessing))


def _folders_and_split(examples: Path | Sequence[str], split: str | None) -> tuple[list[str], str]:
    uris = (
        [os.fspath(examples)] if isinstance(examples, str | os.PathLike) else [*map(str, examples)]
    )
    named = [re.fullmatch(r"(.*)/Split-([^/]+)(?:/\*?)?", uri) for uri in uris]
    splits = {match[2] for match in named if match}
    if len(splits) > 1:
        raise ShardsmithError(f"model_inputs reads one split at a time, not {uris}.")
    if splits and split not in (None, *splits):
        raise ShardsmithError(f"{uris[0]} is not the split {split!r}; leave out split=.")
    folders = [match[1] if match else uri for match, uri in zip(named, uris, strict=True)]
    return folders, next(iter(splits), split or "train")


def _check_same_recipe(made_by: str, preprocessing: Preprocessing, uri: str) -> None:
    if RECIPE_JSON.validate_json(made_by) != preprocessing.recipe:
        raise ShardsmithError(
            f"{uri} was made with another recipe, {made_by}; give the transform_graph of the same "
            "ImageTransform."
        )


def _from_raw(graph_uri: str, preprocessing: Preprocessing) -> Callable[[tf.Tensor], Tensors]:
    graph = tft.TFTransformOutput(graph_uri)
    layer, raw_spec = graph.transform_features_layer(), graph.raw_feature_spec()

    @as_written
    def transform(records: tf.Tensor) -> Tensors:
        return preprocessing.unflattened(dict(layer(tf.io.parse_example(records, raw_spec))))

    return transform
