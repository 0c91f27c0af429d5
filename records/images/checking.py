"""Checks that an image will decode in training, and transcodes it if its format would not."""

from __future__ import annotations

import contextlib
import io
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import imagecodecs
import numpy as np
import PIL.Image

from ..errors import ShardsmithError, option
from ..lazy import tf
from . import png, tiff
from .arrays import MAX_PIXELS, png_channels
from .orientation import (
    JPEG,
    PNG,
    jpeg_segments,
    loaded_upright,
    orientation_of,
    upright,
    upright_size,
)

# Not all that Pillow knows: some of its readers start other programs.
_FORMATS = ["PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF", "PPM", "JPEG2000", "AVIF", "DIB", "TGA"]
_PNM = re.compile(rb"P([56])" + rb"(?:\s|#[^\n]*\n)+(\d{1,9})" * 3 + rb"\s")
_JPEG2000 = re.compile(rb"\0\0\0\x0cjP  .{0,200}?ihdr(.{11})", re.DOTALL)
_JPEG_FRAMES = b"\xc0\xc1\xc2\xc9\xca"


class CheckedImage(NamedTuple):
    """`size` is the upright (height, width). `transcoded` names the format that was replaced."""

    data: bytes
    size: tuple[int, int]
    is_turned: bool = False
    transcoded: str | None = None
    has_chosen_bands: bool = False

    def require_size(self, size: tuple[int, int], subject: str = "is") -> None:
        """Raises unless a mask or an annotation of this height and width fits the image."""
        if tuple(size) != self.size:
            turned = " once turned upright by its EXIF tag" if self.is_turned else ""
            raise ShardsmithError(
                f"{subject} {size[1]}x{size[0]}, but the image is {self.size[1]}x{self.size[0]}"
                f"{turned}; make them the same size"
            )


def check_pages(
    data: bytes, *, decode: bool, bands: tuple[int, ...] | None = None, inflate: bool = True
) -> list[CheckedImage]:
    """What to store for each page of an image file. Raises with the reason if it is a bad file.

    `bands` are those that are kept of an image with more than red, green and blue. Without
    `inflate`, a PNG with right checksums is not decoded, since a later step will do that.
    """
    pages = tiff.pages_of(data, as_bands=bool(bands))
    return [check_image(page, decode=decode, bands=bands, inflate=inflate) for page in pages]


def check_image(
    data: bytes, *, decode: bool, bands: tuple[int, ...] | None = None, inflate: bool = True
) -> CheckedImage:
    """As `check_pages`, for a file's first page."""
    try:
        if data.startswith(JPEG):
            return _check_jpeg(data, decode)
        if tiff.is_tiff(data) and (found := tiff.bands_of(data)):
            return _as_png(*found, "TIFF", bands)
        if deep := _beyond_pillow(data):
            return _as_png(deep[0], deep[0].shape[2] < 5, deep[1], bands)
        with opened(data) as image:
            size: tuple[int, ...] = (image.height, image.width)
            if bands and image.has_transparency_data:
                return _transcode(image, data, bands)
            if image.format == "PNG":
                if decode and not png.is_sound(data, inflate=inflate):
                    tf.raw_ops.DecodePng(contents=data, channels=3)
            elif image.format == "GIF":
                size = _decoded_shape(data)[:2]
            elif not _graph_decodes(data, image, decode):
                return _transcode(image, data, bands)
            return _as_it_is(data, (size[0], size[1]))
    except tf.errors.InvalidArgumentError as error:
        raise ShardsmithError("is damaged or cut short, and does not decode; replace it") from error


def without_tag(data: bytes, turn: bool) -> bytes:
    """A turned PNG or WebP file as a PNG without orientation: upright if `turn`, else as stored."""
    if data.startswith(JPEG) or (orientation := orientation_of(data)) == 1:
        return data
    with opened(data) as image:
        pixels = png_channels(data) if image.format == "PNG" else np.asarray(image)
    return _as_png(upright(pixels, orientation if turn else 1), True, None, None).data


def has_doubtful_alpha(data: bytes) -> bool:
    """Whether the fourth channel of an RGBA PNG looks like a measurement, such as infrared.

    It does if, where the picture is not black, it is next to never clear and seldom opaque. One
    value throughout is alpha, unless it would hide the picture.
    """
    if not data.startswith(PNG) or data[25:26] != b"\x06":
        return False
    try:
        pixels = png_channels(data)
    except ValueError:  # whoever uses the image reports that
        return False
    alpha, full = pixels[..., 3][pixels[..., :3].any(2)], np.iinfo(pixels.dtype).max
    if not alpha.size or (alpha == 0).mean() >= 0.001 or (alpha == full).mean() >= 0.05:
        return False
    return bool(np.ptp(alpha) or alpha[0] < full // 8)


@contextlib.contextmanager
def opened(data: bytes) -> Iterator[PIL.Image.Image]:
    """An image within the pixel limit. Whatever Pillow raises on it becomes a plain reason."""
    if not data:
        raise ShardsmithError("is empty (0 bytes); replace it")
    if data.startswith(b"version https://git-lfs"):
        raise ShardsmithError("is a Git LFS pointer, not the file itself; run `git lfs pull`")
    PIL.Image.init()
    try:
        image = PIL.Image.open(
            io.BytesIO(data), formats=[name for name in _FORMATS if name in PIL.Image.OPEN]
        )
        check_size(image.height, image.width)
        yield image
    except ShardsmithError:
        raise
    except PIL.Image.DecompressionBombError as error:
        raise ShardsmithError(f"is over the limit of {MAX_PIXELS:,} pixels; shrink it") from error
    except PIL.UnidentifiedImageError as error:
        raise ShardsmithError(
            "is not an image in a known format; save it as PNG or JPEG"
        ) from error
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, TypeError) as error:
        raise ShardsmithError(f"is damaged ({error}); replace it") from error


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise ShardsmithError(
            f"is {width}x{height}, over the limit of {MAX_PIXELS:,} pixels; shrink or tile it"
        )


def to_png(image: PIL.Image.Image) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "PNG", compress_level=3, icc_profile=None)
    return stream.getvalue()


def _as_it_is(data: bytes, stored: tuple[int, int]) -> CheckedImage:
    size = upright_size(stored, orientation_of(data))
    return CheckedImage(data, size, is_turned=size != stored)


def _check_jpeg(data: bytes, decode: bool) -> CheckedImage:
    frames = (bytes(body[:5]) for kind, body in jpeg_segments(data) if kind in _JPEG_FRAMES)
    bits, height, width = struct.unpack(">BHH", next(frames, b"").ljust(5, b"\0"))
    if bits != 8 or not height or not width:
        raise ShardsmithError(
            "is damaged, or a 12-bit or lossless JPEG; replace it, or save it as PNG"
        )
    check_size(height, width)
    if decode:
        # An eighth of the size still reads every coded bit, in a third of the time.
        tf.raw_ops.DecodeJpeg(contents=data, channels=3, ratio=8)
    return _as_it_is(data, (height, width))


def _decoded_shape(data: bytes) -> tuple[int, ...]:
    from .decoding import decode_image  # loads TensorFlow, which a listing never needs

    return tuple(decode_image(data).shape)


def _graph_decodes(data: bytes, image: PIL.Image.Image, decode: bool) -> bool:
    if image.format not in ("BMP", "WEBP") or getattr(image, "is_animated", False):
        return False
    if image.format == "WEBP" and not decode:
        return True
    try:
        return sorted(_decoded_shape(data)[:2]) == sorted(image.size)
    except tf.errors.InvalidArgumentError:
        return False


def _transcode(image: PIL.Image.Image, data: bytes, bands: tuple[int, ...] | None) -> CheckedImage:
    name, stored = image.format, (image.height, image.width)
    if name == "PNG":  # Pillow would keep only 8 bits of each colour
        pixels = upright(png_channels(data), orientation_of(data))
        pixels = pixels[..., [0, 0, 0, 1]] if pixels.shape[2] == 2 else pixels
    else:
        image = loaded_upright(image)
        if image.mode not in ("L", "RGB") and not image.mode.startswith(("I", "F")):
            mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "1" else "RGB"
            image = image.convert(mode)
        pixels = np.asarray(image)
    checked = _as_png(np.atleast_3d(pixels), True, name, bands)
    return checked._replace(is_turned=checked.size != stored)


def _beyond_pillow(data: bytes) -> tuple[np.ndarray, str] | None:
    """The pixels and format of a PNM or JPEG 2000 file of over 8 bits, or of over four bands."""
    try:
        if (pnm := _PNM.match(data)) and int(pnm[4]) > 255 and int(pnm[2]) * int(pnm[3]):
            shape = int(pnm[3]), int(pnm[2]), 1 if pnm[1] == b"5" else 3
            check_size(*shape[:2])
            return np.ndarray(shape, ">u2", data, pnm.end()).astype(np.uint16), "PPM"
        if header := _JPEG2000.match(data):
            height, width, count, last_bit = struct.unpack(">IIHB", header[1])
            if count > 4 or last_bit > 7:
                check_size(height, width * max(count // 4, 1))
                return np.atleast_3d(imagecodecs.jpeg2k_decode(data)), "JPEG2000"
    except (TypeError, NotImplementedError, imagecodecs.Jpeg2kError) as error:
        raise ShardsmithError(
            f"does not decode ({error}); replace it, or save it as PNG"
        ) from error
    return None


def _as_png(
    pixels: np.ndarray, is_picture: bool, name: str | None, bands: tuple[int, ...] | None
) -> CheckedImage:
    """Pixels `[H, W, bands]` without loss. In a picture they are grey or RGB, and perhaps alpha."""
    count = pixels.shape[2]
    chooses = bands is not None and count not in (1, 3)
    if chooses and max(bands or ()) < count:
        pixels = pixels[..., bands]
    elif chooses or not is_picture:
        example = option("bands", "0,1,2" if count > 2 else "0,1,0")
        raise ShardsmithError(
            f"has {count} bands, numbered from 0 to {count - 1}; choose red, green and blue among "
            f"them, as in {example}. If they are slices, save the file with the axes ZYX"
        )
    if pixels.dtype not in (np.uint8, np.uint16):
        with np.errstate(invalid="ignore"):
            whole = pixels.real.astype(np.uint16)
        if not np.array_equal(whole, pixels):
            raise ShardsmithError(
                f"holds {pixels.dtype} values from {np.nanmin(pixels):.6g} to "
                f"{np.nanmax(pixels):.6g}, and only whole numbers from 0 to 65,535 can be stored "
                "exactly; shift and scale all images alike to that range, and save them as uint16"
            )
        pixels = whole
    data = bytes(imagecodecs.png_encode(pixels.copy(), level=3))
    return CheckedImage(data, pixels.shape[:2], False, name, chooses)
