"""One class for each pixel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ...records.features.parsing import as_written
from ..scoring import MaskScorer
from .task import Pace, Request, Task, Tensors, grid_of, no_finer

_STRIDE = 4


class Segmentation(Task):
    """Answers `mask` `[B, H, W]` at the model's size, and `mask_png_bytes` at the request's."""

    name = "segmentation"
    scorer = MaskScorer
    guarded = ("pixel_accuracy", "mean_iou")
    head_pace = Pace(batch_size=8, learning_rate=1e-2, steps=500, pixels=700_000_000)

    def network(self, shape: tuple[int, int, int], class_count: int) -> Any:
        from . import networks

        return networks.unet(shape, class_count)

    def features(self, levels: list[Any], summaries: list[Any], size: tuple[int, int]) -> list[Any]:
        return no_finer(levels, grid_of(size, _STRIDE))

    def head(self, features: list[Any], size: tuple[int, int], class_count: int) -> Any:
        from . import networks

        return networks.per_cell(
            networks.pyramid(features, grid_of(size, _STRIDE), 64), class_count
        )

    def finished(self, logits: Any, size: tuple[int, int]) -> Any:
        from . import networks

        return networks.enlarge(logits, size)

    def head_truth(self, batch: Tensors, ignore_id: int) -> tuple[tf.Tensor, ...]:
        # At full size, the loss would cost more than the head itself.
        grid = grid_of(batch["mask"].shape[1:], _STRIDE)
        cells = tf.image.resize(batch["mask"][..., tf.newaxis], grid, "nearest")[..., 0]
        return self.truth({"mask": cells}, ignore_id)

    def truth(self, batch: Tensors, ignore_id: int) -> tuple[tf.Tensor, ...]:
        counted = tf.not_equal(batch["mask"], ignore_id)
        return tf.where(counted, batch["mask"], 0), counted

    def loss(self, logits: bool, class_counts: Sequence[int]) -> Any:
        from .losses import WithWeights

        return WithWeights(class_counts, logits)

    def as_expected(self, outputs: Any, size: tuple[int, int], class_count: int) -> Any:
        scores = super().as_expected(outputs, size, class_count)
        shape = tuple(getattr(scores, "shape", ()))[1:]
        if len(shape) != 3 or None in shape:
            return scores
        for sides, count, axes in [
            (shape[:2], shape[2], None),
            (shape[1:], shape[0], [0, 2, 3, 1]),
        ]:
            if class_count in (0, count) and _is_fraction(sides, size):
                scores = tf.transpose(scores, axes) if axes else scores
                return scores if sides == size else tf.image.resize(scores, size)
        return scores

    def output_shapes(self, size: tuple[int, int], class_count: int) -> Any:
        return (*size, class_count or None)

    def answer(self, outputs: Any, request: Request) -> Tensors:
        @as_written
        def png(row: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            restored = request.geometry.restore_mask(*row, request.fill)
            pixels = tf.cast(restored, request.mask_dtype)[..., tf.newaxis]
            return tf.io.encode_png(pixels, compression=1)  # more would cost more than the network

        ids = tf.argmax(outputs, -1, output_type=tf.int32)
        encoded = tf.map_fn(png, (ids, request.upright_sizes), fn_output_signature=tf.string)
        return {"mask": ids, "mask_png_bytes": encoded}

    def plain_answer(self, outputs: Any, request: Request) -> Tensors:
        ids = tf.argmax(outputs[0], -1, output_type=tf.int32)
        return {"mask": request.geometry.restore_mask(ids, request.upright_sizes[0], request.fill)}


def _is_fraction(sides: tuple[int, ...], size: tuple[int, int]) -> bool:
    """Whether `sides` are `size` divided by one whole number, and rounded either way."""
    return any(
        all(abs(side - whole / times) < 1 for side, whole in zip(sides, size, strict=True))
        for times in range(1, 33)
    )
