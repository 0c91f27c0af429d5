"""From a path to a plan and the list of examples under it, without reading their pixels."""

import functools
import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from ..errors import ShardsmithError, option
from ..store import storage
from ..targets.classes import Classes, first_names
from ..targets.example import Blob, Example
from .catalogue import LAYOUTS
from .class_files.class_map import ClassMap, read_class_map
from .classes import declared_classes, name_labels, number_labels, refuse_two_spellings
from .coverage import coverage_remarks
from .faults import Fault, enforce_policy, may_skip
from .files.archives import is_archive
from .files.globs import escaped
from .files.spans import find_spans, latest_spans
from .files.tree import Tree
from .formats.markup import Findings
from .options import SourceOptions, TaskName
from .plan import Plan, starting_from
from .splits import cut_eval, group_keys, settle_splits
from .suggest.choosing import suggest
from .suggest.groups import suggest_group
from .suggest.mask_survey import survey
from .suggest.mask_values import suggest_mask_values
from .suggest.scene import Proposal

_SAMPLED_MASKS = 64


@dataclass(frozen=True)
class Source:
    """A dataset as its plan reads it. Its labels are ids in `classes`, which only masks may lack.

    Attributes:
        reasons: Why the plan has some of its keys.
        left_out: What is skipped under any policy, since nothing is wrong with it.
        class_map: It has been applied to labels and boxes; masks get it as they are converted.
        ids_seen: The ids in the masks of all spans, where classes have no names and need them.
        brings_train: Whether the dataset itself calls some examples train.
    """

    uri: str
    span: int
    plan: Plan
    reasons: dict[str, str]
    examples: list[Example]
    faults: list[Fault]
    left_out: list[Fault]
    classes: Classes | None
    column_types: dict[str, type]
    remarks: list[str]
    annotation_files: list[Blob]
    class_map: ClassMap
    ids_seen: set[int]
    brings_train: bool

    @property
    def task(self) -> TaskName | None:
        return self.plan.task

    @property
    def layout(self) -> str:
        """What messages call the plan's layout."""
        return LAYOUTS[self.plan.layout].title

    @property
    def has_masks(self) -> bool:
        return self.task == "segmentation" or self.plan.mask_values is not None

    def describe(self) -> list[str]:
        """Lines for the terminal."""
        counts = Counter(example.split for example in self.examples)
        order = sorted(counts, key=lambda split: (split != "train", split))
        columns = ", ".join(f"{name} ({kind.__name__})" for name, kind in self.column_types.items())
        reasons = [why for key, why in self.reasons.items() if key not in ("layout", "mask_values")]
        lines = [
            f"Layout: {self.layout}" + (f", for {self.task}" if self.task else ""),
            "Splits: " + ", ".join(f"{split} {counts[split]:,}" for split in order),
            f"Other features: {columns}" if columns else "",
        ]
        ignored = f"Ignored: {first_names(self.plan.ignore)}" if self.plan.ignore else ""
        return [line for line in (*lines, *reasons, *self.remarks, ignored) if line]

    def fingerprint(self) -> str:
        """Changes with the plan, and with the name, size or time of any file that it uses."""
        digest = hashlib.sha256()
        blobs = [blob for example in self.examples for blob in example.blobs]
        plan = self.plan.model_dump_json(exclude={"ignore", "span"})
        skipped = self.faults + self.left_out
        # What a user's reader yields may change with its code, while every file stays the same.
        yielded = self.examples if self.plan.reader else []
        known = sorted(self.ids_seen), self.column_types, [each.split for each in self.examples]
        for part in (self.uri, plan, self.classes, skipped, *known, *yielded):
            digest.update(ascii(part).encode())
        for blob in blobs + self.annotation_files:
            digest.update(ascii((blob.path, blob.size, blob.version)).encode())
        return digest.hexdigest()


def discover(uri: str, options: SourceOptions) -> Source:
    """As `planned`, but stops at bad files that the options do not let it skip."""
    return checked(planned(uri, options))


def checked(source: Source) -> Source:
    """`source`, unless it has bad files that its plan does not let it skip."""
    found = len(source.examples) + len(source.faults)
    if not may_skip(source.faults, found, source.plan):
        from .damage import find_damage  # loads TensorFlow, which a sound listing never needs

        damage, unopened = find_damage(source.examples, source.task, source.classes, source.plan)
        enforce_policy(source.faults + damage, found, source.plan, unopened)
    return source


def planned(uri: str, options: SourceOptions) -> Source:
    """Completes the options to a plan, and lists the dataset's examples by it.

    Raises:
        ShardsmithError: if no one plan fits, or the annotations as a whole cannot be read.
    """
    spans = _Spans(uri, options, 1)
    (span,) = spans.wanted
    return _source(spans, span, _with_group(spans.proposals[span]))


def planned_window(uri: str, options: SourceOptions, count: int | None) -> list[Source]:
    """As `planned`, for the latest `count` spans or for all, newest first.

    A group stays in the split that an earlier span gave it. A span lacks the classes that later
    ones add, so that it need not be converted again.
    """
    spans, sources, placed = _Spans(uri, options, count), [], dict[float, str]()
    known = {n: each for n, each in spans.proposals.items() if n <= spans.wanted[0]}
    group = functools.cache(lambda: _guessed_group(known.values()))
    for span, proposal in known.items():
        own = _with_group(proposal, group)
        if span in spans.wanted:
            sources.append(_source(spans, span, own, placed))
            continue
        with suppress(ShardsmithError):
            good = [example for example in own.findings.examples if not example.fault]
            has_labels = own.plan.task and not any(example.mask for example in good)
            cut_eval(good, set(spans.classes(span).names if has_labels else ()), own.plan, placed)
    return sources[::-1]


def refuse_new_mask_values(examples: list[Example]) -> None:
    """Stops if masks that are to be `binary` only because earlier ones were have a third value.

    That reading takes a dark or tiny area for a speck. In most of the masks, it may be a class.
    """
    masked = [example for example in examples if example.mask and not example.fault]
    sample = masked[:: len(masked) // _SAMPLED_MASKS + 1]
    looks = [(example, look) for example in sample for look in survey([example])]
    specked = [(example, look) for example, look in looks if look.is_specked]
    if specked and len(specked) >= sum(look.is_black_and_white for _, look in looks):
        example, look = specked[0]
        raise ShardsmithError(
            f"Other masks of this dataset were black and white, but {example.blobs[-1].path} holds "
            f"{first_names(map(str, sorted(look.values)))}, and most of the new ones have such a "
            f"third value. Pass {option('mask_values', 'greys')} if it is a class, or "
            f"{option('mask_values', 'binary')} to join it with black or white."
        )


class _Spans:
    """The `uris` of a path's spans, those that are `wanted`, and the `proposals` for each."""

    def __init__(self, uri: str, options: SourceOptions, count: int | None) -> None:
        self.options, self.uris = options, find_spans(storage.absolute(uri))
        self.wanted = latest_spans(uri, self.uris, options.span, count)
        self.proposals = _read_spans(self.uris, self.wanted, options)

    def classes(self, last: float = math.inf) -> Classes:
        """The class list that the spans up to `last` share. Their labels become names in it."""
        lists = [classes for span, classes in self._lists.items() if span <= last]
        return functools.reduce(Classes.extended, lists) if lists else Classes({})

    @functools.cached_property
    def _lists(self) -> dict[int, Classes]:
        lists = {}
        for number, each in self.proposals.items():
            with nullcontext() if number in self.wanted else suppress(ShardsmithError):
                declared = declared_classes(each.tree, each.plan, each.findings)
                lists[number] = name_labels(each.findings, declared)
        return lists


def _source(
    spans: _Spans, span: int, own: Proposal, placed: dict[float, str] | None = None
) -> Source:
    uri, options = spans.uris[span], spans.options
    plan, tree, findings = own.plan, own.tree, own.findings
    unnamed = coverage_remarks(tree, findings.examples)
    skipped = _drop_blank_test(findings) if plan.task else []
    has_mask_files = any(example.mask for example in findings.examples)
    if plan.stratify and (has_mask_files or plan.task is None):
        remedy = f"Leave it out, or use {option('group')}"
        raise ShardsmithError(f"{option('stratify', True)} needs labels or objects. {remedy}.")
    class_map = read_class_map(tree, plan.class_map) if plan.class_map else {}
    if class_map and plan.task is None:
        raise ShardsmithError(f"{option('class_map')} needs classes, and {uri} has no annotations.")

    classes = declared_classes(tree, plan, findings) if plan.task else None
    if plan.task and not has_mask_files:
        declared, names = classes, spans.classes() if placed is None else spans.classes(span)
        classes = number_labels(findings.examples, names, class_map, plan.task)
        if declared is None:
            refuse_two_spellings(classes.names)
    spans_of_masks = [own] if classes and classes.by_id else spans.proposals.values()
    sound = [[e for e in each.findings.examples if not e.fault] for each in spans_of_masks]
    guess = suggest_mask_values(sound, classes, class_map, Plan.of(plan, classes=options.classes))
    own = own.with_keys({"mask_values": guess.reason}, **guess.keys)
    if own.plan.mask_values == "binary" and not options.mask_values and len(spans.uris) > 1:
        refuse_new_mask_values(findings.examples)
    if not guess.fits_classes:
        own = own.with_keys(classes=None, ignore=[*(plan.ignore or ()), f"./{plan.classes}"])
        classes = None

    good = [example for example in findings.examples if example.fault is None]
    if class_map:
        skipped += [Fault(e.id, "has a class that is dropped") for e in good if not e.is_annotated]
        good = [example for example in good if example.is_annotated]
    brings_train = any(example.split == "train" for example in good)
    cut_eval(good, set(classes.names if classes else ()), own.plan, placed)
    images = {image.path for image in tree.images}
    return Source(
        uri=uri,
        span=span,
        plan=own.plan,
        reasons=own.reasons,
        examples=good,
        faults=[Fault(e.id, e.fault) for e in findings.examples if e.fault is not None],
        left_out=skipped,
        classes=classes,
        column_types=findings.column_types,
        remarks=findings.remarks + unnamed,
        annotation_files=[file for file in tree.files if file.path not in images],
        class_map=class_map,
        ids_seen=guess.ids_seen,
        brings_train=brings_train,
    )


def _read(uri: str, options: SourceOptions) -> Proposal:
    """Reads a folder, an archive, or an annotation file with the images that lie around it."""
    if not storage.exists(uri):
        raise ShardsmithError(f"{uri} does not exist. Give the folder that holds the dataset.")
    if storage.is_file(uri) and not is_archive(uri):
        uri, _, name = uri.rpartition("/")
        options = options.model_copy(update={"annotations": (escaped(name),)})
    proposal = suggest(Tree(uri, options), options)
    findings = proposal.findings
    findings.examples = settle_splits(proposal.tree, proposal.plan, findings.examples)
    if not findings.examples:
        raise ShardsmithError(f"{uri}: read as {proposal.title}, it holds no examples.")
    return proposal


def _read_spans(
    spans: dict[int, str], wanted: list[int], options: SourceOptions
) -> dict[int, Proposal]:
    """The wanted spans and those whose classes they must agree with, oldest first.

    Each starts from the plan of the oldest. One that cannot be read has no records to agree with.
    A class list outside the source holds for every span, and spares reading the others.
    """
    found: dict[int, Proposal] = {}
    has_own_list = options.classes and storage.is_file(options.classes)
    earlier: dict[str, object] = {}
    # A wanted span comes twice, since with one class it looks like a wrapped folder of images.
    for number in [*sorted(wanted if has_own_list else spans), *wanted]:
        if number in found and (found[number].plan.task or not earlier):
            continue
        with nullcontext() if number in wanted else suppress(ShardsmithError):
            read = functools.partial(_read, spans[number])
            found[number] = starting_from(earlier, options, read)[1]
            earlier = earlier or (found[number].plan.keywords() if found[number].plan.task else {})
    task = found[wanted[0]].plan.task
    for number in (number for number in wanted if found[number].plan.task != task):
        raise ShardsmithError(
            f"{spans[number]} is for {found[number].plan.task or 'no task'}, and "
            f"{spans[wanted[0]]} for {task or 'none'}. Give {option('task')}, or fewer "
            f"{option('spans')}."
        )
    return {n: found[n] for n in sorted(found) if found[n].plan.task == task}


def _drop_blank_test(findings: Findings) -> list[Fault]:
    """Takes out the test split, if its answers are withheld and there are other splits."""
    test = [example for example in findings.examples if example.split == "test"]
    if len(test) in (0, len(findings.examples)) or any(e.mask or e.each_label() for e in test):
        return []
    findings.examples = [example for example in findings.examples if example.split != "test"]
    findings.remarks.append(f"The test split ({len(test):,}) has no annotations, and is left out")
    return [Fault(example.id, "is in a test split without annotations") for example in test]


def _with_group(
    proposal: Proposal, of_window: Callable[[], tuple[str, str] | None] = lambda: None
) -> Proposal:
    """With a guess at `group`, if `eval` is to be cut and the user has named none.

    The guess of a whole window comes first, where it fits this span.
    """
    plan, examples = proposal.plan, proposal.findings.examples
    if plan.group or not plan.eval_fraction or any(each.split == "eval" for each in examples):
        return proposal
    found = None
    with suppress(ShardsmithError):
        if (shared := of_window()) and group_keys([e for e in examples if not e.fault], shared[0]):
            found = shared
    found = found or _guessed_group([proposal])
    return proposal.with_keys({"group": found[1]}, group=found[0]) if found else proposal


def _guessed_group(proposals: Iterable[Proposal]) -> tuple[str, str] | None:
    # Each span may use the same names anew, which makes no copies of them.
    examples = {e.id: e for each in proposals for e in each.findings.examples if not e.fault}
    return suggest_group([e for e in examples.values() if e.split in (None, "train")])
