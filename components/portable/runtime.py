"""What each format provides: converting, quantising, its metadata, and running a file."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from ...records.errors import ShardsmithError
from .formats import Format, require_format

Run = Callable[[np.ndarray], dict[str, np.ndarray]]
"""From one upright image, uint8 `[H, W, 3]`, to the outputs by name. Threads may share it."""


class Runtime(Protocol):
    """The functions of a format's module."""

    def convert(self, module: Any, metadata: str, calibration: Sequence[np.ndarray] = ()) -> bytes:
        """The file for a `portable_graph`. With `calibration` images, the network is in int8."""

    def metadata_of(self, content: bytes) -> str | None:
        """What `convert` was given, or None for anyone else's file."""

    def load(self, content: bytes) -> Run:
        """The file in its real runtime."""


def runtime_of(name: Format) -> Runtime:
    """Raises ShardsmithError if the format's extra is not installed."""
    require_format(name)
    return importlib.import_module(f".for_{name}", __package__)


@contextlib.contextmanager
def explained(what: str) -> Iterator[None]:
    """Raises ShardsmithError for any failure, since each converter and runtime has its own."""
    try:
        yield
    except ShardsmithError:
        raise
    except Exception as error:
        raise ShardsmithError(f"{what}: {str(error).strip()[:300]}") from error


def unconvertible(ops: Sequence[str], runtime: str) -> ShardsmithError:
    """The refusal of a graph that has these `ops`."""
    return ShardsmithError(
        f"{runtime} has no counterpart of {', '.join(sorted(set(ops)))}. Write your pixel_fn or "
        "model without that, or serve the SavedModel."
    )
