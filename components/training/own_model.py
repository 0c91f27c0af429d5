"""Builds the user's model, and finds out at once whether it can be trained."""

from __future__ import annotations

import contextlib
import functools
import re
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tensorflow_transform  # noqa: F401  It decides what tf.keras is, here as in the Trainer.

from ...records.errors import ShardsmithError, option
from .. import user_code
from ..tasks import Task
from .feeding import feed, named_inputs

# A count of images that no model is likely to have been written for.
_PROBE_BATCH = 3
_USE_KERAS_3 = (
    "Beside TFX, tf.keras is Keras 2: write `import keras`, and build it with that alone."
)


def build_own_model(
    path: str, shape: tuple[int, int, int], class_count: int
) -> tuple[keras.Model, Callable[[], Any]]:
    """The model of `build(shape, class_count)` at `path`, and a function that runs it on noise.

    Raises ShardsmithError, naming the cause, unless it is a Keras 3 model that takes such images
    in batches of any size.
    """
    build, name = user_code.load(path), option("model", path)
    with _blaming(f"{name} fails when called with ({shape}, {class_count})"):
        model = build(shape, class_count)
    if not isinstance(model, keras.Model):
        if any(base.__module__.startswith("tf_keras") for base in type(model).__mro__):
            raise ShardsmithError(f"{name} returns a Keras 2 model. {_USE_KERAS_3}")
        raise ShardsmithError(f"{name} returns {type(model).__name__}, and not a keras.Model.")
    for declared in getattr(model, "inputs", None) or ():
        if declared.shape[0] is not None:
            raise ShardsmithError(
                f"{name} has the fixed batch size {declared.shape[0]}, and requests come in any "
                "number. Leave out the batch size of its Input."
            )
    forward = functools.partial(model, feed(model, _probe(model, shape)), training=False)
    advice = "It must take that shape, and may not rely on a fixed batch size."
    with _blaming(f"{name} fails on a batch of {_PROBE_BATCH} images of {shape}", advice):
        counts = {output.shape[:1] for output in map(np.asarray, tf.nest.flatten(forward()))}
    if counts != {(_PROBE_BATCH,)}:
        raise ShardsmithError(
            f"{name} does not return one row for each of {_PROBE_BATCH} images. Keep the batch "
            "dimension first, and do not rely on a fixed batch size."
        )
    return model, forward


def check_trainable(outputs: Any, task: Task, size: tuple[int, int], class_count: int) -> None:
    """Raises ShardsmithError unless `task` has a loss for a model with these outputs."""
    if not task.answers(outputs):
        raise ShardsmithError(
            f"The built-in training has no {task.name} loss for the outputs of this "
            f"{option('model')}. Train it in a function of your own, named by {option('trainer')}."
        )
    task.check(task.as_expected(outputs, size, class_count), size, class_count)


def _probe(model: keras.Model, shape: tuple[int, int, int]) -> dict[str, tf.Tensor]:
    columns = {
        name: tf.zeros([_PROBE_BATCH, *(side or 1 for side in declared.shape[1:])], declared.dtype)
        for name, declared in named_inputs(model).items()
    }
    noise = np.random.default_rng(0).normal(size=(_PROBE_BATCH, *shape))
    return columns | {"image": tf.constant(noise, tf.float32)}


@contextlib.contextmanager
def _blaming(what: str, advice: str = "") -> Iterator[None]:
    """Turns an error in the user's code into one message, without Keras's listing of arguments."""
    try:
        yield
    except Exception as error:
        reason = re.sub(r"\x1b\[\d+m|\{\{.*?\}\}", "", str(error)).split("Arguments received")[0]
        reason = " ".join(reason.split())[:500].rstrip(".")
        if "tf_keras" in traceback.format_exc():
            advice = _USE_KERAS_3
        raise ShardsmithError(
            f"{what}: {type(error).__name__}: {reason}. {advice}".strip()
        ) from error
