"""TFRecords of the Object Detection API."""

import gzip
import io
import pickle

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tensorflow as tf

from shardsmith.records.store.framing import frame

from ..helpers import converted, encoded, find, make, photo, stripes
from .objects import boxes_of, ignored_of, refusal, said, splits_of, suggested

SIDES = {"xmin": 0.1, "ymin": 0.1, "xmax": 0.5, "ymax": 0.5}
MAP = "item { id: 1 name: '/m/01' display_name: 'cat' }\nitem { id: 3 name: 'dog' }"


def record(name, image=None, sides=SIDES, **objects):
    example = tf.train.Example()
    fields = example.features.feature
    fields["image/encoded"].bytes_list.value.append(image or photo(name))
    fields["image/filename"].bytes_list.value.append(name.encode())
    count = len(next(iter(objects.values()), []))
    for side, value in sides.items():
        fields[f"image/object/bbox/{side}"].float_list.value.extend([value] * count)
    for key, values in objects.items():
        field = fields["image/object/" + ("class/" if key in ("label", "text") else "") + key]
        (field.bytes_list if isinstance(values[0], bytes) else field.int64_list).value.extend(
            values
        )
    return example.SerializeToString()


def classes_in(source):
    return [box[0] for boxes in boxes_of(source).values() for box in boxes]


@pytest.mark.parametrize(
    ("objects", "files", "options", "expected"),
    [
        ({"label": [3, 1]}, {"label_map.pbtxt": MAP}, {}, "dog cat"),
        ({"label": [3, 1], "text": [b"dog", b"/m/01"]}, {"a.pbtxt": MAP}, {}, "dog cat"),
        ({"text": [b"dog", b"cat"]}, {"label_map.pbtxt": MAP}, {}, "dog cat"),
        ({"label": [3, 1], "text": [b"owl", b"emu"]}, {"other.pbtxt": MAP}, {}, "owl emu"),
        ({"label": [2, 1], "text": [b"1", b"2"]}, {}, {}, "1 2"),
        ({"label": [2, 1]}, {}, {}, "2 1"),
        ({"label": [2, 1]}, {"list.txt": "cat\ndog"}, {"classes": "list.txt"}, "dog cat"),
    ],
)
def test_classes_come_from_texts_or_ids_and_there_is_no_class_0(
    root, objects, files, options, expected
):
    source = find(make(root, {"a.record": frame([record("1.jpg", **objects)]), **files}), **options)
    assert classes_in(source) == expected.split()
    assert source.classes.names == tuple(expected.split()[::-1])


def test_shards_gzip_and_splits(root):
    shards = {
        "pets_train.record-00000-of-00002": frame([record("1.jpg", label=[1]), record("1.jpg")]),
        "pets_train.record-00001-of-00002": frame([record("C:\\a\\2.jpg", label=[3])]),
        "valid/pets.tfrecord.gz": gzip.compress(frame([record(n, label=[1]) for n in "34"])),
        "test.tfrecord": frame([record("5.jpg")]),
    }
    make(root, {**shards, "label_map.pbtxt": MAP, "ckpt.data-00000-of-00001": b"weights"})
    source = find(root)
    assert list(splits_of(source).items()) == [
        ("pets_train.record-00000-of-00002/1.jpg", "train"),
        ("pets_train.record-00000-of-00002#1", "train"),
        ("pets_train.record-00001-of-00002/2.jpg", "train"),
        ("valid/pets.tfrecord.gz/3", "eval"),
        ("valid/pets.tfrecord.gz/4", "eval"),
    ]
    blob = pickle.dumps(source.examples[-1].image)
    assert pickle.loads(blob).read() == photo("4")
    assert photo("4")[-100:] not in blob


def test_difficult_and_crowd_objects_are_ignored(root):
    content = record("1.jpg", label=[1, 1, 1], difficult=[0, 1, 0], is_crowd=[0, 0, 1])
    assert ignored_of(find(make(root, {"a.record": frame([content])}))) == [False, True, True]


def test_instance_masks(root):
    masks = [encoded(stripes(1, 0, 0, 0)), encoded(stripes(0, 0, 0, 1))]
    make(root, {"a.record": frame([record("1.jpg", label=[3, 1], mask=masks)]), "a.pbtxt": MAP})
    assert "Not stored: sets of masks (1)" in said(find(root))
    manifest, rows = converted(root, task="segmentation")
    names = np.array(manifest.classes)[rows["a.record/1.jpg"]["mask"][0, ::5]]
    assert names.tolist() == ["dog", "background", "background", "cat"]
    assert manifest.classes == ("background", "cat", "dog")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_turn_with_their_image(root, orientation):
    pixels, exif = np.zeros((10, 20), np.uint8), PIL.Image.Exif()
    pixels[1:5, 2:6], exif[0x0112] = 255, orientation
    image = encoded(pixels, "JPEG", exif=exif, quality=100)
    make(root, {"a.record": frame([record("1", image, SIDES | {"xmax": 0.3}, label=[1])])})
    upright = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(image)))
    expected = np.divide(upright.point(lambda level: level > 127).getbbox(), upright.size * 2)
    np.testing.assert_allclose(find(root).examples[0].boxes[0][1:5], expected, atol=1e-6)


@pytest.mark.parametrize("orientation", [3, 6])
def test_masks_turn_with_their_image(root, orientation):
    ids, exif = stripes(0, 1, 0, 0), PIL.Image.Exif()
    exif[0x0112] = orientation
    image = encoded(ids * 255, exif=exif)
    make(root, {"a.record": frame([record("1", image, label=[1], mask=[encoded(ids)])])})
    (row,) = converted(root, task="segmentation")[1].values()
    assert not np.array_equal(row["mask"], ids)
    np.testing.assert_array_equal(row["mask"], row["image"][..., 0] // 255)


def test_two_label_maps_get_a_remedy_that_works(root):
    files = {"a.pbtxt": MAP, "b.pbtxt": MAP.replace("cat", "owl")}
    make(root, {"a.record": frame([record("1.jpg", label=[1])]), **files})
    assert classes_in(find(root, classes=suggested(root, "classes")[0])) == ["cat"]
    assert classes_in(find(root, classes="b.pbtxt")) == ["owl"]


GOOD = frame([record("1.jpg", label=[1])])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD[:-9], "b.record is damaged at record 0"),
        (b"x" * 50, "b.record is damaged at record 0"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64, "git lfs pull"),
        (frame([b"\xff\xff"]), "no tf.train.Example"),
        (frame([record("2.jpg", label=[1, 1], text=[b"cat"])]), "differ in number"),
        (frame([record("2.jpg", sides=SIDES | {"xmax": 10}, label=[1])]), "not pixels"),
        (frame([record("2.jpg", label=[2])]), "has the class 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_records_are_named(root, content, message):
    assert message in refusal(make(root, {"a.record": GOOD, "b.record": content, "a.pbtxt": MAP}))


def test_a_broken_shard_beside_class_folders_stops_nothing(root):
    make(root, {"cat/1.jpg": None, "dog/2.jpg": None, "old.tfrecord": GOOD[:-9]})
    assert find(root).classes.names == ("cat", "dog")


def test_datumaros_export(real_data):
    source = find(real_data / "foreign_tfrecords/datumaro_detection")
    assert classes_in(source) == ["label_2", "label_3", "label_3"]
    assert source.classes.names == tuple(f"label_{n}" for n in range(10))
    assert list(splits_of(source).values()) == ["train", "eval"]
