"""Two tasks for `pyflyte-execute`. The first one's outputs are named as the second one's inputs."""

import os
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import tensorflow as tf
from flytekit import task

from shardsmith import records
from shardsmith.records.flyte import TFRecordDatasetConfig, TFRecordFile, TFRecordsDirectory

Packed = Annotated[TFRecordsDirectory, TFRecordDatasetConfig(compression_type="GZIP")]


@dataclass
class Prepared:
    folder: TFRecordsDirectory
    files: list[TFRecordFile]
    spare: TFRecordFile | None = None


class Produced(NamedTuple):
    file: TFRecordFile
    folder: Packed
    parsed: tf.data.Dataset
    from_bucket: TFRecordsDirectory
    prepared: Prepared


def rows(start):
    return tf.data.Dataset.range(start, start + 2).map(lambda n: {"n": n})


def written(start):
    records.write(rows(start), f"own-{start}", num_shards=2)
    return os.path.abspath(f"own-{start}")


@task
def produce(existing: str) -> Produced:
    prepared = Prepared(TFRecordsDirectory(written(8)), [TFRecordFile(written(10))])
    return Produced(rows(0), rows(2), rows(4), existing, prepared)


@task
def consume(
    file: TFRecordFile,
    folder: Packed,
    parsed: tf.data.Dataset,
    from_bucket: TFRecordsDirectory,
    prepared: Prepared,
) -> list[int]:
    def parse(record):
        return tf.io.parse_single_example(record, {"n": tf.io.FixedLenFeature([], tf.int64)})

    assert prepared.spare is None
    datasets = [file.map(parse), folder.map(parse), parsed, from_bucket.map(parse)]
    datasets += [records.read(place) for place in (prepared.folder, *prepared.files)]
    return [int(row["n"]) for dataset in datasets for row in dataset]
