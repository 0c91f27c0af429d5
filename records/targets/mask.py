"""A class for each pixel."""

from typing import Any

import numpy as np

from ..errors import ShardsmithError
from ..features import Feature, Mask
from ..images.checking import CheckedImage
from .base import EncodedTarget, Move, Row, Rules, Target
from .classes import Classes
from .drawing import overlay
from .example import Example
from .mask_edges import is_soft
from .mask_files import MaskIds, read_mask_for
from .mask_shapes import draw_mask

_FEWEST_PIXELS = 16


class MaskTarget(Target):
    """`mask`: class ids `[H, W]`, stored as a grey PNG."""

    task, keys, class_key, unit = "segmentation", ("mask",), "mask", "pixels"
    moves = True

    def features(self, classes: Classes) -> dict[str, Feature]:
        return {"mask": Mask(classes.names, classes.ignore_id)}

    def encode(
        self, example: Example, image: CheckedImage, rules: Rules, move: Move | None
    ) -> EncodedTarget:
        palette: tuple[str, ...] = ()
        if example.mask is None:
            drawn = draw_mask(example, image.size, rules.masks.fill, image.require_size)
            mask, form = rules.masks.renumbered(drawn), "objects" if example.blobs[1:] else "drawn"
        else:
            try:
                found = read_mask_for(example.mask, image)
                mask = rules.masks.applied(found)
            except ShardsmithError as error:
                raise ShardsmithError(f"its mask {example.mask.path} {error}") from error
            form = _kind_of(found, mask, rules)
            if found.form == "palette" and rules.masks.reading == "ids":
                palette = tuple(f"{index}={color}" for index, color in found.colors.items())
        kinds = (form,) if mask.ids.shape == image.size else (form, "scaled")
        mask = mask.scaled(image.size)
        if move:
            mask = MaskIds.of(np.asarray(move.mask(mask.ids.astype(np.int32), rules.masks.fill)))
        return EncodedTarget({"mask": mask.encoded()}, mask.counts, palette=palette, kinds=kinds)

    def moved(self, tensors: Row, move: Move, classes: Classes) -> dict[str, Any]:
        return {"mask": move.mask(tensors["mask"], classes.fill)}

    def extents(self, row: Row, size: tuple[int, int]) -> list[tuple[int, float]]:
        # Area over outline needs no search for objects. A disc gets about one and a half times its
        # width, and a line four times, for a line is still seen when it is thinner than a dot.
        ids, edges = row["mask"], np.zeros(row["mask"].max() + 1)
        for one, other in [(ids[1:], ids[:-1]), (ids[:, 1:], ids[:, :-1])]:
            differ = one != other
            edges += np.bincount(np.append(one[differ], other[differ]), minlength=len(edges))
        areas = np.bincount(ids.ravel())
        # A few stray pixels must not decide the size of all images.
        found = np.flatnonzero((edges > 0) & (areas >= _FEWEST_PIXELS))
        return [(i, 8 * areas[i] / edges[i]) for i in found.tolist()]

    def agree(self, one: Row, other: Row) -> bool:
        samples = []  # at the centres of a 64 x 64 grid, which fits any size
        for mask in (one["mask"], other["mask"]):
            rows, columns = (np.arange(1, 128, 2) * side // 128 for side in mask.shape)
            samples.append(mask[np.ix_(rows, columns)])
        marked = np.count_nonzero(samples[0] | samples[1])
        return bool(np.count_nonzero(samples[0] != samples[1]) <= 2 + marked // 4)

    def flaw(self, row: Row, size: tuple[int, int], classes: Classes) -> str | None:
        return "empty_masks" if ((row["mask"] == 0) | (row["mask"] == classes.fill)).all() else None

    def draw(self, pixels: Any, row: Row, classes: Classes) -> np.ndarray:
        return overlay(pixels, row["mask"], classes.fill)


def _kind_of(found: MaskIds, stored: MaskIds, rules: Rules) -> str:
    """The word under which the conclusions count a mask."""
    if rules.masks.reading == "binary" and is_soft(found):
        return "soft"
    is_merged = rules.masks.reading in ("ids", "instances") or rules.masks.new_ids
    return "specked" if len(stored.counts) < len(found.counts) and not is_merged else found.form
