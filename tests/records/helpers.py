import numpy as np
import tensorflow as tf


def example(**values):
    result = tf.train.Example()
    for key, items in values.items():
        items = items if isinstance(items, list) else [items]
        kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(items[0])]
        getattr(result.features.feature[key], kind).value.extend(items)
    return result


def write_plain(path, messages, compression=None):
    """A file from TensorFlow's own writer."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for message in messages:
            writer.write(message if isinstance(message, bytes) else message.SerializeToString())
    return path


def bits(value):
    """A nest of tensors in a form whose equality is bit for bit."""
    parts = tf.nest.flatten(value, expand_composites=True)
    arrays = [tf.expand_dims(part, 0).numpy() for part in parts]
    return [(a.dtype, a.shape, a.tolist() if a.dtype == object else a.tobytes()) for a in arrays]


def column(dataset, name):
    return [np.asarray(row[name]).tolist() for row in dataset]


def numbers(count, start=0):
    return {"n": np.arange(start, start + count)}
