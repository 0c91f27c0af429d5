import keras
import numpy as np
import pytest
import tensorflow as tf

from shardsmith.components.tasks import TASKS, Request, centers
from shardsmith.records.errors import ShardsmithError
from shardsmith.records.images.geometry import Geometry
from shardsmith.records.targets.registry import TARGETS

SIZE = (32, 32)


def request(*upright_sizes, **geometry):
    sizes = tf.reshape(tf.constant(upright_sizes, tf.int32), [-1, 2])
    return Request(("a", "b"), Geometry(SIZE, **geometry), sizes)


def grid(*cells):
    """A detector's outputs on 4x4 cells, from (row, column, class, logit, half a side in cells)."""
    logits, sides = np.full((1, 4, 4, 2), -9, np.float32), np.zeros((1, 4, 4, 4), np.float32)
    for row, column, class_id, logit, half in cells:
        logits[0, row, column, class_id], sides[0, row, column] = logit, np.log(half + 0.5)
    return {centers.LOGITS: tf.constant(logits), centers.SIDES: tf.constant(sides)}


def test_every_target_has_a_task():
    assert {name: task.target for name, task in TASKS.items()} == TARGETS
    assert all(set(task.guarded) <= set(task.metrics) for task in TASKS.values())


@pytest.mark.parametrize("task", TASKS.values(), ids=list(TASKS))
def test_a_network_passes_its_check_and_an_empty_batch_gets_an_empty_answer(task):
    outputs = task.network((*SIZE, 3), 2)(tf.zeros([1, *SIZE, 3]))
    task.check(outputs, SIZE, 2)
    with pytest.raises(ShardsmithError, match="one score a class"):
        task.check(outputs, SIZE, 3)
    nothing = tf.nest.map_structure(lambda output: output[:0], outputs)
    answer = tf.function(lambda outputs: task.answer(outputs, request()), autograph=False)(nothing)
    assert set(task.scorer.needs) <= set(answer) and not any(map(len, answer.values()))


def test_duplicates_are_suppressed_within_a_class_and_the_best_come_first():
    outputs = grid((1, 1, 0, 1, 1.5), (1, 2, 0, 0, 2.0), (1, 1, 1, 2, 1.5), (3, 3, 0, -1, 0.25))
    outputs[centers.SIDES] = tf.tensor_scatter_nd_update(
        outputs[centers.SIDES], [[0, 1, 2]], [np.log(np.float32([2, 3, 2, 1.1]))]
    )
    answer = TASKS["detection"].answer(outputs, request((64, 64)))
    assert answer["count"].numpy().tolist() == [3] and answer["boxes"].shape == (1, 100, 4)
    assert answer["class_name"][0, :4].numpy().tolist() == [b"b", b"a", b"a", b""]
    assert answer["class_id"][0, :4].numpy().tolist() == [1, 0, 0, -1]
    np.testing.assert_allclose(answer["scores"][0, :4], [0.881, 0.731, 0.269, 0], atol=1e-3)
    np.testing.assert_allclose(answer["boxes"][0, 1], [0, 0, 0.75, 0.75], atol=1e-6)


@pytest.mark.parametrize(
    "geometry, expected",
    [
        ({"fit": "stretch"}, [0.25, 0.25, 0.5, 0.5]),
        ({"fit": "pad"}, [0, 0.25, 0.5, 0.5]),
        ({"fit": "crop"}, [0.25, 0.375, 0.5, 0.5]),
        ({"region": (0, 0.5, 1, 1)}, [0.25, 0.625, 0.5, 0.75]),
    ],
)
def test_boxes_are_answered_in_the_frame_of_the_request(geometry, expected):
    answer = TASKS["detection"].answer(grid((1, 1, 0, 3, 0.5)), request((40, 80), **geometry))
    np.testing.assert_allclose(answer["boxes"][0, 0], expected, atol=1e-6)


def test_a_box_on_the_padding_is_not_answered():
    answer = TASKS["detection"].answer(grid((0, 1, 0, 3, 0.4)), request((40, 80), fit="pad"))
    assert answer["count"].numpy().tolist() == [0]


def test_an_ignored_object_costs_nothing_whether_found_or_not():
    def loss(outputs, boxes, ignored):
        batch = {
            "boxes": tf.RaggedTensor.from_row_lengths(
                np.float32(boxes).reshape(-1, 4), [len(boxes)]
            ),
            "box_labels": tf.ragged.constant([[1] * len(boxes)], tf.int64),
            "box_ignored": tf.ragged.constant([[ignored] * len(boxes)], tf.bool),
        }
        (objects,) = TASKS["detection"].truth(batch, 255)
        return float(centers.loss(objects, tf.concat(tf.nest.flatten(outputs), -1)))

    box, found, missed = [[0.25, 0.25, 0.5, 0.5]], grid((1, 1, 1, 9, 0.5)), grid()
    assert max(loss(found, box, True), loss(missed, box, True), loss(missed, [], False)) < 0.01
    assert loss(found, box, False) < loss(missed, box, False) / 2  # its neighbours are taught too
    assert min(loss(missed, box, False), loss(found, [], False)) > 1
    assert loss(grid((1, 1, 0, 9, 0.5)), box, True) > 1  # another class is not excused


@pytest.mark.parametrize("activation", [None, "sigmoid"])
def test_logits_of_several_labels_are_told_from_probabilities(activation):
    layer = keras.layers.Dense(2, activation, kernel_initializer="ones")
    guess = TASKS["multilabel"].gives_probabilities(lambda: layer(tf.constant([[0.5]])))
    assert guess == (activation == "sigmoid")
