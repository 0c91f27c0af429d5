import numpy as np
import pytest
import tensorflow as tf

from shardsmith.records.images.geometry import Geometry

from ...pictures import noise

WIDE = np.repeat(np.arange(8, dtype=np.int32)[None], 4, axis=0)


def test_stretch_is_antialiased_bilinear_rounded():
    pixels = np.array(noise(90, 130))
    expected = np.round(tf.image.resize(pixels, (16, 24), antialias=True))
    np.testing.assert_array_equal(Geometry((16, 24)).image(pixels), expected)


def test_a_mask_gets_the_pixels_of_tensorflows_nearest_neighbour():
    for height, width, *size in np.random.default_rng(0).integers(1, 400, (60, 4)).tolist():
        ids = np.arange(height * width, dtype=np.int32).reshape(height, width)
        expected = tf.image.resize(ids[..., None], size, "nearest")[..., 0]
        np.testing.assert_array_equal(Geometry(tuple(size)).move(ids.shape).mask(ids, 0), expected)


def test_masks_are_padded_with_the_fill_or_cropped_at_the_centre():
    padded = Geometry((4, 4), "pad").move(WIDE.shape).mask(WIDE, 255)
    np.testing.assert_array_equal(padded, [[255] * 4, [1, 3, 5, 7], [1, 3, 5, 7], [255] * 4])
    np.testing.assert_array_equal(
        Geometry((4, 4), "crop").move(WIDE.shape).mask(WIDE, 255), WIDE[:, 2:6]
    )


@pytest.mark.parametrize("fit", ["stretch", "pad", "crop"])
@pytest.mark.parametrize(
    ("shape", "region"), [((200, 400), None), ((400, 200), None), ((400, 400), (0.25, 0, 0.75, 1))]
)
def test_image_mask_and_box_land_together(fit, shape, region):
    ids = np.zeros(shape, np.int32)
    height, width = shape
    ids[int(0.4 * height) : int(0.6 * height), int(0.3 * width) : int(0.5 * width)] = 1
    geometry = Geometry((100, 100), fit, region)
    mask = geometry.move(shape).mask(ids, 9).numpy() == 1
    image = geometry.image(np.dstack([ids * 255] * 3).astype(np.uint8)).numpy()
    np.testing.assert_array_equal(image[..., 0] > 127, mask)
    boxes, _ = geometry.move(shape).boxes(tf.constant([[0.4, 0.3, 0.6, 0.5]]))
    rows, columns = np.nonzero(mask)
    outline = [rows.min(), columns.min(), rows.max() + 1, columns.max() + 1]
    np.testing.assert_allclose(boxes[0] * 100, outline, atol=0.01)
    restored = geometry.restore_mask(
        geometry.move(shape).mask(ids, 9), tf.constant(shape), 9
    ).numpy()
    np.testing.assert_array_equal(restored == 1, ids == 1)
    assert (restored == 9).any() == (fit == "crop" or region is not None)
    np.testing.assert_allclose(geometry.restore_boxes(boxes, shape), [[0.4, 0.3, 0.6, 0.5]], 1e-5)


def test_a_crop_clips_boxes_and_drops_those_outside():
    boxes = tf.constant([[0, 0, 1, 0.2], [0, 0, 1, 0.5]])
    moved, kept = Geometry((4, 4), "crop").move((4, 8)).boxes(boxes)
    assert (moved[1].numpy().tolist(), kept.numpy().tolist()) == ([0, 0, 1, 0.5], [False, True])


def test_a_sliver_keeps_one_pixel():
    white = np.full((1, 900, 3), 255, np.uint8)
    assert Geometry((8, 8), "pad").image(white).numpy().sum() == 8 * 3 * 255
    assert (Geometry((8, 8), region=(0.9, 0.5, 1, 0.5001)).image(white).numpy() == 255).all()
