from collections import Counter

import numpy as np
import PIL.Image
import pytest

from shardsmith import records
from shardsmith.records import ShardsmithError
from shardsmith.records.targets.mask_files import MaskIds

from ..sources.helpers import converted, encoded, make, noise, paletted, photo, stripes, with_masks

RED, GREEN, BLUE, BLACK = (200, 0, 0), (0, 200, 0), (0, 0, 200), (0, 0, 0)
TABLE = "name,r,g,b\nvoid,0,0,0\nroof,200,0,0\ntree,0,200,0\n"


def ids_in(rows):
    return [np.unique(rows[key]["mask"]).tolist() for key in sorted(rows)]


def test_a_stray_16_bit_white_is_no_class(root):
    with pytest.raises(ShardsmithError, match=r"65535 \(\d+ pixels\).*ignore_id="):
        converted(with_masks(root, [stripes(0, 1, 65535, dtype=np.uint16)]))


def test_every_way_of_storing_ids(root):
    ids = stripes(0, 1, 3)
    masks = [
        ids,
        paletted(ids, [BLUE, RED, BLACK, GREEN]),
        encoded(paletted(ids, [BLUE, RED, BLACK, GREEN]), "GIF", optimize=False),
        encoded(ids, transparency=0),
        ids.astype(np.uint16),
        np.dstack([ids] * 3),
        np.dstack([ids, np.full_like(ids, 255)]),
        encoded(ids.astype(np.int32), "TIFF"),
        encoded(ids.astype(np.float32), "TIFF"),
        encoded(ids, "BMP"),
        encoded(ids, "WEBP", lossless=True),
    ]
    manifest, rows = converted(with_masks(root, masks))
    assert all(np.array_equal(row["mask"], ids) for row in rows.values()) and len(rows) == 11
    assert (manifest.classes, manifest.ignore_id) == (("0", "1", "2", "3"), 255)
    totals = np.sum(list(manifest.notes["class_counts"].values()), axis=0)
    assert totals.tolist() == (np.bincount(ids.ravel()) * 11).tolist()


@pytest.mark.parametrize(
    ("masks", "options", "ids", "classes", "ignore_id"),
    [
        ([stripes(0, 255), stripes(0)], {}, [[0, 1], [0]], 2, None),
        ([stripes(0, 65535, dtype=np.uint16), stripes(0)], {}, [[0, 1], [0]], 2, None),
        ([stripes(1, 65535, dtype=np.uint16)], {"ignore_id": 65535}, [[1, 65535]], 2, 65535),
        ([stripes(0, 1) > 0], {}, [[0, 1]], 2, 255),
        ([stripes(0, 255)], {"ignore_id": 255}, [[0, 255]], 1, 255),
        ([stripes(0, 255), stripes(1, 2)], {}, [[0, 255], [1, 2]], 3, 255),
        ([stripes(0, 1, 2)], {"ignore_id": 2}, [[0, 1, 2]], 2, 2),
        ([stripes(0, 1, 2)], {"ignore_id": 0}, [[0, 1, 2]], 3, 0),
        ([stripes(0, 1, 9)], {"ignore_id": 9}, [[0, 1, 9]], 2, 9),
        ([stripes(0, 300, dtype=np.uint16)], {}, [[0, 300]], 301, 255),
        ([stripes(254, 255, 256, dtype=np.uint16)], {}, [[254, 255, 256]], 257, None),
        ([stripes(0, 255)], {"resize": (20, 20), "fit": "pad"}, [[0, 1, 255]], 2, 255),
    ],
)
def test_classes_and_ignore_id(root, masks, options, ids, classes, ignore_id):
    manifest, rows = converted(with_masks(root, masks), **options)
    assert (ids_in(rows), len(manifest.classes), manifest.ignore_id) == (ids, classes, ignore_id)
    assert (
        f"Ignore id: {'none' if ignore_id is None else ignore_id}" in manifest.notes["conclusions"]
    )


def test_one_odd_mask_costs_only_its_own_image(root):
    with_masks(root, [stripes(0, 255)] * 20 + [stripes(0, 1, 2, 255)])
    with pytest.raises(ShardsmithError, match=r"1 of 21:\n.*masks/20.png .*mask_values='greys'"):
        converted(root)
    assert ids_in(converted(root, on_error="skip")[1]) == [[0, 1]] * 20
    assert ids_in(converted(root, mask_values="greys")[1])[0] == [0, 3]
    assert converted(root, mask_values="ids")[0].ignore_id == 255


def test_scaled_copies_are_resized_to_their_images(root):
    ids = stripes(0, 1, 2, 0, 1)
    larger = ids.repeat(30, 0).repeat(30, 1)
    masks = [ids, ids.repeat(3, 0).repeat(3, 1), ids[::2, ::2], larger[::2, :-2:2]]
    manifest, rows = converted(with_masks(root, masks))
    assert all(np.array_equal(row["mask"], ids) for row in rows.values()) and len(rows) == 4
    assert "3 masks are scaled copies" in " ".join(manifest.notes["conclusions"])
    for misfit in (ids[:, :-1], ids[:1, :1], larger[::2, :-10:2], larger):
        with pytest.raises(ShardsmithError, match=r"1 of 4:\n.*but the image is 20x10"):
            converted(make(root, {"masks/0.png": misfit}))


@pytest.mark.parametrize(
    ("text", "values", "names", "ids"),
    [
        ("sea\nship\n", (0, 255), ("sea", "ship"), [0, 1]),
        ("ship\n", (0, 255), ("background", "ship"), [0, 1]),
        ("a\nb\nc\n", (0, 255), ("0", "1"), [0, 1]),
        ("0 a\n1 b\n255 void\n", (1, 255), ("a", "b"), [1, 255]),
        ("a 0 0 0\nb 128 128 128\nc 255 255 255\n", (128, 255), ("a", "b", "c"), [1, 2]),
    ],
)
def test_a_class_list_in_the_source(root, text, values, names, ids):
    manifest, rows = converted(make(with_masks(root, [stripes(*values)]), {"classes.txt": text}))
    assert (manifest.classes, ids_in(rows)) == (names, [ids])


def test_colours_by_table_whether_rgb_or_palette(root):
    masks = [stripes(GREEN, RED), paletted(stripes(0, 1), [GREEN, RED]), stripes(BLACK)]
    manifest, rows = converted(make(with_masks(root, masks), {"t.csv": TABLE}), classes="t.csv")
    assert manifest.classes == ("void", "roof", "tree")
    for name in ("images/0.jpg", "images/1.jpg"):
        assert np.array_equal(rows[name]["mask"], stripes(2, 1))


def smoothed():
    ids = stripes(0, 255)
    ids[:, 10] = np.arange(20, 220, 20)
    return ids


@pytest.mark.parametrize(
    ("mask", "table", "message"),
    [
        (stripes(RED, (0, 190, 5)), TABLE, "(0, 190, 5) on 100 pixels (nearest: tree (0, 200, 0))"),
        (noise(0), None, "give classes= a colour table"),
        (stripes(0, 7), "a\nb\nc\n", "7 (100 pixels)"),
        (encoded(stripes(0, 128, 255), "JPEG"), None, "lossy JPEG"),
        (encoded(stripes(0, 9), "WEBP"), None, "lossy WEBP"),
        (smoothed(), "0 a\n1 b\n255 void\n", "scattered grey levels"),
        (np.zeros((5, 6), np.uint8), None, "is 6x5"),
        (encoded(stripes(0, 1))[:-20], None, "damaged"),
        (encoded(stripes(0, 0.5, dtype=np.float32), "TIFF"), None, "not ids"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_masks_are_named(root, tmp_path, mask, table, message):
    make(with_masks(root, [mask]), {"classes.txt": table} if table else {})
    with pytest.raises(ShardsmithError) as caught:
        records.convert(root, tmp_path / "out")
    assert "masks/0.png" in str(caught.value) and message in str(caught.value)
    assert not (tmp_path / "out").exists()


def test_one_smoothed_mask_does_not_change_what_the_binary_ones_mean(root):
    manifest, rows = converted(
        with_masks(root, [smoothed()] + [stripes(0, 255)] * 4), on_error="skip"
    )
    assert (manifest.classes, ids_in(rows)) == (("0", "1"), [[0, 1]] * 5)


def test_palettes_that_were_renumbered_are_read_by_colour(root):
    with_masks(root, [paletted(stripes(0, 1), colors) for colors in ([RED, BLUE], [BLUE, RED])])
    with pytest.raises(ShardsmithError, match=r"palettes disagree.*mask_values='colors'"):
        converted(root, mask_values="ids")
    rows = converted(root)[1]
    assert np.array_equal(rows["images/0.jpg"]["mask"], 1 - rows["images/1.jpg"]["mask"])


def test_a_mask_must_match_the_upright_photo(root):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    turned = encoded(np.zeros((20, 10, 3), np.uint8), "JPEG", exif=exif)
    make(with_masks(root, [stripes(0, 1)]), {"images/0.jpg": turned})
    assert converted(root)[1]["images/0.jpg"]["image"].shape == (10, 20, 3)
    make(root, {"masks/0.png": stripes(0, 1).T, "images/1.jpg": photo(1), "masks/1.png": None})
    with pytest.raises(ShardsmithError, match="20x10 once turned upright"):
        converted(root)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 2), (7, 9), (30, 41)])
def test_every_pixel_is_counted_once(shape):
    ids = np.random.default_rng(0).choice(np.uint8([0, 1, 7, 255]), shape)
    assert MaskIds.of(ids).counts == Counter(ids.ravel().tolist())
    assert MaskIds.of(ids.T[::-1]).counts == Counter(ids.ravel().tolist())


def test_colours_that_only_draw_thin_lines_are_classes(root):
    colors = [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (0, 255, 255)]
    ids = np.zeros((10, 20), np.uint8)
    ids[:, 10:] = [1, 0, 2, 0, 3, 0, 4, 0, 5, 0]
    _, rows = converted(with_masks(root, [np.uint8(colors)[ids]] * 2), mask_values="colors")
    assert all(len(np.unique(row["mask"])) == 6 for row in rows.values())
