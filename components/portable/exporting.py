"""Converts a SavedModel, and hands out only a file that has been proven."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from .formats import TITLES, Format
from .geometry import LONGEST_SIDE
from .graph import portable_graph
from .proof import generated_images, prove, served_answers
from .runtime import explained, runtime_of

SAMPLES = 8  # how many real images a proof should be given


class Exporter:
    """For the SavedModel in a local folder. Proofs use `samples` beside generated images.

    Raises:
        ShardsmithError: if no exported file could stand for this model.
    """

    def __init__(self, model_dir: str, samples: Sequence[np.ndarray] = ()) -> None:
        with explained(f"{model_dir} cannot be loaded"):
            self._module, described = portable_graph(model_dir)
        # `evaluate` reads masks and bands as training did, and a client needs none of the rest.
        plan = {
            k: v for k, v in described.plan.items() if k.startswith(("mask_", "ignore_id", "bands"))
        }
        self._metadata = described.model_copy(update={"plan": plan}).model_dump_json()
        self.images = [*(s for s in samples if max(s.shape) <= LONGEST_SIDE), *generated_images()]
        self._answers = functools.cache(lambda: served_answers(model_dir, self.images))

    @property
    def has_compared_boxes(self) -> bool:
        """False for a detector that finds nothing in any of the images, which proves little."""
        return any(answer.get("count", 1) for answer in self._answers())

    def proven(self, name: Format) -> bytes:
        """The file. Raises ShardsmithError if it cannot be made, or answers otherwise."""
        with explained(f"The model cannot be converted for {TITLES[name]}"):
            content = runtime_of(name).convert(self._module, self._metadata)
            run = runtime_of(name).load(content)
        prove(run, self.images, self._answers(), TITLES[name])
        return content

    def in_int8(self, name: Format, calibration: Sequence[np.ndarray]) -> bytes:
        """The file with its network quantised. The caller must hold it to its scores."""
        with explained(f"The model cannot be quantised for {TITLES[name]}"):
            return runtime_of(name).convert(self._module, self._metadata, calibration)
