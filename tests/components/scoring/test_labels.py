import numpy as np
import pytest

from shardsmith.components.scoring import (
    NOTHING,
    BoxScorer,
    ClassMatch,
    LabelScorer,
    MaskScorer,
    MultilabelScorer,
)


def classified(pairs, match=None):
    scorer = LabelScorer(match)
    for true, said in pairs:
        scorer.add({"label": true}, {"class_id": said, "probabilities": np.eye(3)[said]})
    return scorer


def test_a_classifiers_figures():
    scores = classified([(0, 0), (0, 0)]).merge(classified([(0, 1), (1, 1), (1, 2)])).result()
    assert scores.metrics == pytest.approx({"accuracy": 3 / 5, "f1": (0.8 + 0.5 + 0) / 3})
    assert scores.by_class[0] == pytest.approx(
        {"iou": 2 / 3, "recall": 2 / 3, "precision": 1, "f1": 0.8, "support": 3}
    )


def test_a_confident_mistake_is_worse_than_a_doubtful_one_and_that_than_a_doubtful_hit():
    errors = [
        LabelScorer().add({"label": 0}, {"class_id": np.argmax(p), "probabilities": p})["error"]
        for p in ([0.1, 0.9, 0], [0.45, 0.55, 0], [0.4, 0.3, 0.3])
    ]
    assert errors[0] > errors[1] > 0.5 > errors[2]


def test_classes_match_by_name_in_any_order_and_case():
    match = ClassMatch(["dog", "Cat", "fox"], ["ant", "cat", "dog"])
    assert match.names == ["ant", "cat", "dog", "fox"]
    assert (match.shared, match.data_only, match.model_only) == ([1, 2], [0], [3])
    scorer = classified([(2, 0), (1, 1), (1, 2), (0, 0)], match)
    assert scorer.result().metrics["accuracy"] == 2 / 4
    assert scorer.result(only=match.shared).metrics["accuracy"] == 2 / 3


@pytest.mark.parametrize(
    ("model", "data", "ids"),
    [
        (["2", "1"], ["1", "2"], [1, 0]),
        (["a", "A"], ["A", "b"], [2, 0]),
        (["crane", "crane"], ["crane", "crane"], [0, 1]),
        ([], ["b", "a"], [0, 1]),
    ],
)
def test_ids_of_awkward_names(model, data, ids):
    assert ClassMatch(model, data).to_data([0, 1]).tolist() == ids


def test_ignored_and_unseen_pixels_are_not_scored():
    scorer = MaskScorer(ClassMatch(["b", "a"], ["a", "b"]), ignore_id=255)
    truth = np.array([[0, 0, 255, 1], [1, 1, 255, 255]], np.uint8)[..., None]
    row = scorer.add({"mask": truth}, {"mask": np.array([[1, 1, 0, NOTHING], [1, 0, 0, NOTHING]])})
    assert scorer.confusion == {(0, 0): 2, (1, 0): 1, (1, 1): 1}
    assert scorer.unscored == 1
    assert scorer.result().metrics == pytest.approx({"pixel_accuracy": 0.75, "mean_iou": 7 / 12})
    assert (row["pixels"], row["error"]) == pytest.approx((4, 5 / 12))


def test_several_labels_with_tied_scores_and_unshared_classes():
    scorer = MultilabelScorer(ClassMatch(["b", "a", "unseen"], ["a", "b", "new"]))
    for labels, scores in [
        ([0], [0.1, 0.9, 0.9]),
        ([], [0.2, 0.6, 0.9]),
        ([0, 1], [0.3, 0.6, 0.9]),
        ([2], [0.4, 0.1, 0.9]),
    ]:
        row = scorer.add({"labels": labels}, {"probabilities": scores})
    assert (row["truth"], row["predicted"], row["error"]) == (["new"], [], 1)
    scores = scorer.result()
    precisions = {i: figures["ap"] for i, figures in scores.by_class.items()}
    assert precisions == pytest.approx({0: (1 + 2 / 3) / 2, 1: 1 / 2, 2: 0})
    assert scores.metrics == pytest.approx({"map": (5 / 6 + 1 / 2) / 3, "f1": 0.8 / 3})


def test_answers_that_are_not_finite_are_counted():
    scorer = classified([(0, 0)])
    scorer.add({"label": 0}, {"class_id": 0, "probabilities": [np.nan, np.nan]})
    assert (scorer.examples, scorer.not_finite) == (2, 1)


@pytest.mark.parametrize("kind", [LabelScorer, MaskScorer, MultilabelScorer, BoxScorer])
def test_no_examples_score_zero(kind):
    assert kind().result().metrics == dict.fromkeys(kind.metrics, 0)
