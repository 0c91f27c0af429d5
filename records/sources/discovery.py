"""From a path to the list of examples under it, without reading their pixels."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..errors import ShardsmithError, option
from ..jobs import collector
from ..store import storage
from ..targets.classes import Classes
from ..targets.example import Blob, Example
from .class_files.class_map import read_class_map
from .class_files.shipped import given_classes
from .faults import Fault, enforce_policy, may_skip
from .files.spans import find_spans
from .finding import Found, passed_over, read_source
from .labelling import (
    declared_classes,
    name_labels,
    number_labels,
    number_shapes,
    refuse_two_spellings,
)
from .matching.splits import assign_splits
from .options import SourceOptions, Task
from .suggest.mask_values import suggest_mask_values


@dataclass(frozen=True)
class Source:
    """A dataset as found. Its labels are ids in `classes`, which only masks may lack.

    `left_out` is skipped under any policy, since nothing is wrong with it. `class_map` has been
    applied to labels and boxes; for masks that is done as they are converted.
    """

    uri: str
    span: int
    options: SourceOptions
    layout: str
    task: Task | None
    examples: list[Example]
    faults: list[Fault]
    left_out: list[Fault]
    classes: Classes | None
    column_types: dict[str, type]
    remarks: list[str]
    annotation_files: list[Blob]
    class_map: dict[str, str | None]
    ids_seen: set[int]
    brings_train: bool  # whether the dataset itself calls some examples that

    @property
    def has_masks(self) -> bool:
        return _has_masks(self.examples)

    def describe(self) -> list[str]:
        """Lines for the terminal."""
        counts = Counter(example.split for example in self.examples)
        order = sorted(counts, key=lambda split: (split != "train", split))
        columns = ", ".join(f"{name} ({kind.__name__})" for name, kind in self.column_types.items())
        return [
            f"Layout: {self.layout}" + (f", for {self.task}" if self.task else ""),
            "Splits: " + ", ".join(f"{split} {counts[split]:,}" for split in order),
            *([f"Other features: {columns}"] if columns else []),
            *self.remarks,
        ]

    def fingerprint(self) -> str:
        """Changes with the options, and with the name, size or time of any file that is read."""
        digest = hashlib.sha256()
        blobs = [blob for example in self.examples for blob in example.blobs]
        skipped = self.faults + self.left_out
        options, seen = self.options.model_dump_json(), sorted(self.ids_seen)
        for part in (self.uri, options, self.classes, skipped, seen):
            digest.update(ascii(part).encode())
        for blob in blobs + self.annotation_files:
            digest.update(ascii((blob.path, blob.size, blob.version)).encode())
        return digest.hexdigest()


@collector.paused()
def discover(uri: str, options: SourceOptions) -> Source:
    """Lists and pairs the files, and reads the annotations. Raises on what is plainly wrong."""
    spans = find_spans(storage.absolute(uri))
    span = max(spans) if options.span is None else options.span
    if span not in spans:
        raise ShardsmithError(f"{uri} has no span {span}; its spans are {sorted(spans)}.")
    found = _read_span(spans, span, options)
    tree, findings, examples = found.tree, found.findings, found.findings.examples
    has_mask_files = any(example.mask for example in examples)
    if options.stratify and (has_mask_files or found.task is None):
        raise ShardsmithError(
            f"{option('stratify', True)} needs labels or objects. Leave it out, or use "
            f"{option('group')}."
        )

    class_map = read_class_map(tree, options.class_map) if options.class_map else {}
    if class_map and found.task is None:
        raise ShardsmithError(f"{option('class_map')} needs classes, and {uri} has no annotations.")

    classes, others = None, _other_spans(spans, span, found, options)
    left_out = {e.id: "is in a test split without annotations" for e in findings.left_out}
    if found.task:
        classes = declared_classes(tree, findings, given_classes(tree, options.classes))
    if found.task and not has_mask_files:
        are_declared = classes is not None
        lists = dict(_lists_of(others)) | {span: name_labels(findings, classes)}
        classes = functools.reduce(Classes.extended, (lists[number] for number in sorted(lists)))
        if _has_masks(examples):
            classes = number_shapes(examples, classes)
        else:
            classes = number_labels(examples, classes, class_map)
        if not are_declared:
            refuse_two_spellings(classes.names)
    are_unnamed = has_mask_files and not (classes and classes.by_id)
    other_masks = {n: other.findings.examples for n, other in others} if are_unnamed else {}

    faults = [Fault(each.id, each.fault) for each in examples if each.fault is not None]
    good = [example for example in examples if example.fault is None]
    if class_map:
        left_out |= {e.id: "has a class that is dropped" for e in good if not e.is_annotated}
        good = [example for example in good if example.is_annotated]
    by_span = [each for _, each in sorted((other_masks | {span: good}).items())]
    guess = suggest_mask_values(by_span, classes, class_map, options)
    options = options.model_copy(update=guess.keys)
    if not guess.fits_classes:
        classes = None
        tree.remarks.append(guess.reason)
    if not may_skip(faults, len(examples), options):
        from .damage import find_damage  # loads TensorFlow, which a sound listing never needs

        damage, unopened = find_damage(good, found.task, classes, options)
        enforce_policy(faults + damage, len(examples), options, unopened)
    brings_train = any(example.split == "train" for example in good)
    assign_splits(good, set(classes.names if classes else ()), options)
    return Source(
        uri=spans[span],
        span=span,
        options=options,
        layout=found.title,
        task=found.task,
        examples=good,
        faults=faults,
        left_out=[Fault(*entry) for entry in left_out.items()],
        classes=classes,
        column_types=findings.column_types,
        remarks=tree.remarks + passed_over(tree, examples + findings.left_out),
        annotation_files=list(tree.consulted.values()),
        class_map=class_map,
        ids_seen=guess.ids_seen,
        brings_train=brings_train,
    )


def _has_masks(examples: list[Example]) -> bool:
    return any(example.mask or example.shapes is not None for example in examples)


def _read_span(spans: dict[int, str], span: int, options: SourceOptions) -> Found:
    found = read_source(spans[span], options)
    if found.task is None and options.layout is None and len(spans) > 1:
        # A span of one class looks like a wrapped folder of unlabelled images.
        with contextlib.suppress(ShardsmithError):
            if any(read_source(uri, options).layout == "folders" for uri in spans.values()):
                return read_source(spans[span], options.model_copy(update={"layout": "folders"}))
    return found


def _other_spans(
    spans: dict[int, str], span: int, found: Found, options: SourceOptions
) -> Iterator[tuple[int, Found]]:
    """The spans whose classes this one must agree with, which a given list makes needless.

    A span that cannot be read has no records to agree with, and is passed over.
    """
    alike = options.model_copy(update={"task": found.task, "layout": found.layout})
    for number in sorted(spans.keys() - {span}) if options.classes is None else ():
        with contextlib.suppress(ShardsmithError):
            yield number, read_source(spans[number], alike)


def _lists_of(spans: Iterable[tuple[int, Found]]) -> Iterator[tuple[int, Classes]]:
    for number, (tree, _, _, _, findings) in spans:
        with contextlib.suppress(ShardsmithError):
            yield number, name_labels(findings, declared_classes(tree, findings, None))
