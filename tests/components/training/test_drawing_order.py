from collections import Counter

import numpy as np
import pytest

from shardsmith.components.training.drawing_order import draws, evenly, hold_out


@pytest.mark.parametrize("seed", range(10))
def test_the_slice_takes_whole_groups_and_leaves_most_of_each_class(seed):
    random = np.random.default_rng(seed)
    groups = np.sort(random.integers(0, 80, 400))
    strata = np.minimum(groups % 10, 2)
    taken = hold_out(strata, groups, 1000, random)
    assert not set(groups[taken]) & set(np.delete(groups, taken))
    assert 50 <= len(taken) <= 90
    assert all(0 < 3 * (strata[taken] == i).sum() <= (strata == i).sum() for i in range(3))


def test_many_classes_do_not_make_the_slice_large():
    assert len(hold_out(np.arange(5000) // 10, np.arange(5000), 30, np.random.default_rng(0))) == 60


def test_nothing_is_held_out_of_one_group():
    assert not len(hold_out(np.zeros(50, int), np.zeros(50, int), 9, np.random.default_rng(0)))


def test_a_short_budget_meets_every_class_of_records_that_are_sorted():
    strata = np.repeat([0, 1, 2], [5000, 5000, 3])
    order = evenly(np.arange(len(strata)), strata, np.random.default_rng(0))
    assert sorted(order) == list(range(len(strata)))
    assert Counter(strata[order[:9]]) == {0: 3, 1: 3, 2: 3}
    assert np.ptp(order[:99]) > 9000


def test_every_example_is_drawn_before_any_is_drawn_again():
    drawn = draws(np.arange(5), 12, np.random.default_rng(0))
    assert len(drawn) == 12 and drawn[:5].tolist() == sorted(drawn[5:10]) == [0, 1, 2, 3, 4]
