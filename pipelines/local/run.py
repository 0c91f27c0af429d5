"""Runs the pipeline on this machine. TFX loads only after the dataset has passed a first look."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ...components import require_tfx
from ...records.errors import ShardsmithError, option
from ...records.jobs.runner import Runner
from ...records.sources.options import SourceOptions
from ...records.store import locking, storage
from ..demo_data import generate_demo_data
from ..settings import Settings, part

Listener = Callable[[str], None]
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded|File too large|disk is full")


def run_local(
    settings: Settings,
    output: str | os.PathLike[str],
    *,
    say: Listener = print,
    on_start: Listener = lambda step: None,
) -> dict[str, Any]:
    """Leaves `serving_model/`, `report.html` and `summary.json` in `output`; returns the summary.

    With neither `settings.data` nor `settings.dataset` it runs on generated street scenes. `say`
    receives lines of progress, and `on_start` the name of each step as it begins. A model that is
    not fit to push is no error: the summary's `pushed` is then false, and `reason` says why.

    Raises:
        ShardsmithError: for bad data or settings, or if another run is at work in `output`.
    """
    with holding_folder(output, settings.data) as folder:
        return run_in(folder, settings, say, on_start)


@contextlib.contextmanager
def holding_folder(output: str | os.PathLike[str], data: str | None) -> Iterator[Path]:
    """Makes the folder for a run on `data`, and keeps other runs out of it."""
    folder = Path(output).expanduser().resolve()
    if "://" in str(output) or glob.has_magic(str(folder)):
        raise ShardsmithError(
            f"Cannot write to {output}: TFX needs a local folder whose path has no *, ? or [. "
            f"Choose another {option('output')}."
        )
    if (
        data is not None
        and storage.is_local(data)
        and folder.is_relative_to(Path(storage.absolute(data)).resolve())
    ):
        raise ShardsmithError(
            f"The output {folder} lies inside the dataset, where the next run would read it as "
            f"data. Choose another {option('output')}."
        )
    with _naming_a_full_disk(folder), contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locking.exclusive(str(folder)))
        except ShardsmithError:
            raise ShardsmithError(
                f"Another run is at work in {folder}. Wait for it, or choose another "
                f"{option('output')}."
            ) from None
        yield folder


@contextlib.contextmanager
def _naming_a_full_disk(folder: Path) -> Iterator[None]:
    """TensorFlow, Beam and SQLite each report it with an error of their own, in the usual words."""
    try:
        yield
    except Exception as error:
        if found := _NO_ROOM.search(str(error)):
            raise ShardsmithError(
                f"Cannot write in {folder} or {tempfile.gettempdir()}: {found[0]}. Make room and "
                "run again; the steps that are finished come from the cache."
            ) from error
        raise


def run_in(folder: Path, settings: Settings, say: Listener, on_start: Listener) -> dict[str, Any]:
    """`run_local`, within `holding_folder`."""
    for earlier in ("summary.json", "report.html"):
        (folder / earlier).unlink(missing_ok=True)
    runner = Runner(settings.beam_args, cluster=settings.cluster)
    runner.check(folder, settings.data or folder, functions=[settings.pixel_fn, settings.dataset])
    if settings.cluster:
        say(
            f"The passes over the images run on {settings.cluster}. TFT's analyzers, training and "
            "Evaluator run on this machine, since Beam's Dask runner cannot run them."
        )
    settings = _checked(settings, folder, say)

    on_start("Loading TFX")
    require_tfx()
    from ..summary import write_summary
    from .dag_run import run_steps

    steps = run_steps(settings, folder, say, on_start)
    on_start("Writing the report")
    push = steps["Pusher"].outputs["pushed_model"].custom_properties
    return write_summary(
        {name: {key: a.uri for key, a in step.outputs.items()} for name, step in steps.items()},
        push["pushed_destination"].string_value if push["pushed"].int_value else None,
        {name: {"seconds": round(s.seconds, 2), "cached": s.cached} for name, s in steps.items()},
        folder,
    )


def _checked(settings: Settings, folder: Path, say: Listener) -> Settings:
    """`settings` with the data's full path, once all that needs no conversion has been checked."""
    from ...records.converting.reuse import Converted, find_input
    from ..preflight import check_task, prepared

    if settings.dataset:
        return prepared(settings)
    data = settings.data
    if data is None:
        say(f"No {option('data')} given: using generated street scenes.")
        data = generate_demo_data(folder / "demo_data")
    data = storage.absolute(data)
    source = find_input(data, SourceOptions(**part(settings, SourceOptions)))
    for line in source.describe():
        say(line)
    check_task(source.task, settings, own_trainer=bool(settings.trainer))
    if isinstance(source, Converted):
        names = source.manifest.classes
    else:
        names = source.classes.names if source.classes else ()
    return prepared(settings.model_copy(update={"data": data}), source.task, len(names) or None)
