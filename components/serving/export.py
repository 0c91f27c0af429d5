"""Writes a SavedModel whose signatures preprocess with the transform graph itself."""

from __future__ import annotations

import json
import keyword
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf
import tensorflow_transform as tft
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

from ...records.errors import ShardsmithError
from ...records.store import storage
from ...records.store.framing import frame
from ..scoring import Scorer
from ..tasks import TASKS
from ..tasks.task import MOST_BOXES
from ..transform.columns import plain_spec
from ..transform.preprocessing import Preprocessing
from .description import ModelDescription
from .model_feed import ModelFeed, made_up
from .provenance import without_secrets
from .served_model import FILES
from .signatures import Signatures

_STRINGS = tf.TensorSpec([None], tf.string)
_WARM_UP = "assets.extra/tf_serving_warmup_requests"


def export_model(
    model: keras.Model,
    transform_graph_uri: str | os.PathLike[str],
    serving_model_dir: str | os.PathLike[str],
    *,
    logits: bool | None = None,
    thresholds: Sequence[float] = (),
    most_boxes: int = MOST_BOXES,
) -> None:
    """Saves `model` behind the transform graph, so that it answers image files.

    The signatures are `serving_default`, `serve_examples`, `bulk_infer`, `preprocess`,
    `model_outputs` and `transform_features`. The folder also gets
    `assets.extra/shardsmith.json` and TF Serving's warm-up file.

    Args:
        model: takes a batch of images as `model_inputs` yields them, or a dict of that batch's
            values by their keys. `serving_default` then has an input for each raw column that
            those values come from. It returns `[batch, classes]`, or for masks
            `[batch, height, width, classes]`, also with the classes first or at a fraction of the
            size. The outputs of a user's own detector, or of a model without a known task, are
            served as they are.
        transform_graph_uri: from ImageTransform.
        serving_model_dir: the folder to write.
        logits: whether the model returns logits, and not probabilities. If None, that is guessed
            from its answer to noise.
        thresholds: for several labels, the probability from which each is `present`; 0.5 unless
            given. For the built-in detector, the one score from which a box is `confident`.
        most_boxes: how many boxes that detector's answers have room for.

    Raises:
        ShardsmithError: if the model has an input that the batches lack, or outputs of the wrong
            shape.
    """
    graph_uri, folder = os.fspath(transform_graph_uri), os.fspath(serving_model_dir)
    preprocessing, graph = Preprocessing.load(graph_uri), tft.TFTransformOutput(graph_uri)
    feed = ModelFeed(model, graph)
    if FILES in feed.columns:
        raise ShardsmithError(f"The column {FILES!r} has the name of the image's input; rename it.")
    task = TASKS.get(preprocessing.task or "")
    chosen = (task.scorer if task else Scorer).checked_thresholds(
        thresholds, len(preprocessing.classes)
    )
    signatures = Signatures(feed, graph, preprocessing, logits, chosen, most_boxes)
    request = {FILES: _STRINGS} | {name: plain_spec(spec) for name, spec in feed.columns.items()}
    endpoints: dict[Callable[..., Any], dict[str, tf.TensorSpec]] = {
        signatures.serving_default: request,
        signatures.serve_examples: {"examples": _STRINGS},
        signatures.bulk_infer: {"examples": _STRINGS},
        signatures.preprocess: request,
        signatures.transform_features: {"examples": _STRINGS},
    }
    taken = {key: feed.probe[key] for key in feed.keys}
    if all(isinstance(value, tf.Tensor) for value in taken.values()):
        endpoints[signatures.model_outputs] = {
            key: tf.TensorSpec([None, *value.shape[1:]], value.dtype)
            for key, value in taken.items()
        }

    # Unlike tf.saved_model.save, an archive names Keras 3 variables so that TF Serving finds them.
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.track(graph.transform_features_layer())
    for function, inputs in endpoints.items():
        specs = [tf.TensorSpec.from_spec(spec, _python_name(name)) for name, spec in inputs.items()]
        archive.add_endpoint(function.__name__, function, specs)
    archive.write_out(folder, verbose=False)
    _restore_input_names(folder, [name for inputs in endpoints.values() for name in inputs])
    _write_warm_up(folder, signatures, feed.columns)
    ModelDescription(
        task=preprocessing.task,
        classes=preprocessing.classes,
        ignore_id=preprocessing.ignored_id,
        untrained=preprocessing.untrained,
        plan=without_secrets(json.loads(preprocessing.plan)),
        recipe=preprocessing.recipe,
        thresholds=chosen,
        offset=preprocessing.offset,
        scale=preprocessing.scale,
        logits=signatures.logits,
        is_answered=signatures.is_answered,
        only_jpegs_turn=preprocessing.only_jpegs_turn,
    ).save(folder)


def _python_name(name: str) -> str:
    """`name`, or a stand-in for one that no argument can have, such as "mass (g)"."""
    is_usable = re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and not keyword.iskeyword(name)
    return name if is_usable else f"column_{name.encode().hex()}"


def _restore_input_names(folder: str, names: list[str]) -> None:
    """Gives a server the true names of the inputs that were saved under stand-ins."""
    true_names = {_python_name(name): name for name in names if _python_name(name) != name}
    if not true_names:
        return
    path = storage.join(folder, "saved_model.pb")
    saved = saved_model_pb2.SavedModel.FromString(storage.read_bytes(path))
    for signature in saved.meta_graphs[0].signature_def.values():
        for stand_in in true_names.keys() & set(signature.inputs):
            signature.inputs[true_names[stand_in]].CopyFrom(signature.inputs[stand_in])
            del signature.inputs[stand_in]
    storage.write_bytes(path, saved.SerializeToString(deterministic=True))


def _write_warm_up(folder: str, signatures: Signatures, columns: Mapping[str, Any]) -> None:
    """One request, which TF Serving sends as it loads, so that no caller has to wait."""
    inputs = {FILES: tf.io.encode_jpeg(tf.zeros([8, 8, 3], tf.uint8))[tf.newaxis]}
    inputs |= {name: made_up(spec, 1) for name, spec in columns.items()}
    if columns:
        try:
            signatures.serving_default(*inputs.values())
        except tf.errors.OpError:
            return  # the user's function refuses made-up values, and the server would not load
    log = prediction_log_pb2.PredictionLog()
    log.predict_log.request.model_spec.signature_name = "serving_default"
    for name, values in inputs.items():
        log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
    storage.write_bytes(storage.join(folder, _WARM_UP), frame([log.SerializeToString()]))
