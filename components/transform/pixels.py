"""From one image file to the recipe's pixels: decoding, resizing, and the user's `pixel_fn`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ...records.errors import ShardsmithError, option
from ...records.images.choices import Decode
from ...records.images.decoding import decode_scaled
from ...records.images.geometry import Geometry
from ...records.images.headers import file_function
from ...records.images.rendering import USUAL, Rendering
from .. import user_code
from ..graphs import PYTHON_CALLBACKS, nodes_behind
from .recipe import Recipe, geometry_of

Reader = Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


def pixel_reader(recipe: Recipe, rendering: Rendering = USUAL) -> Reader:
    """The function from a file's bytes to uint8 `[H, W, 3]` and the upright size, int32 `[2]`.

    It leaves out the `pixel_fn`.
    """
    return _resizer(geometry_of(recipe), rendering, recipe.decode)


def pixel_changer(recipe: Recipe) -> Callable[[tf.Tensor], tf.Tensor] | None:
    """The recipe's `pixel_fn` for one resized image, if it has any.

    Raises:
        ShardsmithError: if that could not be served exactly as it is trained.
    """
    if recipe.pixel_fn is None:
        return None
    try:
        with tf.init_scope():  # the check runs eagerly, even while a graph is being traced
            change = _checked(user_code.load(recipe.pixel_fn), (*geometry_of(recipe).size, 3))
    except _Unfit as error:
        raise ShardsmithError(f"{option('pixel_fn', recipe.pixel_fn)} {error}") from error
    return lambda pixels: tf.reshape(change(pixels), pixels.shape)


class _Unfit(Exception):
    """What is wrong with a `pixel_fn`, as the rest of a sentence that begins with its name."""


@functools.lru_cache(maxsize=4)  # TensorFlow Transform traces its function several times
def _resizer(geometry: Geometry, rendering: Rendering, decode: Decode) -> Reader:
    is_scaled = decode == "scaled"

    @file_function
    def resize(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        shrinkage = geometry.shrinkage if is_scaled else None
        pixels, size = decode_scaled(data, rendering, shrinkage)
        return geometry.image(pixels, size if is_scaled else None), size

    return resize


@functools.lru_cache(maxsize=4)
def _checked(function: Callable[..., Any], shape: tuple[int, ...]) -> Any:
    """`function` as a graph, once it has been found to depend on nothing but its pixels."""
    graph = _traced(function, shape)
    definition = graph.graph.as_graph_def()
    ops = {node.op for node in nodes_behind(definition, (n.name for n in definition.node))}
    if ops & PYTHON_CALLBACKS:
        raise _Unfit("calls back into Python, which a server cannot; use TensorFlow ops only.")
    if graph.variables:
        raise _Unfit("reads a variable, which the transform graph cannot hold; use a constant.")
    probe = tf.constant(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    result = _tried(graph, probe)
    if not (isinstance(result, tf.Tensor) and result.dtype == tf.uint8 and result.shape == shape):
        is_tensor = isinstance(result, tf.Tensor)
        found = f"{result.dtype.name} {result.shape}" if is_tensor else type(result).__name__
        raise _Unfit(f"returns {found}; it must return what it takes, uint8 {shape}.")
    # A second trace shows chance that Python drew, which the first holds as a constant.
    if any("Random" in op and "Stateless" not in op for op in ops) or not np.array_equal(
        result, _tried(_traced(function, shape), probe)
    ):
        raise _Unfit(
            "is random, so serving would differ from training; give random changes to "
            "model_inputs(augment=...) instead."
        )
    return graph


def _traced(function: Callable[..., Any], shape: tuple[int, ...]) -> Any:
    return _tried(tf.function(function).get_concrete_function, tf.TensorSpec(shape, tf.uint8))


def _tried(call: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return call(argument)
    except Exception as error:
        cause = str(error).strip().splitlines()[-1:] or [type(error).__name__]
        raise _Unfit(
            f"fails on a uint8 {argument.shape} tensor ({cause[0].strip()}); write it with "
            "TensorFlow ops only."
        ) from error
