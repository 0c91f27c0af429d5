"""What an earlier format version wrote must open in every release. Never regenerate `stored/`."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from shardsmith import records
from shardsmith.components import Recipe, export_model, input_info, model_inputs
from shardsmith.components.serving.skew import measure_skew

from .components.running import rows, tiny_model
from .components.transform.fitting import fit
from .pictures import levelled, noise, ramp

STORED = Path(__file__).parent / "stored" / "v1"


def every_kind():
    dense = {
        "double": np.float64([0.1, 0.2]),
        "bytes": np.uint8([[1, 2], [3, 4]]),
        "text": ["", "é"],
    }
    ragged, sparse = (
        tf.ragged.constant([[[1], []], [[2, 3]]]),
        tf.sparse.from_dense([[0, 5], [0, 0]]),
    )
    return tf.data.Dataset.from_tensor_slices((dense, ragged, sparse))


@pytest.mark.parametrize("split", ["train", "eval"])
def test_records_open_whole(split):
    def values(dataset):
        parts = (tf.nest.flatten(row, expand_composites=True) for row in dataset)
        return [[np.asarray(part).tolist() for part in row] for row in parts]

    assert records.verify(STORED / "rows") == {"train": 2, "eval": 2}
    stored = records.read(STORED / "rows", split)
    assert stored.element_spec == every_kind().element_spec
    assert values(stored) == values(every_kind())


def test_transform_outputs_give_the_tensors_of_their_own_graph():
    graph = STORED / "transform_graph"
    assert input_info(graph) == ("segmentation", (6, 8, 3), ("0", "1", "2"), 255)
    stored = rows(model_inputs(STORED / "transformed_examples", graph))
    assert len(stored) == 5
    np.testing.assert_equal(stored, rows(model_inputs(STORED / "examples", graph)))


def test_the_same_records_are_transformed_to_the_same_bytes(tmp_path):
    examples, _ = fit(STORED / "examples", tmp_path, Recipe((6, 8), "pad"))
    for split in ["train", "eval"]:
        shard = f"Split-{split}/data-00000-of-00001.tfrecord"
        expected = (STORED / "transformed_examples" / shard).read_bytes()
        assert Path(examples, shard).read_bytes() == expected


@pytest.mark.slow
def test_a_model_is_exported_with_an_earlier_graph(tmp_path):
    names = ["examples", "transformed_examples", "transform_graph"]
    *examples, graph = (str(STORED / name) for name in names)
    export_model(tiny_model(graph), graph, tmp_path)
    assert measure_skew(str(tmp_path), *examples, graph, ["eval"], 2, 0)["problems"] == []


def test_a_version_2_graph_opens_without_its_pixel_fns_module():
    folder = STORED.parent / "v2"
    graph = folder / "transform_graph"
    assert input_info(graph) == ("detection", (6, 8, 3), ("cat", "dog", "owl"), None)
    stored = rows(model_inputs(folder / "transformed_examples", graph))
    assert stored["0"]["box_ignored"].tolist() == [True, False]
    np.testing.assert_equal(stored, rows(model_inputs(folder / "examples", graph)))


def test_version_3_outputs_keep_their_levels_background_and_orientation():
    folder = STORED.parent / "v3"
    upright = np.asarray(noise(6, 8))
    shown = {"deep": levelled(ramp(0, 1023, 8)[1:7], 130, 893), "turned": upright}
    read = {row["id"].decode(): row for row in records.open(folder / "examples", as_numpy=True)}
    graph = folder / "transform_graph"
    stored = rows(model_inputs(folder / "transformed_examples", graph))
    np.testing.assert_equal(stored, rows(model_inputs(folder / "examples", graph)))
    for name, pixels in shown.items():
        np.testing.assert_array_equal(read[name]["image"], pixels)
        np.testing.assert_allclose(stored[name]["image"], pixels, atol=1e-3)
    np.testing.assert_allclose(stored["clear"]["image"][0, 0], (0, 0, 255), atol=1e-3)
