"""What a threshold on scored answers would do: precision against recall, and the best F1."""

import numpy as np

_POINTS = 100


class Ranking:
    """The `scores` of answers, whether each `is_right`, and the `support` to be found."""

    def __init__(self, scores: np.ndarray, is_right: np.ndarray, support: float) -> None:
        order = np.argsort(-scores, kind="stable")
        # A threshold takes all answers of one score or none.
        (ends,) = np.nonzero(np.diff(scores[order], append=-1))
        self._scores, self._support = scores[order][ends], support
        self._taken, self._found = ends + 1, np.cumsum(is_right[order])[ends]

    def best_threshold(self, usual: float) -> float:
        """The one with the best F1, and of equals the nearest to `usual`.

        It stays a quarter of the gap away from the scores on either side, which new ones scatter
        around. With fewer than two right answers to go by, it is `usual`.
        """
        if not self._found.size or self._found[-1] < 2:
            return usual
        f1 = 2 * self._found / (self._taken + self._support)
        (best,) = np.nonzero(f1 >= f1.max() - 1e-9)
        high, low = self._scores[best], np.append(self._scores[1:], 0)[best]
        choices = np.clip(usual, low + (high - low) / 4, high - (high - low) / 4)
        return float(f"{choices[np.abs(choices - usual).argmin()]:.4g}")

    def curve(self) -> list[tuple[float, float]]:
        """(recall, precision) at thresholds from high to low, at most about a hundred."""
        if not self._found.size or not self._support:
            return []
        wanted = np.linspace(0, self._found[-1], _POINTS)
        at = np.unique(np.searchsorted(self._found, wanted))
        points = np.stack([self._found[at] / self._support, self._found[at] / self._taken[at]], 1)
        return [(recall, precision) for recall, precision in points.round(4).tolist()]
