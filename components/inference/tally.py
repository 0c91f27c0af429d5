"""Adds up how a model does on examples, and keeps the worst of them for a page."""

from __future__ import annotations

import bisect
import zlib
from collections.abc import Collection
from typing import Any

import numpy as np
import pydantic

from ...records.errors import ShardsmithError
from ...records.images.arrays import upright_image
from ...records.images.decoding import decode_image
from ...records.images.rendering import USUAL, Rendering
from ...records.targets.drawing import THUMBNAIL_PIXELS, data_uri, thumbnail
from ..scoring import NOTHING, ClassMatch, Scorer
from ..scoring.intervals import interval
from ..tasks import Task
from .examples import Answer, Fields, example_of, in_own_frame, with_decoded_mask
from .model import task_answering

_WORST_KEPT = 12
# Examples are scored in this many groups, whose differences give the intervals.
_GROUPS = 20


class Case(pydantic.BaseModel):
    """One example, with all that it takes to draw it.

    `picture` is a small JPEG as a data URI. `truth` and `predicted` have the keys of the task's
    target, as lists, and `figures` the numbers in the example's row.
    """

    id: str
    picture: str
    truth: dict[str, Any]
    predicted: dict[str, Any]
    figures: dict[str, int | float]


class Evaluation(pydantic.BaseModel):
    """How a model did on some examples. `model_dump_json` saves it.

    Attributes:
        task: The name of the model's task.
        examples: How many were scored.
        metrics: The overall figures by name.
        intervals: A 95% interval for each, if `Tally.intervals` has been filled in.
        guessing: If they are no better than a constant answer's, the figures that show it.
        by_class: Figures by class id, and then by name.
        classes: The names by id: the data's, then those that only the model knows.
        confusion: Rows of a true id, a predicted id and a count. -1 stands for nothing.
        curve: For a task with thresholds, (recall, precision) of all classes together.
        thresholds: Those of the model, if it says.
        worst: The examples with the highest error, worst first.
        not_finite: How many answers held NaN or an infinity.
        unscored: The share of labelled pixels that the model never saw.
        notes: What a reader of the figures should know, in sentences.
    """

    task: str
    examples: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]] = {}
    guessing: str | None
    by_class: dict[int, dict[str, float]]
    classes: tuple[str, ...]
    confusion: list[tuple[int, int, int]]
    curve: list[tuple[float, float]] = pydantic.Field(default=[], repr=False)
    thresholds: tuple[float, ...] = ()
    worst: list[Case] = pydantic.Field(repr=False)
    not_finite: int
    unscored: float
    notes: list[str]

    @property
    def class_metrics(self) -> dict[str, dict[str, float]]:
        """`by_class` by name. A class without one is named by its id."""
        names = dict(enumerate(self.classes))
        return {names.get(i, str(i)): figures for i, figures in self.by_class.items()}


class Tally:
    """Scores examples one by one. Tallies can be pickled, and added with `+=` in any order.

    The task follows from the first answer's outputs. Everything is scored in the frame of the
    example's own upright image, so that models of any size and fit can be compared.

    Args:
        match: How the answers' class ids map to the data's. By default they are the same.
        ignore_id: The data's id of pixels that are not scored.
    """

    def __init__(self, match: ClassMatch | None = None, ignore_id: int | None = None) -> None:
        self._match, self._ignore_id = match, ignore_id
        self._task: Task | None = None
        self._groups: dict[int, Scorer] = {}
        self._worst: list[Case] = []

    def add(
        self, example: bytes | Fields, answer: Answer, rendering: Rendering = USUAL
    ) -> dict[str, Any] | None:
        """Scores a record, serialized or not, given its row of each served output.

        Returns its row for a table, or None if the answer belongs to no task. `rendering` is
        the model's, by which the worst examples are shown.

        Raises:
            ShardsmithError: if the example lacks its truth.
        """
        self._task = self._task or task_answering(answer)
        if self._task is None:
            return None
        example = example_of(example) if isinstance(example, bytes) else example
        # By its content, so that no order or sharding changes an example's group.
        scorer = self._group(zlib.crc32(example["image"]) % _GROUPS)
        try:
            example, answer = with_decoded_mask(example), in_own_frame(answer)
            row = scorer.add(example, answer)
        except ShardsmithError as error:
            raise ShardsmithError(f"Cannot score {example['id']}: {error}") from None
        place = bisect.bisect(self._worst, (-row["error"], example["id"]), key=_rank)
        if place < _WORST_KEPT:
            self._worst.insert(
                place, self._case(example, scorer.annotation(answer), row, rendering)
            )
            del self._worst[_WORST_KEPT:]
        return row

    def __iadd__(self, other: Tally) -> Tally:
        if other._task:
            self._task, self._match, self._ignore_id = other._task, other._match, other._ignore_id
            for group, scorer in other._groups.items():
                self._group(group).merge(scorer)
            self._worst = sorted(self._worst + other._worst, key=_rank)[:_WORST_KEPT]
        return self

    def result(self, only: Collection[int] | None = None) -> Evaluation | None:
        """None if nothing was scored. With `only`, the figures cover these class ids alone."""
        if self._task is None:
            return None
        scorer = self._scorer(self._groups)
        scores = scorer.result(only)
        unscored = scorer.unscored / max(scorer.unscored + scorer.confusion.total(), 1)
        notes = []
        if unscored:
            notes.append(
                f"The model's crop or region leaves {unscored:.1%} of the labelled pixels unscored."
            )
        if scorer.not_finite:
            notes.append(f"{scorer.not_finite:,} answers hold numbers that are not finite.")
        return Evaluation(
            task=self._task.name,
            examples=scorer.examples,
            metrics=scores.metrics,
            guessing=scorer.guessing(scores) if only is None else None,
            by_class=scores.by_class,
            classes=tuple(scorer.match.names),
            confusion=[(*pair, count) for pair, count in sorted(scorer.confusion.items())],
            curve=ranking.curve() if (ranking := scorer.ranking()) else [],
            worst=self._worst,
            not_finite=scorer.not_finite,
            unscored=unscored,
            notes=notes,
        )

    def intervals(self) -> dict[str, tuple[float, float]]:
        """A 95% interval for each metric. It takes twenty times as long as `result`."""
        whole, groups = self._scorer(self._groups), sorted(self._groups)
        without = [self._scorer(set(groups) - {group}).result().metrics for group in groups]
        return {
            name: interval(value, [metrics[name] for metrics in without], whole.examples)
            for name, value in whole.result().metrics.items()
        }

    def _group(self, number: int) -> Scorer:
        """The scorer of one group of examples, which is made when it is first needed."""
        if number not in self._groups:
            self._groups[number] = self._scorer()
        return self._groups[number]

    def _scorer(self, groups: Collection[int] = ()) -> Scorer:
        """A new scorer, with the examples of these groups."""
        assert self._task
        scorer = self._task.scorer(self._match, self._ignore_id)
        for group in groups:
            scorer.merge(self._groups[group])
        return scorer

    def _case(
        self, example: Fields, predicted: dict[str, Any], row: dict[str, Any], rendering: Rendering
    ) -> Case:
        truth = {key: example.get(key, np.zeros(0, int)) for key in predicted}
        if "mask" in truth:
            step = -(-max(truth["mask"].shape) // THUMBNAIL_PIXELS)
            true, said = (masks["mask"][::step, ::step] for masks in (truth, predicted))
            truth = {"mask": np.where(true == self._ignore_id, NOTHING, true)}
            predicted = {"mask": said}
        return Case(
            id=example["id"],
            picture=data_uri(thumbnail(_roughly_decoded(example["image"], rendering)), "jpeg"),
            truth={key: values.tolist() for key, values in truth.items()},
            predicted={key: np.nan_to_num(values).tolist() for key, values in predicted.items()},
            figures={name: value for name, value in row.items() if type(value) in (int, float)},
        )


def _roughly_decoded(file: bytes, rendering: Rendering) -> Any:
    """Pillow can skip most of a large JPEG, but refuses a few files that the model has answered."""
    try:
        return upright_image(file, rendering, THUMBNAIL_PIXELS)[0]
    except ValueError:
        return decode_image(file, rendering)


def _rank(case: Case) -> tuple[float, str]:
    return -case.figures["error"], case.id
