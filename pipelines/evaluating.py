"""`evaluate`: a served model scored on a dataset, with a table and a page. It needs no TFX."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from ..components.inference.evaluation import Scored, require_task, score_splits
from ..components.inference.examples import records_at
from ..components.inference.model import Model
from ..components.inference.tables import write_table
from ..components.scoring import NOTHING
from ..records.converting.conversion import checked_options, write_records
from ..records.converting.plan import Storing
from ..records.converting.reuse import Converted, find_input
from ..records.errors import ShardsmithError, option
from ..records.jobs.runner import Runner
from ..records.sources.options import SourceOptions
from ..records.store import storage
from ..records.store.split_names import FOLDER_SPLITS
from .report.sections import class_table, sections_of, write_page

METRICS_FILE, TABLE_FILE, PAGE_FILE = "metrics.json", "examples.csv", "evaluation.html"
# Small, so that the work spreads and the progress bar moves.
_SHARD_BYTES = 64 << 20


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
        model: A SavedModel, a folder of its versions, or a run's output.
        data: Records, or any dataset that `records.convert` reads. That is converted into the
            temporary folder first, and removed from there afterwards.
        split: The one split to score; by default all of them together.
        output: The folder for `metrics.json`, `examples.csv` and `evaluation.html`, if wanted.
        cluster: The address of a Dask scheduler. Its workers must reach the model, the data and
            `output`, which then serves as the temporary folder.
        beam_args: Beam's own flags.
        say: Receives lines that tell how the dataset was read.
        source_options: As for `records.convert`. `task` is the model's unless given.

    Returns:
        What `metrics.json` holds: `model`, `data`, `task`, `examples`, `metrics`, `class_metrics`
        by name, `split_metrics`, `confusion` and `notes`.

    Raises:
        ShardsmithError: if the model or the data cannot be read, or they do not fit each other.
    """
    runner = Runner(beam_args, cluster=cluster)
    runner.check(model, data)
    found = Model.find(model)
    options = checked_options({"task": require_task(found).name} | source_options)
    # The model's task is no choice of the user's, which would excuse annotations that stay unread.
    options = SourceOptions.model_construct(set(source_options), **dict(options))
    if output is not None:
        _check_output(output, data)
    with _scratch(output if cluster else None) as scratch:
        records, splits, notes = _as_records(os.fspath(data), options, split, runner, scratch, say)
        scored = score_splits(found, records, splits, runner=runner, scratch=scratch)
    result = {"model": found.uri, "data": storage.absolute(data), **_figures(scored)}
    result["notes"] += notes
    if output is not None:
        evaluation = scored.evaluation
        write_table(scored.rows, storage.join(output, TABLE_FILE))
        write_page(
            "evaluation.html",
            storage.join(output, PAGE_FILE),
            result=result,
            sections=sections_of(evaluation),
            classes=class_table(evaluation.classes, evaluation, {}),
        )
        text = json.dumps(result, indent=2) + "\n"
        storage.write_bytes(storage.join(output, METRICS_FILE), text.encode())
    return result


def _check_output(output: storage.Uri, data: storage.Uri) -> None:
    if storage.is_file(output):
        raise ShardsmithError(f"{output} is a file. Give {option('output')} a folder.")
    if f"{storage.absolute(output)}/".startswith(f"{storage.absolute(data)}/"):
        raise ShardsmithError(
            f"The output {output} lies inside the dataset, where its table would later be read as "
            f"labels. Choose another {option('output')}."
        )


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


def _as_records(
    data: str,
    options: SourceOptions,
    split: str | None,
    runner: Runner,
    scratch: str,
    say: Callable[[str], None],
) -> tuple[str, list[str], list[str]]:
    """Where the data lies as records, the splits to score, and notes on what they lack."""
    try:
        source = find_input(data, options)
    except ShardsmithError:
        # It may be one split or shard of our records, to which no option applies.
        listing = None if options.model_fields_set - {"task"} else records_at(data)
        if listing is None or listing.manifest is None:
            raise
        return data, _chosen(listing.splits, split), []
    runner.check(source.uri)
    if isinstance(source, Converted):
        return source.uri, _chosen(source.manifest.splits, split), []
    for line in source.describe():
        say(line)
    splits = _chosen({str(example.split): None for example in source.examples}, split)
    source = dataclasses.replace(source, examples=[e for e in source.examples if e.split in splits])
    folder = storage.join(scratch, "records")
    manifest = write_records(source, folder, Storing(shard_bytes=_SHARD_BYTES), runner)
    skipped = manifest.notes.get("skipped")
    notes = [f"Bad or unlabelled files that were skipped: {skipped:,}."] if skipped else []
    return folder, list(manifest.splits), notes


def _chosen(splits: Collection[str], split: str | None) -> list[str]:
    """All splits, or the one that is named, by any of its usual names."""
    if split is None or split in splits:
        return list(splits) if split is None else [split]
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
