"""Writing and reading small rows: 4 int64, 4 float32, a float32[16] and a string."""

from __future__ import annotations

import hashlib
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

from shardsmith import records

from .harness import Figures, timed

BATCH = 256
SPEC = {
    **{f"int{i}": tf.io.FixedLenFeature([], tf.int64) for i in range(4)},
    **{f"float{i}": tf.io.FixedLenFeature([], tf.float32) for i in range(4)},
    "vector": tf.io.FixedLenFeature([16], tf.float32),
    "name": tf.io.FixedLenFeature([], tf.string),
}


def write(work: Path, contestant: str, count: int) -> Figures:
    dataset, out = _dataset(count), work / f"rows-{contestant}"
    shutil.rmtree(out, ignore_errors=True)
    with timed() as figures:
        if contestant == "ours":
            records.write(dataset, out, progress=False)
        elif contestant == "save":
            dataset.save(str(out))
        elif contestant == "loop":
            _write_by_loop(dataset, out)
        else:
            assert sum(len(batch["name"]) for batch in dataset.batch(4096)) == count
    return {"rows/s": count / figures["seconds"]}


def read(work: Path, contestant: str) -> Figures:
    folder = work / "rows-ours"
    with timed() as figures:
        batches = (
            records.read(folder, batch_size=BATCH) if contestant == "ours" else _parsed(folder)
        )
        count = sum(len(batch["name"]) for batch in batches)
    return {"rows/s": count / figures["seconds"]}


def check_same_content(work: Path, count: int, loop_count: int) -> None:
    expected = _digest(_dataset(count).batch(BATCH))
    assert _digest(records.read(work / "rows-ours", batch_size=BATCH)) == expected
    assert _digest(_parsed(work / "rows-ours")) == expected
    assert _digest(tf.data.Dataset.load(str(work / "rows-save")).batch(BATCH)) == expected
    assert _digest(_parsed(work / "rows-loop")) == _digest(_dataset(loop_count).batch(BATCH))


def _dataset(count: int) -> tf.data.Dataset:
    random = np.random.default_rng(0)
    columns = {
        **{f"int{i}": random.integers(0, 10 ** (2 * i + 1), count) for i in range(4)},
        **{f"float{i}": random.random(count, np.float32) for i in range(4)},
        "vector": random.random((count, 16), np.float32),
        "name": tf.strings.join(["row-", tf.strings.as_string(tf.range(count))]),
    }
    return tf.data.Dataset.from_tensor_slices(columns)


def _write_by_loop(dataset: tf.data.Dataset, out: Path) -> None:
    """As TensorFlow's guide teaches it, over NumPy rows, which are quicker than tensors."""

    def feature(value: np.ndarray | bytes) -> tf.train.Feature:
        if isinstance(value, bytes):
            return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
        if value.dtype == np.int64:
            return tf.train.Feature(int64_list=tf.train.Int64List(value=value.ravel()))
        return tf.train.Feature(float_list=tf.train.FloatList(value=value.ravel()))

    (out / "Split-train").mkdir(parents=True)
    with tf.io.TFRecordWriter(str(out / "Split-train" / "data")) as writer:
        for row in dataset.as_numpy_iterator():
            features = tf.train.Features(feature={k: feature(v) for k, v in row.items()})
            writer.write(tf.train.Example(features=features).SerializeToString())


def _parsed(folder: Path) -> tf.data.Dataset:
    files = sorted(map(str, folder.glob("Split-train/*")))
    batches = tf.data.TFRecordDataset(files, buffer_size=1 << 20).batch(BATCH)
    parsed = batches.map(lambda batch: tf.io.parse_example(batch, SPEC), tf.data.AUTOTUNE)
    return parsed.prefetch(tf.data.AUTOTUNE)


def _digest(batches: tf.data.Dataset) -> str:
    digest = hashlib.sha256()
    for batch in batches.as_numpy_iterator():
        for name in SPEC:
            digest.update(b",".join(batch[name]) if name == "name" else batch[name].tobytes())
    return digest.hexdigest()
