"""Image files as resized pixels, the quickest way that gives what the transform graph does."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ...records.converting.sharding import runs_of
from ...records.images.arrays import plain_array
from .annotations import each
from .preprocessing import Preprocessing
from .recipe import geometry_of

_STACK_BYTES = 16 << 20


def pixels_of(preprocessing: Preprocessing, files: list[bytes]) -> Iterator[Any]:
    """Each file's row of `preprocessing.pixels`, as arrays.

    Plain PNGs are decoded outside the graph, and those of one size are resized together.
    """
    decode, resize = _graphs(preprocessing)
    rendering = preprocessing.rendering
    decoded: Iterator[tuple[bytes, Any]] = ((file, plain_array(file, rendering)) for file in files)
    for shape, alike in itertools.groupby(decoded, lambda pair: getattr(pair[1], "shape", None)):
        if shape is None:
            batch = decode(tf.constant([file for file, _ in alike]))
            yield from zip(*(values.numpy() for values in batch), strict=True)
            continue
        for run in runs_of((pixels for _, pixels in alike), np.size, _STACK_BYTES):
            for pixels in resize(tf.constant(np.stack(run))).numpy():
                yield pixels, np.array(shape[:2], np.int32)


@functools.lru_cache(maxsize=1)  # optimising a graph takes as long as a thousand images
def _graphs(preprocessing: Preprocessing) -> tuple[Any, Any]:
    """One from files and one from decoded images. Each is traced when it is first called."""
    image = geometry_of(preprocessing.recipe).image

    def graph(function: Any, shape: list[int | None], dtype: str) -> Any:
        return tf.function(function, [tf.TensorSpec(shape, dtype)], autograph=False)

    return (
        graph(preprocessing.pixels, [None], "string"),
        graph(lambda stack: each(image, stack, tf.uint8), [None, None, None, 3], "uint8"),
    )
