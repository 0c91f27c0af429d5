"""Whether scores beat guessing, and how far they can be trusted."""

import itertools

import numpy as np
import pytest

from shardsmith.components.scoring import LabelScorer, MaskScorer, MultilabelScorer
from shardsmith.components.scoring.intervals import interval


@pytest.mark.parametrize("kind", [LabelScorer, MaskScorer])
@pytest.mark.parametrize(
    ("confusion", "is_guessing"),
    [
        ([[90, 0], [10, 0]], True),  # always the commonest
        ([[0, 90], [0, 10]], True),
        ([[9500, 0], [499, 1]], True),  # all but constant
        ([[3, 4, 3], [4, 3, 3], [3, 4, 3]], True),  # at random, which has the better f1
        ([[7, 7, 6], [3, 4, 3], [3, 3, 4]], True),  # a lead that chance explains
        ([[50]], True),  # one class alone cannot show more
        ([[88, 7], [1, 4]], False),  # less accurate than the commonest, but it finds the rare one
        ([[6, 4], [4, 6]], False),
    ],
)
def test_guessing(kind, confusion, is_guessing):
    scorer = kind()
    scorer.confusion.update({pair: n for pair, n in np.ndenumerate(confusion) if n})
    assert bool(scorer.guessing(scorer.result())) == is_guessing


def test_several_labels_must_beat_the_mean_of_all_rankings():
    """Each of 120 classes is in two of five images, and ranks the five in another order."""
    scorer = MultilabelScorer()
    for image, scores in enumerate(np.array(list(itertools.permutations(range(5)))).T / 5):
        scorer.add({"labels": np.arange(120 * (image < 2))}, {"probabilities": scores})
    assert scorer.result().metrics["map"] == pytest.approx(0.5925)
    assert "random scores would give 0.59" in scorer.guessing(scorer.result())


@pytest.mark.parametrize(("examples", "truth"), [(9, 0.9), (60, 0.5), (400, 0.97)])
def test_an_interval_covers_the_truth_about_95_times_in_100(examples, truth):
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        right, groups = random.random(examples) < truth, random.integers(20, size=examples)
        without_each = [right[groups != group].mean() for group in set(groups)]
        low, high = interval(right.mean(), without_each, examples)
        covered.append(low <= truth <= high)
    assert 0.92 <= np.mean(covered) <= 0.99
