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
        logits = tf.cast(outputs[centers.LOGITS], tf.float32)
        names = tf.constant(["", *request.names(logits.shape[-1])])
        most, (threshold,) = request.most_boxes, request.thresholds or [self.scorer.usual_threshold]

        @as_written
        def objects(row: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, ...]:
            boxes, scores, ids = centers.candidates(row[0], row[1], most)
            boxes = request.geometry.restore_boxes(boxes, row[2])
            kept = centers.suppress(boxes, scores, ids, most)
            count = tf.size(kept)

            def padded(values: tf.Tensor, fill: int) -> tf.Tensor:
                rest = values.shape[1:]
                margins = [[0, most - count], *[[0, 0]] * len(rest)]
                values = tf.pad(tf.gather(values, kept), margins, constant_values=fill)
                return tf.ensure_shape(values, [most, *rest])

            return padded(boxes, 0), padded(scores, 0), padded(tf.cast(ids, tf.int64), -1), count

        boxes, scores, class_id, count = tf.map_fn(
            objects,
            (logits, centers.boxes_of(outputs[centers.SIDES]), request.upright_sizes),
            fn_output_signature=(tf.float32, tf.float32, tf.int64, tf.int32),
        )
        return {
            "boxes": boxes,
            "scores": scores,
            "class_id": class_id,
            "class_name": tf.gather(names, class_id + 1),
            "count": tf.cast(count, tf.int64),
            "confident": tf.math.count_nonzero((scores >= threshold) & (class_id >= 0), 1),
        }


def _grid(size: tuple[int, int]) -> tuple[int, int]:
    """Small images get finer cells, so that their objects do not share one."""
    return grid_of(size, 8 if max(size) > 160 else 4)
