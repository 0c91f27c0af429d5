"""How far a metric might lie from its value on other examples of the same kind."""

from collections.abc import Sequence

import numpy as np


def interval(value: float, without_each: Sequence[float], examples: int) -> tuple[float, float]:
    """A 95% interval for a metric in 0..1, given its value without each of some equal groups.

    It is Wilson's interval for as many trials as would vary as much as the jackknife finds. Where
    the groups do not vary, as when every answer is right, each example counts as one trial.
    """
    groups = len(without_each)
    variance = (groups - 1) * np.var(without_each)
    trials = value * (1 - value) / variance if variance > 1e-12 and 0 < value < 1 else examples
    z = 1.96 + 2.4 / max(groups - 1, 1)  # close to Student's t
    pull = z * z / trials
    reach = np.sqrt(pull * value * (1 - value) + pull * pull / 4)
    low, high = np.clip((value + pull / 2 + np.array([-reach, reach])) / (1 + pull), 0, 1).tolist()
    return min(low, value), max(high, value)
