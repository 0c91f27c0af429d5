"""What format version 1 wrote must open in every release. Never regenerate `stored/v1`."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from shardsmith import records
from shardsmith.components import input_info, model_inputs

from .components.running import rows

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
