"""Converting a folder of photos: Shardsmith, a TFDS builder, and an unchecked copy."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
import tensorflow_datasets as tfds

from shardsmith.records import convert
from shardsmith.records.sources.dataset import discover
from shardsmith.records.sources.options import SourceOptions

from .harness import Figures, timed

CONTESTANTS = ["headers", "decode", "tfds", "copy"]


class Photos(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, folder: Path, **options: Any) -> None:
        self._folder = folder
        super().__init__(**options)

    def _info(self) -> tfds.core.DatasetInfo:
        label = tfds.features.ClassLabel(names=sorted(os.listdir(self._folder)))
        features = {"id": tfds.features.Text(), "image": tfds.features.Image(), "label": label}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, _: Any) -> dict[str, Any]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for name, label, file in _listed(self._folder):
            yield name, {"id": name, "image": file, "label": label}


def write(work: Path, contestant: str) -> Figures:
    photos, out = work / "photos", work / f"photos-{contestant}"
    shutil.rmtree(out, ignore_errors=True)
    with timed() as figures:
        if contestant == "tfds":
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            Photos(photos, data_dir=out).download_and_prepare(download_config=config)
        elif contestant == "copy":
            _copy(photos, out)
        else:
            convert(photos, out, check=contestant, eval_fraction=0)
    return figures


def check_same_content(work: Path) -> None:
    def content(contestant: str) -> Counter[tuple[Any, ...]]:
        files = sorted(map(str, (work / f"photos-{contestant}").rglob("*.tfrecord*")))
        examples = map(
            tf.train.Example.FromString, tf.data.TFRecordDataset(files).as_numpy_iterator()
        )
        return Counter(
            (
                row["id"].bytes_list.value[0],
                row["label"].int64_list.value[0],
                hashlib.sha256(row["image"].bytes_list.value[0]).digest(),
            )
            for row in (example.features.feature for example in examples)
        )

    first, *others = map(content, CONTESTANTS)
    assert first and all(other == first for other in others)


def list_files(work: Path, contestant: str) -> Figures:
    with timed() as figures:
        if contestant == "ours":
            source = discover(str(work / "many"), SourceOptions())
            source.fingerprint()
            count = len(source.examples)
        else:
            count = len([os.stat(file) for _, _, file in _listed(work / "many")])
    return figures | {"files": count}


def list_frames(work: Path, contestant: str) -> Figures:
    """Frames that a table names by the ends of their paths, and whose own names all repeat."""
    with timed() as figures:
        if contestant == "ours":
            count = len(discover(str(work / "frames"), SourceOptions()).examples)
        else:
            count = len([os.stat(file) for _, _, file in _listed(work / "frames" / "images")])
    return figures | {"files": count}


def _listed(folder: Path) -> Iterator[tuple[str, int, str]]:
    for label, name in enumerate(sorted(os.listdir(folder))):
        for entry in os.scandir(folder / name):
            yield f"{name}/{entry.name}", label, entry.path


def _copy(photos: Path, out: Path) -> None:
    out.mkdir()
    with tf.io.TFRecordWriter(str(out / "data.tfrecord")) as writer:
        for name, label, file in _listed(photos):
            example = tf.train.Example()
            row = example.features.feature
            row["id"].bytes_list.value.append(name.encode())
            row["image"].bytes_list.value.append(Path(file).read_bytes())
            row["label"].int64_list.value.append(label)
            writer.write(example.SerializeToString())
