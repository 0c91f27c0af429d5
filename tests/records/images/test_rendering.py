"""The graph's decoder, with and without Python, and its NumPy twin all give what a viewer shows."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from shardsmith.records.images.arrays import image_array, plain_array
from shardsmith.records.images.checking import check_image
from shardsmith.records.images.decoding import decode_image
from shardsmith.records.images.headers import upright_size
from shardsmith.records.images.levels import levels_of, range_in_use
from shardsmith.records.images.rendering import USUAL, Rendering

from ...pictures import deep_png, encoded, exif, levelled, noise, ramp, turned
from .test_png import png

PIXELS = np.asarray(noise())
RGBA = np.dstack([PIXELS, np.asarray(noise(seed=1))[..., 0]])
CHOSEN = Rendering((7000, 7150), (10, 200, 255))


def assert_shown_as(data, expected, rendering=USUAL):
    np.testing.assert_array_equal(decode_image(data, rendering), expected)
    if (plain := plain_array(data, rendering)) is not None:
        np.testing.assert_array_equal(plain, expected)
    np.testing.assert_array_equal(image_array(data, rendering), expected)


def over(rgba, background):
    share = rgba[..., 3:] / 255
    return np.rint(rgba[..., :3] * share + np.array(background) * (1 - share))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("format", "options"), [("PNG", {}), ("WEBP", {"lossless": True})])
def test_png_and_webp_are_turned_upright(orientation, format, options):
    data = turned(PIXELS, orientation, format, **options)
    assert_shown_as(data, PIXELS)
    assert tuple(upright_size(data)) == check_image(data, decode=True).size == PIXELS.shape[:2]


def test_a_tag_after_the_pixels_counts_and_its_name_by_chance_does_not():
    plain, block = encoded(Image.fromarray(PIXELS[::-1])), exif(4).tobytes()
    for body in (block, block.removeprefix(b"Exif\0\0")):
        chunks = png(b"tEXtabout\0eXIf tRNS", b"eXIf" + body)[8:]
        assert_shown_as(plain[:-12] + chunks + plain[-12:], PIXELS)


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "TIFF"])
def test_xmp_turns_nothing(format):
    xmp = b'<rdf:Description tiff:Orientation="6"/>'
    options = {"tiffinfo": {700: xmp}} if format == "TIFF" else {"xmp": xmp}
    checked = check_image(encoded(noise(), format, **options), decode=True)
    assert checked.size == image_array(checked.data).shape[:2] == PIXELS.shape[:2]
    assert decode_image(checked.data).shape == PIXELS.shape


def bmp_with_alpha(rgba):
    height, width = rgba.shape[:2]
    masks = (0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    header = struct.pack("<IiiHHI20x4I", 108, width, height, 1, 32, 3, *masks).ljust(108, b"\0")
    body = rgba[::-1, :, [2, 1, 0, 3]].tobytes()
    return b"BM" + struct.pack("<I4xI", 122 + len(body), 122) + header + body


@pytest.mark.parametrize("rendering", [USUAL, CHOSEN])
def test_transparency_shows_the_background(rendering):
    clear, indexed = Image.fromarray(RGBA), noise().convert("P")
    frames = {"save_all": True, "append_images": [clear.rotate(180)]}
    for data in [
        encoded(clear),
        encoded(clear.convert("LA")),
        encoded(clear.quantize(16)),
        encoded(noise(), transparency=noise().getpixel((0, 0))),
        encoded(noise().convert("L"), transparency=noise().convert("L").getpixel((0, 0))),
        encoded(clear, "WEBP", lossless=True),
        encoded(clear, "WEBP", lossless=True, **frames),
        encoded(indexed, "GIF", transparency=indexed.getpixel((0, 0))),
        bmp_with_alpha(RGBA),
    ]:
        rgba = np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"))
        assert rgba[..., 3].min() < 50
        assert_shown_as(data, over(rgba, rendering.background), rendering)


def test_levels_apply_to_colours_of_16_bits_and_to_nothing_else():
    grey = ramp(6900, 7300)
    colour, alpha = np.dstack([grey, grey.T, grey[::-1]]), ramp(0, 255)
    for values in (grey, colour):
        shown = levelled(values, *CHOSEN.levels)
        assert_shown_as(deep_png(values), shown, CHOSEN)
        behind = over(np.dstack([shown, alpha]), CHOSEN.background)
        assert_shown_as(deep_png(np.dstack([values, alpha * 257])), behind, CHOSEN)
    assert_shown_as(encoded(noise()), PIXELS, CHOSEN)
    assert_shown_as(deep_png(PIXELS.astype(np.uint16) * 257), PIXELS)


def test_a_served_graph_takes_the_bands_of_its_training():
    picked = Rendering((0, 255), bands=(3, 0, 1))
    for data in (encoded(Image.fromarray(RGBA)), deep_png(RGBA)):
        np.testing.assert_array_equal(decode_image(data, picked), RGBA[..., [3, 0, 1]])


def test_both_decoders_agree_on_real_files(real_data):
    files = [f for name in ["exif", "odd", "pngsuite"] for f in (real_data / name).iterdir()]
    for file in files:
        data = check_image(file.read_bytes(), decode=True).data
        assert_shown_as(data, image_array(data, CHOSEN), CHOSEN)
    assert len(files) == 65


def test_a_deep_or_clear_png_that_is_cut_short_is_refused():
    for data in (deep_png(ramp(0, 999)), encoded(Image.fromarray(RGBA))):
        with pytest.raises(ValueError, match="does not decode"):
            image_array(data[: len(data) // 2])


def changed(values, where, value):
    values = values.copy()
    values[where] = value
    return values


THERMAL = ramp(7000, 7150, 64)
DARK = np.random.default_rng(0).integers(95, 106, (64, 64)).astype(np.uint16)


@pytest.mark.parametrize(
    ("images", "levels"),
    [
        ([ramp(0, 1023)], (0, 1023)),
        ([np.random.default_rng(0).integers(0, 4096, (256, 256))], (0, 4095)),
        ([changed(THERMAL, np.s_[9::9, 9::9], 60000)], (7000, 7150)),
        ([changed(THERMAL, np.s_[:, 20:30], 0)], (7000, 7150)),
        ([changed(THERMAL, np.s_[20:30, 20:30], 65535)], (7000, 7150)),
        ([changed(DARK, np.s_[20:26, 20:26], 3000)], (95, 3000)),
        ([changed(0 * DARK, np.s_[20:26, 20:26], 900)], (0, 900)),
        ([changed(np.tile(DARK, (9, 9)), np.s_[:8, :8], ramp(500, 3000, 8))], (95, 3000)),
        ([changed(ramp(200, 1200, 64), np.s_[20:26, 20:40], 4095)], (200, 1200)),
        ([THERMAL] * 5 + [0 * THERMAL + 65535] * 2, (7000, 7150)),
        ([THERMAL] * 11 + [ramp(1, 65000)], (7000, 7150)),
        ([THERMAL] * 5 + [THERMAL + 900] * 3, (7000, 8050)),
        ([0 * THERMAL + 500, 0 * THERMAL + 900, 0 * THERMAL], (500, 900)),
        ([ramp(20 * 257, 235 * 257)], (0, 65535)),
    ],
)
def test_the_range_in_use_passes_over_strays(images, levels):
    ranges = [range_in_use(deep_png(image)) for image in images]
    assert levels_of(list(filter(None, ranges))) == levels
