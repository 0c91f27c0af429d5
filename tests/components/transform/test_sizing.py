import numpy as np
import pytest
from PIL import Image

from shardsmith import records
from shardsmith.components import Recipe
from shardsmith.components.transform.preprocessing import Preprocessing
from shardsmith.components.transform.sizing import choose_size
from shardsmith.records.errors import ShardsmithError
from shardsmith.records.features.schema import to_schema
from shardsmith.records.reading.discovery import list_shards
from shardsmith.records.store.manifest import Manifest

from ...pictures import encoded

FEATURES = {
    "image": records.Image(),
    "label": records.Label(["dot"]),
    "boxes": records.Boxes(),
    "box_labels": records.Label(["dot"], (None,)),
    "mask": records.Mask(["ground", "dot"]),
}


def chosen(folder, sizes, annotate=lambda size: {"label": 0}, **recipe):
    rows = [{"image": encoded(Image.new("L", size[::-1])), **annotate(size)} for size in sizes]
    records.write(rows, folder, features={key: FEATURES[key] for key in rows[0]}, progress=False)
    manifest = Manifest.load(str(folder))
    declared = Preprocessing.of_schema(Recipe(**recipe), to_schema(manifest.features), manifest)
    return choose_size(declared, list_shards(str(folder), "train"))


def box(pixels):
    return lambda size: {"boxes": [[0, 0, *np.divide(pixels, size)]], "box_labels": [0]}


def square(pixels):
    return lambda size: {"mask": (np.indices(size).max(0) < pixels).astype(np.uint8)}


@pytest.mark.parametrize(
    "sizes, recipe, expected",
    [
        ([(30, 50)], {}, ((30, 50), "stretch")),
        ([(600, 800)] * 3 + [(800, 600)], {}, ((196, 252), "stretch")),
        ([(100, 1600)], {}, ((56, 896), "stretch")),
        ([(600, 600)] * 3 + [(100, 900), (900, 100)], {}, ((224, 224), "pad")),
        ([(600, 600)], {"fit": "crop"}, ((224, 224), "crop")),
        ([(200, 200)], {"region": (0, 0, 0.5, 1)}, ((100, 200), "stretch")),
    ],
)
def test_the_size_has_the_images_shape_and_enlarges_none(tmp_path, sizes, recipe, expected):
    assert chosen(tmp_path, sizes, **recipe)[:2] == expected


@pytest.mark.parametrize(
    "annotate, side", [(box(200), 420), (box(10), 960), (square(200), 420), (square(4), 728)]
)
def test_small_objects_get_a_larger_size(tmp_path, annotate, side):
    assert chosen(tmp_path, [(960, 960)], annotate).size == (side, side)


def test_objects_that_would_vanish_stop_the_run_with_the_size_that_they_need(tmp_path):
    with pytest.raises(ShardsmithError, match=r"'dot' would vanish.*size='4000x4000'"):
        chosen(tmp_path, [(4000, 4000)], box(10))
