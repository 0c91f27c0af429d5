"""The options `mask_values` and `mask_colors`, and how they are guessed."""

import numpy as np
import PIL.Image
import PIL.ImageFilter
import pytest

from shardsmith.records import ShardsmithError
from shardsmith.records.sources.suggest import mask_survey
from shardsmith.records.targets.mask_files import read_mask

from ..sources.helpers import converted, encoded, find, make, photo, stripes, with_masks
from .test_masks import BLACK, BLUE, GREEN, RED, TABLE, ids_in

ROWS, COLUMNS = np.mgrid[:60, :80]
DISC = (ROWS - 30) ** 2 + (COLUMNS - 45) ** 2 < 400


def blurred(pixels):
    return PIL.Image.fromarray(pixels.astype(np.uint8)).filter(PIL.ImageFilter.GaussianBlur(1))


def with_large_masks(root, masks):
    make(root, {f"images/{n}.jpg": photo(n, DISC.shape) for n in range(len(masks))})
    return make(root, {f"masks/{n}.png": mask for n, mask in enumerate(masks)})


def numbered(*numbers, dtype=np.uint8):
    mask = np.zeros((10, 20), dtype)
    for place, number in enumerate(numbers):
        mask[2:7, 1 + 4 * place : 3 + 4 * place] = number
    return mask


def test_two_classes_in_any_mix(root):
    white = DISC.astype(np.uint8) * 255
    masks = [
        white,
        DISC,
        np.dstack([white] * 3),
        np.dstack([0 * white] * 3 + [white]),
        np.dstack([0 * white + 255] * 3 + [white]),
        PIL.Image.fromarray(white).convert("P"),
        blurred(DISC * 230),
        np.where(DISC[..., None], np.uint8([0, 0, 0, 255]), np.uint8([255, 255, 255, 0])),
        DISC.astype(np.uint8) * 200,
        DISC.astype(np.uint16) * 65535,
        encoded(white, "JPEG"),
        encoded(DISC.astype(np.uint8) * 200, "JPEG"),
    ]
    manifest, rows = converted(with_large_masks(root, masks))
    assert (manifest.classes, manifest.ignore_id, len(rows)) == (("0", "1"), None, len(masks))
    assert all((row["mask"] != DISC).mean() < 0.005 for row in rows.values())


@pytest.mark.parametrize("looks", [[0, 128, 255], [BLACK, BLUE, RED]], ids=["greys", "colours"])
def test_smoothed_edges_join_the_classes_beside_them(root, looks):
    truth = np.where(DISC, 2, COLUMNS < 15)
    manifest, rows = converted(with_large_masks(root, [blurred(np.array(looks)[truth])]))
    assert len(manifest.classes) == 3
    assert (rows["images/0.jpg"]["mask"] != truth).mean() < 0.005


def test_a_mask_with_a_stray_grey_is_a_bad_file(root):
    with_masks(root, [stripes(0, 128, 255)] * 9 + [stripes(0, 60)])
    manifest, rows = converted(root, on_error="skip")
    assert (len(manifest.classes), ids_in(rows)) == (3, [[0, 1, 2]] * 9)


def test_classes_beside_an_ignored_white_stay_ids(root):
    with_masks(root, [stripes(0, n, n, 255) for n in range(1, 40)])
    assert find(root).plan.mask_values == "ids"


@pytest.mark.parametrize("count", [10, 120])
def test_levels_that_look_black_in_some_masks_lose_no_white(root, count):
    masks = [stripes(0, 3, 4, 255), stripes(0, 3, 0, 255), *[stripes(0, 0, 0, 255)] * 3]
    manifest, rows = converted(with_masks(root, masks * (count // 5)))
    assert all(np.array_equal(row["mask"], stripes(0, 0, 0, 1)) for row in rows.values())
    assert f"{count * 2 // 5} masks have specks" in " ".join(manifest.notes["conclusions"])


@pytest.mark.parametrize(
    ("masks", "options"),
    [
        ([stripes(0, 3, 255, 255)] * 4, {}),
        ([stripes(0, 255)] * 6 + [stripes(0, 1, 255), stripes(0, 2)] * 2, {}),
        ([stripes(0, 255)] * 8 + [stripes(0, 1)] * 20 + [stripes(0, 1, 255)], {}),
        ([stripes(0, 255)] * 4, {"classes": "three.txt"}),
    ],
)
def test_the_main_foreground_is_never_ignored_unasked(root, masks, options):
    make(with_masks(root, masks), {"three.txt": "a\nb\nc"} if options else {})
    with pytest.raises(ShardsmithError, match=r"Many masks mark mostly 255"):
        converted(root, **options)
    assert 255 not in ids_in(converted(root, mask_values="greys")[1])[0]
    assert converted(root, mask_values="ids", **options)[0].ignore_id == 255


def test_ones_beside_whites_are_asked_about_despite_an_odd_mask(root):
    with_masks(root, [stripes(0, 255)] * 20 + [stripes(0, 1)] * 3 + [stripes(0, 90, 255)])
    with pytest.raises(ShardsmithError, match=r"3 masks hold 0 and 1.*\n.*mask_values='binary'"):
        converted(root)


@pytest.mark.parametrize("levels", [(0, 128, 255), (0, 0, 255)], ids=["greys", "binary"])
def test_specks_stop_nothing_and_a_small_object_is_no_speck(root, levels):
    truth = np.where(DISC, 2, COLUMNS < 15)
    clean = np.uint8(levels)[truth]
    specked, other = clean.copy(), clean.copy()
    specked[:4, 70:75], specked[58, 70:73], other[:4, 70:75] = 25, (3, 44, 50), 60
    rows = converted(with_large_masks(root, [clean] * 9 + [specked]))[1]
    assert np.array_equal(rows["images/9.jpg"]["mask"], rows["images/0.jpg"]["mask"])
    with pytest.raises(ShardsmithError, match=r"1 of 10:\n.*masks/9.png .*60"):
        converted(make(root, {"masks/9.png": other}))


@pytest.mark.parametrize(("value", "rows"), [(1, 1), (1, 2), (200, 15)])
@pytest.mark.parametrize("options", [{}, {"mask_values": "binary"}], ids=["guessed", "given"])
def test_a_second_white_beside_the_first_is_a_bad_file(root, value, rows, options):
    white, both = np.uint8(DISC) * 255, np.uint8(DISC) * 255
    both[:rows, :12] = value
    with pytest.raises(ShardsmithError, match=rf"1 of 10:\n.*masks/9.png holds 0, {value}, 255"):
        converted(with_large_masks(root, [white] * 9 + [both]), **options)


def test_a_value_that_a_later_span_brings_is_not_merged(root):
    with_masks(root / "1", [stripes(0, 255)] * 9)
    with_masks(root / "2", [stripes(0, 3, 255)] * 2)
    with pytest.raises(ShardsmithError, match=r"masks/0.png holds 0, 3, 255.*mask_values='greys'"):
        converted(root / "{SPAN}")
    assert ids_in(converted(root / "{SPAN}", mask_values="binary")[1]) == [[0, 1]] * 2


def test_a_nearly_empty_soft_mask_is_black_and_white(root):
    trace = np.zeros(DISC.shape, np.uint8)
    trace[5, 5:11] = 1, 3, 43, 176, 39, 2
    rows = converted(with_large_masks(root, [blurred(DISC * 255)] * 5 + [trace]))[1]
    assert np.argwhere(rows["images/5.jpg"]["mask"]).tolist() == [[5, 8]]


def test_lone_ringing_pixels_are_no_grey_area():
    pixels = np.uint8(DISC) * 255
    pixels[2, 2:70:8] = 60
    assert read_mask(encoded(pixels, "JPEG", quality=100)).form == "lossy"


def test_a_split_that_lacks_a_grey_keeps_its_ids(root):
    plan = find(with_masks(root / "all", [stripes(0, 128, 255)])).plan
    keys = {"mask_values": plan.mask_values, "mask_colors": plan.mask_colors}
    assert keys == {"mask_values": "greys", "mask_colors": ("#000000", "#808080", "#ffffff")}
    assert ids_in(converted(with_masks(root / "part", [stripes(0, 255)]), **keys)[1]) == [[0, 2]]
    with pytest.raises(ShardsmithError, match=r"\(60, 60, 60\).*mask_colors="):
        converted(with_masks(root / "other", [stripes(0, 60)]), **keys)


@pytest.mark.parametrize(
    ("masks", "options", "opened"),
    [
        ([stripes(0, 1, 2)] * 200, {}, 48),
        ([stripes(0, 255)] * 200, {}, 48),
        ([stripes(0, 255)] * 200, {"mask_values": "binary"}, 0),
        ([stripes(BLACK, RED)], {"mask_values": "colors", "mask_colors": ["#C80000"]}, 0),
        ([stripes(BLACK, RED)] * 200, {}, 248),
    ],
)
def test_how_many_masks_a_guess_opens(root, monkeypatch, masks, options, opened):
    seen, read = [], mask_survey.read_mask_alone
    monkeypatch.setattr(mask_survey, "read_mask_alone", lambda e: seen.append(e) or read(e))
    find(with_masks(root, masks), **options)
    assert opened <= len(seen) <= 1.25 * opened


def test_numbered_objects_are_asked_about_and_both_answers_work(root):
    with_masks(root, [numbered(*range(1, count + 1)) for count in (1, 2, 1, 3, 4)])
    with pytest.raises(ShardsmithError, match=r"mask_values='instances'.*mask_values='ids'"):
        converted(root)
    manifest, rows = converted(root, mask_values="instances")
    assert (manifest.classes, ids_in(rows)) == (("background", "object"), [[0, 1]] * 5)
    assert len(converted(root, mask_values="ids")[0].classes) == 5


@pytest.mark.parametrize(
    "masks",
    [
        [stripes(1, 3, 2)] * 5 + [stripes(2)],
        [stripes(0, 1, 0), stripes(0, 1, 2, 1, 0), stripes(0, 1, 2, 3, 2, 1, 0)] * 2,
        [numbered(1), numbered(2, 3), numbered(3), numbered(1, 2), numbered(1, 4)],
    ],
    ids=["trimaps", "nested", "things"],
)
def test_class_ids_are_not_taken_for_numbered_objects(root, masks):
    assert find(with_masks(root, masks)).plan.mask_values == "ids"


def test_a_colour_for_each_object_is_asked_about(root):
    with_masks(root, [stripes(BLACK, *[(20 * n, 40 * k, 250) for k in range(4)]) for n in range(6)])
    with pytest.raises(ShardsmithError, match=r"mask_values='instances'.*mask_values='colors'"):
        converted(root)
    assert ids_in(converted(root, mask_values="instances")[1]) == [[0, 1]] * 6


def test_objects_in_a_fixed_order_of_colours_are_asked_about(root):
    paint = np.uint8([BLACK, RED, BLUE, GREEN, (200, 200, 0)])
    with_masks(root, [paint[numbered(*range(1, count + 1))] for count in (1, 2, 1, 3, 4)])
    with pytest.raises(ShardsmithError, match=r"mask_values='instances'.*mask_values='colors'"):
        converted(root)
    assert ids_in(converted(root, mask_values="instances")[1]) == [[0, 1]] * 5
    with_masks(root, [paint[numbered(*ids)] for ids in ([1], [2, 3], [3], [1, 2], [1, 4])])
    assert find(root).plan.mask_values == "colors"


def test_soft_edges_that_were_enlarged_are_two_classes(root):
    soft = blurred(DISC * 255).resize((320, 240), PIL.Image.Resampling.NEAREST)
    make(root, {"images/0.jpg": photo(0, (240, 320)), "masks/0.png": soft})
    assert len(converted(root)[0].classes) == 2


def test_numbered_objects_give_boxes(root):
    with_masks(root, [numbered(300, 7, dtype=np.uint16), numbered(), numbered(1, 255)])
    manifest, rows = converted(root, mask_values="instances", task="detection")
    first, second = [0.2, 0.05, 0.7, 0.15], [0.2, 0.25, 0.7, 0.35]
    assert manifest.classes == ("object",)
    for number, boxes in enumerate([[second, first], [], [first]]):
        found = rows[f"images/{number}.jpg"]["boxes"]
        np.testing.assert_allclose(found, np.reshape(boxes, (-1, 4)), atol=1e-6)


@pytest.mark.parametrize("text", [TABLE, "a\nb\nc\n"], ids=["table", "names"])
def test_a_class_file_that_fits_no_mask_is_dropped_unless_it_is_named(root, text):
    make(with_masks(root, [stripes(BLUE, (9, 99, 9), (99, 9, 9))]), {"classes.txt": text})
    assert converted(root)[0].classes == ("#0000c8", "#096309", "#630909")
    colors = find(root).plan.mask_colors
    assert converted(root, mask_colors=colors)[0].classes == colors
    with pytest.raises(ShardsmithError, match="mask_colors="):
        converted(root, classes="classes.txt")
    manifest, rows = converted(root, classes="classes.txt", mask_colors=colors[::-1])
    assert manifest.classes[0] in ("void", "a") and rows["images/0.jpg"]["mask"][0, 0] == 2


def test_a_white_ground_comes_first(root):
    assert converted(with_masks(root, [stripes(GREEN, (255,) * 3)]))[0].classes[0] == "#ffffff"


def test_a_label_mapping_renumbers_masks(root):
    text = "names: [wall, sky]\nlabel_mapping: {-1: ignore_label, 0: ignore_label, 7: 0, 9: null}"
    manifest, rows = converted(make(with_masks(root, [stripes(0, 7, 1, 9)]), {"data.yaml": text}))
    assert manifest.classes == ("wall", "sky")
    assert np.array_equal(rows["images/0.jpg"]["mask"], stripes(255, 0, 1, 255))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask_values": "binary"}, "is for mask files"),
        ({"mask_colors": ["#000000"]}, "is for mask files"),
        ({"mask_colors": ["red"]}, "as in #ff8000"),
        ({"mask_values": "ids", "mask_colors": ["#000000"]}, "only greys and colors"),
    ],
)
def test_options_that_cannot_take_effect(root, options, message):
    with pytest.raises(ShardsmithError, match=message):
        converted(make(root, ["cat/1.jpg", "dog/2.jpg"]), **options)
