"""Refuses, before any training, the settings that a later step would fail on or ignore."""

from __future__ import annotations

from collections.abc import Collection

from ..components.judging.gates import Gates
from ..components.tasks import TASKS
from ..records.errors import ShardsmithError, option
from .settings import Settings
from .trial import try_training


def prepared(settings: Settings, task: str | None = None, classes: int | None = None) -> Settings:
    """`settings` with a backbone's own normalisation, once the model or backbone has been tried.

    `task` and the number of `classes` are None where the data has not been seen.

    Raises:
        ShardsmithError: for a gate on an unknown metric, or a model that cannot be trained.
    """
    settings.require_known_metrics()
    normalize = try_training(settings, task, classes)
    if normalize is None:
        return settings
    return settings.model_copy(update={"normalize": normalize})


def check_task(
    task_name: str | None, gates: Gates, classes: Collection[str] = (), *, own_trainer: bool
) -> None:
    """Raises ShardsmithError if data of this task cannot be trained on, or held to `gates`.

    A `task_name` of None stands for images without targets, and no `classes` for unknown ones.
    """
    task = TASKS[task_name] if task_name else None
    if task is None and not own_trainer:
        raise ShardsmithError(
            "This dataset has no labels, masks or boxes to learn. Put its images in a folder per "
            f"class, or name {option('masks')} or {option('annotations')}. Rows from "
            f"{option('dataset')} need a `mask` or a `label`: an integer, or a name from "
            f"{option('classes')}."
        )
    # A task that does not answer for just any outputs serves a user's own model as it is.
    if task is None or (own_trainer and not task.answers(None)):
        gates.require_among(
            (), f"on this data, a model from {option('trainer')} is not scored. Leave the gate out."
        )
    else:
        example = option("min", f"{task.metrics[0]}=0.5")
        gates.require_among(
            task.metrics, f"{task.name} is scored by {', '.join(task.metrics)}. Try {example}."
        )
        gates.require_classes(classes)
