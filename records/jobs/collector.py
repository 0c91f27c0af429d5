"""Spares Python's cycle collector work that cannot find anything."""

import atexit
import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """For work that makes millions of objects and no cycles; scanning them doubles its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def only_new_objects() -> Iterator[None]:
    """One scan of all that TensorFlow has imported takes as long as 4,000 photos."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def collect_seldom() -> None:
    """For a process of our own. Importing TFX, and leaving, would each spend seconds on scans."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
