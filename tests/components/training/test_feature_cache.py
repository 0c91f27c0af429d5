import contextlib

import numpy as np

from shardsmith.components.training import feature_cache


def test_rows_come_back_until_the_cache_is_full_and_it_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_cache, "MOST_BYTES", 2500)
    with contextlib.closing(feature_cache.FeatureCache(str(tmp_path))) as cache:
        for number in range(9):
            cache.add(number, (np.full(500, number, np.float16), number))
        assert cache.is_full and [number for number in range(9) if number in cache] == [0, 1, 2]
        assert cache[1][0].tolist() == [1] * 500 and not list(tmp_path.iterdir())


def test_lists_of_different_lengths_are_padded():
    first, lists = feature_cache.stacked([(1, np.ones((0, 2))), (2, np.ones((1, 2)))])
    assert first.tolist() == [1, 2] and lists.tolist() == [[[0, 0]], [[1, 1]]]
