"""Images and masks, each stored as the bytes of one encoded file."""

from __future__ import annotations

import io
import re
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import numpy as np
import PIL.Image

from ..errors import ShardsmithError
from ..images import arrays
from ..images.orientation import loaded_upright
from ..images.rendering import FULL_RANGE, Rendering
from ..lazy import tf
from .base import Feature, Parsed, class_names, dtype_name, shape_tuple
from .stacks import Dimensions, each_row, rows_of, to_array
from .stored import Stored
from .wire import Column

_IMAGE_FILE = re.compile(rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|BM.{4}\0{4}|RIFF.{4}WEBP", re.DOTALL)
_GREY_PNG = re.compile(rb"\x89PNG\r\n.{18}[\x08\x10]\0", re.DOTALL)


def is_image_file(data: bytes) -> bool:
    """Whether `data` starts like a file that the graph decodes."""
    return _IMAGE_FILE.match(data) is not None


def _checked(array: np.ndarray, shape: Dimensions) -> np.ndarray:
    sizes = zip(shape, array.shape, strict=False)
    if not array.size or array.ndim != len(shape) or any(a not in (None, b) for a, b in sizes):
        raise ValueError(f"shape {array.shape} is empty or does not fit {shape}")
    return array


class _Picture(Feature):
    def _to_file(self, row: Any) -> bytes:
        raise NotImplementedError

    def spec(self, name: str) -> dict[str, Any]:
        return {name: tf.io.FixedLenFeature([], tf.string)}

    def domains(self, name: str) -> dict[str, dict[str, Any]]:
        return {name: {"image_domain": {}}}

    def encode(self, name: str, batch: Any) -> dict[str, Column]:
        rows = (row.numpy() if isinstance(row, tf.Tensor) else row for row in rows_of(batch))
        return {name: Column.of_bytes(each_row(self._to_file, rows))}


@dataclass(frozen=True)
class Image(_Picture):
    """An image. Encoded files are kept as they are; pixels are encoded as `format`, PNG if None.

    It is read as upright RGB, uint8 [H, W, 3]. With `shape`, which `write` fills in from pixel
    arrays, it is read in that shape and `dtype`, so grey, alpha and 16 bits come back as given.
    `levels` are the values of a 16-bit file that become 0 and 255; `write` and `convert` measure
    them on `train`. `only_jpegs_turn` marks records of format 1; see `Rendering`.

    Raises ShardsmithError unless `format` is "png", or "jpeg" with uint8 pixels.
    """

    format: str | None = None
    _: KW_ONLY
    shape: Dimensions | None = None
    dtype: Any = "uint8"
    levels: tuple[int, int] | None = None
    only_jpegs_turn: bool = field(default=False, repr=False, compare=False)

    tag: ClassVar[str] = "image"

    def __post_init__(self) -> None:
        kind = self.format and str(self.format).lower().replace("jpg", "jpeg")
        self._set(format=kind, shape=shape_tuple(self.shape), dtype=dtype_name(self.dtype))
        if kind not in (None, "jpeg", "png"):
            raise ShardsmithError(f"image format {self.format!r} is unknown; use 'jpeg' or 'png'")
        if self.shape is not None and len(self.shape) not in (2, 3):
            raise ShardsmithError(f"an image is [H, W] or [H, W, C], not {self.shape}")
        if self.dtype != "uint8" and (self.dtype != "uint16" or kind == "jpeg" or not self.shape):
            raise ShardsmithError(
                f"{self.dtype} pixels cannot be stored as {kind or 'png'}; JPEG takes uint8, and "
                "PNG also uint16 with a shape. Convert them, or store them as a Tensor"
            )
        if self.levels is not None:
            self._set(levels=(ends := tuple(map(int, self.levels))))
            if len(ends) != 2 or not (0 <= ends[0] < ends[1] <= FULL_RANGE[1] and self.is_rendered):
                raise ShardsmithError(
                    f"levels are (low, high) within 0..65535, for images that are read as uint8 "
                    f"RGB; correct {ends}, or leave them out"
                )

    @property
    def form(self) -> tuple[str, Dimensions]:
        return self.dtype, self.shape or (None, None, 3)

    @property
    def is_rendered(self) -> bool:
        """Whether it is read as a viewer shows it, and not as it is stored."""
        return self._channels == 3 and self.dtype == "uint8"

    @property
    def rendering(self) -> Rendering:
        """How its files become RGB."""
        return Rendering(self.levels, only_jpegs_turn=self.only_jpegs_turn)

    def decode(self, name: str, parsed: Parsed) -> tf.Tensor:
        from ..images.decoding import decode_channels, decode_image

        if self.is_rendered:
            pixels = decode_image(parsed[name], self.rendering)
        else:
            channels = 0 if self._channels == 2 else self._channels or 0
            pixels = decode_channels(parsed[name], channels, self.dtype)
        shape = self.form[1]
        return tf.ensure_shape(pixels if len(shape) == 3 else pixels[..., 0], shape)

    def decode_numpy(self, name: str, stored: Stored) -> np.ndarray:
        if self.is_rendered:
            pixels = arrays.image_array(stored.file(name), self.rendering)
        else:
            pixels = arrays.channels_array(stored.file(name), self._channels, self.dtype)
        shape = self.form[1]
        return _checked(pixels if len(shape) == 3 else pixels[..., 0], shape)

    @property
    def _channels(self) -> int | None:
        return (*self.form[1], 1)[2]

    def _to_file(self, row: Any) -> bytes:
        if isinstance(row, bytes | bytearray | memoryview):
            if not is_image_file(row := bytes(row)):
                raise ValueError("the bytes are no JPEG, PNG, GIF, BMP or WebP file")
            return row
        if row is None or isinstance(row, str):
            raise ValueError(f"expected pixels or the bytes of an image file, not {row!r:.80}")
        if isinstance(row, PIL.Image.Image):
            row = loaded_upright(row)
            if row.mode in ("1", "P", "CMYK", "YCbCr", "HSV"):
                row = row.convert("RGBA" if row.has_transparency_data else "RGB")
        if np.asarray(row).dtype.kind == "f":
            raise ValueError("the pixels are floats; convert them to uint8, 0..255")
        pixels = to_array(row, np.dtype(self.dtype))
        shape = self.shape or (None,) * min(3, max(2, pixels.ndim))
        pixels = np.atleast_3d(_checked(pixels, shape))
        keeps_alpha = self.shape is not None and self.format != "jpeg"
        if pixels.shape[2] not in ((1, 2, 3, 4) if keeps_alpha else (1, 3)):
            raise ValueError(
                f"{pixels.shape[2]} channels would not come back; use 1 or 3, or for alpha "
                "Image('png', shape=(None, None, 4))"
            )
        if self.format == "jpeg":
            if max(pixels.shape) > 65500:
                raise ValueError("JPEG holds at most 65,500 pixels a side; use 'png'")
            return tf.io.encode_jpeg(pixels, quality=95).numpy()
        return tf.io.encode_png(pixels).numpy()


@dataclass(frozen=True)
class Mask(_Picture):
    """A class id for each pixel, stored as a grey PNG of 8 or 16 bits and read as int32 [H, W].

    It is written from an array of ids up to 65,535, or from a one-channel PNG. With `names`, an id
    in an array that is neither theirs nor `ignore_id` raises ShardsmithError.
    """

    names: tuple[str, ...] = ()
    ignore_id: int | None = None
    _: KW_ONLY
    shape: Dimensions = (None, None)

    tag: ClassVar[str] = "mask"

    def __post_init__(self) -> None:
        self._set(names=class_names(self.names), shape=shape_tuple(self.shape))
        self._set(ignore_id=None if self.ignore_id is None else int(self.ignore_id))

    @property
    def form(self) -> tuple[str, Dimensions]:
        return "int32", self.shape

    def decode(self, name: str, parsed: Parsed) -> tf.Tensor:
        from ..images.decoding import decode_mask

        return tf.ensure_shape(decode_mask(parsed[name]), self.shape)

    @property
    def decodes_batches(self) -> bool:
        return None not in self.shape

    def decode_batch(self, name: str, parsed: Parsed) -> tf.Tensor:
        from ..images.decoding import decode_masks

        return decode_masks(parsed[name], self.shape)

    def decode_numpy(self, name: str, stored: Stored) -> np.ndarray:
        return _checked(arrays.mask_array(stored.file(name)), self.shape)

    def _to_file(self, row: Any) -> bytes:
        if isinstance(row, bytes):
            if _GREY_PNG.match(row):
                return row
            row = self._ids_of_file(row)
        ids = to_array(row, np.dtype(np.uint16))
        ids = _checked(ids[..., 0] if ids.shape[2:] == (1,) else ids, self.shape)
        if self.names and (outside := ids[(ids >= len(self.names)) & (ids != self.ignore_id)]).size:
            raise ValueError(
                f"id {outside[0]} is outside the {len(self.names)} classes; add to names, or "
                "make it the ignore_id"
            )
        narrow = ids.astype(np.uint8) if ids.max() < 256 else ids
        return tf.io.encode_png(narrow[..., None]).numpy()

    @staticmethod
    def _ids_of_file(data: bytes) -> np.ndarray:
        """The ids in a palette or 1-bit PNG, for which TensorFlow would give brightness."""
        try:
            with PIL.Image.open(io.BytesIO(data), formats=["PNG"]) as file:
                if file.mode in ("P", "1"):
                    return np.asarray(file)
        except (OSError, PIL.Image.DecompressionBombError):
            pass
        raise ValueError("the bytes are no one-channel PNG of class ids; give an array of ids")
