"""Questions about TensorFlow graphs: what they contain, what they read, and why they failed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

# One bad image cancels the others of its batch, and TensorFlow may report either.
BAD_INPUT = (tf.errors.InvalidArgumentError, tf.errors.CancelledError)
PYTHON_CALLBACKS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
_LONGEST_REASON = 300


def nodes_behind(graph: tf.compat.v1.GraphDef, tensors: Iterable[str]) -> Iterator[Any]:
    """The NodeDefs that run to compute the named tensors, with those of every function called."""
    nodes = {node.name: node for node in graph.node}
    functions = {function.signature.name: function for function in graph.library.function}
    wanted = list(tensors)
    called: list[str] = []

    def visited(node: Any) -> Any:
        for value in node.attr.values():
            called.extend(function.name for function in (value.func, *value.list.func))
        called.append(node.op)
        return node

    while wanted:
        if node := nodes.pop(wanted.pop().lstrip("^").partition(":")[0], None):
            wanted.extend(node.input)
            yield visited(node)
    while called:
        if function := functions.pop(called.pop(), None):
            yield from map(visited, function.node_def)


def inputs_behind(function: tf.types.experimental.ConcreteFunction, outputs: Any) -> list[str]:
    """For a function of one dict, the keys whose values flow into `outputs`, its own tensors."""
    ((specs,), _) = function.structured_input_signature
    waiting, reached = tf.nest.flatten(outputs, expand_composites=True), set()
    while waiting:
        operation = waiting.pop().op
        if operation not in reached:
            reached.add(operation)
            waiting.extend(operation.inputs)
    # A sparse or ragged value has several placeholders, and captured variables come last.
    owners = [key for key in sorted(specs) for _ in tf.nest.flatten(specs[key], True)]
    placeholders = zip(owners, function.inputs, strict=False)
    return sorted({key for key, placeholder in placeholders if placeholder.op in reached})


def reason_of(error: Exception) -> str:
    """The one sentence in a graph's error that is not about the graph. It never quotes a record."""
    message = error.message if isinstance(error, tf.errors.OpError) else str(error)
    message = re.sub(r"(?s)(Could not parse example input), value: .*", r"\1", message)
    if assertion := re.search(r"assertion failed: \[(.*?)\](?: |$)(.*)", message, re.MULTILINE):
        reason = " ".join(assertion.groups())
    else:
        lines = (re.sub(r"\{\{.*?\}\}|\[Op:.*", "", line).strip() for line in message.splitlines())
        plain = [line for line in lines if line and not line.startswith(("[[", "File ", "Node: "))]
        reason = plain[-1] if plain else type(error).__name__
    printable = re.split(r"[\x00-\x1f\ufffd]", reason)[0]
    return printable[:_LONGEST_REASON].strip().rstrip(".") + "."
