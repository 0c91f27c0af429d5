"""What every task provides. The defaults suit a model that returns one score a class."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tensorflow as tf

from ...records.errors import ShardsmithError
from ...records.images.geometry import Geometry
from ...records.targets.base import Target
from ...records.targets.registry import TARGETS
from ..scoring import Scorer

if TYPE_CHECKING:
    import keras

Tensors = dict[str, Any]


MOST_BOXES = 100


class Pace(NamedTuple):
    """How a kind of network is best trained: `steps` suit a few hundred images.

    If its cost grows with their size, `pixels` is the most that those steps together should draw.
    """

    batch_size: int
    learning_rate: float
    steps: int
    pixels: int | None = None


@dataclass(frozen=True)
class Request:
    """What an answer needs to know beside the model's outputs.

    Attributes:
        classes: The names by id. Without any, a class is named by its id.
        geometry: How the images were brought to the model's size.
        upright_sizes: Int32 `[B, 2]`, the height and width of each request's upright image.
        logits: Whether the outputs are logits, and not probabilities.
        fill: The id of mask pixels that the model did not see.
        mask_dtype: The type of an answered mask's pixels, "uint8" or "uint16".
        thresholds: The scores from which a box or each label counts; the scorer's unless given.
        most_boxes: How many boxes an answer has room for.
    """

    classes: tuple[str, ...]
    geometry: Geometry
    upright_sizes: tf.Tensor
    logits: bool = True
    fill: int = 255
    mask_dtype: str = "uint8"
    thresholds: tuple[float, ...] = ()
    most_boxes: int = MOST_BOXES

    def names(self, class_count: int) -> list[str]:
        """A name for each of the model's classes."""
        return list(self.classes) or [str(index) for index in range(class_count)]


class Task(abc.ABC):
    """The head, loss, served answer and metrics that go with one `Target`.

    Attributes:
        name: Its key in `TASKS` and in `TARGETS`.
        scorer: The class that scores its answers.
        guarded: The metrics that may not fall below those of the last pushed model.
        head_pace: The defaults for training on a backbone.
    """

    name: str
    scorer: type[Scorer]
    guarded: tuple[str, ...]
    head_pace: Pace

    @property
    def target(self) -> Target:
        """How the task's annotations are stored and moved."""
        return TARGETS[self.name]

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of the scorer's overall metrics. Higher is better."""
        return self.scorer.metrics

    def network(self, shape: tuple[int, int, int], class_count: int) -> keras.Model:
        """The built-in network without a backbone, from HWC images of `shape` to logits."""
        from . import networks

        return networks.classifier(shape, class_count)

    def features(self, levels: list[Any], summaries: list[Any], size: tuple[int, int]) -> list[Any]:
        """What `head` needs of a backbone's maps (fine to coarse) and its vectors for an image."""
        return summaries

    def head(self, features: list[Any], size: tuple[int, int], class_count: int) -> Any:
        """The logits of new Keras layers on `features` of images of `size`."""
        from . import networks

        return networks.linear(features, class_count)

    def finished(self, logits: Any, size: tuple[int, int]) -> Any:
        """The model's outputs from those of `head`, by layers without weights."""
        return logits

    def head_truth(self, batch: Tensors, ignore_id: int) -> tuple[tf.Tensor, ...]:
        """As `truth`, for the outputs of `head` before they are `finished`."""
        return self.truth(batch, ignore_id)

    def for_training(self, batch: Tensors, class_count: int) -> Tensors:
        """A batch of stored targets in the form that `model_inputs` yields."""
        return batch

    def truth(self, batch: Tensors, ignore_id: int) -> tuple[tf.Tensor, ...]:
        """What `loss` compares a `model_inputs` batch with, then any sample weights.

        Lists are padded with zeros.
        """
        ids = batch[self.target.class_key]
        return tf.maximum(ids, 0), ids >= 0

    def loss(self, logits: bool, class_counts: Sequence[int]) -> Any:
        """A Keras loss of `truth` and the outputs; a dict of them is joined on the last axis."""
        from .losses import WithMargins

        return WithMargins(class_counts, logits)

    def as_expected(self, outputs: Any, size: tuple[int, int], class_count: int) -> Any:
        """A model's outputs in `output_shapes`, if they are in another usual form."""
        if isinstance(outputs, Mapping) and "logits" in outputs:  # as Hugging Face's models answer
            return outputs["logits"]
        return outputs

    @abc.abstractmethod
    def answer(self, outputs: Any, request: Request) -> Tensors:
        """The serving signature's outputs for a batch, in the frame of each request's image."""

    def plain_answer(self, outputs: Any, request: Request) -> Tensors:
        """`answer` for a batch of one, without that dimension and without strings."""
        answer = self.answer(outputs, request)
        return {name: value[0] for name, value in answer.items() if value.dtype != tf.string}

    def answers(self, outputs: Any) -> bool:
        """Whether `outputs` are for `answer`. If not, they are served as they are, unscored."""
        return True

    def output_shapes(self, size: tuple[int, int], class_count: int) -> Any:
        """The shape of a model's outputs for one image of `size`. None stands for any extent."""
        return (class_count or None,)

    def check(self, outputs: Any, size: tuple[int, int], class_count: int) -> None:
        """Raises ShardsmithError unless `outputs`, of a batch, have the shapes for this task.

        A `class_count` of 0 allows any number of classes.
        """
        wanted = self.output_shapes(size, class_count)
        if not _fits(outputs, wanted):
            found = tf.nest.map_structure(lambda output: tuple(output.shape)[1:], outputs)
            raise ShardsmithError(
                f"The model returns {found} for one image; it must return one score a class, "
                f"last: {wanted}."
            )

    def gives_probabilities(self, forward: Callable[[], Any]) -> bool:
        """Guesses whether `forward()`, which runs a model on any batch, ends in probabilities."""
        scores = np.asarray(forward(), np.float32)
        return bool((scores >= 0).all() and np.allclose(scores.sum(-1), 1, atol=1e-2))


def grid_of(size: tuple[int, int], stride: int) -> tuple[int, int]:
    """How many cells of `stride` pixels cover an image."""
    return math.ceil(size[0] / stride), math.ceil(size[1] / stride)


def no_finer(levels: list[Any], grid: tuple[int, int]) -> list[Any]:
    """The feature maps that `grid` can hold; at least the coarsest."""
    return [level for level in levels[:-1] if level.shape[1] <= grid[0]] + [levels[-1]]


def _fits(outputs: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        named = isinstance(outputs, dict) and outputs.keys() == wanted.keys()
        return named and all(_fits(outputs[key], wanted[key]) for key in wanted)
    shape = getattr(outputs, "shape", None)
    return shape is not None and tf.TensorShape([None, *wanted]).is_compatible_with(tuple(shape))
