"""Generated records for each task, and ImageTransform's work on them without a pipeline."""

import numpy as np

from shardsmith import records
from shardsmith.components import user_code
from shardsmith.components.transform.preprocessing import Preprocessing
from shardsmith.components.transform.source_images import with_rendering
from shardsmith.components.transform.transformation import Transformation
from shardsmith.records.features.schema import to_schema
from shardsmith.records.jobs.runner import Runner
from shardsmith.records.reading.discovery import list_shards
from shardsmith.records.store.manifest import Manifest

from ...pictures import encoded, noise

NAMES = ("cat", "dog", "owl")
SIZES = [(20, 40), (36, 24), (30, 30), (20, 40)]
BOXES = [[[0, 0, 1, 0.2], [0.25, 0.5, 0.75, 1], [0, 0.25, 0.5, 0.75]], [], [[0, 0, 1, 1]], []]
# By task, and then by key: the feature, and its value in each example.
ANNOTATIONS = {
    "classification": {"label": (records.Label(NAMES), [0, 1, 2, 1])},
    "multilabel": {"labels": (records.Label(NAMES, (None,)), [[0, 2], [], [1], []])},
    "segmentation": {
        "mask": (records.Mask(NAMES), [np.indices(size).sum(0) % 3 for size in SIZES])
    },
    "detection": {
        "boxes": (records.Boxes(), BOXES),
        "box_labels": (records.Label(NAMES, (None,)), [[0, 1, 2], [], [1], []]),
        "box_ignored": (records.Tensor("bool", (None,)), [[False, True, False], [], [True], []]),
    },
}
FILES = [encoded(noise(*size, seed=index)) for index, size in enumerate(SIZES)]


def write_records(folder, fields):
    """Four examples, named "0" to "3", with `fields` in the form of an entry of ANNOTATIONS."""
    fields = {"id": (records.Tensor("string"), "0123"), "image": (records.Image(), FILES)} | fields
    table = [{key: values[row] for key, (_, values) in fields.items()} for row in range(4)]
    records.write(table, folder, features={key: feature for key, (feature, _) in fields.items()})
    return str(folder)


def fit(raw, folder, recipe, store="uint8", function=None, schema=None):
    """The uris of what `model_inputs` reads, and of the graph."""
    manifest = Manifest.find(str(raw))
    schema = schema or to_schema(manifest.features)
    examples, graph = str(folder / f"{store}-examples"), str(folder / f"{store}-graph")
    declared = Preprocessing.of_schema(recipe, schema, manifest)
    files = {split: list_shards(str(raw), split) for split in manifest.splits}
    transformation = Transformation(
        with_rendering(declared, manifest, files, Runner(), f"{graph}/.scratch"),
        function and user_code.dotted_path(function),
        schema,
        files,
        graph,
        Runner(),
    )
    if store == "none":
        transformation.write_graph()
        return str(raw), graph
    transformation.write_graph_and_examples(examples, store)
    return examples, graph
