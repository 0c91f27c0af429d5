"""Compares a candidate with the model that it would replace."""

from __future__ import annotations

from ...records.errors import ShardsmithError
from ..inference.model import Model
from ..scoring import ClassMatch


def learnt_classes(model: Model) -> list[str]:
    """The names of the classes of which a model had training examples."""
    others = {model.ignore_id, *(model.described.untrained if model.described else ())}
    return [name for class_id, name in enumerate(model.classes) if class_id not in others]


def _mask_values(model: Model) -> str | None:
    return model.described.plan.get("mask_values") if model.described else None


class Baseline:
    """The served model in `folder`, beside the `candidate` for its place.

    Attributes:
        model: The served model.
        by_name: Whether the two name their classes. Otherwise those are matched by id.
        lost: The classes that only the served model has learnt.
        shared: The classes that both have learnt, or None if they have learnt the same.

    Raises:
        ShardsmithError: saying why the two cannot be compared.
    """

    def __init__(self, folder: str, candidate: Model) -> None:
        self.model = served = Model.find(folder)
        if not (served.task and candidate.task):
            raise ShardsmithError(f"{'The new model' if served.task else 'It'} has no scores.")
        if served.task is not candidate.task:
            raise ShardsmithError(
                f"It is for {served.task.name}, and the new model for {candidate.task.name}."
            )
        # A model without a known ignore id leaves out the pixels that the data does.
        if served.ignore_id not in (None, candidate.ignore_id):
            raise ShardsmithError(
                f"It leaves out the id {served.ignore_id}, and the new model {candidate.ignore_id}."
            )
        was, now = (_mask_values(each) for each in (served, candidate))
        if was and now and was != now and len(served.classes) != len(candidate.classes):
            raise ShardsmithError(
                f"It read masks as {was}, and the new model as {now}, so their ids may differ."
            )
        self.by_name = bool(served.classes and candidate.classes)
        names = (learnt_classes(served), learnt_classes(candidate)) if self.by_name else ()
        match = ClassMatch(*names)
        if self.by_name and not match.shared:
            raise ShardsmithError("The two have no class in common.")
        self.lost = list(map(match.name, match.model_only))
        is_changed = match.model_only or match.data_only
        self.shared = list(map(match.name, match.shared)) if is_changed else None
