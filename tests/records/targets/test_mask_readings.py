"""Masks that are not plain ids: greys, colours, soft edges, arrays and objects."""

import io
import tracemalloc

import numpy as np
import PIL.Image
import PIL.ImageFilter
import pytest

from shardsmith.records import ShardsmithError
from shardsmith.records.sources.files.file import File
from shardsmith.records.targets.example import UNIT_FRAME, Example, Runs, Shape
from shardsmith.records.targets.mask_files import read_mask
from shardsmith.records.targets.mask_shapes import draw_mask

from ..sources.helpers import converted, encoded, make, paletted, photo, stripes, with_masks
from .test_masks import BLACK, BLUE, GREEN, RED, ids_in


def greys(*levels):
    return [(level,) * 3 for level in levels]


@pytest.mark.parametrize(
    ("mask", "ids"),
    [
        (stripes(0, 128, 255), stripes(0, 1, 2)),
        (stripes(254, 0, 127), stripes(2, 0, 1)),
        (stripes(0, 38, 75, 113), stripes(0, 1, 2, 3)),
        (stripes(0, 85, 170, 255), stripes(0, 1, 2, 3)),
        (stripes(*greys(0, 128, 255)), stripes(0, 1, 2)),
        (paletted(stripes(0, 128, 255), greys(*range(256))), stripes(0, 1, 2)),
        (paletted(stripes(0, 1, 2), greys(255, 0, 128)), stripes(2, 0, 1)),
    ],
)
def test_greys_far_apart_are_classes_in_order(root, mask, ids):
    manifest, rows = converted(with_masks(root, [mask]))
    assert np.array_equal(rows["images/0.jpg"]["mask"], ids)
    assert (len(manifest.classes), manifest.ignore_id) == (ids.max() + 1, None)
    assert "Each grey" in " ".join(manifest.notes["conclusions"])


def test_greys_are_judged_over_the_whole_dataset(root):
    make(root, {"images/z.jpg": None, "masks/z.png": stripes(0, 128), "classes.txt": "a\nb\nc"})
    manifest, rows = converted(with_masks(root, [stripes(0, 255)] * 17))
    assert (manifest.classes, ids_in(rows)) == (("a", "b", "c"), [[0, 2]] * 17 + [[0, 1]])


@pytest.mark.parametrize(
    ("values", "options", "ids", "ignore_id"),
    [
        ((0, 15, 255), {}, [0, 15, 255], 255),
        ((0, 128, 255), {"ignore_id": 255}, [0, 128, 255], 255),
        ((0, 128, 255), {"ignore_id": 128}, [0, 1, 128], 128),
        ((0, 128, 255), {"classes": "own.txt"}, [0, 128, 255], 255),
    ],
)
def test_values_that_stay_ids(root, values, options, ids, ignore_id):
    make(with_masks(root, [stripes(*values)]), {"own.txt": "0 sea\n128 land\n"})
    manifest, rows = converted(root, **options)
    assert (ids_in(rows), manifest.ignore_id) == ([ids], ignore_id)


def test_ones_beside_whites_are_asked_about_and_both_answers_work(root):
    make(with_masks(root, [stripes(0, 1), stripes(0, 255)] * 2), {"merge.txt": "255,1\n"})
    with pytest.raises(ShardsmithError, match=r"mask_values='binary'.*ignore_id=255"):
        converted(root)
    assert ids_in(converted(root, ignore_id=255)[1]) == [[0, 1], [0, 255]] * 2
    for answer in ({"class_map": "merge.txt"}, {"mask_values": "binary"}):
        manifest, rows = converted(root, **answer)
        assert (manifest.classes, ids_in(rows)) == (("0", "1"), [[0, 1]] * 4)
    make(root, {"masks/0.png": stripes(0, 1, 255), "masks/1.png": stripes(0, 1)})
    assert converted(root)[0].ignore_id == 255


def test_a_class_map_merges_and_ignores_in_masks(root):
    files = {
        "classes.txt": "sky\ncar\nbus\nrubbish",
        "map.csv": "car,vehicle\nbus,vehicle\nrubbish,",
    }
    make(with_masks(root, [stripes(0, 1, 2, 3, 255)]), files)
    manifest, rows = converted(root, class_map="map.csv")
    assert (manifest.classes, manifest.ignore_id) == (("sky", "vehicle"), 255)
    assert np.array_equal(rows["images/0.jpg"]["mask"], stripes(0, 1, 1, 255, 255))


def test_few_exact_colours_are_classes_and_later_spans_append(root):
    with_masks(root / "1", [stripes(BLACK, RED), stripes(BLACK), stripes(GREEN, RED)])
    with_masks(root / "2", [stripes(BLUE, RED)])
    manifest, rows = converted(root / "{SPAN}", span=1)
    assert manifest.classes == ("background", "#00c800", "#c80000", "#0000c8")
    assert ids_in(rows) == [[0, 2], [0], [1, 2]]
    assert manifest.notes["mask_colors"]["#c80000"] == list(RED)
    assert ids_in(converted(root / "{SPAN}")[1]) == [[2, 3]]


def test_one_colour_takes_the_one_name_and_a_stray_is_a_bad_file(root):
    make(with_masks(root, [stripes(BLACK, RED)] * 2), {"classes.txt": "crack\n"})
    assert converted(root)[0].classes == ("background", "crack")
    make(with_masks(root, [stripes(0, 1)] * 2 + [stripes(BLACK, RED)]), {"classes.txt": "a\nb"})
    with pytest.raises(ShardsmithError, match=r"1 of 3:\n.*masks/2.png is in colour"):
        converted(root)


@pytest.mark.parametrize(("format", "blur"), [("JPEG", 0), ("JPEG", 1), ("WEBP", 0), ("PNG", 2)])
def test_two_classes_survive_compression_and_soft_edges(root, format, blur):
    rows, columns = np.mgrid[:60, :80]
    truth = (rows - 30) ** 2 + (columns - 45) ** 2 < 400
    mask = PIL.Image.fromarray(truth.astype(np.uint8) * 255)
    data = encoded(mask.filter(PIL.ImageFilter.GaussianBlur(blur)), format)
    make(root, {"images/0.jpg": photo(0, truth.shape), f"masks/0.{format.lower()}": data})
    manifest, stored = converted(root)
    assert (stored["images/0.jpg"]["mask"] != truth).mean() < 0.01
    assert len(manifest.classes) == 2
    assert "1 masks are lossy or have soft edges" in " ".join(manifest.notes["conclusions"])


def saved(array):
    np.save(stream := io.BytesIO(), array, allow_pickle=True)
    return stream.getvalue()


@pytest.mark.parametrize(
    "array",
    [
        stripes(0, 1, 3).astype(">i8"),
        stripes(0, 1, 3).astype(np.float16)[..., None],
        np.asfortranarray(stripes(0, 1, 3))[None],
    ],
)
def test_arrays(array):
    assert np.array_equal(read_mask(saved(array)).ids, stripes(0, 1, 3))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (saved(np.zeros((4, 4, 3))), "one class id for each pixel"),
        (saved(np.full((4, 4), 0.5)), "not ids"),
        (saved(np.full((4, 4), None)), "no whole array"),
        (saved(np.zeros((4, 4)))[:-8], "no whole array"),
    ],
    ids=["one-hot", "shares", "pickle", "cut"],
)
def test_arrays_that_are_no_masks(data, message):
    with pytest.raises(ShardsmithError, match=message):
        read_mask(data)


def drawn(*shapes, frame=None):
    return draw_mask(
        Example("a", shapes=list(shapes), frame=frame), (2, 4), 255, print
    ).ids.tolist()


def test_outlines():
    assert drawn(Shape(1, Runs([2, 2]))) == [[0, 1, 0, 0], [1, 0, 0, 0]]
    assert drawn(Shape(1, Runs([2, 2], along_rows=True))) == [[0, 1, 1, 0], [0, 0, 0, 0]]
    right = [[0.5, 0, 1, 0, 1, 1, 0.5, 1]]
    assert drawn(Shape(None, right, ignored=True), frame=UNIT_FRAME) == [[0, 0, 255, 255]] * 2
    with pytest.raises(ShardsmithError, match="pixels 1 to 8"):
        drawn(Shape(1, Runs([8, 2])))


def test_among_files_the_smaller_object_wins(root):
    def file(name, *row):
        make(root, {name: np.array([row] * 2, np.uint8)})
        return File(name, str(root / name), 1, "")

    eye, face = Shape(1, file("eye.png", 0, 255, 0, 0)), Shape(2, file("face.png", 9, 9, 9, 0))
    assert drawn(eye, face) == drawn(face, eye) == [[2, 1, 2, 0]] * 2


def test_an_endless_outline_is_refused():
    zigzag = np.tile([0, 0, 900, 900], 100_000)
    with pytest.raises(ShardsmithError, match="over the limit of 5,000,000"):
        drawn(Shape(1, [zigzag]))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_mask_beside_a_small_image_is_never_decoded(root):
    header = encoded(PIL.Image.new("1", (10000, 10000)))
    converted(with_masks(root, [stripes(0, 1)]))  # so that imports are not counted
    with_masks(root, [header])
    tracemalloc.start()
    try:
        with pytest.raises(ShardsmithError, match="is 10000x10000, but the image is 20x10"):
            converted(root)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_faintly_tinted_speck_leaves_a_mask_black_and_white(root):
    tinted = stripes(*greys(0, 255))
    tinted[0, -1] = (255, 245, 235)
    _, rows = converted(with_masks(root, [stripes(*greys(0, 255))] * 5 + [tinted]))
    assert np.array_equal(rows["images/5.jpg"]["mask"], stripes(0, 1))
    tinted[0, -1] = RED
    with pytest.raises(ShardsmithError, match=r"masks/5.png is in colour"):
        converted(with_masks(root, [stripes(*greys(0, 255))] * 5 + [tinted]))


def test_two_colours_that_look_alike_may_number_objects(root):
    def masks(first, second):
        return [stripes(BLACK, first, BLACK), stripes(BLACK, first, BLACK, second, BLACK)] * 3

    assert len(converted(with_masks(root, masks(RED, BLUE)))[0].classes) == 3
    with pytest.raises(ShardsmithError, match="colours seem to number objects"):
        converted(with_masks(root, masks((1, 1, 255), (1, 2, 255))))
