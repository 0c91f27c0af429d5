"""`Geometry` in the few ops that ONNX and LiteRT have. It gives the very same pixels.

The SavedModel does not use it, since TensorFlow's own resize is several times as fast.
"""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from ...records.images.geometry import Geometry

LONGEST_SIDE = 65535  # beyond it, the products of sides would not fit in 32 bits


class PortableGeometry(Geometry):
    """For images whose sides are at most `LONGEST_SIDE`."""

    whole_numbers = tf.int32

    def image(self, pixels: tf.Tensor, upright_size: tf.Tensor | None = None) -> tf.Tensor:
        size = tf.shape(pixels)[:2]
        move, (height, width) = self.move(size), self.size
        rows, columns = zip(*map(tf.unstack, (*move.source[:2], *move.target[:2])), strict=True)
        short = _resized_rows(tf.reshape(pixels, [size[0], -1]), rows, height)
        turned = tf.transpose(tf.reshape(short, [height, -1, 3]), [1, 0, 2])
        both = _resized_rows(tf.reshape(turned, [-1, height * 3]), columns, width)
        return tf.cast(
            tf.round(tf.transpose(tf.reshape(both, [width, height, 3]), [1, 0, 2])), "uint8"
        )

    def restore_mask(self, ids: tf.Tensor, upright_size: tf.Tensor, fill: int) -> tf.Tensor:
        back, seen = self.move(upright_size).reversed(), []
        for axis in (0, 1):
            start, count, new_start, new_count = (
                v[axis] for v in (*back.source[:2], *back.target[:2])
            )
            place = tf.range(upright_size[axis]) - new_start
            nearest = tf.floor((_real(place) + 0.5) * (_real(count) / _real(new_count)))
            ids = tf.gather(ids, _clipped(tf.cast(nearest, tf.int32), count) + start, axis=axis)
            seen.append(tf.cast((place >= 0) & (place < new_count), tf.int32))
        return (ids - fill) * seen[0][:, None] * seen[1][None] + fill

    def _edges_of_region(self, upright: tf.Tensor) -> tf.Tensor:
        # LiteRT has no float64, so each edge is looked up by the length of its side.
        lengths = np.arange(LONGEST_SIDE + 1)
        edges = [
            tf.gather((share * lengths + 0.5).astype(np.int32), side)
            if 0 < share < 1
            else side * int(share)
            for share, side in zip(self.region or (), tf.unstack(upright) * 2, strict=True)
        ]
        return tf.reshape(tf.stack(edges), [2, 2])


def _resized_rows(values: tf.Tensor, along: tuple[tf.Tensor, ...], total: int) -> tf.Tensor:
    """`total` rows, which show a run of the given rows at a new length, and are otherwise zero.

    `along` has the run's start and length, and then its new ones.
    Each product and sum is taken in the order in which TensorFlow's ScaleAndTranslate takes it.
    """
    start, count, to, new_count = along
    step = 1 / (_real(new_count) / _real(count))
    reach = tf.maximum(step, 1.0)
    place = _real(tf.range(total) - to)[None]
    centre, taps = (place + 0.5) * step, tf.cast(2 * reach, tf.int32) + 1
    source = tf.math.ceil(centre - reach - 0.5) + _real(tf.range(taps))[:, None]
    weights = tf.maximum(1 - tf.abs((source + 0.5 - centre) * (1 / reach)), 0.0)
    weights *= _real((source >= 0) & (source < _real(count)))
    weights *= 1 / tf.maximum(tf.reduce_sum(weights, 0), 1e-9)
    weights *= _real((place >= 0) & (place < _real(new_count)))
    rows = _clipped(tf.cast(source, tf.int32), count) + start

    def tap(number: tf.Tensor | int) -> tf.Tensor:
        taken = _real(tf.gather(values, tf.gather(rows, number)))
        return taken * tf.expand_dims(tf.gather(weights, number), 1)

    # One tap at a time holds a third of the memory that one gather would.
    return tf.while_loop(
        lambda number, _: number < taps,
        lambda number, summed: (number + 1, summed + tap(number)),
        (1, tap(0)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, None])),
    )[1]


def _clipped(places: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.minimum(places, count - 1), 0)


def _real(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)
