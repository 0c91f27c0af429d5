"""Data that can be meant in two ways gets a question, and each answer gives the right values."""

import re

import numpy as np
import pytest

from ..formats.objects import boxes_of, refusal, suggested
from ..helpers import converted, find, make, photo
from .datasets import DATASETS, LINE, NAMES, STEMS, each
from .test_untidy import groups_in_both_splits

COLORS = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (255, 0, 255), (0, 255, 255)]
SIZE = (40, 200)


def painted(root, objects_of):
    """Masks of squares in a row. `objects_of(random)` gives each one's colour and side."""
    for number, stem in enumerate(STEMS):
        mask = np.zeros((*SIZE, 3), np.uint8)
        for at, (color, side) in enumerate(objects_of(np.random.default_rng(number))):
            mask[2 : 2 + side, 10 * at + 1 : 10 * at + 1 + min(side, 8)] = COLORS[color]
        make(root, {f"images/{stem}.jpg": photo(stem, SIZE), f"masks/{stem}.png": mask})
    return root


@pytest.mark.parametrize(
    "objects_of",
    [
        lambda random: [(c, 2 + 9 * n) for n, c in enumerate(random.permutation(6)[:3])],
        lambda random: [(c, 6) for c in random.integers(6, size=random.integers(2, 6))],
        lambda random: [(c, 6) for c in random.integers(6, size=19)],
    ],
    ids=["each once", "few", "many"],
)
def test_objects_that_are_coloured_at_random(root, objects_of):
    assert suggested(painted(root, objects_of), "mask_values") == ["instances", "colors"]
    manifest, rows = converted(root, mask_values="instances")
    assert manifest.classes == ("background", "object")
    assert rows[f"images/{STEMS[0]}.jpg"]["mask"][2, [0, 1, 11]].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    "objects_of",
    [
        lambda random: [(c, side) for c, side in enumerate([36, 6, 6, 6, 30, 6])],
        lambda random: [(c, 6) for c in range(6) if random.random() < [0.3, 1, 0.2][c % 3]],
    ],
    ids=["organs", "common and rare"],
)
def test_colours_that_differ_in_area_or_in_use_are_classes(root, objects_of):
    assert len(find(painted(root, objects_of)).plan.mask_colors) == 7


def test_a_target_of_ages_from_zero(root):
    rows = [f"{stem}.jpg,{age}" for age, stem in enumerate(STEMS)]
    make(root, each("{stem}.jpg") | {"a.csv": "\n".join(["image,target", *rows])})
    assert suggested(root, "label_column") == ["none", "target"]
    assert [e.columns["target"] for e in find(root, label_column="none").examples] == [*range(24)]
    assert [e.label for e in find(root, label_column="target").examples] == [*range(24)]


def test_polygons_that_all_end_in_the_first_track(root):
    make(root, each("{stem}.jpg", ("{stem}.txt", "0 .1 .1 .5 .1 .5 .5 .9 1")))
    found = {
        form: boxes_of(find(root, yolo_line=form))[f"{STEMS[0]}.jpg"]
        for form in suggested(root, "yolo_line")
    }
    assert found == {"tracked": [("0", 2, 1, 10, 5)], "plain": [("0", 2, 1, 18, 10)]}


def test_polygons_along_the_lower_edge_have_no_track(root):
    make(root, each("{stem}.jpg", ("{stem}.txt", "0 .1 1 .4 .5 .6 .5 .9 1")))
    assert boxes_of(find(root))[f"{STEMS[0]}.jpg"] == [("0", 2, 5, 18, 10)]


@pytest.mark.parametrize(
    "files",
    [
        {"thesis/overview.jpg": None, "thesis/setup.jpg": None},
        {"thesis/1.jpg": photo(1, (30, 70))},
        {"thesis/1.jpg": None, "classes.txt": "bolt\nnut"},
    ],
    ids=["names", "sizes", "class list"],
)
def test_a_folder_that_is_unlike_the_classes(root, files):
    (ignore,) = suggested(make(root, DATASETS["folders"] | files), "ignore")
    assert find(root, ignore=ignore).classes.names == ("bolt", "nut")
    assert find(root, layout="folders").classes.names == ("bolt", "nut", "thesis")


@pytest.mark.parametrize(
    "tile",
    [
        "_x{0}_y{1}",
        "_y{1}x{0}",
        "_tile_{2}",
        "-patch{2}_rgb",
        "_r{2}_c0",
        "_x{0}_y{1}_png.rf.{2}f",
        "_{0}_{1}",
    ],
)
def test_tiles_stay_with_their_photo(root, tile):
    places = [(0, 0, 0), (0, 256, 1), (256, 0, 2), (256, 256, 3)]
    make(root, [f"{NAMES[stem]}/{stem}{tile.format(*at)}.jpg" for stem in STEMS for at in places])
    source = find(root, eval_fraction=0.2)
    assert "24 whole groups" in source.reasons["group"]
    assert not groups_in_both_splits(source, lambda id: re.search(r"part\d\d", id)[0])


def test_tiles_that_name_only_their_class_are_no_group(root):
    make(root, [f"{name}/{name}_patch_{n}.jpg" for name in ("cat", "dog") for n in range(12)])
    assert find(root, eval_fraction=0.2).plan.group is None


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("folders", {"layout": "folders"}),
        ("table", {"layout": "table"}),
        ("table", {"label_column": "label"}),
        ("pairs", {"masks": "masks"}),
        ("coco", {"annotations": "annotations/boxes.json"}),
    ],
)
def test_an_option_excuses_only_the_readings_that_it_chooses_against(root, kind, options):
    make(root, DATASETS[kind] | each(("yolo/{stem}.txt", LINE)))
    before = find(root, **options)
    message = refusal(make(root, each(("extra/{stem}.note", "crack 80 0 160 48"))), **options)
    assert f"extra/{STEMS[0]}.note seems to annotate" in message
    assert "ignore=['extra/**', 'yolo/**']" in message
    assert find(root, ignore=["extra/**", "yolo/**"], **options).examples == before.examples
