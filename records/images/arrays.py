"""The decoder's twin on Pillow, which gives the same pixels as NumPy arrays without TensorFlow.

Every function raises ValueError for a file that is damaged, too large or of another format.
"""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
from PIL import JpegImagePlugin, PngImagePlugin

MAX_PIXELS = 100_000_000

_ORIENTATION_TAG, _SHORT, _LONG = 0x0112, 3, 4
_UPRIGHT = {
    2: PIL.Image.Transpose.FLIP_LEFT_RIGHT,
    3: PIL.Image.Transpose.ROTATE_180,
    4: PIL.Image.Transpose.FLIP_TOP_BOTTOM,
    5: PIL.Image.Transpose.TRANSPOSE,
    6: PIL.Image.Transpose.ROTATE_270,
    7: PIL.Image.Transpose.TRANSVERSE,
    8: PIL.Image.Transpose.ROTATE_90,
}


def image_array(data: bytes) -> np.ndarray:
    """What `decode_image` gives: upright RGB, uint8 `[H, W, 3]`."""
    # Pillow's copies take as long as decoding, but only it notices a file that is cut short.
    if data.startswith(b"\xff\xd8\xff") and data.endswith(b"\xff\xd9"):
        with _opened(data) as image, suppress(imagecodecs.Jpeg8Error):
            if image.mode != "CMYK" and _orientation(image) not in _UPRIGHT:
                return imagecodecs.jpeg8_decode(data, outcolorspace="RGB")
    return np.array(upright_image(data)[0])


def upright_image(data: bytes, at_least: int = MAX_PIXELS) -> tuple[PIL.Image.Image, int]:
    """The same as a Pillow image, and the factor by which it was shrunk to decode it sooner.

    Only a JPEG shrinks, by a factor that divides its sides and leaves them `at_least` pixels.
    """
    with _opened(data) as image:
        factor, turn = 1, None
        if image.format == "JPEG":
            factor = math.gcd(*image.size, 8, 1 << (min(image.size) // at_least // 2).bit_length())
            turn = _UPRIGHT.get(_orientation(image))
        if factor > 1:
            image.draft(None, (image.width // factor, image.height // factor))
        pixels = _rgb(image)
        pixels.load()
        return (pixels if turn is None else pixels.transpose(turn)), factor


def mask_array(data: bytes) -> np.ndarray:
    """What `decode_mask` gives: a grey PNG of class ids as int32 `[H, W]`."""
    if not data.startswith(b"\x89PNG") or data[24:26] not in (b"\x08\0", b"\x10\0"):
        raise ValueError("a stored mask must be an 8- or 16-bit grey PNG")
    with _opened(data) as image:
        return np.asarray(image).astype(np.int32)


def channels_array(data: bytes, channels: int | None, dtype: str) -> np.ndarray:
    """What `tf.io.decode_png` gives: `[H, W, channels]` of uint8 or uint16, not turned upright.

    Without `channels` the file's own are kept.
    """
    with _opened(data) as image:
        if image.format == "PNG" and data[24] == 16:
            pixels = _deep_png(image, data)
        else:
            if image.format == "JPEG":
                image.draft("L" if channels == 1 else None, None)
                image.decoderconfig = (1, channels == 1 or image.mode == "L")  # that op's fast DCT
            grey, alpha = image.mode in ("1", "L", "LA"), image.has_transparency_data
            pixels = np.atleast_3d(image.convert(("L" if grey else "RGB") + "A" * alpha))
            pixels = pixels.astype(np.uint16) * 257
    own = pixels.shape[2]
    channels = channels or own
    colours = pixels[..., : 1 if own < 3 else 3]
    if channels < 3 <= own:
        colours = (colours @ [[0.299], [0.587], [0.114]]).round().astype(np.uint16)
    result = np.full((*pixels.shape[:2], channels), 65535, np.uint16)
    result[..., : 1 if channels < 3 else 3] = colours
    if channels % 2 == own % 2 == 0:
        result[..., -1] = pixels[..., -1]
    return result if dtype == "uint16" else (result >> 8).astype(np.uint8)


@contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    file = io.BytesIO(data)
    try:
        # Naming the two usual formats spares the search for one.
        if data.startswith(b"\xff\xd8\xff"):
            image: Any = JpegImagePlugin.JpegImageFile(file)
        elif data.startswith(b"\x89PNG"):
            image = PngImagePlugin.PngImageFile(file)
        else:
            image = PIL.Image.open(file, formats=["GIF", "BMP", "WEBP"])
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"the image is over the limit of {MAX_PIXELS:,} pixels")
        image.decodermaxblock = len(data)
        yield image
    except PIL.UnidentifiedImageError:
        raise ValueError("the bytes are no JPEG, PNG, GIF, BMP or WebP file") from None
    except (OSError, SyntaxError, EOFError, PIL.Image.DecompressionBombError) as error:
        raise ValueError(f"the image does not decode ({error})") from error


def _rgb(image: Any) -> PIL.Image.Image:
    """Colours as TensorFlow makes them, where Pillow's own conversion would differ."""
    if image.mode == "RGB":
        return image
    if image.mode == "I;16":
        image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "CMYK":
        inks = np.asarray(image).astype(np.uint16)
        light = 255 - inks if "adobe" in image.info else inks
        image = PIL.Image.fromarray((light[..., :3] * light[..., 3:] // 255).astype(np.uint8))
    elif image.format == "GIF":
        # What the first frame leaves uncovered is black.
        frame, canvas = image.tile[0][1], PIL.Image.new("RGB", image.size)
        canvas.paste(image.crop(frame), frame)
        return canvas
    image.info.pop("transparency", None)
    return image.convert("RGB")


def _deep_png(image: Any, data: bytes) -> np.ndarray:
    """All 16 bits. Of several channels Pillow keeps the high bytes, so it is told another order."""
    if image.mode == "I;16":
        return np.atleast_3d(image)
    is_grey, other = data[25] == 4, PngImagePlugin.PngImageFile(io.BytesIO(data))
    other.tile = [other.tile[0]._replace(args="RGBA" if is_grey else f"{image.mode};16L")]
    if is_grey:
        return np.asarray(other).view(">u2")
    return np.asarray(image).astype(np.uint16) << 8 | np.asarray(other)


def _orientation(image: Any) -> int:
    """EXIF's 1 to 8, from the first directory alone. Pillow's `getexif` also believes XMP."""
    tiff, found = image.info.get("exif", b"")[6:], 1
    if order := {b"II*\0": "<", b"MM\0*": ">"}.get(tiff[:4]):
        with suppress(struct.error):
            (start,) = struct.unpack_from(f"{order}I", tiff, 4)
            for index in range(*struct.unpack_from(f"{order}H", tiff, start)):
                tag, kind, _, raw = struct.unpack_from(
                    f"{order}HHI4s", tiff, start + 2 + 12 * index
                )
                if tag == _ORIENTATION_TAG and kind in (_SHORT, _LONG):
                    (value,) = struct.unpack_from(order + "HI"[kind - _SHORT], raw)
                    found = max(found, value) if value <= 8 else found
    return found
