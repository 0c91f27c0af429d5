"""Scores a served model on records, with their classes matched by name."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from ...records.errors import ShardsmithError, option
from ...records.features import classes_of
from ...records.images.checking import without_tag
from ...records.jobs.mapping import map_shards
from ...records.jobs.runner import Runner
from ...records.reading.discovery import Listing, Paths, ShardFile, find_records
from ...records.reading.source import StoredSplit
from ...records.store import storage
from ...records.store.memo import Memo
from ...records.targets.classes import Classes
from ..scoring import ClassMatch
from ..tasks import Task
from .asking import WORTH_OPTIMIZING, answers
from .examples import Answer, Fields, examples_in
from .model import Model
from .tables import in_tables, joined
from .tally import Evaluation, Tally

_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Scored:
    """The figures over all splits together, each split's own metrics, and a row an example."""

    evaluation: Evaluation
    split_metrics: dict[str, dict[str, float]]
    rows: pa.Table


@dataclass
class _Part:
    tally: Tally = field(default_factory=Tally)
    rows: list[pa.Table] = field(default_factory=list)

    def __iadd__(self, other: _Part) -> _Part:
        self.tally += other.tally
        self.rows += other.rows
        return self


def score_splits(
    model: Model,
    records: Paths | Listing,
    splits: Sequence[str],
    classes: Collection[str] | None = None,
    *,
    but: Mapping[str, Collection[int]] | None = None,
    runner: Runner | None = None,
    scratch: storage.Uri | None = None,
    memo: Memo | None = None,
) -> Scored:
    """Sends every record of `splits` to the model, and scores its answers.

    With `classes`, the figures cover only the truth of the classes so named. `but` has the
    positions of records to leave out, by their shard's URI. `runner` and `scratch` are those of
    `map_shards`, and `memo` keeps the answers.

    Raises:
        ShardsmithError: if the model cannot be run or scored, the records lack its target, its
            columns or all of its classes, or it cannot answer one of them.
    """
    keys = require_task(model).target.keys
    listing = records if isinstance(records, Listing) else find_records(records)
    features = StoredSplit(listing, listing.split_name(splits[0])).features
    if not set(keys) <= features.keys():
        raise ShardsmithError(
            f"The model is for {require_task(model).name}, which needs {list(keys)}, and the data "
            f"has only {list(features)}. Give data with such annotations."
        )
    model.require_columns(features, "the data")
    names, ignore_id = classes_of({key: features[key] for key in keys})
    match, notes = _matched(model, names)
    data = Classes.of(names, ignore_id=ignore_id)
    if _ignores_as_in_training(model, data):
        data = Classes.of(names, ignore_id=model.ignore_id)
        notes.append(f"Pixels of id {data.fill} are left out, as they were in training.")
    shards = listing.splits
    count = sum(shard.records or WORTH_OPTIMIZING for name in splits for shard in shards[name])
    jobs = {
        name: [(name, shard, (but or {}).get(shard.uri, ())) for shard in shards[name]]
        for name in splits
    }
    image, is_long = features.get("image"), count >= WORTH_OPTIMIZING
    only_jpegs_turn = getattr(image, "only_jpegs_turn", model.rendering.only_jpegs_turn)
    memo = memo and memo.shared_by(sum(map(len, jobs.values())))
    mapped = map_shards(
        functools.partial(_score_shard, model, match, data.fill, only_jpegs_turn, is_long, memo),
        jobs,
        runner or Runner(),
        tally=_Part,
        scratch=scratch,
        progress="Scoring",
    )
    total = mapped.total()
    only = None if classes is None else [i for i, name in enumerate(match.names) if name in classes]
    evaluation = total.tally.result(only)
    if evaluation is None:
        raise ShardsmithError(f"The data has no examples in {', '.join(splits)}.")
    evaluation.notes += notes
    evaluation.thresholds = model.described.thresholds if model.described else ()
    if only is None:
        evaluation.intervals = total.tally.intervals()
        evaluation.notes += _unshared(match, evaluation, total.tally)
    results = {name: part.tally.result(only) for name, part in mapped.tallies.items()}
    by_split = {name: result.metrics for name, result in results.items() if result}
    return Scored(evaluation, by_split, joined(total.rows))


def require_task(model: Model) -> Task:
    """The model's task. Raises ShardsmithError if its outputs are its author's own."""
    if model.task is None:
        raise ShardsmithError(
            f"{model.uri} serves its model's outputs as they are, and they cannot be scored. Get "
            "them with `predict`, and score them yourself."
        )
    return model.task


def _score_shard(
    model: Model,
    match: ClassMatch,
    ignore_id: int,
    only_jpegs_turn: bool,
    optimized: bool,
    memo: Memo | None,
    job: tuple[str, ShardFile, Collection[int]],
) -> _Part:
    (split, shard, left_out), tally = job, Tally(match, ignore_id)

    def row(example: Fields, answer: Answer | str) -> dict[str, Any]:
        if isinstance(answer, str):
            raise ShardsmithError(f"The model cannot answer {example['id']}: {answer}")
        scores = tally.add(example, answer, model.rendering)
        return {"id": example["id"], "split": split, **(scores or {})}

    examples = (each for at, each in enumerate(examples_in(shard)) if at not in left_out)
    if only_jpegs_turn != model.rendering.only_jpegs_turn and require_task(model).target.moves:
        # The answer must stand in the frame of the truth, whichever is the older.
        examples = (e | {"image": without_tag(e["image"], not only_jpegs_turn)} for e in examples)
    answered = answers(model, examples, optimized=optimized, memo=memo)
    return _Part(tally, in_tables(itertools.starmap(row, answered)))


def _matched(model: Model, names: tuple[str, ...]) -> tuple[ClassMatch, list[str]]:
    """How the model's ids map to those of the data, which has `names`, and a note on that."""
    match = ClassMatch(model.classes, names)
    if match.by_name and match.shared:
        return match, []
    # A list that only counts from 0 was made for want of names.
    named = [c if c != tuple(map(str, range(len(c)))) else () for c in (model.classes, names)]
    if all(named):
        raise ShardsmithError(
            f"The model's classes ({some_of(model.classes)}) and the data's ({some_of(names)}) "
            f"have no name in common. Rename the data's with {option('class_map')}, as you convert "
            "them."
        )
    nameless = "data" if named[0] else "model"
    return ClassMatch(*named), [f"Classes are matched by id, since the {nameless} names none."]


def _ignores_as_in_training(model: Model, data: Classes) -> bool:
    """Whether the data has the model's ignore id as a class, and no name of its own for it."""
    number = model.ignore_id
    if number is None or data.ignore_id is not None:
        return False
    return data.by_id.get(number) in (str(number), *model.classes[number : number + 1])


def _unshared(match: ClassMatch, evaluation: Evaluation, tally: Tally) -> list[str]:
    present = [i for i, figures in evaluation.by_class.items() if figures["support"]]
    notes = []
    if unknown := [match.name(i) for i in match.data_only if i in present]:
        shared = (tally.result(match.shared) or evaluation).metrics
        notes.append(
            f"The model does not know {some_of(unknown)}, which it therefore always gets wrong. On "
            f"the classes that both know: {', '.join(f'{k} {v:.3f}' for k, v in shared.items())}."
        )
    if match.model_only:
        absent = some_of([match.name(i) for i in match.model_only])
        notes.append(f"The data does not have the model's {absent}.")
    return notes


def some_of(names: Sequence[str]) -> str:
    """The first few names in quotes, and how many more there are."""
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more
