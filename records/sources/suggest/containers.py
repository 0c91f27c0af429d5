"""Proposes the formats that bring their own images: TFRecords, WebDataset and a user's reader."""

import contextlib
import itertools
import re
from typing import Any

from ...errors import ShardsmithError, option
from ...store import framing
from ..files.file import File
from ..files.globs import escaped
from ..formats import own
from ..formats.tfrecords import records_in
from ..formats.webdataset import Sample, fields_of, is_called, is_picture, samples_in
from .drawn import with_tasks
from .scene import Proposal, Scene, spread
from .shipped_classes import one_list
from .split_folders import file_splits, splits_among
from .words import mentions_masks

_RECORDS = re.compile(
    r"((?P<extension>\.(tf)?rec(ords?)?)([-_]\d+(-of-\d+)?)?|-\d+-of-\d+)(\.gz(ip)?)?$",
    re.IGNORECASE,
)
_SHARD = re.compile(r"(.*?)[-_.]*\d{3,}(-of-\d+)?\.(tar|tar\.gz|tgz)$")
_LABELS = ("cls", "label", "class", "labels", "category", "class_name", "class_id", "label_id")
_OBJECTS = re.compile(r"b?box(es)?|bounding_?box(es)?|objects|polygons?|annotations|shapes")
_FIRST_RECORDS, _SAMPLES = 8, 50


def find_own(scene: Scene, layout: str) -> list[File]:
    """Every file, if there is a reader."""
    return scene.tree.files if scene.options.reader else []


def propose_own(scene: Scene, files: list[File], layout: str) -> list[Proposal]:
    """A proposal for each kind of annotation that the reader gives, with the files it touched."""

    def attempt(task: str | None) -> Proposal:
        proposal = scene.attempt(layout, [], also=files, task=task)
        proposal.tree, proposal.companions = scene.tree.only(proposal.findings.files), files
        return proposal

    first = attempt(scene.options.task)
    tasks = own.tasks_in(first.findings)
    if len(tasks) > 1:
        return [*map(attempt, tasks)]
    return [first.with_keys(task=next(iter(tasks), None))]


def find_records(scene: Scene, layout: str) -> list[File]:
    """TFRecord files. The extension is enough, so that damage is reported."""
    files = scene.given("annotations", scene.tree.files)
    if len(files) == len(scene.tree.images) and not scene.options.annotations:
        return []
    named = {file: found["extension"] for file in files if (found := _RECORDS.search(file.name))}
    return [file for file in named if named[file] or framing.sniff(file.read_range(0, 4096))[0]]


def propose_records(scene: Scene, files: list[File], layout: str) -> list[Proposal]:
    """Records with the keys of the Object Detection API, and a label map that fits them."""
    firsts = (r for f in spread(files) for _, r in itertools.islice(records_in(f), _FIRST_RECORDS))
    if not any(b"image/object/bbox/xmin" in each and b"image/encoded" in each for each in firsts):
        return []
    maps = scene.every("pbtxt")
    maps = [file for file in maps if re.search(r"\bitem\b", scene.tree.peek(file))]  # or a graph
    lists = [scene.options.classes] if scene.options.classes else [escaped(f.path) for f in maps]

    def attempt(classes: str | None) -> Proposal:
        return scene.attempt(layout, [], files, entries=file_splits(files), classes=classes)

    fitting, errors = {}, []
    for path in lists:
        try:
            fitting[path] = attempt(path)
        except ShardsmithError as error:
            errors.append(error)
    found = {path: each.findings.classes for path, each in fitting.items() if each.findings.classes}
    proposal = fitting[one_list(found)] if found else attempt(None)
    names = proposal.findings.classes.names if proposal.findings.classes else ()
    if errors and not fitting and (scene.options.classes or any(map(str.isdigit, names))):
        raise errors[0]  # the records' own texts cannot stand in for it
    proposal.restates = True
    return with_tasks(proposal)


def find_samples(scene: Scene, layout: str) -> list[File]:
    """The members of tar files, or any files if there are `cls` files among them."""
    files = scene.given("images", scene.tree.files)
    if not _is_plain(scene):
        files = [f for f in files if f.within and f.within.packing in ("plain", "gzip")]
    samples = samples_in(files)
    folders = {file.folder for sample in samples if len(sample) > 1 for file in sample.values()}
    samples = [s for s in samples if not folders or min(s.values()).folder in folders]
    # Names such as `cat.12.jpg` share their start by chance.
    if len(samples) * 4 < len(scene.images) and scene.options.layout != "webdataset":
        return []
    return [file for sample in samples for file in sample.values()]


def propose_samples(scene: Scene, files: list[File], layout: str) -> list[Proposal]:
    """A proposal for the samples' labels and one for their masks, or else one without a task."""
    samples, wanted = samples_in(files), scene.options.label_column
    some = samples[:_SAMPLES] + samples[_SAMPLES:][-_SAMPLES:]  # a test shard may lack answers
    rows = []
    for sample in some:
        with contextlib.suppress(ShardsmithError):  # it is reported when it is read
            rows.append(fields_of(scene.tree, sample))
    fields = {key for row in rows for key in row}
    archives = {file.within.whole.name if file.within else "" for file in files}
    is_marked = _is_plain(scene) or all(map(_SHARD.fullmatch, archives))
    tasks: dict[str | None, str | None] = {}
    if label := _label_key(rows, wanted):
        is_list = any(isinstance(row.get(label), list) for row in rows)
        tasks["multilabel" if is_list else "classification"] = label
    if is_marked and (mask := _mask_member(some, wanted)):
        tasks["segmentation"] = mask
    if wanted and is_marked and not tasks:
        known = sorted({*fields, *(key for sample in some for key in sample)})
        raise ShardsmithError(
            f"{option('label_column', wanted)}: the samples have only {', '.join(known)}."
        )
    drawn = next(filter(_OBJECTS.fullmatch, sorted(fields)), None)
    if drawn and not scene.options.layout:
        if not is_marked:
            return []
        raise ShardsmithError(
            f"The samples seem to annotate objects under {drawn!r}, in a form that is not read. "
            f"Write a {option('reader')}, or pass {option('layout', layout)} to keep them as text."
        )
    if not tasks and not (is_marked and (fields or not any(f.folders[1:] for f in files))):
        return []
    images = [file for file in files if is_picture(file.extension)]
    entries = _shard_splits(archives)
    entries = {name.partition(".")[0]: "" for name in archives if entries} | entries
    return [
        scene.attempt(layout, images, also=files, entries=entries, task=t, label_column=key)
        for t, key in (tasks or {None: None}).items()
    ]


def _label_key(rows: list[dict[str, Any]], wanted: str | None) -> str | None:
    """The key that is wanted, or a usual one, or `txt` if the texts are a few single words."""
    texts = [tuple(str(row.get("txt", "")).split()) for row in rows]
    are_words = {*map(len, texts)} == {1} and len({*texts}) * 2 <= len(texts)
    keys = (wanted,) if wanted else (*_LABELS, "txt") if are_words else _LABELS
    return next((key for key in keys if any(key in row for row in rows)), None)


def _is_plain(scene: Scene) -> bool:
    """Whether the source is a WebDataset even where its files lie loose."""
    labels = scene.every("cls")
    return scene.options.layout == "webdataset" or len(labels) * 4 > len(scene.images)


def _mask_member(samples: list[Sample], wanted: str | None) -> str | None:
    arrays = sorted({k for sample in samples for k in sample if is_picture(k) or k.endswith("npy")})
    if wanted:
        return next((key for key in arrays if is_called(key, wanted)), None)
    is_twin = all({"jpg", "png"} <= sample.keys() for sample in samples)
    return next(filter(mentions_masks, arrays), "png" if is_twin else None)


def _shard_splits(archives: set[str]) -> dict[str, str]:
    """The splits by the shards' names. Beside `train`, any other name is a split too."""
    series = {name: match[1] for name in archives if (match := _SHARD.fullmatch(name))}
    splits = splits_among(set(series.values()), are_files=True)
    if "train" in splits.values():
        splits = {s: re.sub(r"[^a-z0-9_-]", "_", s.lower()) for s in series.values() if s} | splits
    return {re.sub(r"\d{3,}", "*", escaped(n)): splits[s] for n, s in series.items() if s in splits}
