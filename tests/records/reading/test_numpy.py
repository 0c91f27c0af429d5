"""`open(as_numpy=True)` against `read`, which is the reference."""

import gzip
import io
import pickle
import subprocess
import sys
import textwrap
from collections import namedtuple

import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

from shardsmith import records
from shardsmith.records import ShardsmithError
from shardsmith.records.reading import indexing

from ..features.test_round_trip import DTYPES, generated
from ..helpers import example, numbers, write_plain

RANDOM = np.random.default_rng(0)


def exact(value):
    """Tensors and NumPy values in one form, whose equality is bit for bit."""
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    if isinstance(value, tf.SparseTensor):
        value = (value.indices, value.values, value.dense_shape)
    if isinstance(value, list | tuple | tf.RaggedTensor):
        count = value.nrows() if isinstance(value, tf.RaggedTensor) else len(value)
        return [exact(value[index]) for index in range(count)]
    value = value.numpy() if isinstance(value, tf.Tensor) else value
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    return array.dtype, array.shape, array.tolist() if array.dtype == object else array.tobytes()


def assert_same(path, names=None):
    pairs = zip(records.open(path, as_numpy=True), records.read(path), strict=True)
    different = [i for i, (ours, reference) in enumerate(pairs) if exact(ours) != exact(reference)]
    assert [names[index] if names else index for index in different] == []


def encoded(mode, kind, **options):
    pixels = RANDOM.integers(0, 256, (9, 14, 4), np.uint8)
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).convert(mode).save(file, kind, **options)
    return file.getvalue()


def test_every_dtype_and_shape(out):
    specs = {f"{d}{i}": tf.TensorSpec(s, d) for d in DTYPES for i, s in enumerate([(), (None, 2)])}
    specs |= {
        "any": tf.TensorSpec(None, "int32"),
        "open": tf.TensorSpec((None, None), "uint8"),
        "ragged": tf.RaggedTensorSpec([None, None, None, 2], "float32", 2),
        "words": tf.RaggedTensorSpec([None, None], "string", 1, tf.int32),
        "sparse": tf.SparseTensorSpec([None, 3], "float64"),
    }
    records.write(generated(specs, 6)[1], out)
    assert_same(out)


def test_labels_boxes_gaps_and_parsing_specs(out):
    ragged = tf.io.RaggedFeature
    kinds = ["RowLengths", "RowSplits", "RowStarts", "RowLimits", "ValueRowIds"]
    features = {k: ragged(tf.int64, f"{k}.v", [getattr(ragged, k)(f"{k}.p")]) for k in kinds} | {
        "pairs": ragged(tf.int64, "pairs.v", [ragged.UniformRowLength(2)]),
        "default": tf.io.FixedLenFeature([2], tf.string, ["a", "b"]),
        "list": tf.io.VarLenFeature(tf.float32),
        "label": records.Label(["cat", "dog"]),
        "boxes": records.Boxes(),
    }
    full = dict.fromkeys(kinds, ([1], [], [2, 3])) | {"pairs": [[1, 2]], "default": ["c", "d"]}
    full = {key: list(value) for key, value in full.items()}
    full |= {"list": [0.5], "label": "dog", "boxes": [[0, 0, 1, 1]], "gap": 0.25, "text": ""}
    empty = {key: [] for key in [*kinds, "pairs", "boxes"]} | {"label": "cat"}
    records.write([full, empty], out, features=features)
    assert_same(out)


def test_image_files(out):
    files = {f"{mode} JPEG": encoded(mode, "JPEG") for mode in ("RGB", "L", "CMYK")}
    for options in ({"progressive": True}, {"subsampling": 1}, {"keep_rgb": True}):
        files[f"JPEG with {options}"] = encoded("RGB", "JPEG", **options)
    files |= {f"{mode} PNG": encoded(mode, "PNG") for mode in ("1", "L", "LA", "P", "RGBA")}
    files |= {f"{mode} BMP": encoded(mode, "BMP") for mode in ("P", "RGB")}
    files |= {f"{mode} WebP": encoded(mode, "WEBP") for mode in ("RGB", "RGBA")}
    files |= {"GIF": encoded("RGB", "GIF"), "clear GIF": encoded("P", "GIF", transparency=3)}
    files["16 bits"] = tf.io.encode_png(RANDOM.integers(0, 65536, (3, 4, 1), np.uint16)).numpy()
    for orientation in range(10):
        exif = PIL.Image.Exif()
        exif[0x0112] = orientation
        files[f"turned {orientation}"] = encoded("RGB", "JPEG", exif=exif)
    files["turned PNG"] = encoded("RGB", "PNG", exif=exif)
    records.write({"image": list(files.values())}, out, features={"image": records.Image()})
    assert_same(out, list(files))
    assert records.open(out, as_numpy=True)[0]["image"].flags.writeable


def test_pixels_in_their_given_shape(out):
    row = {
        f"{dtype} {last}": RANDOM.integers(0, np.iinfo(dtype).max, (5, 7, *last), dtype)
        for dtype in ("uint8", "uint16")
        for last in [(), (1,), (2,), (3,), (4,)]
    }
    features = dict.fromkeys(row, records.Image())
    row |= {"grey": row["uint8 ()"], "colour": row["uint8 (3,)"]}
    features |= dict.fromkeys(["grey", "colour"], records.Image("jpeg"))
    row |= {"mask": row["uint8 ()"], "wide mask": row["uint16 ()"]}
    features |= dict.fromkeys(["mask", "wide mask"], records.Mask())
    records.write([row], out, features=features)
    assert_same(out)


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["exif", "odd", "pngsuite", "photos"])
def test_real_images(real_data, folder, out):
    kinds = {".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp"}
    files = sorted(file for file in (real_data / folder).rglob("*") if file.suffix in kinds)
    rows = [{"image": file.read_bytes()} for file in files]
    records.write(rows, out, features={"image": records.Image()})
    assert_same(out, [file.name for file in files])


def test_other_peoples_records(tmp_path, monkeypatch):
    sequence = tf.train.SequenceExample(context=example(n=1, xs=[0.5, 1.5]).features)
    for step in ([1, 2], []):
        sequence.feature_lists.feature_list["steps"].feature.add().int64_list.value.extend(step)
    assert_same(write_plain(tmp_path / "a.tfrecord", [sequence, example(n=2)]))
    opaque = write_plain(tmp_path / "b.tfrecord", [b"not an example"])
    assert records.open(opaque, as_numpy=True)[0] == b"not an example"
    monkeypatch.setattr("shardsmith.records.reading.source.SAMPLE_RECORDS", 1)
    odd = [example(n=1, more=1), example(n=0.5), example(n=[1, 2])]
    opened = records.open(write_plain(tmp_path / "c", [example(n=1)] * 5000 + odd), as_numpy=True)
    for position, key in enumerate(["more", "n", "n"], 5000):
        with pytest.raises(ShardsmithError, match=f"record {position}, field '{key}'"):
            opened[position]


@pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB"])
def test_indexes_slices_and_lists(out, compression, monkeypatch):
    monkeypatch.setattr(indexing, "_MIN_MARK_BYTES", 500)
    monkeypatch.setattr(indexing, "_BLOCK_BYTES", 64)
    records.write(numbers(300), out, num_shards=3, compression=compression)
    records.write(numbers(1, 300), out, split="test", num_shards=2)
    opened, order = records.open(out, as_numpy=True), RANDOM.permutation(301)
    assert [row["n"] for row in opened[order]] == order.tolist()
    copy = pickle.loads(pickle.dumps(opened))
    assert [row["n"] for row in copy[-1:90:-100]] == [300, 200, 100]
    assert (copy[np.array(7)], copy[[-301]], copy[[]]) == ({"n": 7}, [{"n": 0}], [])
    with pytest.raises(IndexError):
        copy[[0, -302]]


def test_gzip_files_joined_end_to_end(tmp_path):
    data = write_plain(tmp_path / "plain", [example(n=n) for n in range(9)]).read_bytes()
    (tmp_path / "joined").write_bytes(gzip.compress(data[:50]) + gzip.compress(data[50:]))
    assert [row["n"] for row in records.open(tmp_path / "joined", as_numpy=True)[::-4]] == [8, 4, 0]


def test_damage_is_named(out):
    rows = [{"image": encoded("RGB", "JPEG")[:-60]}] * 2
    records.write(rows, out, features={"image": records.Image()})
    with pytest.raises(ShardsmithError, match="record 1, field 'image': the image does not decode"):
        records.open(out, as_numpy=True)[1]
    next(out.glob("offsets/*/*")).write_bytes(bytes(24))
    with pytest.raises(ShardsmithError, match="does not match"):
        records.open(out, as_numpy=True)[1]


def test_named_tuples_survive_pickling(out):
    records.write([namedtuple("Pair", "left right")(1, "a")], out)
    row = pickle.loads(pickle.dumps(records.open(out, as_numpy=True)[0]))
    assert (type(row).__name__, row.left, row.right) == ("Pair", 1, b"a")


def run(code, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.check_output(command, text=True, timeout=300).splitlines()


@pytest.mark.parametrize("place", ["tmp_path", pytest.param("s3_bucket", marks=pytest.mark.slow)])
def test_forked_workers_need_no_tensorflow(place, request):
    path = f"{request.getfixturevalue(place)}/records"
    rows = [{"image": encoded("RGB", "PNG"), "n": n} for n in range(4)]
    records.write(rows[:2], path, features={"image": records.Image()})
    records.write(
        rows[2:], path, features={"image": records.Image()}, split="b", compression="gzip"
    )
    code = """
        import multiprocessing, sys
        from shardsmith import records
        opened = records.open(sys.argv[1], as_numpy=True)
        def number(index): return int(opened[index]["n"])
        opened[:], opened.gallery(), records.verify(sys.argv[1])
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(number, range(4)))
        print({"tensorflow", "apache_beam"} & set(sys.modules))
    """
    assert run(code, path) == ["[0, 1, 2, 3]", "set()"]


@pytest.mark.slow
def test_tensors_after_a_fork_come_or_are_refused(out):
    records.write([{"image": encoded("RGB", "PNG")}], out, features={"image": records.Image()})
    records.write([{"lists": [[1], []]}], out, split="ragged")
    code = """
        import multiprocessing, sys
        from shardsmith import records
        opened = records.open(sys.argv[1])
        def look(index):
            try: return opened[index]["image"].numpy().shape
            except records.ShardsmithError as error: return error
        opened[:]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*pool.map(look, range(2)), sep="\\n")
    """
    shape, refusal = run(code, out)
    assert shape == "(9, 14, 3)"
    assert "as_numpy=True" in refusal
