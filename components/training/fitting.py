"""Takes training steps for a task, and stops when the loss is not finite."""

from __future__ import annotations

import math
from typing import Any

import keras
import tensorflow as tf

from ...records.errors import ShardsmithError, option
from .learners import Learner


class Fitter:
    """Changes the weights of a learner's network.

    Args:
        logits: Whether the network's outputs are logits.
        pretrained: Whether its weights are worth keeping. A rate is then a share of each tensor's
            own size, which differs tenfold between backbones.
    """

    def __init__(self, learner: Learner, *, logits: bool = True, pretrained: bool = False) -> None:
        task, known = learner.task, learner.examples.preprocessing
        self._model = _ForLoss(learner)
        self._model.compile(
            optimizer=(keras.optimizers.Lamb if pretrained else keras.optimizers.Adam)(),
            loss=task.loss(logits, known.class_counts),
            jit_compile=False,
        )

        @tf.function(input_signature=[tf.TensorSpec([]), learner.spec], autograph=False)
        def step(rate: tf.Tensor, batch: Any) -> tf.Tensor:
            self._model.optimizer.learning_rate.assign(rate)
            self._model.reset_metrics()
            return self._model.train_step(batch)["loss"]

        self._step, self._count = step, 0

    def step(self, batch: Any, rate: float) -> float:
        """Learns from one batch of (inputs, *truth), and returns its loss.

        Raises ShardsmithError if that is not finite.
        """
        self._count += 1
        if not math.isfinite(loss := float(self._step(rate, batch))):
            raise ShardsmithError(
                f"The loss is not finite ({loss}) at step {self._count}, so no model is pushed. "
                f"Look for a logarithm or a division in the model, or lower "
                f"{option('learning_rate')}."
            )
        return loss


class _ForLoss(keras.Model):
    """A network's outputs as one tensor, in the form that the task's loss takes."""

    def __init__(self, learner: Learner) -> None:
        super().__init__(name="for_loss")
        self.inner, self._for_loss = learner.network, learner.for_loss
        self.built = True

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        # Keras would give each output of a dict its own loss.
        return tf.concat(tf.nest.flatten(self._for_loss(self.inner(inputs, training=training))), -1)
