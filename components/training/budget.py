"""How many steps a dataset gets, and how many images a step."""

from __future__ import annotations

import math

from ..tasks.task import Pace

_PIXELS_A_BATCH = 1_500_000
# The number of images for which a `Pace` names its steps.
_USUAL_IMAGES = 200
_LEAST_PASSES = 2


def batch_size_for(pace: Pace, pixels: int) -> int:
    """The pace's batch size, or less where its images of so many `pixels` would fill the memory."""
    return (
        min(pace.batch_size, max(_PIXELS_A_BATCH // pixels, 2)) if pace.pixels else pace.batch_size
    )


def steps_for(pace: Pace, images: int, pixels: int, batch_size: int) -> int:
    """Steps that grow with the root of the number of `images`, and draw each at least twice."""
    usual = pace.steps * pace.batch_size / batch_size
    if pace.pixels:
        usual = min(usual, pace.pixels / (pixels * batch_size))
    grown = usual * max(math.sqrt(images / _USUAL_IMAGES), 0.7)
    return 10 * math.ceil(max(grown, _LEAST_PASSES * images / batch_size) / 10)
