"""Runs a function over shards on any Beam runner. Workers share nothing but the file system."""

from __future__ import annotations

import pickle
import tempfile
import threading
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from ..errors import ShardsmithError, spelling_flags, spells_flags
from ..store import storage
from ..store.manifest import Shard
from ..store.transaction import Transaction
from .runner import Runner

Tally = TypeVar("Tally")

# A worker that fails removes this file: that stops the others, and needs no room on the disk.
_GO_ON = "go-on"
_POLL_SECONDS = 0.5
_RESULTS_AT_ONCE = 32


@dataclass(frozen=True)
class Mapped(Generic[Tally]):
    """What the jobs wrote and counted, in the order in which they were given."""

    shards: dict[str, list[Shard]]  # for `Transaction.commit`; lacks a split that wrote none
    tallies: dict[str, Tally]  # of every split
    _empty: Callable[[], Any]

    def total(self) -> Tally:
        """The tallies of all splits, added up."""
        total = self._empty()
        for tally in self.tallies.values():
            total += tally
        return total


def map_shards(
    function: Callable[..., Any],
    jobs: Mapping[str, Iterable[Any]],
    runner: Runner,
    *,
    tally: Callable[[], Tally] = list,  # type: ignore[assignment]
    into: Transaction | None = None,
    scratch: storage.Uri | None = None,
    progress: str | None = None,
) -> Mapped[Tally]:
    """Calls `function` for every job, and adds up what the calls counted, split by split.

    Args:
        function: `function(job)` returns a tally. With `into`, `function(job, uri)` writes a shard
            at `uri`, and returns that `Shard`, or None, and a tally. It may be called twice for
            one job. It, the jobs and the tallies must be picklable.
        jobs: descriptions of shards, by split. Work that has no splits goes under any one name.
        runner: where the jobs run.
        tally: makes an empty tally, to which the jobs' are added with `+=`: `list`, `Counter`, or
            a class with `__iadd__`.
        into: the transaction that stages the shards. A job's `uri` depends only on its split and
            position, so a second pass finds what the first has left beside it.
        scratch: a folder that the workers can reach, through which jobs and results travel.
            By default `into`'s staging folder, or else this machine's temporary one.
        progress: the title of a progress bar, which a terminal or a notebook shows.

    Raises:
        ShardsmithError: the disk is full, or a job raised one or an OSError; only its text comes.
    """
    by_split = {split: list(given) for split, given in jobs.items()}
    splits = [split for split, given in by_split.items() for _ in given]
    calls = [
        (job, into.shard_uri(split, index)) if into else (job,)
        for split, given in by_split.items()
        for index, job in enumerate(given)
    ]
    place = storage.absolute(scratch or (into.staging if into else tempfile.gettempdir()))
    tallies: dict[str, Any] = {split: tally() for split in by_split}
    shards: dict[str, list[Shard]] = {}
    with closing(_results(function, calls, runner, place, progress)) as results:
        for split, result in zip(splits, results, strict=True):
            shard, counted = result if into else (None, result)
            tallies[split] += counted
            if shard is not None:
                shards.setdefault(split, []).append(shard)
    return Mapped(shards, tallies, tally)


def _results(
    function: Callable[..., Any], calls: list[Any], runner: Runner, place: str, title: str | None
) -> Generator[Any, None, None]:
    """Each call's result. Calls go by file, since Dataflow limits a pipeline's own description."""
    if not calls:
        return
    folder, flags = storage.join(place, f"jobs-{uuid.uuid4().hex}"), spells_flags()

    def post(index: int) -> None:
        storage.write_bytes(f"{folder}/job-{index}", pickle.dumps(calls[index]))

    def result(index: int) -> Any:
        try:
            return _load(f"{folder}/result-{index}")
        except FileNotFoundError:  # such a worker takes the missing go-on for an order to stop
            raise ShardsmithError(
                f"A worker cannot see {place}. Use a bucket, or a folder that is mounted at the "
                "same path on every machine."
            ) from None

    try:
        with storage.needing_room(place):
            storage.write_bytes(f"{folder}/{_GO_ON}", b"\n")
            runner.check(folder)
            storage.for_each(folder, post, range(len(calls)))
            with _progress_bar(title, folder, len(calls)):
                runner.each(partial(_run, function, folder, place, flags), len(calls))
        if storage.exists(f"{folder}/error"):
            raise ShardsmithError(_load(f"{folder}/error"))
        if not storage.exists(f"{folder}/{_GO_ON}"):
            raise storage.no_room(place)
        for start in range(0, len(calls), _RESULTS_AT_ONCE):
            yield from storage.for_each(
                folder, result, range(len(calls))[start:][:_RESULTS_AT_ONCE]
            )
    finally:
        storage.remove_tree(folder)


def _run(function: Callable[..., Any], folder: str, place: str, flags: bool, index: int) -> None:
    if not storage.exists(f"{folder}/{_GO_ON}"):
        return
    try:
        with spelling_flags(flags), storage.needing_room(place):
            result = function(*_load(f"{folder}/job-{index}"))
            storage.write_bytes(f"{folder}/result-{index}", pickle.dumps(result))
    except (ShardsmithError, OSError) as error:
        # Raised here, it would be retried in vain and reach the user inside a runner's traceback.
        storage.remove(f"{folder}/{_GO_ON}")
        with suppress(ShardsmithError), storage.needing_room(place):
            storage.write_bytes(f"{folder}/error", pickle.dumps(str(error)))


def _load(uri: str) -> Any:
    return pickle.loads(storage.read_bytes(uri))


@contextmanager
def _progress_bar(title: str | None, folder: str, total: int) -> Iterator[None]:
    """Follows the results as they appear in `folder`, which works wherever the jobs run."""
    from rich.console import Console
    from rich.progress import Progress

    console, ended = Console(stderr=True), threading.Event()
    if title is None or not (console.is_terminal or console.is_jupyter):
        yield
        return

    def follow() -> None:
        while not ended.wait(_POLL_SECONDS):
            done = sum(name.startswith("result-") for name in storage.list_files(folder))
            bar.update(task, completed=done)

    with Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            ended.set()
            follower.join()
