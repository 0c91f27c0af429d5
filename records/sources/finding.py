"""Reads one span of a source in the layout that fits it, with the splits that it ships."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from typing import NamedTuple

from ..errors import ShardsmithError, option
from ..store import storage
from ..targets.example import Example
from .choosing import Reading, choose_reading
from .files.archives import is_archive
from .files.file import File
from .files.listing import Tree, is_lfs_pointer, lfs_advice
from .layouts.base import Findings, Sureness
from .layouts.tables import Table
from .matching.name_labels import pattern_advice
from .matching.shipped_splits import follow_lists
from .options import SourceOptions, Task
from .unclaimed import find_unclaimed

_DECIDING_OPTIONS = {"layout", "task", "masks", "annotations", "label_column", "label_pattern"}


class Found(NamedTuple):
    """A source as one layout read it. `layout` is that layout's name, and `title` describes it."""

    tree: Tree
    layout: str
    title: str
    task: Task | None
    findings: Findings


def read_source(uri: str, options: SourceOptions) -> Found:
    """Reads a folder, an archive, or an annotation file with the images that lie around it.

    Raises:
        ShardsmithError: if no one reading fits, or if it would leave annotations unread.
    """
    if not storage.exists(uri):
        raise ShardsmithError(f"{uri} does not exist. Give the folder that holds the dataset.")
    if storage.is_file(uri) and not is_archive(uri):
        uri, _, name = uri.rpartition("/")
        options = options.model_copy(update={"annotations": name})
    tree = Tree(uri)
    try:
        return _read(tree, options)
    except ShardsmithError as error:
        if advice := _advice(tree, options, str(error)):
            raise ShardsmithError(f"{error}\n{advice}") from error
        raise


def passed_over(tree: Tree, examples: list[Example]) -> list[str]:
    """Lines that count the files that these examples do not use."""
    used = {blob.path for each in examples for blob in each.blobs}
    images = Counter(file.folder or "." for file in tree.images if file.path not in used)
    known = used | tree.consulted.keys() | {file.path for file in tree.images}
    others = [file.path for file in tree.files if file.path not in known]
    lines = []
    if images:
        places = ", ".join(f"{folder}/ ({count:,})" for folder, count in images.most_common(4))
        more = ", ..." if len(images) > 4 else ""
        lines.append(f"Passed over {images.total():,} images outside this layout: {places}{more}")
    if others:
        more = ", ..." if len(others) > 3 else ""
        noun = "file" if len(others) == 1 else "files"
        lines.append(f"Passed over {len(others):,} other {noun}: {', '.join(others[:3])}{more}")
    return lines


def _read(tree: Tree, options: SourceOptions) -> Found:
    reading = choose_reading(tree, options)
    layout, task = reading.claim.layout, reading.task
    # What a layout opened only to turn it down is not claimed.
    examined, tree.consulted = tree.consulted, {}
    findings = layout.read(task)
    findings.examples = follow_lists(tree, findings.examples)
    if "label_column" not in layout.uses:
        _split_by_tables(tree, findings.examples, options)
    if not findings.examples:
        raise ShardsmithError(f"{tree.root}: read as {layout.title}, it holds no examples.")
    _check_unclaimed(tree, reading, findings.examples, options)
    _mention_rivals(tree, reading)
    tree.consulted = examined | tree.consulted
    if task:
        _leave_out_unlabelled_test(tree, findings)
    if _has_one_label_at_most(findings.examples) and not options.label_pattern:
        tree.remarks += filter(None, [pattern_advice(tree.images)])
    return Found(tree, layout.name, layout.title, task, findings)


def _advice(tree: Tree, options: SourceOptions, said: str) -> str | None:
    """A likely cause or remedy that the layout which failed could not know."""
    small = (file for file in tree.files if file.size < 200)
    pointer = next(filter(is_lfs_pointer, itertools.islice(small, 100)), None)
    if pointer and "git lfs pull" not in said:
        return lfs_advice(pointer)
    wants_labels = options.task == "classification" and not options.label_pattern
    return pattern_advice(tree.images) if wants_labels else None


def _check_unclaimed(
    tree: Tree, reading: Reading, examples: list[Example], options: SourceOptions
) -> None:
    claims = [reading.claim, *(claim for claim in reading.rivals if not claim.problem)]
    claimed = {*tree.consulted.values(), *(file for claim in claims for file in claim.files)}
    if not (files := find_unclaimed(tree, examples, reading.task, claimed)):
        return
    layout = reading.claim.layout
    others = f" (and so do others, such as {files[-1].path})" if len(files) > 1 else ""
    finding = f"{files[0].path} seems to annotate these images{others}"
    named = options.model_fields_set & _DECIDING_OPTIONS
    if any(getattr(options, name) for name in named) or _restate(files, examples):
        tree.remarks.append(f"{finding}, and is not read")
        return
    raise ShardsmithError(
        f"{finding}, in a form that is not read. Unpack it if it is packed, or export it as COCO "
        f"or a UTF-8 table. To read the source as {layout.title} without it, pass "
        f"{option('layout', layout.name)}."
    )


def _restate(files: list[File], examples: list[Example]) -> bool:
    """Masks and boxes often come with the files that they were made from, for the same images."""
    if not any(e.mask or e.shapes or e.boxes for e in examples):
        return False
    bare = {e.id.rpartition("/")[2].rpartition(".")[0] for e in examples if e.boxes == []}
    return bare.isdisjoint(file.stem for file in files)


def _mention_rivals(tree: Tree, reading: Reading) -> None:
    for claim in reading.rivals:
        is_apart = claim.files and set(claim.files).isdisjoint(reading.claim.files)
        if is_apart and claim.sureness > Sureness.POSSIBLE and claim.tasks:
            choice = option("layout", claim.layout.name)
            if reading.task not in claim.tasks and claim.tasks[0]:
                choice += f" with {option('task', claim.tasks[0])}"
            tree.remarks.append(
                f"The source also holds {claim.layout.title}, as in {min(claim.files).path}; "
                f"{choice} reads that instead"
            )


def _has_one_label_at_most(examples: list[Example]) -> bool:
    first = examples[0]
    return (not first.is_annotated or first.label is not None) and all(
        each.label == first.label for each in examples
    )


def _split_by_tables(tree: Tree, examples: list[Example], options: SourceOptions) -> None:
    """Honours a table's `split` column, or a `val.csv`, if nothing else gives splits."""
    if any(example.split for example in examples):
        return
    consulted = dict(tree.consulted)
    with contextlib.suppress(ShardsmithError):  # the table was not asked for, and may be anything
        if splits := Table(tree, SourceOptions(images=options.images)).listed_splits():
            tree.remarks.append(f"Splits follow the tables, which list {len(splits):,} images")
            for example in examples:
                example.split = splits.get(example.id)
            return
    tree.consulted = consulted


def _leave_out_unlabelled_test(tree: Tree, findings: Findings) -> None:
    """Competitions publish their test images without the answers."""
    examples = findings.examples
    test = [example for example in examples if example.split == "test"]
    if not test or len(test) == len(examples) or any(example.is_annotated for example in test):
        return
    tree.remarks.append(f"The test split ({len(test):,}) has no annotations, and is left out")
    findings.examples = [example for example in examples if example.split != "test"]
    findings.left_out = test
