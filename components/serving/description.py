"""What a SavedModel says about itself, in `assets.extra/shardsmith.json`."""

from __future__ import annotations

from typing import Any

import pydantic

from ...records.errors import ShardsmithError
from ...records.images.rendering import Rendering
from ...records.store import storage
from ..transform.recipe import Recipe, rendering_of

_PATH = "assets.extra/shardsmith.json"


class ModelDescription(pydantic.BaseModel, frozen=True):
    """What a caller needs to make sense of a model's answers.

    Attributes:
        task: None if the records had no known target.
        classes: the names, in the order of their ids.
        ignore_id: the id of mask pixels that have no class, or None if there are no masks.
        untrained: the ids of the classes that its training data is known to lack.
        plan: by which its training data was read, if that was a dataset's files.
        recipe: how the model preprocesses an image.
        thresholds: the score from which a box is `confident`, or each label `present`.
        offset, scale: each channel's normalisation, as in `Preprocessing`; None in older models.
        logits: whether `model_outputs` gives logits, and not probabilities.
        is_answered: false if the network's outputs are served as they are.
        only_jpegs_turn: see `Rendering`. Descriptions that lack it are of such models.
    """

    task: str | None
    classes: tuple[str, ...]
    ignore_id: int | None
    untrained: tuple[int, ...] = ()
    plan: dict[str, Any] = {}
    recipe: Recipe
    thresholds: tuple[float, ...] = ()
    offset: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    logits: bool = True
    is_answered: bool = True
    only_jpegs_turn: bool = True

    @property
    def rendering(self) -> Rendering:
        """How the model turns a file into RGB."""
        return rendering_of(self.recipe, self.plan, self.only_jpegs_turn)

    @classmethod
    def find(cls, saved_model_dir: str) -> ModelDescription | None:
        """The description of the SavedModel in a folder, or None if it has none.

        Raises:
            ShardsmithError: if the file is there and cannot be understood.
        """
        path = storage.join(saved_model_dir, _PATH)
        if not storage.exists(path):
            return None
        try:
            return cls.model_validate_json(storage.read_bytes(path))
        except pydantic.ValidationError as error:
            raise ShardsmithError(
                f"{path} is damaged or comes from a newer Shardsmith ({error.errors()[0]['msg']}); "
                "upgrade, or export the model again."
            ) from error

    def save(self, saved_model_dir: str) -> None:
        """Writes the description into a SavedModel's folder."""
        path = storage.join(saved_model_dir, _PATH)
        storage.write_bytes(path, self.model_dump_json(indent=2).encode())
