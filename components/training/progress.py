"""Says how far training is, and how long it will still take."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

_BAR_CELLS = 24
_listeners: list[tuple[Callable[[str], None], float]] = [(print, 30.0)]


@contextlib.contextmanager
def showing(show: Callable[[str], None], every: float) -> Iterator[None]:
    """Within it, `show` gets a line of progress `every` so many seconds, in place of `print`."""
    _listeners.append((show, every))
    try:
        yield
    finally:
        _listeners.pop()


class Progress:
    """The progress of one piece of work, which starts now."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._shown = time.monotonic()
        self._first: tuple[float, float] | None = None

    def reach(self, share: float) -> None:
        """Notes that this share of the work, in 0..1, is done."""
        now, (show, every) = time.monotonic(), _listeners[-1]
        # The first step also builds the graph, so the pace is measured from its end.
        since, before = self._first = self._first or (now, share)
        if now - self._shown >= every and share > before:
            minutes, seconds = divmod(round((now - since) * (1 - share) / (share - before)), 60)
            bar = ("#" * round(share * _BAR_CELLS)).ljust(_BAR_CELLS, "-")
            show(f"{self._title} [{bar}] {share:.0%}, {minutes}:{seconds:02} left")
            self._shown = now
