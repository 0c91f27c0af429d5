"""The built-in detector's outputs: how they are taught, and how they become boxes.

A grid of any size covers the image. Each cell has a logit for each class, which is high near the
centre of an object, and the logarithms of four distances, in cells: from its own far edges to that
object's top, left, bottom and right. They are positive even for an object smaller than the cell.
"""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

LOGITS, SIDES = "center_logits", "side_logs"

# An object's cells lie under a bell curve. Its deviation is a share of the box, or some cells.
_SPREAD, _LEAST_SPREAD, _LEAST_NEARNESS = 1 / 6, 0.6, 0.05
# What an object's scores and its box weigh, beside the scores of empty cells.
_OWNED_WEIGHT, _BOX_WEIGHT = 2.0, 5.0
_CANDIDATES_A_BOX = 10
_LEAST_SCORE = 0.02
_SAME_OBJECT_IOU = 0.5


def boxes_of(side_logs: tf.Tensor) -> tf.Tensor:
    """The box of each cell, `[B, h, w, 4]` in 0..1 of the image."""
    grid = tf.tile(tf.cast(tf.shape(side_logs)[1:3], tf.float32), [2])
    sides = (tf.exp(tf.minimum(tf.cast(side_logs, tf.float32), 10.0)) - 0.5) / grid
    return tf.tile(_cell_centers(side_logs), [1, 1, 2]) + sides * [-1, -1, 1, 1]


def candidates(logits: tf.Tensor, boxes: tf.Tensor, most: int) -> tuple[tf.Tensor, ...]:
    """The best (boxes, scores, class ids) of one image's grid, of which `most` will be kept."""
    count = tf.minimum(_CANDIDATES_A_BOX * most, tf.size(logits))
    best, places = tf.math.top_k(tf.reshape(logits, [-1]), count)
    cells, ids = places // logits.shape[-1], places % logits.shape[-1]
    return tf.gather(tf.reshape(boxes, [-1, 4]), cells), tf.sigmoid(best), ids


def suppress(
    boxes: tf.Tensor, scores: tf.Tensor, ids: tf.Tensor, most: int
) -> tuple[tf.Tensor, ...]:
    """`most` indices, and how many are of boxes that no better one of their class overlaps."""
    scores = tf.where(tf.reduce_all(boxes[:, 2:] > boxes[:, :2], 1), scores, 0.0)
    # Moved apart, the boxes of two classes never meet.
    apart = boxes + 2 * tf.cast(tf.unique(ids).idx, tf.float32)[:, tf.newaxis]
    # LiteRT pads the indices in any case, and only this op says how many of them count.
    return tf.raw_ops.NonMaxSuppressionV4(
        boxes=apart,
        scores=scores,
        max_output_size=most,
        iou_threshold=_SAME_OBJECT_IOU,
        score_threshold=_LEAST_SCORE,
        pad_to_max_output_size=True,
    )


def objects_of(boxes: tf.Tensor, ids: tf.Tensor, ignored: tf.Tensor | bool) -> tf.Tensor:
    """Boxes `[N, 4]` as the rows that `loss` takes. A row of zeros is no object."""
    ids = tf.cast(ids, tf.float32)
    flag = tf.cast(ignored, tf.float32) + tf.zeros_like(ids)
    return tf.concat([tf.reshape(boxes, [-1, 4]), tf.stack([ids, 1 - flag, flag], 1)], 1)


def loss(objects: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
    """The loss of a batch, for each object in it.

    Args:
        objects: `[B, N, 7]`: a box, its class id, 1 if it is taught, and 1 if it is ignored.
        outputs: `[B, h, w, classes + 4]`: the logits, then the sides.
    """
    logits, said = outputs[..., :-4], boxes_of(outputs[..., -4:])
    boxes, (ids, taught, ignored) = objects[..., :4], tf.unstack(objects[..., 4:], 3, axis=-1)
    classes = tf.one_hot(tf.cast(ids, tf.int32), logits.shape[-1])

    # Each cell belongs to the object whose centre it is nearest, measured in that object's size.
    rows, columns = _along_each_axis(_nearness, boxes, logits)
    nearness = tf.einsum("bnh,bnw->bhwn", rows * taught[..., tf.newaxis], columns)
    owner, near = tf.argmax(nearness, -1), tf.reduce_max(nearness, -1)
    iou, giou = _overlaps(said, tf.gather(boxes, owner, batch_dims=1))
    near = tf.where(near > _LEAST_NEARNESS, near, 0.0)

    # Large objects own more cells than small ones, and must not count for more.
    owned = tf.one_hot(owner, tf.shape(ids)[1]) * near[..., tf.newaxis]
    share = tf.math.divide_no_nan(
        near, tf.gather(tf.reduce_sum(owned, [1, 2]), owner, batch_dims=1)
    )

    # The score is taught to say how good the cell's box is, which is what ranking needs.
    quality = near * tf.stop_gradient((1 + iou) / 2)
    wanted = tf.gather(classes, owner, batch_dims=1) * quality[..., tf.newaxis]
    errors = tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits)
    errors *= tf.square(wanted - tf.sigmoid(logits)) * (1 + _OWNED_WEIGHT * share[..., tf.newaxis])
    rows, columns = _along_each_axis(_touching, boxes, logits)
    excused = tf.einsum("bnh,bnw,bnc->bhwc", rows, columns, classes * ignored[..., tf.newaxis])
    errors = tf.where((excused > 0) & (wanted == 0), 0.0, errors)

    total = tf.reduce_sum(errors) + _BOX_WEIGHT * tf.reduce_sum(share * (1 - giou))
    return total / tf.maximum(tf.reduce_sum(taught), 1.0)


def _along_each_axis(
    measure: Callable[..., tf.Tensor], boxes: tf.Tensor, grid: tf.Tensor
) -> list[tf.Tensor]:
    """`measure(offsets, extents)` of each box, in cells: `[B, N, h]` and `[B, N, w]`."""
    measured = []
    for axis, cells in enumerate(tf.unstack(tf.cast(tf.shape(grid)[1:3], tf.float32))):
        low, high = (boxes[..., side, tf.newaxis] * cells for side in (axis, axis + 2))
        measured.append(measure(tf.abs(tf.range(cells) + 0.5 - (low + high) / 2), high - low))
    return measured


def _nearness(offsets: tf.Tensor, extents: tf.Tensor) -> tf.Tensor:
    """A bell curve that is 1 at the nearest cell, however small the box."""
    squares = tf.square(offsets / tf.maximum(extents * _SPREAD, _LEAST_SPREAD))
    return tf.exp((tf.reduce_min(squares, -1, keepdims=True) - squares) / 2)


def _touching(offsets: tf.Tensor, extents: tf.Tensor) -> tf.Tensor:
    return tf.cast(offsets < (extents + 1) / 2, tf.float32)


def _overlaps(first: tf.Tensor, second: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """IoU, and generalised IoU, which also has a slope for boxes that do not meet."""

    def area(low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
        height, width = tf.unstack(tf.nn.relu(high - low), axis=-1)
        return height * width

    (low, high), (other_low, other_high) = tf.split(first, 2, -1), tf.split(second, 2, -1)
    common = area(tf.maximum(low, other_low), tf.minimum(high, other_high))
    union = area(low, high) + area(other_low, other_high) - common + 1e-9
    hull = area(tf.minimum(low, other_low), tf.maximum(high, other_high)) + 1e-9
    return common / union, common / union - 1 + union / hull


def _cell_centers(grid: tf.Tensor) -> tf.Tensor:
    """(y, x) in 0..1 for each cell of `[B, h, w, ...]`, as `[h, w, 2]`."""
    extents = tf.unstack(tf.cast(tf.shape(grid)[1:3], tf.float32))
    return tf.stack(tf.meshgrid(*[(tf.range(n) + 0.5) / n for n in extents], indexing="ij"), -1)
