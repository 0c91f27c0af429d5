"""Runs Keras's training loop for a task, and stops it when the loss is not finite."""

from __future__ import annotations

import math
from typing import Any

import keras
import tensorflow as tf

from ...records.errors import ShardsmithError, option
from ..tasks import Task

_LOGGED_POINTS = 10
_WARMUP_DIVISOR = 10


class Fitter:
    """Trains `model` for `task`, at a rate that falls to zero over `steps`.

    Args:
        logits: Whether the model's outputs are logits.
        log_dir: Where TensorBoard's files go.
        pretrained: Whether the weights are worth keeping. The rate then first rises from zero, and
            is a share of each tensor's own size, which differs tenfold between backbones.
    """

    def __init__(
        self,
        model: keras.Model,
        task: Task,
        learning_rate: float,
        steps: int,
        log_dir: str,
        *,
        logits: bool = True,
        pretrained: bool = False,
    ) -> None:
        rising = steps // _WARMUP_DIVISOR if pretrained else 0
        schedule = keras.optimizers.schedules.CosineDecay(
            0.0 if rising else learning_rate,
            steps - rising,
            warmup_target=learning_rate if rising else None,
            warmup_steps=rising,
        )
        # Keras would give each output of a dict its own loss.
        self._model = _Joined(model) if isinstance(task.output_shapes((1, 1), 0), dict) else model
        self._model.compile(
            optimizer=(keras.optimizers.Lamb if pretrained else keras.optimizers.Adam)(schedule),
            loss=task.loss(logits),
            weighted_metrics=task.progress(),
        )
        self._callbacks = [_FiniteLoss(), keras.callbacks.TensorBoard(log_dir, write_graph=False)]
        self._epochs = 0

    def fit(self, batches: tf.data.Dataset, steps: int) -> None:
        """Takes the next `steps` on batches of (inputs, *truth).

        Raises ShardsmithError at the first step whose loss is not finite.
        """
        # Keras logs once an epoch, so the steps are dealt into equal epochs.
        epochs = max(count for count in range(1, _LOGGED_POINTS + 1) if steps % count == 0)
        self._model.fit(
            batches.prefetch(2),
            initial_epoch=self._epochs,
            epochs=self._epochs + epochs,
            steps_per_epoch=steps // epochs,
            callbacks=self._callbacks,
            shuffle=False,
            verbose=2,
        )
        self._epochs += epochs


class _Joined(keras.Model):
    """A model's dict of outputs as one tensor, in the order of their keys."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__(name="joined")
        self.inner = model
        self.built = True

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        return tf.concat(tf.nest.flatten(self.inner(inputs, training=training)), -1)


class _FiniteLoss(keras.callbacks.Callback):
    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not math.isfinite(logs["loss"]):
            raise ShardsmithError(
                f"The loss is not finite ({logs['loss']}) at step "
                f"{int(self.model.optimizer.iterations)}, so no model is pushed. Look for a "
                f"logarithm or a division in the model, or lower {option('learning_rate')}."
            )
