"""Small generated image files."""

import io

import imagecodecs
import numpy as np
import tifffile
from PIL import Image


def noise(height=9, width=13, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)
    return Image.fromarray(pixels)


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def exif(orientation):
    block = Image.Exif()
    block[0x0112] = orientation
    return block


def turned(pixels, orientation, format="PNG", **options):
    """A file with this orientation that a viewer shows as `pixels`."""
    turns = Image.Transpose
    undo = {2: turns.FLIP_LEFT_RIGHT, 3: turns.ROTATE_180, 4: turns.FLIP_TOP_BOTTOM}
    undo |= {5: turns.TRANSPOSE, 6: turns.ROTATE_90, 7: turns.TRANSVERSE, 8: turns.ROTATE_270}
    image = Image.fromarray(pixels)
    image = image.transpose(undo[orientation]) if orientation > 1 else image
    return encoded(image, format, exif=exif(orientation), **options)


def deep_png(values):
    """Pillow cannot write 16 bits in several channels."""
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(values, np.uint16)))


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def ramp(low, high, side=32):
    return np.linspace(low, high, side * side).round().reshape(side, side).astype(np.uint16)


def levelled(values, low, high):
    """As grey RGB, with `low` as 0 and `high` as 255."""
    grey = np.floor((np.clip(values, low, high) - float(low)) * 255 / (high - low) + 0.5)
    return np.broadcast_to(np.atleast_3d(grey), (*values.shape[:2], 3)).astype(np.uint8)
