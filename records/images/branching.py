"""Checks and branches that leave a served graph quick to optimise."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def require(condition: tf.Tensor, message: list[object], value: tf.Tensor) -> tf.Tensor:
    """`value`, available only once `condition` has been found to hold."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=message)]):
        return tf.identity(value)


def choose(
    index: tf.Tensor, branches: Sequence[Callable[..., Any]], arguments: Sequence[Any], specs: Any
) -> Any:
    """`branches[index](*arguments)`, whose results are nested and shaped as `specs`.

    A branch may use no tensor but its arguments. Unlike `tf.switch_case`, this keeps the branches
    out of the caller's graph, and does not count a `require` in one as a side effect. TensorFlow
    can then drop whatever a signature does not need, and optimises the rest in half the time.
    A branch that is a `tf.function` is traced only once, however many graphs use it.
    """
    given, wanted = tf.nest.flatten(arguments), tf.nest.flatten(specs)
    signature = tf.nest.map_structure(lambda v: tf.TensorSpec(v.shape, v.dtype), tuple(arguments))

    def traced(branch: Callable[..., Any]) -> tf.types.experimental.ConcreteFunction:
        is_function = isinstance(branch, tf.types.experimental.PolymorphicFunction)
        function: Any = branch if is_function else tf.function(branch, autograph=False)
        return function.get_concrete_function(*signature)

    with tf.device("CPU:0"):  # a branch runs on one device, and only the CPU decodes
        results = tf.raw_ops.StatelessCase(
            branch_index=index,
            input=given,
            Tout=[spec.dtype for spec in wanted],
            branches=[traced(branch) for branch in branches],
            output_shapes=[spec.shape for spec in wanted],
        )
    return tf.nest.pack_sequence_as(specs, results)
