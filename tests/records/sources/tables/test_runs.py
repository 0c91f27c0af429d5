"""Generated look-alikes of Kaggle's tables of run-length masks."""

import numpy as np
import pytest

from shardsmith.records import ShardsmithError

from ..helpers import HEIGHT, WIDTH, converted, make
from .helpers import IMAGES, find, table

FIRST, SECOND = np.zeros((2, HEIGHT, WIDTH), int)
FIRST[:4, 10:] = SECOND[6:9, 2:5] = 1


def runs(mask, order="F"):
    edges = np.flatnonzero(np.diff(mask.ravel(order), prepend=0, append=0)).reshape(-1, 2)
    return " ".join(f"{start + 1} {end - start}" for start, end in edges)


ONE, TWO = runs(FIRST), runs(SECOND)
BOTH = ("background", "foreground"), FIRST + SECOND
APART = ("background", "1", "2"), FIRST + 2 * SECOND


@pytest.mark.parametrize(
    ("text", "classes", "mask"),
    [
        (f"img,rle_mask\na.jpg,{runs(FIRST + SECOND)}\nb.jpg,", *BOTH),
        (f"ImageId,EncodedPixels\nb.jpg,\na.jpg,{ONE}\na.jpg,{TWO}", *BOTH),
        (f"id,anything\na,{runs(FIRST + SECOND, 'C')}\nb,-1", *BOTH),
        (f"ImageId,ClassId,EncodedPixels\na.jpg,1,{ONE}\na.jpg,2,{TWO}", *APART),
        (
            f"ImageId_ClassId,EncodedPixels\na.jpg_1,{ONE}\na.jpg_2,{TWO}\nb.jpg_1,\nb.jpg_2,",
            *APART,
        ),
    ],
    ids=["carvana", "airbus", "along rows", "severstal", "joined cells"],
)
def test_run_lengths_become_masks(root, text, classes, mask):
    manifest, rows = converted(table(root, text, "train.csv"))
    assert manifest.classes == classes
    assert np.array_equal(rows[IMAGES[0]]["mask"], mask) and not rows[IMAGES[1]]["mask"].any()


def test_a_cell_past_the_csv_modules_limit(root):
    text = "img,rle_mask\na.jpg," + " ".join(f"{2 * n + 1} 1" for n in range(50_000))
    assert len(find(table(root, text)).examples[0].shapes[0].outline.numbers) == 100_000


def test_mask_files_beside_their_run_lengths_are_read(root):
    make(table(root, f"id,rle_mask\na,{ONE}\nb,"), ["masks/a.png", "masks/b.png"])
    assert all(example.mask for example in find(root).examples)


@pytest.mark.parametrize("cell", ["1 2 3", "9 2 1 2", "0 4", "1 x", f"1 {'9' * 30}"])
def test_what_is_not_run_lengths_is_a_bad_file(root, cell):
    with pytest.raises(ShardsmithError, match=r"b\.jpg: has the run lengths"):
        find(table(root, f"img,rle_mask\na.jpg,{ONE}\nb.jpg,{cell}"))
