"""`evaluate`: a served model scored on a dataset, with a table and a page. It needs no TFX."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import json
import os
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from ..components.inference.evaluation import Scored, require_task, score_splits
from ..components.inference.examples import records_at, trained_on
from ..components.inference.inputs import as_in_training
from ..components.inference.model import Model
from ..components.inference.tables import joined, table_file
from ..components.judging.leaks import Leaks
from ..components.scoring import NOTHING
from ..records.auditing.examination import Examination
from ..records.converting.conversion import checked_options
from ..records.converting.in_place import records_in_place
from ..records.converting.reuse import Converted, find_input
from ..records.errors import ShardsmithError, option
from ..records.jobs.runner import Runner
from ..records.reading.discovery import Listing, find_records
from ..records.sources.dataset import Source
from ..records.sources.options import SourceOptions
from ..records.sources.plan import Plan
from ..records.store import ownership, storage
from ..records.store.split_names import FOLDER_SPLITS
from ..records.targets.example import Blob
from ..records.targets.pages import page_id
from .report.sections import class_table, render_page, sections_of

METRICS_FILE, TABLE_FILE, PAGE_FILE = "metrics.json", "examples.csv", "evaluation.html"
# So many of a run's training images are sought in a dataset, to tell whether it is the run's own.
_SOUGHT = 64


def evaluate(
    model: storage.Uri,
    data: storage.Uri,
    *,
    split: str | None = None,
    output: storage.Uri | None = None,
    cluster: str | None = None,
    beam_args: Iterable[str] = (),
    say: Callable[[str], None] = lambda line: None,
    **source_options: Any,
) -> dict[str, Any]:
    """Scores a served model on a dataset or on records, with their classes matched by name.

    Args:
        model: A SavedModel, a folder of its versions, a run's output, or an exported file.
        data: Records, or any dataset that `records.convert` reads.
        split: The one split to score, or "all". By default all are scored together, except a
            `train` that the data brings or that the model's run trained on, and the images of
            other splits that are also in it.
        output: The folder for `metrics.json`, `examples.csv` and `evaluation.html`, if wanted.
        cluster: The address of a Dask scheduler. Its workers must reach the model, the data and
            `output`, which then serves as the temporary folder.
        beam_args: Beam's own flags.
        say: Receives lines that tell how the dataset was read.
        source_options: As for `records.convert`. `task` is the model's unless given.

    Returns:
        What `metrics.json` holds: `model`, `data`, `task`, `examples`, `metrics`, `intervals`,
        `class_metrics` by name, `split_metrics`, `confusion` and `notes`.

    Raises:
        ShardsmithError: if the model or the data cannot be read, they do not fit each other, or a
            file that is not ours is in an output's place.
    """
    runner = Runner(beam_args, cluster=cluster)
    runner.check(model, data)
    found = Model.find(model)
    options = checked_options({"task": require_task(found).name} | source_options)
    if output is not None:
        _check_output(output, data, options)
    with _scratch(output if cluster else None) as scratch:
        stored = _as_records(found, os.fspath(data), options, split, runner, scratch, say)
        scored = _score(found, stored, split, runner, scratch, train_too=split is None)
    result = {"model": found.uri, "data": storage.absolute(data), **_figures(scored)}
    result["notes"] += stored.notes
    if output is not None:
        evaluation = scored.evaluation
        page = render_page(
            "evaluation.html",
            result=result,
            sections=sections_of(evaluation),
            classes=class_table(evaluation.classes, evaluation, {}),
        )
        files: dict[str, bytes | Iterable[bytes]] = {
            METRICS_FILE: f"{json.dumps(result, indent=2)}\n".encode(),
            TABLE_FILE: table_file(scored.rows, TABLE_FILE),
            PAGE_FILE: page,
        }
        ownership.write({storage.join(output, name): files[name] for name in files})
    return result


@contextlib.contextmanager
def scoring(
    model: Model, data: storage.Uri, say: Callable[[str], None], **source_options: Any
) -> Iterator[tuple[Listing, Callable[[Model], Scored]]]:
    """`data` as `evaluate` reads it for `model`, and a function that scores any model on that."""
    options = checked_options({"task": require_task(model).name} | source_options)
    with _scratch(None) as scratch:
        stored = _as_records(model, os.fspath(data), options, None, Runner(), scratch, say)
        yield stored.listing, lambda other: _score(other, stored, None, Runner(), scratch)


def _check_output(output: storage.Uri, data: storage.Uri, options: SourceOptions) -> None:
    if f"{storage.absolute(output)}/".startswith(f"{storage.absolute(data)}/"):
        raise ShardsmithError(
            f"The output {output} lies inside the dataset, where its table would later be read as "
            f"labels. Choose another {option('output')}."
        )
    metrics, table, page = (storage.join(output, n) for n in (METRICS_FILE, TABLE_FILE, PAGE_FILE))
    # Release 0.2 wrote the metrics last, so a table that is newer has been edited.
    if storage.is_local(output) and ownership.adopt(metrics, b'\n  "split_metrics": {'):
        ownership.adopt(page, b"<title>Shardsmith evaluation")
        if storage.is_file(table) and _modified(table) <= _modified(metrics):
            ownership.adopt(table, b"id,split,")
    # A relative path is looked for under the dataset, and then in the working directory.
    named = list(filter(None, [*(options.annotations or ()), options.classes, options.class_map]))
    ownership.check(
        [metrics, table, page],
        chosen_by="output",
        inputs=[data, *named, *(storage.join(data, name) for name in named)],
    )


def _modified(path: str) -> float:
    return os.path.getmtime(storage.absolute(path))


@contextlib.contextmanager
def _scratch(within: storage.Uri | None) -> Iterator[str]:
    """A folder that is removed afterwards: in `within`, or else in this machine's temporary one."""
    if within is None:
        folder = tempfile.mkdtemp(prefix="shardsmith-evaluate-")
    else:
        folder = storage.join(storage.absolute(within), f".scratch-{uuid.uuid4().hex}")
    try:
        yield folder
    finally:
        storage.remove_tree(folder)


@dataclasses.dataclass(frozen=True)
class _Records:
    """The data as records, the splits to score, and notes on what they lack.

    `may_be_trained_on` is false if their train split is only our own cut of data that is new.
    """

    listing: Listing
    splits: list[str]
    may_be_trained_on: bool = True
    notes: tuple[str, ...] = ()


def _score(
    model: Model,
    stored: _Records,
    split: str | None,
    runner: Runner,
    scratch: str,
    *,
    train_too: bool = False,
) -> Scored:
    """The figures, without `train` and the copies of its images, unless `split` asks for them.

    With `train_too`, `train` gets figures of its own.
    """
    score = functools.partial(score_splits, model, stored.listing, runner=runner, scratch=scratch)
    listing = stored.listing
    trained = [name for name in listing.splits if FOLDER_SPLITS.get(name.lower()) == "train"]
    held_out = [name for name in stored.splits if name not in trained]
    if split == "all" or not (stored.may_be_trained_on and trained and held_out):
        return score(stored.splits)
    leaks = Leaks(Examination(listing, runner, scratch), trained)
    counted_in = option("split", "all")
    notes = [text for kind, text, _ in leaks.warnings() if kind == "leak"]
    notes = notes if any(leaks.counts[name] for name in held_out) else []
    if notes and not any(map(leaks.remaining, held_out)):
        raise ShardsmithError(f"Nothing is left to score. {notes[0]} {counted_in} counts them in.")
    scored = score(held_out, but=leaks.positions)
    scored.evaluation.notes += notes
    if not (train_too and any(map(leaks.remaining, trained))):
        return scored
    apart = score(trained)
    scored.evaluation.notes.append(
        f"The {apart.evaluation.examples:,} examples of {trained[0]} are scored only by "
        f"themselves. {counted_in} counts them in."
    )
    rows = joined([apart.rows, scored.rows])
    return Scored(scored.evaluation, apart.split_metrics | scored.split_metrics, rows)


def _as_records(
    model: Model,
    data: str,
    options: SourceOptions,
    split: str | None,
    runner: Runner,
    scratch: str,
    say: Callable[[str], None],
) -> _Records:
    try:
        source = _find(model, data, options)
    except ShardsmithError:
        # It may be one split or shard of our records, to which no option applies.
        listing = (
            None
            if options.model_dump(exclude_defaults=True, exclude={"task"})
            else records_at(data)
        )
        if listing is None or listing.manifest is None:
            raise
        return _Records(listing, _chosen(listing.splits, split))
    runner.check(source.uri)
    if isinstance(source, Converted):
        return _Records(find_records(source.uri), _chosen(source.manifest.splits, split))
    if model.rendering.bands and not source.plan.bands:
        plan = Plan.of(source.plan, bands=model.rendering.bands)
        reasons = source.reasons | {"bands": "The bands are those of the model's training."}
        source = dataclasses.replace(source, plan=plan, reasons=reasons)
    is_own = _split_as_trained(source, model)
    for line in source.describe():
        say(line)
    splits = _chosen({str(example.split): None for example in source.examples}, split)
    if is_own is None and not source.brings_train and split is None and "train" in splits:
        say(f"If the model was trained on this very data, give {option('split', 'eval')}.")
    may_be_trained_on = source.brings_train or bool(is_own)
    needed = {*splits, "train"} if may_be_trained_on else splits  # to find its copies
    source = dataclasses.replace(source, examples=[e for e in source.examples if e.split in needed])
    listing = records_in_place(source, storage.join(scratch, "records"), runner)
    skipped = listing.manifest and listing.manifest.notes.get("skipped")
    notes = [f"Bad or unlabelled files that were skipped: {skipped:,}."] if skipped else []
    if is_own and splits == ["train"]:
        notes.append("The model was trained on all of these examples.")
    splits = [name for name in listing.splits if name in splits]
    return _Records(listing, splits, may_be_trained_on, tuple(notes))


def _find(model: Model, data: str, options: SourceOptions) -> Source | Converted:
    """The data, with its masks' values meaning what they meant in the model's training."""
    plan = model.described.plan if model.described else {}
    keys = {key: plan[key] for key in ("mask_values", "mask_colors", "ignore_id") if key in plan}
    is_told = options.mask_values or options.mask_colors or options.ignore_id is not None
    # Two classes are the ids 0 and 1 in some sets, and black and white in others.
    is_two_ids = keys == {"mask_values": "ids"} and len(model.classes) <= 2
    if "mask_values" in keys and not (is_told or is_two_ids):
        with contextlib.suppress(ShardsmithError):  # it may have no mask files
            return find_input(data, SourceOptions(**(dict(options) | keys)))
    return find_input(data, options)


def _split_as_trained(source: Source, model: Model) -> bool | None:
    """Whether the model's run trained on this dataset, or None if that cannot be told.

    If so, `train` becomes just what it trained on, whatever options cut its splits.
    """
    if (trained := trained_on(model.uri)) is None:
        return None
    # A stack is known by its first page.
    images = {name: e.image for e in source.examples for name in (e.id, page_id(e.id, 1))}
    first = {each["id"]: each["image"] for each in itertools.islice(trained, _SOUGHT)}
    # Names alone prove nothing, since every camera has an IMG_0001.JPG.
    bands = source.plan.bands
    same = [_holds(image, first[name], bands) for name in first if (image := images.get(name))]
    if 2 * sum(same) <= len(same):
        return False
    ids = {*first, *(each["id"] for each in trained)}
    for example in source.examples:
        if example.id in ids or page_id(example.id, 1) in ids:
            example.split = "train"
        elif example.split == "train" and not source.brings_train:
            example.split = "eval"
    return True


def _holds(image: Blob, stored: bytes, bands: tuple[int, ...] | None) -> bool:
    with contextlib.suppress(ShardsmithError):  # the conversion reports a bad file
        return as_in_training(image.read(), bands)[0] == stored
    return False


def _chosen(splits: Collection[str], split: str | None) -> list[str]:
    """All splits, or the one that is named, by any of its usual names."""
    if split in splits:
        return [str(split)]
    if split is None or split == "all":
        return list(splits)
    meant = FOLDER_SPLITS.get(split.lower())
    for name in splits:
        if meant and FOLDER_SPLITS.get(name.lower()) == meant:
            return [name]
    raise ShardsmithError(
        f"The data has no split {split!r}; give {option('split')} one of {sorted(splits)}."
    )


def _figures(scored: Scored) -> dict[str, Any]:
    evaluation = scored.evaluation
    names = {NOTHING: None, **dict(enumerate(evaluation.classes))}
    return {
        "task": evaluation.task,
        "examples": evaluation.examples,
        "metrics": evaluation.metrics,
        "intervals": {name: list(ends) for name, ends in evaluation.intervals.items()},
        "class_metrics": evaluation.class_metrics,
        "split_metrics": scored.split_metrics,
        "confusion": [
            {
                "truth": names.get(true, str(true)),
                "predicted": names.get(said, str(said)),
                "count": n,
            }
            for true, said, n in evaluation.confusion
        ],
        "notes": evaluation.notes,
    }
