"""Which examples are held out, and in which order the others are drawn."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict

import numpy as np

_HELD_OUT = 0.15
_FEWEST_HELD_OUT, _FOR_RARE_CLASSES = 2, 30
# However short the budget, it starts with so many examples of each class.
_FIRST_OF_A_CLASS = 16


def hold_out(
    strata: np.ndarray, groups: np.ndarray, most: int, random: np.random.Generator
) -> np.ndarray:
    """The positions of whole groups, with a like share of each stratum and about `most` in all.

    It takes no more than a third of any stratum, and nothing if it could take next to nothing.
    """
    members = defaultdict(list)
    for position, group in enumerate(groups.tolist()):
        members[group].append(position)
    totals, share = Counter(strata.tolist()), min(_HELD_OUT, most / max(len(groups), 1))
    taken: Counter[int] = Counter()
    positions: list[int] = []
    for group in random.permutation(list(members)).tolist():
        if len(positions) >= most + _FOR_RARE_CLASSES:
            break
        own = Counter(strata[members[group]].tolist())
        is_wanted = any(taken[i] < max(share * totals[i], _FEWEST_HELD_OUT) for i in own)
        if is_wanted and all(3 * (taken[i] + own[i]) <= totals[i] for i in own):
            taken += own
            positions += members[group]
    return np.array(sorted(positions) if len(positions) >= _FEWEST_HELD_OUT else [], int)


def evenly(positions: np.ndarray, strata: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The positions in a random order, of which any first part has examples of every stratum."""
    shuffled = random.permutation(positions)
    counters: defaultdict[int, itertools.count[int]] = defaultdict(itertools.count)
    ranks = [min(next(counters[i]), _FIRST_OF_A_CLASS) for i in strata[shuffled].tolist()]
    return shuffled[np.argsort(ranks, kind="stable")]


def draws(positions: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` of the positions, first in their order, and then in shuffled passes."""
    passes = [random.permutation(positions) for _ in range(count // len(positions))]
    return np.concatenate([positions, *passes])[:count]
