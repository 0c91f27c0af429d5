"""The exact TensorFlow Metadata schema of a set of features."""

from collections.abc import Mapping

import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from . import Feature, classes_of, parse_spec
from .specs import Steps

_TYPES = {"int64": schema_pb2.INT, "float32": schema_pb2.FLOAT, "string": schema_pb2.BYTES}
_CLASSES = "classes"
_IGNORE_ID = "ignore_id="
_FEATURE_LISTS = "##SEQUENCE##"  # The column under which TFX puts a SequenceExample's lists.


def to_schema(features: Mapping[str, Feature]) -> schema_pb2.Schema:
    """A schema whose feature spec is the stored one, with the class names and the ignore id."""
    schema = schema_pb2.Schema()
    domains = {k: v for name, feature in features.items() for k, v in feature.domains(name).items()}
    for key, spec in sorted(parse_spec(features).items()):
        entry = schema.feature.add(name=key, type=_TYPES[spec.dtype.name], **domains.get(key, {}))
        if isinstance(spec, tf.io.FixedLenFeature) and spec.default_value is None:
            entry.presence.min_fraction = 1
            entry.shape.SetInParent()
            for size in spec.shape:
                entry.shape.dim.add(size=size)
    if lists := [feature for feature in features.values() if isinstance(feature, Steps)]:
        parent = schema.feature.add(name=_FEATURE_LISTS, type=schema_pb2.STRUCT)
        for steps in lists:
            parent.struct_domain.feature.add(name=steps.key, type=_TYPES[steps.dtype])
    names, ignore_id = classes_of(features)
    if names:
        schema.string_domain.add(name=_CLASSES, value=names)
    if ignore_id is not None:
        schema.annotation.tag.append(f"{_IGNORE_ID}{ignore_id}")
    return schema


def read_classes(schema: schema_pb2.Schema) -> tuple[tuple[str, ...], int | None]:
    """The class names and the ignore id that `to_schema` recorded."""
    names = (tuple(domain.value) for domain in schema.string_domain if domain.name == _CLASSES)
    tags = (tag for tag in schema.annotation.tag if tag.startswith(_IGNORE_ID))
    return next(names, ()), next((int(tag.removeprefix(_IGNORE_ID)) for tag in tags), None)
