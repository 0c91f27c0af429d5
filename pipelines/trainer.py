"""The Trainer module of the ready-made pipeline."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from tfx.components.trainer.fn_args_utils import FnArgs

from ..components import export_model, model_inputs
from ..components.tasks import TASKS
from ..components.tasks.task import HeadTraining
from ..components.training.augmentation import mirrored
from ..components.training.backbones import load_backbone, unfreeze
from ..components.training.feature_cache import cached_rounds, feature_rows, feature_spec
from ..components.training.feeding import feed
from ..components.training.fitting import Fitter
from ..components.training.own_model import build_own_model, check_trainable
from ..components.transform.preprocessing import Preprocessing, Tensors
from ..records.errors import ShardsmithError
from ..records.features.parsing import as_written
from ..records.jobs.allocator import keep_freed_memory
from ..records.store import storage
from .training_options import TrainingOptions

# The share of its size by which a step may move a tensor. At 1e-3 a short run spoils ResNet-18.
_FINE_TUNING_RATE = 3e-4
# The feature cache shuffles, so reading for it needs only a few records in memory.
_FEW = 64


def run_fn(fn_args: FnArgs) -> None:
    """Trains and exports as `fn_args.custom_config["options"]`, which are `TrainingOptions`, say.

    Raises ShardsmithError if there is nothing to learn, the model does not suit the task, or the
    loss is not finite.
    """
    keep_freed_memory()
    model, logits = Training(fn_args).train()
    export_model(model, fn_args.transform_graph_path, fn_args.serving_model_dir, logits=logits)


class Training:
    """One run of `run_fn`, up to the trained Keras model."""

    def __init__(self, fn_args: FnArgs) -> None:
        self.args = fn_args
        self.options = TrainingOptions(**fn_args.custom_config["options"])
        self.preprocessing = Preprocessing.load(fn_args.transform_graph_path)
        self.size = self.preprocessing.recipe.size
        self.class_count = len(self.preprocessing.classes)
        self.augment = self.options.augment_with or self.options.augment
        if self.preprocessing.task is None or not self.class_count:
            raise ShardsmithError(
                "The records hold no labels, masks or boxes with named classes. Write them with "
                "records.Label(names) or Mask(names)."
            )
        self.task = TASKS[self.preprocessing.task]

    def train(self) -> tuple[keras.Model, bool]:
        """The trained model, and whether it returns logits."""
        options, logits = self.options, True
        keras.utils.set_random_seed(options.seed)
        if options.backbone:
            return self._train_on_backbone(options.backbone), logits
        if options.model:
            shape = self.preprocessing.input_shape
            model, forward = build_own_model(options.model, shape, self.class_count)
            check_trainable(forward(), self.task, self.size, self.class_count)
            logits = not self.task.gives_probabilities(forward)
        else:
            model = new_network(self.preprocessing)
        steps, log_dir = self.args.train_steps, self.args.model_run_dir
        fitter = Fitter(model, self.task, options.learning_rate, steps, log_dir, logits=logits)
        fitter.fit(self._endless(model), steps)
        return model, logits

    def _train_on_backbone(self, name: str) -> keras.Model:
        backbone = _in_layout(load_backbone(name, self.size, self.task), self.preprocessing)
        backbone.trainable = False
        features = [keras.Input(output.shape[1:]) for output in backbone.outputs]
        head = keras.Model(features, self.task.head(features, self.size, self.class_count))
        usual = self.task.head_training
        given = self.options.model_dump(include=set(usual._fields), exclude_unset=True)
        chosen = usual._replace(**given)
        self._train_head(head, backbone, chosen)

        images = keras.Input(self.preprocessing.input_shape)
        logits = head(keras.tree.flatten(backbone(images)))
        model = keras.Model(images, self.task.finished(logits, self.size))
        if steps := self.options.fine_tune_steps:
            unfreeze(backbone)
            rate = _FINE_TUNING_RATE * chosen.learning_rate / usual.learning_rate
            log_dir = storage.join(self.args.model_run_dir, "fine_tuning")
            fitter = Fitter(model, self.task, rate, steps, log_dir, pretrained=True)
            fitter.fit(self._endless(model), steps)
        return model

    def _train_head(self, head: keras.Model, backbone: keras.Model, how: HeadTraining) -> None:
        views = how.views if self.augment else 1
        augment: Any = self.augment
        if how.mirrored and augment is True:
            views, augment = 2, as_written(lambda batch: mirrored(batch, self.preprocessing))
        at_once = max(self.preprocessing.batch_size // 4, 1)
        read = functools.partial(self._batches, backbone, self.task.head_truth, at_once)
        plain, changed = read(shuffle=_FEW), read(shuffle=_FEW, repeat=True, augment=augment)
        steps, log_dir = self.args.train_steps, self.args.model_run_dir
        fitter = Fitter(head, self.task, how.learning_rate, steps, log_dir)
        for batches, count in cached_rounds(
            feature_rows(backbone, plain),
            feature_rows(backbone, changed),
            feature_spec(backbone, plain),
            views=views,
            steps=steps,
            batch_size=how.batch_size,
            seed=self.options.seed,
            # The system's temporary folder is often memory.
            folder=log_dir if os.path.isdir(log_dir) else None,
        ):
            fitter.fit(batches, count)

    def _endless(self, model: keras.Model) -> tf.data.Dataset:
        size, truth = self.options.batch_size, self.task.truth
        return self._batches(model, truth, size, shuffle=True, repeat=True, augment=self.augment)

    def _batches(
        self, model: keras.Model, truth: Callable[..., Any], size: int, **how: Any
    ) -> tf.data.Dataset:
        """Batches of the training split as (what `model` takes, *truth)."""

        @as_written
        def pair(batch: Tensors) -> tuple[Any, ...]:
            return feed(model, batch), *truth(batch, self.preprocessing.fill)

        files, graph = self.args.train_files, self.args.transform_graph_path
        return model_inputs(files, graph, batch_size=size, seed=self.options.seed, **how).map(pair)


def new_network(preprocessing: Preprocessing) -> keras.Model:
    """The task's built-in network without a backbone, untrained."""
    shape, task = (*preprocessing.recipe.size, 3), TASKS[str(preprocessing.task)]
    return _in_layout(task.network(shape, len(preprocessing.classes)), preprocessing)


def _in_layout(model: keras.Model, preprocessing: Preprocessing) -> keras.Model:
    """A model of HWC images as one of the recipe's layout."""
    if preprocessing.recipe.layout == "HWC":
        return model
    inputs = keras.Input(preprocessing.input_shape)
    return keras.Model(inputs, model(keras.layers.Permute((2, 3, 1))(inputs)))
