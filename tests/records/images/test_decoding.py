import base64
import io
import struct

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from shardsmith.records.images.decoding import decode_image, decode_mask
from shardsmith.records.images.headers import upright_size

from ...pictures import encoded, noise

JPEG = encoded(noise(), "JPEG")


def by_pillow(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if image.mode == "I;16":
        image = Image.fromarray(np.rint(np.array(image) / 257).astype(np.uint8))
    grey = Image.new("RGBA", image.size, (128, 128, 128))
    return np.array(Image.alpha_composite(grey, image.convert("RGBA")))[..., :3]


def with_exif(tiff, before=b""):
    block = b"Exif\0\0" + tiff
    return JPEG[:2] + before + b"\xff\xe1" + struct.pack(">H", len(block) + 2) + block + JPEG[2:]


def tiff_block(orientation, order="<"):
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, 2)
    entries = [(0x0100, 3, 1, 7, 0), (0x0112, 3, 1, orientation, 0)]
    return start + b"".join(struct.pack(order + "HHIHH", *entry) for entry in entries) + bytes(4)


def assert_like_pillow(data, tolerance=0):
    expected = by_pillow(data)
    np.testing.assert_allclose(decode_image(data).numpy().astype(int), expected, atol=tolerance)
    assert tuple(upright_size(data).numpy()) == expected.shape[:2]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_in_both_byte_orders(orientation, order):
    assert_like_pillow(with_exif(tiff_block(orientation, order)))


def test_exif_is_found_after_other_segments_and_fill_bytes():
    xmp = b"\xff\xe1\x00\x0chttp://ns.\xff\xff"
    assert decode_image(with_exif(tiff_block(6), before=xmp)).shape == (13, 9, 3)


def test_broken_exif_means_upright():
    block = tiff_block(6)
    broken = [block[:cut] for cut in range(33)]
    broken += [tiff_block(0), tiff_block(9), b"XX" + block[2:], block[:4] + b"\xff" * 4 + block[8:]]
    for tiff in broken:
        np.testing.assert_array_equal(decode_image(with_exif(tiff)), decode_image(JPEG))


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("JPEG", "L", {}),
        ("JPEG", "RGB", {"progressive": True}),
        *[("PNG", mode, {}) for mode in ["1", "L", "LA", "P", "RGBA"]],
        *[("BMP", mode, {}) for mode in ["L", "P", "RGB", "RGBA"]],
        ("GIF", "P", {"transparency": 174, "comment": b"x" * 600}),
        ("GIF", "P", {"save_all": True, "append_images": [noise(seed=1)]}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {"lossless": True}),
        ("WEBP", "RGB", {"lossless": True, "save_all": True, "append_images": [noise(seed=1)]}),
    ],
)
def test_formats_and_modes(format, mode, options):
    assert_like_pillow(encoded(noise().convert(mode), format, **options))


def test_real_files(real_data):
    files = [f for name in ["exif", "odd", "pngsuite"] for f in (real_data / name).iterdir()]
    decodable = [file for file in files if file.suffix not in (".tif", ".tiff")]
    assert len(decodable) == 62
    # Pillow misses the transparent grey of these two, and cuts 16-bit colours where we round.
    for file in (f for f in decodable if f.name not in ("tbbn0g04.png", "tbwn0g16.png")):
        is_near = "cmyk" in file.name or "16" in file.name
        assert_like_pillow(file.read_bytes(), tolerance=int(is_near))


def huge(format, start, size):
    data = encoded(noise(), format)
    return data[:start] + size + data[start + len(size) :]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "Not an image"),
        (base64.b64encode(JPEG), "Not an image"),
        (encoded(noise(), "TIFF"), "Not an image"),
        (encoded(noise().convert("1"), "BMP"), "send this image as PNG"),
        (huge("PNG", 16, b"\xff" * 8), "100,000,000 pixels"),
        (huge("GIF", 6, b"\xff" * 4), "100,000,000 pixels"),
        (huge("BMP", 18, struct.pack("<ii", 20000, -20000)), "100,000,000 pixels"),
        (huge("WEBP", 26, b"\xff\x3f" * 2), "100,000,000 pixels"),
        (huge("JPEG", JPEG.index(b"\xff\xc0") + 5, b"\x80\x00" * 2), "100,000,000 pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(data, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        decode_image(data)


def test_masks_keep_their_ids_and_palettes_are_refused():
    for ids in [np.array([[5, 15, 255]], np.uint8), np.array([[5, 300, 65535]], np.uint16)]:
        np.testing.assert_array_equal(decode_mask(encoded(Image.fromarray(ids))), ids)
    with pytest.raises(tf.errors.InvalidArgumentError, match="grey PNG"):
        decode_mask(encoded(noise().convert("P")))
