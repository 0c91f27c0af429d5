import importlib
import importlib.metadata
import io
import random

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tfx import v1 as tfx

from shardsmith.components import ImageTransform, Recipe, SkewValidator, model_inputs
from shardsmith.components.transform.pixels import pixel_reader
from shardsmith.records.images.decoding import decode_scaled
from shardsmith.records.images.geometry import Geometry
from shardsmith.records.images.rendering import USUAL

from ...pictures import encoded
from ..running import rows
from .fitting import ANNOTATIONS, FILES, fit, write_records

WEIGHT = tf.Variable(1, dtype=tf.uint8)


def gamma(pixels):
    levels = tf.cast(pixels, tf.float32) / 255.0
    if tf.reduce_mean(levels) > 0.9:
        levels = 1 - levels
    return tf.cast(levels / 0.7 * 0.7 * 255.0, tf.uint8) // 2


def floats(pixels):
    return tf.cast(pixels, tf.float32)


def grey(pixels):
    return tf.image.rgb_to_grayscale(pixels)


def nothing(pixels):
    tf.identity(pixels)


def flipped_at_random(pixels):
    return tf.image.random_flip_left_right(pixels, seed=1)


def shifted_by_python(pixels):
    return pixels + np.frombuffer(random.randbytes(3), np.uint8)


def by_callback(pixels):
    return tf.numpy_function(np.invert, [pixels], tf.uint8)


def by_numpy(pixels):
    return np.array(pixels)


def weighted(pixels):
    return pixels * WEIGHT


def transform_of(recipe):
    kinds = tfx.types.standard_artifacts
    examples, schema = (tfx.dsl.Channel(kind) for kind in (kinds.Examples, kinds.Schema))
    return ImageTransform(examples, schema, recipe)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (floats, r"returns float32 \(8, 8, 3\); it must return what it takes, uint8 \(8, 8, 3\)"),
        (grey, r"returns uint8 \(8, 8, 1\)"),
        (nothing, "returns NoneType"),
        (flipped_at_random, "is random"),
        (shifted_by_python, "is random"),
        (by_callback, "calls back into Python"),
        (by_numpy, "TensorFlow ops only"),
        (weighted, "reads a variable"),
    ],
)
def test_an_unfit_pixel_fn_is_refused_at_once(function, reason):
    with pytest.raises(ValueError, match=f"pixel_fn=.*{function.__name__}.* {reason}"):
        transform_of(Recipe(size=8, pixel_fn=function))


def test_pixel_fn_is_stored_and_measured_alike_in_every_store(tmp_path):
    raw = write_records(tmp_path / "raw", ANNOTATIONS["classification"])
    recipe = Recipe(size=8, pixel_fn=gamma)
    stored, unstored = (fit(raw, tmp_path, recipe, store) for store in ["uint8", "none"])
    found = rows(model_inputs(*stored))
    np.testing.assert_equal(found, rows(model_inputs(*unstored)))
    pixels = np.float32([gamma(pixel_reader(Recipe(size=8))(file)[0]) for file in FILES])
    expected = (pixels - pixels.mean((0, 1, 2))) / pixels.std((0, 1, 2))
    np.testing.assert_allclose([row["image"] for row in found.values()], expected, atol=0.2)


def test_the_cache_key_holds_the_version_and_pixel_fns_source(tmp_path, monkeypatch):
    def key_with(source):
        (tmp_path / "own_pixels.py").write_text(f"def change(pixels): return {source}\n")
        importlib.reload(importlib.import_module("own_pixels"))
        return transform_of(Recipe(size=8, pixel_fn="own_pixels.change")).exec_properties

    monkeypatch.syspath_prepend(tmp_path)
    first = key_with("pixels")
    assert first == key_with("pixels") != key_with("255 - pixels")
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "99")
    assert first != key_with("pixels")
    assert "shardsmith_version" in SkewValidator.SPEC_CLASS.PARAMETERS


def gradient(height, width, format="JPEG", **options):
    ys, xs = np.indices((height, width))
    pixels = np.dstack([ys * 255 // height, xs * 255 // width, (xs > width // 2) * 200])
    return encoded(Image.fromarray(pixels.astype(np.uint8)), format, **options)


@pytest.mark.parametrize(
    ("geometry", "shape"),
    [
        (Geometry((16, 16)), (17, 26)),
        (Geometry((17, 16)), (33, 51)),
        (Geometry((40, 40)), (66, 102)),
        (Geometry((40, 40), "pad"), (33, 51)),
        (Geometry((16, 16), region=(0, 0, 0.2, 1)), (131, 203)),
        (Geometry((300, 300)), (131, 203)),
    ],
)
def test_a_jpeg_is_decoded_no_smaller_than_it_is_used(geometry, shape):
    pixels, size = decode_scaled(tf.constant(gradient(131, 203)), USUAL, geometry.shrinkage)
    assert (pixels.shape[:2], size.numpy().tolist()) == (shape, [131, 203])


def test_scaled_decoding_gives_nearly_the_same_picture():
    exif = Image.Exif()
    exif[0x0112] = 6
    options = {"size": 12, "fit": "crop", "region": (0.1, 0.2, 0.9, 1)}
    exact, scaled = (pixel_reader(Recipe(**options, decode=how)) for how in ["exact", "scaled"])
    photo = gradient(240, 320, exif=exif)
    (expected, _), (found, size) = exact(photo), scaled(photo)
    assert tuple(size.numpy()) == Image.open(io.BytesIO(photo)).size
    assert 0 < np.abs(found.numpy().astype(int) - expected.numpy()).mean() < 3
    lossless = gradient(240, 320, "PNG")
    np.testing.assert_array_equal(scaled(lossless)[0], exact(lossless)[0])
