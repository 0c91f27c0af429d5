"""A box and a class for each object."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ...records.features.parsing import as_written
from ..scoring import BoxScorer
from . import centers
from .task import Pace, Request, Task, Tensors, grid_of, no_finer


class Detection(Task):
    """Answers `boxes` `[B, N, 4]`, `scores`, `class_id` and `class_name` `[B, N]`, and two counts.

    Boxes are (ymin, xmin, ymax, xmax) in 0..1 of the request's upright image, best first. The first
    `confident` reach the threshold. Rows past `count` hold zeros, the id -1 and an empty name. Only
    a model whose outputs are those described in `centers` is answered so.
    """

    name = "detection"
    scorer = BoxScorer
    guarded = ("map",)
    head_pace = Pace(batch_size=8, learning_rate=1e-2, steps=500, pixels=700_000_000)

    def network(self, shape: tuple[int, int, int], class_count: int) -> Any:
        import keras

        from . import networks

        inputs = keras.Input(shape)
        features = no_finer(networks.encode(inputs), _grid(shape[:2]))
        return keras.Model(inputs, self.head(features, shape[:2], class_count), name="detector")

    def features(self, levels: list[Any], summaries: list[Any], size: tuple[int, int]) -> list[Any]:
        return no_finer(levels, _grid(size))

    def head(self, features: list[Any], size: tuple[int, int], class_count: int) -> Any:
        from . import networks

        merged = networks.separable(networks.pyramid(features, _grid(size), 96))
        # Nearly every cell is empty, and starting so spares the first steps from learning it.
        return {
            centers.LOGITS: networks.per_cell(merged, class_count, start=-4.0),
            centers.SIDES: networks.per_cell(merged, 4, start=1.0),
        }

    def truth(self, batch: Tensors, ignore_id: int) -> tuple[tf.Tensor, ...]:
        ids = batch["box_labels"]
        ignored = batch["box_ignored"].values if "box_ignored" in batch else False
        rows = centers.objects_of(batch["boxes"].flat_values, ids.values, ignored)
        # A batch without objects gets a row too.
        most = tf.maximum(tf.reduce_max(ids.row_lengths()), 1)
        padded = ids.with_values(rows).to_tensor(shape=[ids.nrows(), most, rows.shape[1]])
        return (tf.ensure_shape(padded, [None, None, rows.shape[1]]),)

    def loss(self, logits: bool, class_counts: Sequence[int]) -> Any:
        return centers.loss

    def as_expected(self, outputs: Any, size: tuple[int, int], class_count: int) -> Any:
        return outputs

    def answers(self, outputs: Any) -> bool:
        return isinstance(outputs, dict) and outputs.keys() == {centers.LOGITS, centers.SIDES}

    def output_shapes(self, size: tuple[int, int], class_count: int) -> Any:
        return {centers.LOGITS: (None, None, class_count or None), centers.SIDES: (None, None, 4)}

    def gives_probabilities(self, forward: Any) -> bool:
        return False

    def answer(self, outputs: Any, request: Request) -> Tensors:
        names = tf.constant(["", *request.names(outputs[centers.LOGITS].shape[-1])])
        whole = dict.fromkeys(("class_id", "count", "confident"), tf.int64)
        answer = tf.map_fn(
            as_written(lambda row: _objects(request, *row)),
            _rows(outputs, request),
            fn_output_signature={"boxes": tf.float32, "scores": tf.float32} | whole,
        )
        return answer | {"class_name": tf.gather(names, answer["class_id"] + 1)}

    def plain_answer(self, outputs: Any, request: Request) -> Tensors:
        return _objects(request, *(each[0] for each in _rows(outputs, request)))


def _rows(outputs: Any, request: Request) -> tuple[tf.Tensor, ...]:
    logits = tf.cast(outputs[centers.LOGITS], tf.float32)
    return logits, centers.boxes_of(outputs[centers.SIDES]), request.upright_sizes


def _objects(request: Request, logits: tf.Tensor, boxes: tf.Tensor, size: tf.Tensor) -> Tensors:
    """The answer for one image, whose upright `size` is given."""
    most, (threshold,) = request.most_boxes, request.thresholds or [BoxScorer.usual_threshold]
    boxes, scores, ids = centers.candidates(logits, boxes, most)
    boxes = request.geometry.restore_boxes(boxes, size)
    kept, count = centers.suppress(boxes, scores, ids, most)

    def padded(values: tf.Tensor, fill: float) -> tf.Tensor:
        counts = tf.reshape(tf.range(most) < count, [most, *[1] * (values.shape.rank - 1)])
        return tf.where(counts, tf.gather(values, tf.reshape(kept, [most])), fill)

    scores, ids = padded(scores, 0.0), padded(ids, -1)
    confident = tf.reduce_sum(tf.cast((scores >= threshold) & (ids >= 0), tf.int32))
    whole = {"class_id": ids, "count": count, "confident": confident}
    return {"boxes": padded(boxes, 0.0), "scores": scores} | {
        name: tf.cast(value, tf.int64) for name, value in whole.items()
    }


def _grid(size: tuple[int, int]) -> tuple[int, int]:
    """Small images get finer cells, so that their objects do not share one."""
    return grid_of(size, 8 if max(size) > 160 else 4)
