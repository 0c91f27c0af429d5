"""Measures which of the 65,536 values a set of 16-bit images really uses."""

from collections.abc import Sequence

import numpy as np

from .arrays import is_deep, png_channels
from .rendering import FULL_RANGE

Range = tuple[int, int]

# So many squares of an image, and this share of a set's images, may be far out at either end.
_ODD_SQUARES, _ODD_IMAGES = 3, 0.1
# An image whose values vary by less shows only noise, beside any flat areas.
_CONTRAST = 64


def range_in_use(data: bytes) -> Range | None:
    """The lowest and highest value of a 16-bit PNG, without stray ones; None for other files.

    A value is stray if it is far from those that fill squares of four pixels, as a hot pixel is.
    So are 0 and 65,535, which mark what was not measured, and flat areas such as a burned-in label,
    if they are far from a picture that has contrast without them.
    """
    if not is_deep(data):
        return None
    try:
        pixels = png_channels(data)
    except ValueError:  # whoever uses the image reports that
        return None
    colours = pixels[..., : 1 if pixels.shape[2] < 3 else 3]
    values = np.flatnonzero(np.bincount(colours.ravel()))
    measured = values[(values > 0) & (values < FULL_RANGE[1])]
    if not measured.size:
        return None
    height, width = (side // 2 * 2 for side in colours.shape[:2])
    corners = [colours[row:height:2, column:width:2] for row in (0, 1) for column in (0, 1)]
    least, most = np.minimum.reduce(corners), np.maximum.reduce(corners)
    is_measured = (least > 0) & (most < FULL_RANGE[1])
    for among, contrast in [(is_measured & (least < most), _CONTRAST), (is_measured, 1)]:
        if count := int(among.sum()):
            odd = min(_ODD_SQUARES, count // 100)
            low = int(np.partition(most[among], odd)[odd])
            high = int(np.partition(least[among], -1 - odd)[-1 - odd])
            if high - low >= contrast:
                return _near(values, low, high)
    return int(values[0] if len(measured) == 1 else measured[0]), int(measured[-1])


def levels_of(ranges: Sequence[Sequence[int]]) -> Range | None:
    """The range of a set of images, from each one's own; None if there are none.

    One that covers most values is the full range, so that such images look as their 8-bit copies.
    """
    if not ranges:
        return None
    ends = np.array(ranges)
    low = np.quantile(ends[:, 0], _ODD_IMAGES, method="higher")
    high = np.quantile(ends[:, 1], 1 - _ODD_IMAGES, method="lower")
    low, high = _near(ends, low, high) if low < high else (int(ends.min()), int(ends.max()))
    return (low, high) if 0 < high - low < FULL_RANGE[1] * 3 // 4 else FULL_RANGE


def _near(values: np.ndarray, low: float, high: float) -> Range:
    """The extremes of those values that lie no further from `low`..`high` than it is long."""
    kept = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    return int(kept.min()), int(kept.max())
