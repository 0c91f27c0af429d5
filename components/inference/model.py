"""Finds a served model, and what its answers mean, without running it."""

from __future__ import annotations

import math
import os
from collections.abc import Collection
from dataclasses import dataclass, field

import tensorflow as tf
import xxhash
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

from ...records.errors import ShardsmithError
from ...records.images.rendering import Rendering
from ...records.store import storage
from ..portable.formats import Format, format_of
from ..scoring import LabelScorer, MaskScorer
from ..serving.description import ModelDescription
from ..serving.served_model import FILES
from ..serving.versions import GRAPH_FILE, content_digest, newest_model
from ..tasks import TASKS, Task
from .exported import description_in
from .undescribed import classes_in_graph, classes_in_run

SIGNATURE = "serving_default"
_BATCH_PIXELS, _BATCH_SCORES, _BATCH_SIZE = 1 << 20, 32 << 20, 128


@dataclass(frozen=True)
class Model:
    """A SavedModel or an exported file, in a form that can be sent to a worker.

    Attributes:
        uri: Its folder or file, on a disk or in a bucket.
        digest: Changes with its graph or its weights.
        task: What it answers, or None if its outputs are its author's own.
        classes: The names by id, or none if they are not known.
        ignore_id: The mask id that its training left out, if known.
        columns: The type of each input beside the image, by name.
        batch_size: How many images one request may hold, within bounded memory.
        rendering: How it turns a file into RGB.
        described: What it says about itself, unless release 0.1 made it.
    """

    uri: str
    digest: str
    task: Task | None
    classes: tuple[str, ...]
    ignore_id: int | None
    columns: dict[str, tf.DType]
    batch_size: int
    rendering: Rendering
    described: ModelDescription | None = field(compare=False)

    @classmethod
    def find(cls, path: storage.Uri) -> Model:
        """The model at `path`: a SavedModel, an exported file, or the newest version in a folder.

        Raises:
            ShardsmithError: if there is none, or it is damaged or takes no image files.
        """
        if (name := format_of(os.fspath(path))) and storage.is_file(path):
            return cls._of_file(storage.absolute(path), name)
        if (uri := newest_model(path)) is None:
            raise ShardsmithError(
                f"{os.fspath(path)} holds no {GRAPH_FILE}, and no numbered version with one. Give "
                "the folder of a SavedModel or of a run that has pushed one, or an exported file."
            )
        graph = _serving_graph(storage.read_bytes(storage.join(uri, GRAPH_FILE)), uri)
        inputs, outputs = (
            graph.signature_def[SIGNATURE].inputs,
            graph.signature_def[SIGNATURE].outputs,
        )
        task = task_answering(outputs)
        if described := ModelDescription.find(uri):
            task = task if task is TASKS.get(described.task or "") else None
            classes, ignore_id = described.classes, described.ignore_id
        else:
            # Without a description, boxes and bare probabilities might mean anything.
            task = task if task and task.scorer in (LabelScorer, MaskScorer) else None
            classes, ignore_id = classes_in_run(uri) or (classes_in_graph(graph), None)
        columns = sorted(set(inputs) - {FILES}) if len(inputs) > 1 else []
        return cls(
            uri=uri,
            digest=content_digest(uri),
            task=task,
            classes=classes,
            ignore_id=ignore_id,
            columns={name: tf.as_dtype(inputs[name].dtype) for name in columns},
            batch_size=_batch_size(graph, len(classes) if "mask" in outputs else 0),
            rendering=described.rendering if described else Rendering(only_jpegs_turn=True),
            described=described,
        )

    @classmethod
    def _of_file(cls, uri: str, name: Format) -> Model:
        content = storage.read_bytes(uri)
        described = description_in(uri, name, content)
        task = TASKS.get(described.task or "")
        return cls(
            uri=uri,
            digest=xxhash.xxh3_128_hexdigest(content),
            task=task if described.is_answered else None,
            classes=described.classes,
            ignore_id=described.ignore_id,
            columns={},
            batch_size=1,
            rendering=described.rendering,
            described=described,
        )

    @property
    def draws(self) -> bool:
        """Whether its answers can be drawn on the image."""
        return bool(self.task and self.task.target.moves)

    def require_columns(self, present: Collection[str], place: str) -> None:
        """Raises ShardsmithError unless `present` has every column that the model needs."""
        if missing := [name for name in self.columns if name not in present]:
            raise ShardsmithError(
                f"The model needs the columns {missing} beside each image, and {place} has none "
                "of that name. Give a table or records that hold them."
            )


def task_answering(outputs: Collection[str]) -> Task | None:
    """The task whose served answer has exactly these outputs, if any has."""
    tasks = TASKS.values()
    return next(
        (t for t in tasks if set(t.scorer.needs) == set(outputs) - {t.scorer.decision}), None
    )


def _serving_graph(data: bytes, uri: str) -> meta_graph_pb2.MetaGraphDef:
    try:
        graphs = saved_model_pb2.SavedModel.FromString(data).meta_graphs
    except DecodeError as error:
        raise ShardsmithError(f"{uri}/{GRAPH_FILE} is damaged; export the model again.") from error
    for graph in graphs:
        if SIGNATURE in graph.signature_def and graph.signature_def[SIGNATURE].inputs:
            return graph
    raise ShardsmithError(f"{uri} has no signature {SIGNATURE!r}; write it with `export_model`.")


def _batch_size(graph: meta_graph_pb2.MetaGraphDef, scores_a_pixel: int) -> int:
    """From the size of `preprocess`'s image. A model without that is taken to be large."""
    dimensions = graph.signature_def["preprocess"].outputs["image"].tensor_shape.dim[1:]
    pixels = math.prod(dimension.size for dimension in dimensions) // 3 or 512 * 512
    room = min(_BATCH_PIXELS, _BATCH_SCORES // max(scores_a_pixel, 1))
    return min(max(room // pixels, 1), _BATCH_SIZE)
