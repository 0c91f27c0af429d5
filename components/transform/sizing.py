"""Chooses the size and fit of a recipe that names none, from a sample of the training images."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...records.errors import ShardsmithError, option
from ...records.features.stored import Stored
from ...records.images.checking import check_image
from ...records.images.choices import Fit
from ...records.reading.discovery import ShardFile
from ...records.reading.indexing import Numbered
from ...records.targets.registry import TARGETS
from .preprocessing import Preprocessing

_SAMPLE = 200
# The side of a square with as many pixels as an image gets: for a label, for a mask or boxes, and
# at most.
_FOR_LABELS, _FOR_PLACES, _LIMIT = 224, 420, 1024
# Objects are given this many pixels where they have them, and vanish below this many.
_ENOUGH_PIXELS, _FEWEST_PIXELS = 12, 4
# Images are padded if stretching would distort a tenth of them by more than this.
_DISTORTION = 2.0
_STEP = 28  # whole patches of the default backbone, and whole cells of the heads


class Sizing(NamedTuple):
    """A size and a fit, and a sentence that says why."""

    size: tuple[int, int]
    fit: Fit
    reason: str


def choose_size(preprocessing: Preprocessing, shards: Sequence[ShardFile]) -> Sizing:
    """The size for the records in `shards`. No image is enlarged.

    Raises:
        ShardsmithError: if there is no image, or objects would vanish within the limit.
    """
    recipe, target = preprocessing.recipe, TARGETS.get(preprocessing.task or "")
    top, left, bottom, right = recipe.region or (0, 0, 1, 1)
    sides, shares = [], defaultdict(list)
    for size, row in _sample(preprocessing, Numbered(shards)):
        sides.append((size[0] * (bottom - top), size[1] * (right - left)))
        for class_id, pixels in target.extents(row, size) if target else ():
            if class_id != preprocessing.fill:
                shares[class_id].append(pixels / math.sqrt(math.prod(sides[-1])))
    if not sides:
        raise ShardsmithError(
            f"The records have no image to take a size from; give {option('size')}."
        )
    ratios = np.log(np.divide(*np.transpose(sides)))
    ratio = float(np.median(ratios))
    own = float(np.median(np.sqrt(np.prod(sides, 1))))
    is_mixed = np.quantile(abs(ratios - ratio), 0.9) > math.log(_DISTORTION)
    fit: Fit = recipe.fit or ("pad" if is_mixed else "stretch")

    def shaped(side: float) -> tuple[int, int]:
        step = 1 if side == own else _STEP
        sides = (side * math.exp(sign * ratio / 2) / step for sign in (1, -1))
        height, width = (min(max(round(each), 1) * step, 8192) for each in sides)
        return height, width

    side = min(_FOR_PLACES if target and target.moves else _FOR_LABELS, own)
    reason = (
        "the images' own" if side == own else "the images' shape, scaled down to the usual size"
    )
    if shares:
        # A class is as small as the smallest quarter of its objects.
        share, class_id = min((float(np.quantile(s, 0.25)), i) for i, s in shares.items())
        name = dict(enumerate(preprocessing.classes)).get(class_id, str(class_id))
        if (needed := min(_ENOUGH_PIXELS / share, own)) > side:
            side, reason = min(needed, _LIMIT), f"as large as the small objects of {name!r} need"
        if side < own and side * share < _FEWEST_PIXELS:
            limit, enough = ("{}x{}".format(*shaped(each)) for each in (side, needed))
            raise ShardsmithError(
                f"The objects of {name!r} would vanish at {limit}, the largest size that is chosen "
                f"unasked. They need {option('size', enough)}, which takes much time and memory; "
                "or cut the images into tiles."
            )
    if fit == "pad" and not recipe.fit:
        reason += "; padded, since their shapes differ widely"
    return Sizing(shaped(side), fit, reason)


def _sample(
    preprocessing: Preprocessing, records: Numbered
) -> Iterator[tuple[tuple[int, int], dict[str, Any]]]:
    """The upright size and the annotation of records that are spread over all."""
    features = {}
    if (target := TARGETS.get(preprocessing.task or "")) and target.moves:
        features = {key: target.features(preprocessing.known_classes)[key] for key in target.keys}
    for position in np.unique(np.linspace(0, len(records), _SAMPLE, endpoint=False).astype(int)):
        try:
            stored = Stored(records[position])
            size = check_image(stored.file("image"), decode=False).size
            yield (
                size,
                {key: feature.decode_numpy(key, stored) for key, feature in features.items()},
            )
        except (ValueError, IndexError):  # resizing names a record that cannot be used
            continue
