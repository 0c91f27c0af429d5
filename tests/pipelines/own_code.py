"""What a user would bring: a model, a Trainer module and a dataset function."""

import keras
import numpy as np
import tensorflow as tf

from shardsmith.components import export_model, input_info, model_inputs


def mobilenet(input_shape, num_classes):
    backbone = keras.applications.MobileNet(
        input_shape, 0.25, include_top=False, weights=None, pooling="avg"
    )
    return keras.Sequential([backbone, keras.layers.Dense(num_classes, activation="softmax")])


def always_wrong(input_shape, num_classes):
    """On `shades`, dark is class 0 and bright is class 1."""
    inputs = keras.Input(input_shape)
    brightness = keras.layers.GlobalAveragePooling2D()(inputs)
    weights = keras.initializers.Constant([[9, -9]] * 3)
    return keras.Model(inputs, keras.layers.Dense(2, kernel_initializer=weights)(brightness))


def shades():
    def split(count, darkest):
        labels = np.arange(count) % 2
        levels = darkest + 150 * labels + np.arange(count)
        pixels = np.broadcast_to(levels[:, None, None, None], (count, 8, 8, 3)).astype(np.uint8)
        return tf.data.Dataset.from_tensor_slices({"image": pixels, "label": labels})

    return {"train": split(16, 40), "eval": split(6, 56)}


def shades_with_a_column():
    return {name: rows.map(lambda row: row | {"camera": 1}) for name, rows in shades().items()}


def camera_as_number(inputs):
    return {"camera_number": tf.cast(tf.reshape(inputs["camera"], [-1, 1]), tf.float32)}


def by_camera(input_shape, num_classes):
    inputs = {"image": keras.Input(input_shape), "camera_number": keras.Input((1,))}
    both = keras.layers.concatenate([keras.layers.Flatten()(each) for each in inputs.values()])
    return keras.Model(inputs, keras.layers.Dense(num_classes)(both))


def untrained(fn_args):
    graph = fn_args.transform_graph_path
    model = keras.Sequential([keras.Input(input_info(graph).shape), keras.layers.Dense(1)])
    export_model(model, graph, fn_args.serving_model_dir)


def not_a_number(fn_args):
    graph = fn_args.transform_graph_path
    dense = keras.layers.Dense(2, kernel_initializer=keras.initializers.Constant(np.nan))
    model = keras.Sequential([keras.Input(input_info(graph).shape), keras.layers.Flatten(), dense])
    export_model(model, graph, fn_args.serving_model_dir)


def count_boxes(fn_args):
    graph = fn_args.transform_graph_path
    layers = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input(input_info(graph).shape), *layers])
    model.compile("adam", "mse")
    batches = model_inputs(fn_args.train_files, graph, augment=True)
    model.fit(batches.map(lambda b: (b["image"], b["boxes"].row_lengths())), verbose=0)
    export_model(model, graph, fn_args.serving_model_dir)
