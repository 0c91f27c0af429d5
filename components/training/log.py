"""What the built-in Trainer chose and saw, in a SavedModel's `assets.extra/training.json`."""

from __future__ import annotations

import pydantic

from ...records.store import storage

_PATH = "assets.extra/training.json"


class Point(pydantic.BaseModel):
    """A checkpoint: the mean loss since the one before, and the score on the held-out slice."""

    part: str
    step: int
    loss: float
    score: float | None


class TrainingLog(pydantic.BaseModel):
    """How a model was trained.

    Attributes:
        steps, fine_tune_steps: Those that were taken.
        images_seen: How many distinct examples the steps drew.
        held_out: How many examples the slice has, by whose `metric` the checkpoints are scored.
        thresholds: A detector's one, or one for each of several labels.
        kept_step: The checkpoint that was kept as the best.
        reasons: Sentences that say why.
    """

    backbone: str | None
    size: tuple[int, int]
    steps: int = 0
    fine_tune_steps: int = 0
    augment_with: list[str] = []
    images_seen: int = 0
    held_out: int = 0
    metric: str | None = None
    thresholds: tuple[float, ...] = ()
    kept_step: int | None = None
    reasons: list[str] = []
    curve: list[Point] = []

    @classmethod
    def find(cls, saved_model_dir: str) -> TrainingLog | None:
        """The log in a SavedModel's folder; None if another Trainer made the model."""
        path = storage.join(saved_model_dir, _PATH)
        return cls.model_validate_json(storage.read_bytes(path)) if storage.exists(path) else None

    def save(self, saved_model_dir: str) -> None:
        """Writes the log into a SavedModel's folder."""
        text = self.model_dump_json(indent=2)
        storage.write_bytes(storage.join(saved_model_dir, _PATH), text.encode())
