"""Pictures of records: masks and boxes drawn on images, and a page that shows them."""

import base64
import colorsys
import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import PIL.Image
import PIL.ImageDraw
import tensorflow as tf

from ..features import Boxes, Feature, Image, Label, Mask, classes_of
from ..features.pictures import is_image_file
from ..images.decoding import decode_image

THUMBNAIL_PIXELS, _PICTURES_A_RECORD, _VALUES_SHOWN, _TEXT_SHOWN = 256, 4, 8, 120
_DETECTION_KEYS = [f"image/object/bbox/{side}" for side in ("ymin", "xmin", "ymax", "xmax")]


def class_colour(class_id: int) -> tuple[int, int, int]:
    """A class's RGB colour. Steps of the golden ratio keep neighbouring ids apart."""
    red, green, blue = colorsys.hsv_to_rgb(class_id * 0.618034 % 1, 0.85, 1 - class_id % 3 * 0.15)
    return round(red * 255), round(green * 255), round(blue * 255)


def overlay(image: Any, mask: Any, ignore_id: int | None = None) -> np.ndarray:
    """The image tinted by class, as uint8 [H, W, 3]. A mask of another size is stretched to fit."""
    pixels, ids = _rgb(image), np.asarray(mask)
    rows, columns = (
        ((np.arange(pixels.shape[axis]) + 0.5) * ids.shape[axis] / pixels.shape[axis]).astype(int)
        for axis in (0, 1)
    )
    ids = ids[np.ix_(rows, columns)].reshape(pixels.shape[:2])
    present, index = np.unique(ids, return_inverse=True)
    colours = np.array([class_colour(int(class_id)) for class_id in present], np.uint8)
    tinted = pixels // 2 + colours[index.reshape(ids.shape)] // 2
    return np.where((ids == ignore_id)[..., None], pixels, tinted)


def draw_boxes(image: Any, boxes: Any, labels: Any = None, names: Sequence[str] = ()) -> np.ndarray:
    """The image with boxes (ymin, xmin, ymax, xmax in 0..1) and any class names, as uint8 RGB."""
    picture = PIL.Image.fromarray(_rgb(image))
    pen = PIL.ImageDraw.Draw(picture)
    corners = np.nan_to_num(np.asarray(boxes, float)).clip(0, 1).reshape(-1, 2, 2)
    corners = np.sort(corners, 1) * [picture.height - 1, picture.width - 1]
    ids = [] if labels is None else np.asarray(labels).ravel().tolist()
    for index, ((top, left), (bottom, right)) in enumerate(corners.tolist()):
        class_id = ids[index] if index < len(ids) else -1
        pen.rectangle((left, top, right, bottom), outline=class_colour(class_id), width=2)
        if 0 <= class_id < len(names):
            pen.text((left + 3, top + 2), names[class_id], class_colour(class_id))
    return np.asarray(picture)


def data_uri(image: Any) -> str:
    """Pixels as a PNG for an `<img src>`."""
    file = io.BytesIO()
    PIL.Image.fromarray(_rgb(image)).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def thumbnail(image: Any, size: int = THUMBNAIL_PIXELS) -> np.ndarray:
    """The image as uint8 RGB, shrunk to at most `size` pixels a side."""
    picture = PIL.Image.fromarray(_rgb(image))
    picture.thumbnail((size, size))
    return np.asarray(picture)


def render_gallery(
    title: str,
    counts: Mapping[str, int],
    samples: Mapping[str, tuple[Mapping[str, Feature], Iterable[Mapping[str, Any]]]],
) -> str:
    """A page with each split's count, classes, and a card for each of its sample records."""
    splits = []
    for name, (features, rows) in samples.items():
        classes = [(text, class_colour(i)) for i, text in enumerate(classes_of(features)[0][:256])]
        cards = [_card(row, features) for row in rows]
        splits.append({"name": name, "count": counts[name], "classes": classes, "cards": cards})
    source = resources.files(__package__).joinpath("gallery.html").read_text("utf-8")
    return jinja2.Template(source, autoescape=True).render(title=title, splits=splits)


def _rgb(image: Any) -> np.ndarray:
    pixels = np.atleast_3d(np.asarray(image))
    pixels = pixels >> 8 if pixels.dtype == np.uint16 else pixels
    return pixels[..., [0, 1, 2] if pixels.shape[2] > 2 else [0, 0, 0]].astype(np.uint8)


def _card(row: Mapping[str, Any], features: Mapping[str, Feature]) -> dict[str, Any]:
    pictures, fields, masks, boxes = [], {}, [], None
    for name, value in row.items():
        feature = features.get(name)
        if isinstance(feature, Mask):
            masks.append((value, feature.ignore_id))
        elif isinstance(feature, Boxes):
            boxes = value
        elif (pixels := _picture(value, feature)) is not None:
            pictures.append(thumbnail(pixels))
        else:
            fields[name] = _text(value, feature)
    if boxes is None and len({np.size(row.get(key, ())) for key in _DETECTION_KEYS}) == 1:
        boxes = np.stack([np.ravel(row.get(key, ())) for key in _DETECTION_KEYS], -1)
    if pictures and boxes is not None:
        labels = row["box_labels"] if isinstance(features.get("box_labels"), Label) else None
        pictures[0] = draw_boxes(pictures[0], boxes, labels, classes_of(features)[0])
    for mask, ignore_id in masks:
        base = pictures[0] if pictures else thumbnail(np.zeros(mask.shape, np.uint8))
        pictures.append(overlay(base, mask, ignore_id))
    return {"pictures": list(map(data_uri, pictures[:_PICTURES_A_RECORD])), "fields": fields}


def _picture(value: Any, feature: Feature | None) -> tf.Tensor | None:
    """The pixels in a value: an image, a uint8 array shaped like one, or an image file's bytes."""
    if isinstance(feature, Image):
        return value
    if not isinstance(value, tf.Tensor) or not value.shape.num_elements():
        return None
    if value.dtype == tf.uint8 and value.ndim > 1 and value.shape[2:] in ([], [1], [3], [4]):
        return value
    if value.dtype == tf.string and is_image_file(data := tf.reshape(value, [-1])[0].numpy()):
        with suppress(tf.errors.OpError):  # It only began like an image; it is shown as bytes.
            return decode_image(data)
    return None


def _text(value: Any, feature: Feature | None) -> str:
    flat = (
        value.values if isinstance(value, tf.SparseTensor) else getattr(value, "flat_values", value)
    )
    items = np.ravel(tf.reshape(flat, [-1]).numpy())
    names = feature.names if isinstance(feature, Label) else ()
    shown = ", ".join(_item_text(item, names) for item in items[:_VALUES_SHOWN])
    if not value.shape.rank:
        return shown
    return f"[{shown}, ...] {value.shape}" if len(items) > _VALUES_SHOWN else f"[{shown}]"


def _item_text(item: Any, names: Sequence[str]) -> str:
    if not isinstance(item, bytes):
        return names[item] if names and 0 <= item < len(names) else str(item)
    try:
        text = item.decode()
    except UnicodeDecodeError:
        return f"{len(item):,} bytes"
    return text if len(text) <= _TEXT_SHOWN else f"{text[:_TEXT_SHOWN]}..."
