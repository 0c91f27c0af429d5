"""Deep, turned, stacked and many-banded files, from a folder to what is read."""

import io
import json

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile

from shardsmith import records
from shardsmith.records import ShardsmithError
from shardsmith.records.images.checking import check_pages
from shardsmith.records.images.geometry import Geometry

from ...pictures import deep_png, levelled, ramp, tiff, turned
from ..sources.helpers import converted, encoded, make, noise, stripes

TEN_BITS = ramp(0, 1023)
SLICES = np.stack([noise(n, (32, 32))[..., 0] for n in range(5)])
BANDS = np.moveaxis(SLICES, 0, -1)
GREY = {"photometric": "minisblack"}


def stored_values(data, **options):
    pages = check_pages(data, decode=True, **options)
    return np.stack([imagecodecs.png_decode(page.data) for page in pages])


def test_write_measures_a_deep_image_that_comes_after_many_others(tmp_path):
    files = [encoded(noise(0))] * 100 + [deep_png(TEN_BITS)]
    records.write(
        ({"image": file} for file in files), tmp_path, features={"image": records.Image()}
    )
    last = records.open(tmp_path, "train", as_numpy=True)[100]
    np.testing.assert_array_equal(last["image"], levelled(TEN_BITS, 0, 1023))


def test_levels_are_measured_on_train_and_hold_for_every_reader(root, tmp_path):
    files = {f"train/{name}/1.png": TEN_BITS for name in "ab"}
    manifest, rows = converted(make(root, files | {"val/a/2.tif": tiff(TEN_BITS * 2)}))
    assert manifest.features["image"].levels == (0, 1023)
    assert "train uses the values 0 to 1,023" in str(manifest.notes["conclusions"])
    expected, output = levelled(TEN_BITS * 2, 0, 1023), root.parent / "source-records"
    np.testing.assert_array_equal(rows["val/a/2.tif"]["image"], expected)
    np.testing.assert_array_equal(records.open(output, "eval", as_numpy=True)[0]["image"], expected)
    assert "blank_images" not in records.audit(output).flaws
    whole = {"image": records.Image(shape=(None, None), dtype="uint16")}
    (row,) = records.read(output, "eval", features=whole)
    np.testing.assert_array_equal(row["image"], TEN_BITS * 2)
    for source in (root, output):
        small = records.convert(source, tmp_path / "small", resize=(8, 8), overwrite=True)
        (row,) = records.read(tmp_path / "small", "eval")
        np.testing.assert_array_equal(row["image"], Geometry((8, 8)).image(expected))
        assert small.features["image"].levels == (0, 1023)


def test_write_measures_train_for_the_splits_before_and_after_it(tmp_path):
    for split, values in [("eval", TEN_BITS // 2), ("train", TEN_BITS), ("test", TEN_BITS // 2)]:
        rows = [{"image": deep_png(values)}]
        records.write(rows, tmp_path, split=split, features={"image": records.Image()})
    for split in ("eval", "test"):
        (row,) = records.read(tmp_path, split)
        np.testing.assert_array_equal(row["image"], levelled(TEN_BITS // 2, 0, 1023))


COLOUR = np.dstack([TEN_BITS, TEN_BITS.T, TEN_BITS[::-1]]) * 3 + 1


@pytest.mark.parametrize(
    ("data", "values"),
    [
        (tiff(COLOUR, compression="lzw"), COLOUR),
        (tiff(np.moveaxis(COLOUR, -1, 0), photometric="rgb", planarconfig="separate"), COLOUR),
        (tiff(TEN_BITS, byteorder=">", bigtiff=True, tile=(16, 16)), TEN_BITS),
        (tiff(65535 - TEN_BITS, photometric="miniswhite"), TEN_BITS),
        (tiff(TEN_BITS.astype(np.float32)), TEN_BITS),
        (tiff(COLOUR.astype(np.float64), photometric="rgb"), COLOUR),
        (tiff(TEN_BITS.astype(np.int16)), TEN_BITS),
        (bytes(imagecodecs.jpeg2k_encode(COLOUR, reversible=True)), COLOUR),
        (b"P6\n# a\n32 32 4095\n" + COLOUR.astype(">u2").tobytes(), COLOUR),
        (turned(SLICES[0, :9], 7, "TIFF"), SLICES[0, :9]),
    ],
    ids=range(10),
)
def test_every_bit_is_kept(data, values):
    np.testing.assert_array_equal(stored_values(data), [values])


@pytest.mark.parametrize("values", [TEN_BITS / 1023, TEN_BITS * np.nan, TEN_BITS - np.int32(9)])
@pytest.mark.filterwarnings("ignore:All-NaN")
def test_values_that_16_bits_cannot_hold_get_a_remedy(values):
    with pytest.raises(ShardsmithError, match="shift and scale all images alike"):
        check_pages(tiff(values), decode=True)


@pytest.mark.parametrize(
    "data",
    [
        tiff(BANDS, planarconfig="contig", **GREY),
        tiff(SLICES, planarconfig="separate", **GREY),
        tiff(BANDS[..., :4], photometric="rgb", extrasamples=["unspecified"]),
        tiff(BANDS),
        tiff(SLICES, imagej=True, metadata={"axes": "CYX"}),
        tiff(SLICES, ome=True, metadata={"axes": "CYX"}),
        tiff(np.dstack([BANDS] * 6)),
        bytes(imagecodecs.jpeg2k_encode(BANDS.copy(), reversible=True)),
    ],
    ids=[
        "contiguous",
        "planar",
        "infrared",
        "rows_as_pages",
        "imagej",
        "ome",
        "thirty",
        "jpeg2000",
    ],
)
def test_more_than_three_bands_are_a_question(root, data):
    with pytest.raises(ShardsmithError, match=r"a\.tif: has \d+ bands.*bands='0,1,2'"):
        converted(make(root, {"a.tif": data}))
    manifest, rows = converted(root, bands="3, 0, 1")
    np.testing.assert_array_equal(rows["a.tif"]["image"], BANDS[..., [3, 0, 1]])
    assert manifest.notes["plan"]["bands"] == [3, 0, 1]
    with pytest.raises(ShardsmithError, match="numbered from 0"):
        converted(root, bands=(1, 2, 30))


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_infrared_that_is_marked_as_alpha_is_a_question(root, format):
    pixels = BANDS[..., :4] // 2 + 40
    pixels[:4] = 0  # a border without data
    make(root, {f"a.{format}": encoded(pixels, format)})
    with pytest.raises(ShardsmithError, match="as with infrared"):
        converted(root)
    for bands, is_plain in [((0, 1, 2), True), ((0, 1, 2, 3), False)]:
        (row,) = converted(root, bands=bands)[1].values()
        assert np.array_equal(row["image"], pixels[..., :3]) == is_plain


def test_bands_make_the_pages_of_an_array_its_bands():
    values = stored_values(tiff(SLICES, **GREY), bands=(3, 0, 1))
    np.testing.assert_array_equal(values, [BANDS[..., [3, 0, 1]]])


def test_bands_are_refused_where_there_is_nothing_to_choose(root):
    with pytest.raises(ShardsmithError, match="no image has more than three"):
        converted(make(root, ["a.jpg"]), bands=(2, 1, 0))


@pytest.mark.parametrize("kind", ["assocalpha", "unassalpha"])
def test_a_tiffs_alpha_is_transparency(root, kind):
    pixels = np.zeros((4, 4, 4), np.uint8)
    pixels[0], pixels[1] = (255, 0, 0, 255), (51 if kind == "assocalpha" else 255, 0, 0, 51)
    (row,) = converted(make(root, {"a.tif": tiff(pixels, extrasamples=[kind])}))[1].values()
    assert row["image"][:3, 0].tolist() == [[255, 0, 0], [153, 102, 102], [128, 128, 128]]


def by_pillow(pages, **options):
    first, *rest = map(PIL.Image.fromarray, pages)
    return encoded(first, "TIFF", save_all=True, append_images=rest, **options)


def page_by_page(*pages):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for values, options in pages:
            writer.write(values, metadata=None, **options)
    return file.getvalue()


SMOOTH = (ramp(0, 255) // 64 * 80).astype(np.uint8)
REDUCED = {"subfiletype": 1}


def spot(side, at):
    pixels = np.zeros((side, side), np.uint8)
    pixels[at : at + 2, at : at + 2] = 255
    return pixels


@pytest.mark.parametrize(
    ("data", "pages"),
    [
        (by_pillow(SLICES, compression="tiff_lzw"), SLICES),
        (tiff(SLICES, **GREY), SLICES),
        (tiff(SLICES, imagej=True, metadata={"axes": "ZYX"}, truncate=True), SLICES),
        (tiff(SLICES > 99, **GREY), (SLICES > 99) * 255),
        (page_by_page((SLICES[1, :8], REDUCED), (SMOOTH, {}), (SLICES[0], REDUCED)), [SMOOTH]),
        (page_by_page((SMOOTH, {"subifds": 1}), (SMOOTH[::2, ::2], REDUCED)), [SMOOTH]),
        (by_pillow([SMOOTH, SMOOTH[::2, ::2], SMOOTH[::4, ::4]]), [SMOOTH]),
        (by_pillow([SMOOTH, SMOOTH.T[::2, ::2]]), [SMOOTH, SMOOTH.T[::2, ::2]]),
        (by_pillow([SMOOTH, SMOOTH[:20], SMOOTH.T]), [SMOOTH, SMOOTH[:20], SMOOTH.T]),
        (by_pillow([spot(64, 9), spot(32, 20)]), [spot(64, 9), spot(32, 20)]),
        (page_by_page((SMOOTH[::4, ::4], REDUCED | {"subifds": 1}), (SMOOTH, {})), [SMOOTH]),
    ],
    ids=range(11),
)
def test_pages_are_kept_and_smaller_copies_are_not(data, pages):
    found = [imagecodecs.png_decode(page.data) for page in check_pages(data, decode=True)]
    np.testing.assert_equal(found, list(pages))


@pytest.mark.parametrize("data", [by_pillow(SLICES), tiff(SLICES, compression="zlib", **GREY)])
def test_a_stack_that_is_cut_short_loses_no_page_silently(data):
    for length in range(4, len(data), 37):
        try:
            np.testing.assert_array_equal(stored_values(data[:length]), SLICES)
        except ShardsmithError as error:
            assert "replace it" in str(error)


def as_npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


@pytest.mark.parametrize("form", ["white", "ids", "colours", "array", "booleans", "imagej"])
def test_each_page_gets_its_page_of_the_mask_and_its_files_split(root, form):
    ids = np.zeros((5, 32, 32), np.uint8)
    for page in range(1, 5):
        ids[page, : 4 * page] = 1 if form in ("white", "booleans") else 1 + page // 4
    colours = np.uint8([(0, 0, 0), (0, 0, 200), (200, 0, 0)])
    masks = {
        "white": by_pillow(ids * 255),
        "ids": by_pillow(ids),
        "colours": by_pillow(colours[ids]),
        "array": as_npy(ids),
        "booleans": tiff(ids > 0),
        "imagej": tiff(ids, imagej=True),
    }
    mask, kind = masks[form], "npy" if form == "array" else "tif"
    for name in "abcd":
        make(root, {f"images/{name}.tif": by_pillow(SLICES), f"masks/{name}.{kind}": mask})
    manifest, rows = converted(root)
    assert len(rows) == 20 and "4 files give 20 pages" in str(manifest.notes["conclusions"])
    for name in "abcd":
        pages = [rows[f"images/{name}.tif#{number}"] for number in range(1, 6)]
        np.testing.assert_array_equal([page["image"][..., 0] for page in pages], SLICES)
        np.testing.assert_array_equal([page["mask"] for page in pages], ids)
        assert len({page["split"] for page in pages}) == 1


@pytest.mark.parametrize(
    ("pages", "files", "message"),
    [
        (5, {"masks/a.png": SLICES[0] // 128}, "has 1 page, and the image has 5"),
        (1, {"masks/a.tif": by_pillow(SLICES * 0 + 1)}, "has 5 pages, and the image has 1"),
        (5, {"labels/a.txt": "0 0.5 0.5 0.2 0.2"}, "do not say which they are on"),
    ],
)
def test_an_annotation_must_say_which_page_it_is_for(root, pages, files, message):
    with pytest.raises(ShardsmithError, match=message):
        converted(make(root, {"images/a.tif": by_pillow(SLICES[:pages])} | files))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_a_mask_turns_by_its_own_tag(root, format, orientation):
    ids, pixels = stripes(0, 1, 1), noise(0)
    mask = turned(ids * 255, orientation, format, lossless=True)
    make(root, {"images/a.png": turned(pixels, 8), f"masks/a.{format}": mask})
    (row,) = converted(root)[1].values()
    np.testing.assert_array_equal(row["image"], pixels)
    np.testing.assert_array_equal(row["mask"], ids)
    assert (row["height"], row["width"]) == ids.shape


def as_format_1(folder):
    manifest = json.loads((folder / "manifest.json").read_text()) | {"version": 1}
    for split in manifest["splits"].values():
        del split["features"]["image"]["levels"], split["features"]["image"]["only_jpegs_turn"]
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_records_of_format_1_and_their_copies_stay_in_the_frame_of_their_masks(tmp_path):
    stored = np.rot90(noise(0))
    row = {"image": turned(noise(0), 6), "mask": stored[..., 0] // 128}
    features = {"image": records.Image(), "mask": records.Mask(("a", "b"))}
    records.write([row], tmp_path / "old", features=features)
    as_format_1(tmp_path / "old")
    records.convert(tmp_path / "old", tmp_path / "copy")
    for folder in ("old", "copy"):
        for as_numpy in (False, True):
            row = records.open(tmp_path / folder, as_numpy=as_numpy)[0]
            np.testing.assert_array_equal(row["image"], stored)
