"""The decoder's twin on Pillow, which gives the same pixels as NumPy arrays without TensorFlow.

Every function raises ValueError for a file that is damaged, too large or of another format.
"""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
from PIL import JpegImagePlugin, PngImagePlugin

from .orientation import JPEG, PNG, orientation_of, upright
from .png import plain_pixels
from .rendering import FULL_RANGE, USUAL, Rendering

MAX_PIXELS = 100_000_000


def image_array(data: bytes, rendering: Rendering = USUAL) -> np.ndarray:
    """What `decode_image` gives: upright RGB, uint8 `[H, W, 3]`."""
    # Pillow's copies take as long as decoding, but only it notices a file that is cut short.
    if data.startswith(JPEG) and data.endswith(b"\xff\xd9"):
        with _opened(data) as image, suppress(imagecodecs.Jpeg8Error):
            if image.mode != "CMYK":
                pixels = imagecodecs.jpeg8_decode(data, outcolorspace="RGB")
                return upright(pixels, orientation_of(data))
    return np.array(upright_image(data, rendering)[0])


def plain_array(data: bytes, rendering: Rendering = USUAL) -> np.ndarray | None:
    """As `image_array` for a plain PNG of 8 bits, in half the graph's time; else None."""
    width, height = int.from_bytes(data[16:20]), int.from_bytes(data[20:24])
    if not data.startswith(PNG) or rendering.bands or width * height > MAX_PIXELS:
        return None
    if (pixels := plain_pixels(data)) is None:
        return None
    rgb = pixels if pixels.shape[2] == 3 else _shown(pixels, rendering)
    return upright(rgb, 1 if rendering.only_jpegs_turn else orientation_of(data))


def upright_image(
    data: bytes, rendering: Rendering = USUAL, at_least: int = MAX_PIXELS
) -> tuple[PIL.Image.Image, int]:
    """The same as a Pillow image, and the factor by which it was shrunk to decode it sooner.

    Only a JPEG shrinks, by a factor that divides its sides and leaves them `at_least` pixels.
    """
    with _opened(data) as image:
        factor, turns = 1, image.format == "JPEG" or not rendering.only_jpegs_turn
        if image.format == "JPEG":
            factor = math.gcd(*image.size, 8, 1 << (min(image.size) // at_least // 2).bit_length())
        if factor > 1:
            image.draft(None, (image.width // factor, image.height // factor))
        if image.has_transparency_data or is_deep(data):
            pixels = PIL.Image.fromarray(_shown(_own_channels(image, data), rendering))
        else:
            pixels = _rgb(image)
        pixels.load()
        return upright(pixels, orientation_of(data) if turns else 1), factor


def mask_array(data: bytes) -> np.ndarray:
    """What `decode_mask` gives: a grey PNG of class ids as int32 `[H, W]`."""
    if not data.startswith(PNG) or data[24:26] not in (b"\x08\0", b"\x10\0"):
        raise ValueError("a stored mask must be an 8- or 16-bit grey PNG")
    with _opened(data) as image:
        return np.asarray(image).astype(np.int32)


def channels_array(data: bytes, channels: int | None, dtype: str) -> np.ndarray:
    """What `decode_channels` gives: `[H, W, channels]` of uint8 or uint16, not turned upright.

    Without `channels` the file's own are kept.
    """
    with _opened(data) as image:
        if image.format == "JPEG" and channels == 1:
            image.draft("L", None)
        pixels = _own_channels(image, data)
    pixels = pixels if pixels.dtype == np.uint16 else pixels.astype(np.uint16) * 257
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


def is_deep(data: bytes) -> bool:
    """Whether a file is a PNG of 16 bits a channel."""
    return data.startswith(PNG) and data[24:25] == b"\x10"


def png_channels(data: bytes) -> np.ndarray:
    """All bits of a PNG as stored: `[H, W, C]` of grey or RGB, and alpha last if it has any."""
    with _opened(data):
        return np.atleast_3d(imagecodecs.png_decode(data))


@contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    file = io.BytesIO(data)
    try:
        # Naming the two usual formats spares the search for one.
        if data.startswith(JPEG):
            image: Any = JpegImagePlugin.JpegImageFile(file)
        elif data.startswith(PNG):
            image = PngImagePlugin.PngImageFile(file)
        else:
            image = PIL.Image.open(file, formats=["GIF", "BMP", "WEBP"])
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"the image is over the limit of {MAX_PIXELS:,} pixels")
        yield image
    except PIL.UnidentifiedImageError:
        raise ValueError("the bytes are no JPEG, PNG, GIF, BMP or WebP file") from None
    except (
        OSError,
        SyntaxError,
        EOFError,
        PIL.Image.DecompressionBombError,
        imagecodecs.PngError,
    ) as error:
        raise ValueError(f"the image does not decode ({error})") from error


def _own_channels(image: Any, data: bytes) -> np.ndarray:
    """As `png_channels`, for any format. Pillow loses the low bytes of a PNG, and some alpha."""
    if image.format == "PNG" and (is_deep(data) or image.has_transparency_data):
        return png_channels(data)
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA"))
    return np.atleast_3d(image.convert("L") if image.mode in ("1", "L") else _rgb(image))


def _shown(pixels: np.ndarray, rendering: Rendering) -> np.ndarray:
    """A file's own channels as uint8 RGB."""
    count = pixels.shape[2]
    colours, alpha = pixels[..., : 1 if count < 3 else 3], pixels[..., -1:]
    if pixels.dtype == np.uint16:
        colours = _levelled(colours, *(rendering.levels or FULL_RANGE))
    if count % 2 == 0:
        alpha = _levelled(alpha, *FULL_RANGE) if alpha.dtype == np.uint16 else alpha
        if alpha.min() < 255:
            shares, behind = alpha.astype(np.uint16), np.array(rendering.background, np.uint16)
            colours = (colours * shares + behind * (255 - shares) + 127) // 255
    return np.broadcast_to(colours, (*pixels.shape[:2], 3)).astype(np.uint8)


def _levelled(values: np.ndarray, low: int, high: int) -> np.ndarray:
    steps = np.arange(65536).clip(low, high) - low
    return ((steps * 510 + (high - low)) // (2 * (high - low))).astype(np.uint8)[values]


def _rgb(image: Any) -> PIL.Image.Image:
    """An opaque image's colours as TensorFlow makes them, where Pillow's own would differ."""
    if image.mode == "CMYK":
        inks = np.asarray(image).astype(np.uint16)
        light = 255 - inks if "adobe" in image.info else inks
        return PIL.Image.fromarray((light[..., :3] * light[..., 3:] // 255).astype(np.uint8))
    return image if image.mode == "RGB" else image.convert("RGB")
