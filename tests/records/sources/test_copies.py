"""Exact copies under unrelated names, which our own cut of eval must not part."""

import shutil

import numpy as np
import pytest

from shardsmith.records.sources import copies

from .helpers import encoded, find, make, photo

NAMES = [f"{'ab'[n % 2]}/{n}.jpg" for n in range(120)]


def splits(root, **options):
    return {e.id: e.split for e in find(root, eval_fraction=0.25, **options).examples}


def with_copies(root, **options):
    """The cut of distinct photos, and three in eval that then get a copy in train."""
    before = splits(make(root, NAMES), **options)
    held, trained = ([n for n in NAMES if before[n] == split] for split in ("eval", "train"))
    for one, other in zip(held[:3], trained, strict=False):
        shutil.copy(root / one, root / other)
    return before, held[:3]


@pytest.mark.parametrize("archive", [None, "zip", "gztar"])
@pytest.mark.parametrize("group", [None, r"(\d+)\.jpg"])
def test_copies_stay_in_train_and_nothing_else_moves(root, archive, group):
    before, copied = with_copies(root, group=group)
    source = shutil.make_archive(str(root.parent / "packed"), archive, root) if archive else root
    assert splits(source, group=group) == before | dict.fromkeys(copied, "train")


def test_group_none_gives_the_plain_cut(root):
    before, _ = with_copies(root)
    assert splits(root, group="none") == before != splits(root)


def test_past_the_limit_nothing_is_compared(root, monkeypatch):
    before, _ = with_copies(root)
    monkeypatch.setattr(copies, "MOST_COMPARED", 5)
    assert splits(root) == before


def test_files_that_only_end_alike_are_no_copies(root):
    for n in range(60):
        pixels = np.zeros((20, 20, 3), np.uint8)
        pixels[-1, 0], pixels[0, 0] = n, n * (n > 12)  # a BMP ends with its top row
        make(root, {f"{'ab'[n % 2]}/{n}.bmp": encoded(pixels, "BMP")})
    assert splits(root) == splits(root, group="none")


def test_a_dataset_of_one_photo_keeps_its_eval_split(root):
    make(root, dict.fromkeys(NAMES, photo("same")))
    assert splits(root) == splits(root, group="none")
