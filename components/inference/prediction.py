"""`predict`: a served model's answers for many images, as a table and as pictures."""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa

from ...records.converting.conversion import checked_options
from ...records.errors import ShardsmithError, option
from ...records.images.decoding import decode_image
from ...records.jobs.mapping import Mapped, map_shards
from ...records.jobs.runner import Runner
from ...records.jobs.threads import in_threads
from ...records.store import ownership, storage
from ...records.targets.classes import Classes
from ..scoring import NOTHING, ClassMatch, Scorer
from .asking import AT_ONCE, WORTH_OPTIMIZING, answers
from .examples import Answer, Fields, in_own_frame
from .inputs import Job, as_text, files_read, picture_name, pictures_replaced, plan_jobs
from .model import Model
from .tables import EXTENSIONS, extension_of, in_tables, joined, table_file


def predict(
    model: storage.Uri,
    paths: storage.Uri | Iterable[storage.Uri],
    *,
    table: storage.Uri | None = None,
    output: storage.Uri | None = None,
    overlays: bool = True,
    id_masks: bool = False,
    threshold: float | None = None,
    image_column: str | None = None,
    bands: Sequence[int] | str | None = None,
    cluster: str | None = None,
    beam_args: Iterable[str] = (),
    say: Callable[[str], None] = lambda line: None,
) -> pa.Table:
    """Sends images to a served model in batches.

    Args:
        model: A SavedModel, a folder of its versions, or a run's output.
        paths: Image files, folders, archives, tables or records, on a disk or in a bucket. A model
            that needs columns takes them from tables or records.
        table: A .csv, .jsonl or .parquet file to write the rows to.
        output: The folder for pictures. Without it, none are written.
        overlays: Whether to draw masks and boxes on the images.
        id_masks: Whether to write a segmenter's masks as PNGs of class ids.
        threshold: The score from which a box or a label counts, in place of the model's own.
        image_column: The column of a table that holds the images, if that is in doubt.
        bands: Those of an image with more than three, if they are not the ones of the training.
        cluster: The address of a Dask scheduler. Its workers must reach the model, the images,
            and `output` or else the folder of `table`.
        beam_args: Beam's own flags.
        say: Receives notes on files that were passed over.

    Returns:
        A row for each image or page, in order: `path`, the task's columns, and `error`, which
        is null unless the image could not be answered.

    Raises:
        ShardsmithError: if the model cannot be run or lacks its columns, an option is unfit, or a
            file that is not ours is in an output's place.
    """
    runner = Runner(beam_args, cluster=cluster)
    given = [
        os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]
    runner.check(model, *given)
    found, folder = Model.find(model), None if output is None else os.fspath(output)
    _check_names(table, folder)
    chosen = checked_options({"bands": bands}).bands or found.rendering.bands
    if id_masks and not (folder and found.task and "mask_png_bytes" in found.task.scorer.needs):
        raise ShardsmithError(
            f"{option('id_masks')} needs a segmenter, and a folder in {option('output')}."
        )
    if threshold is not None and not (
        found.task and found.task.scorer.decision and 0 <= threshold <= 1
    ):
        raise ShardsmithError(
            f"{option('threshold')} is a score in 0..1, for a model of boxes or of several labels."
        )
    if table is not None:
        ownership.check([table], chosen_by="table", inputs=given)
    jobs = plan_jobs(found, given, image_column, say)
    count = sum(job.count or WORTH_OPTIMIZING for job in jobs)
    overlays = bool(overlays and folder and found.draws)
    if folder and (kinds := ["overlay"] * overlays + ["mask"] * id_masks):
        replaced = pictures_replaced(jobs, kinds, folder)
        ownership.check(replaced, chosen_by="output", inputs=files_read(jobs))
    uri = folder and storage.absolute(folder)
    work = _Work(
        found,
        count >= WORTH_OPTIMIZING,
        folder or "",
        uri or "",
        overlays,
        id_masks,
        chosen,
        threshold,
    )
    beside_table = table and storage.absolute(table).rpartition("/")[0]
    shared = uri if overlays or id_masks else beside_table or uri
    scratch = shared if cluster else None
    done: Mapped[list[pa.Table]] = map_shards(
        work, {"all": jobs}, runner, scratch=scratch, progress="Predicting"
    )
    rows = joined(
        [pa.schema({"path": pa.string(), "error": pa.string()}).empty_table(), *done.total()]
    )
    rows = rows.select([*(name for name in rows.column_names if name != "error"), "error"])
    if table is not None:
        ownership.write({table: table_file(rows, table)})
    return rows


def _check_names(table: storage.Uri | None, output: str | None) -> None:
    if output and (extension_of(output) in EXTENSIONS or storage.is_file(output)):
        raise ShardsmithError(
            f"{option('output')} is a folder for pictures, which {output} is not. A table goes in "
            f"{option('table')}."
        )
    if table is not None and extension_of(table) not in EXTENSIONS:
        raise ShardsmithError(f"{option('table')} must end in {', '.join(EXTENSIONS)}: {table}")


@dataclass(frozen=True)
class _Work:
    """Answers one job's images. Pictures go to `output_uri`, and rows name it as `output`."""

    model: Model
    optimized: bool
    output: str
    output_uri: str
    overlays: bool
    id_masks: bool
    bands: tuple[int, ...] | None
    threshold: float | None

    def __call__(self, job: Job) -> list[pa.Table]:
        scorer = self.model.task.scorer(ClassMatch(self.model.classes)) if self.model.task else None
        row = functools.partial(self._row, scorer)
        answered = answers(self.model, job.examples(self.bands), optimized=self.optimized)
        rows = in_threads(row, answered, at_most=AT_ONCE) if self.overlays else map(row, answered)
        return in_tables(rows)

    def _row(self, scorer: Scorer | None, item: tuple[Fields, Answer | str]) -> dict[str, Any]:
        example, answer = item
        path = as_text(example["id"])
        if isinstance(answer, str):
            return {"path": path, "error": as_text(answer)}
        if not (scorer and self.model.task):
            return {"path": path, **{k: np.asarray(v, object).tolist() for k, v in answer.items()}}

        def saved(kind: str, png: bytes) -> str:
            name = picture_name(example, kind)
            ownership.write({storage.join(self.output_uri, name): png})
            return storage.join(self.output, name)

        answer = in_own_frame(answer)
        if self.threshold is not None:
            answer = scorer.decided(answer, self.threshold)
        row = {"path": path, **scorer.columns(answer)}
        if self.overlays:
            classes = Classes.of(self.model.classes, ignore_id=NOTHING)
            pixels, file = decode_image(example["image"], self.model.rendering), io.BytesIO()
            drawn = self.model.task.target.draw(pixels, scorer.annotation(answer), classes)
            PIL.Image.fromarray(np.asarray(drawn)).save(file, "PNG", compress_level=1)
            row["overlay"] = saved("overlay", file.getvalue())
        if self.id_masks:
            row["id_mask"] = saved("mask", answer["mask_png_bytes"])
        return row
