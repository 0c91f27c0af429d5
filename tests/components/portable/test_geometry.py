import numpy as np
import pytest
import tensorflow as tf

from shardsmith.components.portable.geometry import PortableGeometry
from shardsmith.records.images.geometry import Geometry


@pytest.mark.parametrize("region", [None, (0.285, 0, 1, 0.7)])
@pytest.mark.parametrize("fit", ["stretch", "pad", "crop"])
def test_pixels_and_masks_are_those_of_the_saved_models_geometry(fit, region):
    random = np.random.default_rng(0)
    usual, portable = (kind((24, 37), fit, region) for kind in (Geometry, PortableGeometry))
    for size in [(1, 1), (100, 100), (3, 400), *random.integers(2, 200, (5, 2))]:
        pixels = tf.constant(random.integers(0, 256, (*size, 3), np.uint8))
        np.testing.assert_array_equal(portable.image(pixels), usual.image(pixels))
        mask = tf.constant(random.integers(0, 9, (24, 37), np.int32)), tf.shape(pixels)[:2], 255
        np.testing.assert_array_equal(portable.restore_mask(*mask), usual.restore_mask(*mask))
