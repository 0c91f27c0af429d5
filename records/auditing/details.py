"""Tells copies from lookalikes, such as forms that were filled in differently, by their details."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import PIL.Image

from .likeness import MAX_GAIN, are_alike

DETAIL_PIXELS = 512
"""The longest side at which two images are compared."""

_SKETCH_SIDE, _NEAREST_TRIED, _SHARPEST = 64, 2, 64
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_BILINEAR = PIL.Image.Resampling.BILINEAR


def originals(prints: np.ndarray, picture: Callable[[int], PIL.Image.Image]) -> list[int]:
    """For each of some lookalikes, the index of the largest that shows the same image.

    `picture` decodes the one at an index of `prints`. Each is compared only with the nearest of the
    originals so far, and never with a copy, or a slow video would chain into one image.
    """
    picture = lru_cache(2 + _NEAREST_TRIED)(picture)
    sketches = np.zeros((len(prints), _SKETCH_SIDE**2), np.int16)
    known: list[int] = []
    found = list(range(len(prints)))
    # A small copy resembles several originals, and must choose when they are all known.
    for index in np.argsort(-prints["size"].prod(1), kind="stable").tolist():
        sketch = _sketch(picture(index))
        distances = abs(sketches[: len(known)] - sketch).max(1)
        tried = np.array(known, int)[np.argsort(distances)[:_NEAREST_TRIED]]
        for original in tried[are_alike(prints, tried, np.full_like(tried, index))].tolist():
            is_resized = (prints["size"][original] != prints["size"][index]).any()
            if _agree_in_detail(picture(original), picture(index), is_resized):
                found[index] = original
                break
        else:
            sketches[len(known)] = sketch
            known.append(index)
    return found


def _sketch(image: PIL.Image.Image) -> np.ndarray:
    """A small grey version, which a change of brightness or contrast leaves as it is."""
    grey = np.asarray(image.convert("F").resize((_SKETCH_SIDE, _SKETCH_SIDE), _BILINEAR)).ravel()
    return (128 * (grey - grey.mean()) / max(grey.std(), 1)).astype(np.int16)


def _agree_in_detail(one: PIL.Image.Image, other: PIL.Image.Image, is_resized: bool) -> bool:
    """Whether compression, resizing and brightness explain the difference at every pixel."""
    sides = np.minimum(one.size, other.size)
    # Halving averages away most of the noise of compression.
    size = np.ceil(sides * min(0.5, DETAIL_PIXELS / sides.max())).astype(int).tolist()
    pair = (np.asarray(image.resize(size, _BILINEAR), np.float32) for image in (one, other))
    dark, light = sorted(pair, key=np.mean)
    unclipped = light <= max(np.float32(250), light.min())
    before, after = dark[unclipped], light[unclipped]
    gain = np.clip((after.std() + 1e-3) / (before.std() + 1e-3), 1 / MAX_GAIN, MAX_GAIN)
    difference = light - ((dark - before.mean()) * gain + after.mean()).clip(0, 255)
    # JPEG keeps colour far less exactly than brightness.
    by_colour = np.maximum.reduce(list(abs(difference).transpose(2, 0, 1))) / 3.5
    gaps, shift = np.maximum(abs(difference @ _LUMA), by_colour), (light - dark).mean()
    # Compression disturbs sharp edges most. The better those agree, the better the rest must.
    sharpness = np.minimum(_slopes(dark), _slopes(light)).ravel()
    sharpest = np.argpartition(sharpness, -min(_SHARPEST, gaps.size))[-_SHARPEST:]
    noise = 16 if is_resized else min(4 + 4 * gaps.ravel()[sharpest].mean(), 16)
    excess = gaps - noise - shift / 2
    # Edges that both have may differ more. Resizing without antialiasing also loses thin ones.
    places = np.nonzero(excess > 0)
    weaker, stronger = np.sort([_local_range(image, *places) for image in (dark, light)], axis=0)
    allowed = min((noise + shift) / 50, 0.2) * weaker + 0.4 * is_resized * stronger
    return bool((excess[places] <= allowed).all())


def _slopes(pixels: np.ndarray) -> np.ndarray:
    """How far each pixel's brightness is from that of its upper and left neighbours."""
    grey = np.pad(pixels @ _LUMA, (1, 0), "edge")
    return abs(grey[1:, 1:] - grey[:-1, 1:]) + abs(grey[1:, 1:] - grey[1:, :-1])


def _local_range(pixels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """How far the levels spread among the 3 x 3 pixels around each of these places."""
    padded = np.pad(pixels, ((1, 1), (1, 1), (0, 0)), "edge")
    around = [padded[rows + down, columns + right] for down, right in np.ndindex(3, 3)]
    return np.ptp(around, axis=0).max(1)
