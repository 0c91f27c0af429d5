"""A Flyte workflow that converts a folder of class folders and trains a classifier on it.

Run it with `python examples/flyte_images.py FOLDER`.
"""

import os
import sys
from typing import Annotated

import keras
import tensorflow as tf
from flytekit import FlyteDirectory, current_context, task, workflow

from shardsmith import records
from shardsmith.records.flyte import TFRecordDatasetConfig, TFRecordsDirectory

Train = Annotated[tf.data.Dataset, TFRecordDatasetConfig(split="train")]
Eval = Annotated[tf.data.Dataset, TFRecordDatasetConfig(split="eval")]
SIZE = 32


@task
def convert(images: FlyteDirectory) -> tuple[TFRecordsDirectory, int]:
    out = os.path.join(current_context().working_directory, "records")
    records.convert(images.download(), out, resize=(SIZE, SIZE), overwrite=True)
    return TFRecordsDirectory(out), len(records.open(out).classes)


def batches(rows: tf.data.Dataset) -> tf.data.Dataset:
    pairs = rows.map(lambda row: (tf.ensure_shape(row["image"], [SIZE, SIZE, 3]), row["label"]))
    return pairs.cache().shuffle(1024, seed=0).batch(16)


@task
def train(training: Train, evaluation: Eval, classes: int, epochs: int) -> float:
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((SIZE, SIZE, 3)),
            keras.layers.Rescaling(1 / 127.5, -1),
            keras.layers.Conv2D(32, 3, strides=2, activation="relu"),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(classes, activation="softmax"),
        ]
    )
    model.compile(
        keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    model.fit(batches(training), epochs=epochs, shuffle=False, verbose=0)
    return model.evaluate(batches(evaluation), verbose=0, return_dict=True)["accuracy"]


@workflow
def classify(images: FlyteDirectory, epochs: int = 20) -> float:
    data, classes = convert(images=images)
    return train(training=data, evaluation=data, classes=classes, epochs=epochs)


if __name__ == "__main__":
    print(f"Accuracy: {classify(images=sys.argv[1]):.2f}")
