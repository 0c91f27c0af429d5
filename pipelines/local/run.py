"""Runs the pipeline on this machine. TFX loads only after the dataset has passed a first look."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...components import require_tfx
from ...components.portable.formats import require_format
from ...records.errors import option
from ...records.jobs.runner import Runner
from ...records.sources.options import SourceOptions, WindowOptions
from ...records.sources.plan import starting_from
from ...records.store import storage
from ...records.store.manifest import Manifest
from ..settings import Settings, part
from .folder import demo_data_in, holding_folder, keep_report

_PLANS = ".shardsmith-plan.json"
Listener = Callable[[str], None]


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
        ShardsmithError: for bad data or settings, or if another run is at work in `output`, or
            a file that is not ours is in the way there.
    """
    with holding_folder(output, settings.data) as folder:
        return run_in(folder, settings, say, on_start)


def run_in(folder: Path, settings: Settings, say: Listener, on_start: Listener) -> dict[str, Any]:
    """`run_local`, within `holding_folder`."""
    runner = Runner(settings.beam_args, cluster=settings.cluster)
    runner.check(folder, settings.data or folder, functions=[settings.pixel_fn, settings.dataset])
    if settings.cluster:
        say(
            f"The passes over the images run on {settings.cluster}. TFT's analyzers and training "
            "run on this machine, since Beam's Dask runner cannot run them."
        )
    from ...records.converting.window import forget_listing

    try:
        return _run(folder, _checked(settings, folder, say), say, on_start)
    finally:
        forget_listing()


def _run(folder: Path, settings: Settings, say: Listener, on_start: Listener) -> dict[str, Any]:
    on_start("Loading TFX")
    require_tfx()
    for name in settings.export:
        require_format(name)
    if settings.pretrained and not settings.backbone:
        from ...components.training.backbones import download

        on_start(f"Fetching {settings.pretrained}")
        download(settings.pretrained)
    from ..summary import write_summary
    from .dag_run import run_steps

    steps = run_steps(settings, folder, say, on_start)
    on_start("Writing the report")
    push = steps["Pusher"].outputs["pushed_model"].custom_properties
    keep_report(folder)  # an earlier release kept none
    summary = write_summary(
        {name: {key: a.uri for key, a in step.outputs.items()} for name, step in steps.items()},
        push["pushed_destination"].string_value if push["pushed"].int_value else None,
        {name: {"seconds": round(s.seconds, 2), "cached": s.cached} for name, s in steps.items()},
        folder,
    )
    keep_report(folder)
    return summary


def _checked(settings: Settings, folder: Path, say: Listener) -> Settings:
    """`settings` with the data's full path, once all that needs no conversion has been checked."""
    from ...records.converting.reuse import Converted
    from ..preflight import check_task, prepared

    if settings.dataset:
        return prepared(settings)
    data = settings.data
    if data is None:
        say(f"No {option('data')} given: using generated street scenes.")
        data = demo_data_in(folder)
        settings = settings.for_demo(data)
    data = storage.absolute(data)
    options, window = _planned(data, WindowOptions(**part(settings, WindowOptions)), folder)
    for line in window.describe():
        say(line)
    changes = {name: getattr(options, name) for name in options.model_fields_set} | {"data": data}
    if isinstance(source := window.newest, Converted):
        names = source.manifest.classes
    else:
        names = source.classes.names if source.classes else ()
    has_all_names = source.task != "segmentation" or isinstance(source, Converted)
    check_task(
        source.task, settings, names if has_all_names else (), own_trainer=bool(settings.trainer)
    )
    return prepared(settings.model_copy(update=changes), source.task, len(names) or None)


def _planned(data: str, given: WindowOptions, folder: Path) -> tuple[SourceOptions, Any]:
    """The data, read as the folder's last run of it was, and the options that read it so."""
    from ...records.converting.window import Window, find_window, remember_listing
    from ...records.sources.dataset import Source, refuse_new_mask_values

    def read(options: SourceOptions) -> Window:
        return find_window(data, WindowOptions(**part(options, SourceOptions), spans=given.spans))

    path = str(folder / _PLANS)
    plans = json.loads(storage.read_bytes(path)) if storage.exists(path) else {}
    earlier = {} if Manifest.find(data) else plans.get(data, {})
    options, window = starting_from(earlier, given.of_source(), read)
    if options.mask_values == "binary" and not given.mask_values:
        for source in (each for each in window.parts if isinstance(each, Source)):
            refuse_new_mask_values(source.examples)
    remember_listing(window, options, given.spans)  # the first step would list it twice more
    if window.plan:
        storage.write_bytes(path, json.dumps({data: window.plan.keywords()}).encode())
    return options, window
