"""Draws a mask from its objects: polygons, run lengths, or a file for each."""

from typing import Any

import numpy as np
import pycocotools.mask

from ..errors import ShardsmithError
from .example import UNIT_FRAME, Blob, Example, Runs, read_blob
from .mask_edges import is_soft
from .mask_files import CheckSize, MaskIds, read_mask

# pycocotools holds five points for each pixel along an outline, in four arrays.
_MAX_OUTLINE_PIXELS = 5_000_000


class BadObjectFile(ShardsmithError):
    """The file of one object, at `path`, cannot be drawn."""

    def __init__(self, path: str, reason: object) -> None:
        super().__init__(f"its mask {path} {reason}")
        self.path, self.reason = path, str(reason)


def draw_mask(example: Example, size: tuple[int, int], fill: int, check: CheckSize) -> MaskIds:
    """Ignored regions get `fill`. Where objects overlap, the later one wins.

    Files have no order, so among them the smaller wins, as the eyes do over a face.
    """
    ids = np.zeros(size, np.uint16)
    areas = None  # of the file that has each pixel
    scale = size[::-1] if example.frame == UNIT_FRAME else (1, 1)
    for label, outline, ignored in example.shapes or ():
        try:
            if isinstance(outline, Runs):
                covered = _of_runs(outline, size)
            elif isinstance(outline, dict):
                covered = _of_rle(outline, size)
            elif hasattr(outline, "read"):
                covered = _of_file(outline, check)
                areas = np.full(size, ids.size, np.int32) if areas is None else areas
                covered &= areas >= (area := np.count_nonzero(covered))
                areas[covered] = area
            else:
                covered = _of_polygons(outline, scale, size)
        except (ShardsmithError, OSError):
            raise
        except Exception as error:  # pycocotools raises plain Exception
            raise ShardsmithError(f"has a malformed segmentation ({error}); correct it") from error
        ids[covered] = fill if ignored else label
    return MaskIds.of(ids)


def _of_file(blob: Blob, check: CheckSize) -> np.ndarray:
    try:
        mask = read_mask(read_blob(blob), check)
    except ShardsmithError as error:
        raise BadObjectFile(blob.path, error) from error
    if is_soft(mask):
        return mask.ids > max(mask.counts) // 2
    drawn = [v for v in mask.counts if (any(mask.colors[v]) if mask.form == "color" else v)]
    if len(drawn) > 1:
        found = f"is one object's, but holds {len(drawn)} values besides black"
        raise BadObjectFile(blob.path, f"{found}; save one mask of class ids for the image")
    return np.isin(mask.ids, drawn)


def _of_runs(runs: Runs, size: tuple[int, int]) -> np.ndarray:
    starts, lengths = np.asarray(runs.numbers, np.int64).reshape(-1, 2).T
    area = size[0] * size[1]
    if (starts < 1).any() or (lengths < 0).any() or (starts + lengths - 1 > area).any():
        raise ValueError(f"its runs do not lie within the pixels 1 to {area:,}")
    edges = np.zeros(area + 1, np.int32)
    np.add.at(edges, starts - 1, 1)
    np.add.at(edges, starts - 1 + lengths, -1)
    return (edges[:-1].cumsum(dtype=np.int32) > 0).reshape(
        size, order="C" if runs.along_rows else "F"
    )


def _of_rle(rle: dict[str, Any], size: tuple[int, int]) -> np.ndarray:
    # pycocotools trusts its input, and allocates or leaves memory unwritten accordingly.
    if tuple(rle["size"]) != size:
        raise ValueError(f"its RLE is for {rle['size']}, the image is {list(size)}")
    runs = rle["counts"]
    if not isinstance(runs, str) and (min(runs) < 0 or sum(runs) != size[0] * size[1]):
        raise ValueError("its runs do not add up to the image")
    return _decoded(rle if isinstance(runs, str) else pycocotools.mask.frPyObjects(rle, *size))


def _of_polygons(outline: Any, scale: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    flat = (np.asarray(points, np.float64) for points in outline if len(points) >= 6)
    polygons = [points[: len(points) // 2 * 2].reshape(-1, 2) * scale for points in flat]
    if not polygons:  # a point or a line covers nothing
        return np.zeros(size, bool)
    if not all((np.abs(points) <= 4 * max(size) + 1000).all() for points in polygons):
        raise ValueError("a point lies far outside the image")
    length = sum(np.abs(np.diff(points, axis=0)).max(1).sum() for points in polygons)
    if length > _MAX_OUTLINE_PIXELS:
        raise ShardsmithError(
            f"has a polygon whose outline is {length:,.0f} pixels long, over the limit of "
            f"{_MAX_OUTLINE_PIXELS:,}; simplify it, or store it as RLE"
        )
    parts = pycocotools.mask.frPyObjects([points.ravel() for points in polygons], *size)
    return _decoded(pycocotools.mask.merge(parts))


def _decoded(rle: Any) -> np.ndarray:
    covered = pycocotools.mask.decode(rle)
    if np.count_nonzero(covered) != pycocotools.mask.area(rle):
        raise ValueError("its runs do not add up to the image")
    return covered.astype(bool)
