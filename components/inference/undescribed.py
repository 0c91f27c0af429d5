"""The class names of a model without `shardsmith.json`, as release 0.1 pushed them."""

import json

import tensorflow as tf
from tensorflow.core.protobuf import meta_graph_pb2

from ...records.store import storage
from ..serving.lineage import artifact_behind


def classes_in_run(model_uri: str) -> tuple[tuple[str, ...], int | None] | None:
    """The names and the ignore id, if the model still lies in the run that made it."""
    if (graph := artifact_behind(model_uri, "transform_graph")) is None:
        return None
    saved = json.loads(storage.read_bytes(graph / "recipe.json"))
    return tuple(saved["classes"]), saved["ignore_id"]


def classes_in_graph(graph: meta_graph_pb2.MetaGraphDef) -> tuple[str, ...]:
    """The list from which a classifier picks its `class_name`. Other models have none."""
    for function in graph.graph_def.library.function:
        nodes = {node.name: node for node in function.node_def}
        for gather in (node for node in function.node_def if node.op == "GatherV2"):
            names, ids = (nodes.get(name.partition(":")[0]) for name in gather.input[:2])
            if names and ids and (names.op, ids.op) == ("Const", "ArgMax"):
                values = tf.make_ndarray(names.attr["value"].tensor)
                if values.dtype == object:
                    return tuple(name.decode() for name in values)
    return ()
