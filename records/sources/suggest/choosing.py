"""Tries every layout, takes the plan that accounts for most of the dataset, and completes it."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ...errors import ShardsmithError, option
from .. import formats
from ..catalogue import LAYOUT_OPTIONS, LAYOUTS
from ..coverage import left_over
from ..files.file import File
from ..files.tree import Tree
from ..formats.markup import apply_markups
from ..options import SourceOptions
from ..pairing.references import lists_of
from . import containers, documents, folders, pairs, parquet, questions, sidecars, tables
from .patterns import folder_globs, ignore_globs
from .scene import Proposal, Scene, is_good_share
from .shipped_classes import with_class_list
from .split_lists import with_split_keys
from .unread import are_about_many, unread_annotations
from .words import means_data

Find = Callable[[Scene, str], list[File]]
Propose = Callable[[Scene, list[File], str], list[Proposal]]

_GUESSES: list[tuple[str, Find, Propose]] = [
    ("reader", containers.find_own, containers.propose_own),
    ("voc", pairs.find, pairs.propose),
    *((layout, sidecars.find, sidecars.propose) for layout in sidecars.SIGNS),
    *((layout, documents.find, documents.propose) for layout in documents.SIGNS),
    ("tfrecords", containers.find_records, containers.propose_records),
    ("table", tables.find, tables.propose),
    ("parquet", parquet.find, parquet.propose),
    ("webdataset", containers.find_samples, containers.propose_samples),
    ("pairs", pairs.find, pairs.propose),
    ("names", folders.find, folders.propose_names),
    ("folders", folders.find, folders.propose),
    ("unlabelled", folders.find, folders.propose_unlabelled),
]
"""What finds each layout's files, and what proposes plans for them.

Of two plans that read the same files for the same task, the earlier is taken.
"""
_OFTEN_STRAY = ("pairs", "tfrecords", "webdataset")
_LABEL_TASKS = ("classification", "multilabel")
_NEEDS = {"reader": "reader", "names": "label_pattern"}
_CHOOSING = ("layout", "masks", "annotations", "label_column")


class _Doubt(NamedTuple):
    """A layout's files that gave no plan, and why."""

    layout: str
    files: list[File]
    error: ShardsmithError


def suggest(tree: Tree, options: SourceOptions) -> Proposal:
    """The one plan for a tree within the options, with its markups applied.

    Raises:
        ShardsmithError: if no plan fits, if a second accounts for a like share, or if the plan
            would leave annotations over. The message has the plans to choose from.
    """
    if (needed := _NEEDS.get(options.layout or "")) and not getattr(options, needed):
        raise ShardsmithError(f"{option('layout', options.layout)} needs {option(needed)}.")
    scene = Scene(tree, options)
    try:
        questions.refuse_packed(scene)
        proposals, doubts = _gather(scene)
        if not (leaders := _leaders(scene, proposals, doubts)):
            raise ShardsmithError(questions.no_reading(scene, proposals))
        if len(leaders) > 1:
            raise questions.which(scene, [_as_printed(scene, each) for each in leaders])
    except ShardsmithError as error:
        raise questions.with_advice(scene, error) from error
    proposal = _completed(scene, leaders[0])
    _refuse_unread(scene, proposal, proposals, doubts)
    questions.refuse_test_alone(scene, proposal)
    questions.refuse_editions(scene, proposal)
    advice = [*filter(None, [questions.naming_advice(scene, proposal)])]
    proposal.findings.remarks += questions.offers(scene, proposal, proposals) + advice
    reason = " ".join([questions.shares(scene, proposal, proposals), *advice])
    return proposal.with_keys({"layout": reason})


def _refuse_unread(
    scene: Scene, proposal: Proposal, proposals: list[Proposal], doubts: list[_Doubt]
) -> None:
    """Stops if the plan leaves over annotations that no proposal has read.

    An option such as `layout` also excuses the files of the readings that it rules out. Beside an
    `ignore` list it does not, since that list must cover all such files itself.
    """
    options = scene.options
    if options.ignore is None and (options.layout == "unlabelled" or options.label_pattern):
        return  # these say that no file holds the labels
    known = _files_of(proposals)
    left = [file for file in left_over(scene.tree, proposal.tree) if file not in known]
    files, rivals = unread_annotations(scene, proposal, left), set[File]()
    if files and options.ignore is None and any(getattr(options, name) for name in _CHOOSING):
        unset = dict.fromkeys({"layout", *LAYOUT_OPTIONS} - {"images"})
        others, failed = _gather(Scene(scene.tree, options.model_copy(update=unset)))
        rivals = _files_of(others).union(*(doubt.files for doubt in failed)).intersection(left)
        files = unread_annotations(scene, proposal, [file for file in left if file not in rivals])
    if files:
        causes = (str(doubt.error) for doubt in doubts if files[0] in doubt.files)
        question = questions.about(scene, files, rivals, proposal, next(causes, None))
        raise questions.with_advice(scene, question)


def _files_of(proposals: list[Proposal]) -> set[File]:
    return {file for each in proposals for file in (*each.tree.files, *each.companions)}


def _with_coverage(tree: Tree, proposal: Proposal, given: SourceOptions) -> Proposal:
    """The proposal with its class and split lists in its tree, and all else under `ignore`."""
    used = tree.only([*proposal.tree.files, *lists_of(tree, proposal.plan)])
    ignore = [*(given.ignore or ()), *ignore_globs(left_over(tree, used), used.files)]
    return replace(proposal, tree=used).with_keys(ignore=[*filter(None, ignore)])


def _gather(scene: Scene) -> tuple[list[Proposal], list[_Doubt]]:
    """Tries each layout that can use all the given options. An error becomes a doubt."""
    options, proposals, doubts = scene.options, list[Proposal](), []
    given = {name for name in LAYOUT_OPTIONS if getattr(options, name)}
    for layout, find, propose in _GUESSES:
        if options.layout in (None, layout) and given <= {*LAYOUTS[layout].options.split()}:
            files: list[File] = []
            try:
                files = find(scene, layout)
                if files and not _is_beaten(scene, proposals, layout, files):
                    proposals += propose(scene, files, layout)
            except ShardsmithError as error:
                doubts.append(_Doubt(layout, files, error))
    return proposals, doubts


def _is_beaten(scene: Scene, proposals: list[Proposal], layout: str, files: list[File]) -> bool:
    """Whether a slow guess can be spared, because an earlier proposal would beat it.

    Any labels beat bare images. Annotated images beat TFRecords of under twice their bytes.
    """
    wanted = [p for p in proposals if p.plan.task and scene.options.task in (None, p.plan.task)]
    if layout != "tfrecords":
        return layout == "unlabelled" and bool(wanted)
    sizes = (sum(e.image.size for e in p.findings.examples if e.image and e.origin) for p in wanted)
    return max(sizes, default=0) * 2 > sum(file.size for file in files)


def _leaders(scene: Scene, proposals: list[Proposal], doubts: list[_Doubt]) -> list[Proposal]:
    """The proposal for the wanted task with the most annotated images, and any with a like share.

    Raises the error of a doubt, unless its files are strays or other annotations stand.
    """
    wanted = [each for each in proposals if scene.options.task in (None, each.plan.task)]
    labelled = [each for each in wanted if each.plan.task]
    labelled = [each for each in labelled if each.count] or labelled
    standing = [
        each
        for n, each in enumerate(labelled)
        if not any(_gives_way(each, other, m < n) for m, other in enumerate(labelled) if m != n)
    ]
    standing.sort(key=lambda each: -each.count)
    leaders = standing[:1] + [p for p in standing[1:] if is_good_share(p.count, standing[0].count)]
    if not leaders:  # a table of features counts for more than the bare images
        leaders = [each for each in wanted if is_good_share(each.count, wanted[-1].count)][:1]
    labelled = [each for each in leaders if each.plan.task]
    if not any(_settles(each, len(scene.photos)) for each in labelled):
        for layout, files, error in doubts:
            is_dataset = layout == "parquet" or not (labelled or layout in _OFTEN_STRAY)
            if not leaders or is_dataset or are_about_many(scene, files):
                raise error
    for doubt in (each for each in doubts if each.layout == "coco"):
        raise doubt.error
    return leaders


def _settles(proposal: Proposal, photos: int) -> bool:
    """Whether annotation files cover so many images that another layout's doubt does not count."""
    if proposal.plan.task in _LABEL_TASKS:
        return proposal.count * 2 >= photos and not proposal.is_by_folders
    return is_good_share(proposal.count * 2, photos)


def _gives_way(one: Proposal, other: Proposal, is_later: bool) -> bool:
    """Whether `other` makes `one` needless, so that the user is not asked to choose."""
    if one.is_by_folders:  # almost any tree can be taken for class folders
        names = {example.label[0] for example in one.findings.examples if example.label}
        is_enough = other.count * 2 >= one.count or any(map(means_data, names))
        agrees = _agrees_with_folders(other, one)
        return is_enough if agrees is None else agrees and other.count >= one.count
    if other.is_by_folders:
        return one.count < other.count and bool(_agrees_with_folders(one, other))
    if one.plan.layout == other.plan.layout and one.is_mostly_bad and not other.is_mostly_bad:
        return one.count * 2 <= other.count
    if one.restates != other.restates and one.plan.layout != other.plan.layout:
        return one.restates and other.count * 2 >= one.count
    is_same = one.plan.task == other.plan.task and one.plan.layout != other.plan.layout
    return is_later and is_same and _sources(one) <= _sources(other)


def _sources(proposal: Proposal) -> set[str | None]:
    return {e.mask.path if e.mask else e.origin for e in proposal.findings.examples} - {None}


def _agrees_with_folders(stated: Proposal, by_folders: Proposal) -> bool | None:
    """Whether a table's or a tool's labels match the folders; None if those seem no classes."""
    if stated.plan.task not in _LABEL_TASKS:
        return None
    folder_of = {each.id: each.label[0] for each in by_folders.findings.examples if each.label}
    examples = (each for each in stated.findings.examples if each.id in folder_of)
    said = {(folder_of[e.id], frozenset(str(x[0]) for x in e.each_label())) for e in examples}
    said = {(name, own) for name, own in said if own}
    names, labels = {name for name, _ in said}, {label for _, own in said for label in own}
    if names & labels:
        return all(name in own for name, own in said) if labels <= names else None
    return (len(said) == len(names) == len(labels) > 0) or None  # one label for each folder


def _completed(scene: Scene, proposal: Proposal) -> Proposal:
    """Leaves out the image folders that no annotation names, and adds the plan's last keys."""
    examples, tree = proposal.findings.examples, proposal.tree
    folders = {each.image.folder for each in examples if isinstance(each.image, File)}
    if proposal.plan.annotations and not proposal.plan.masks and folders:
        images = [image for image in tree.images if image.folder in folders]
        if len(images) < len(tree.images) and not proposal.is_by_folders:
            tree = tree.only({*tree.files} - {*tree.images} | {*images})
            globs = proposal.plan.images and folder_globs(images, scene.splits)
            proposal = replace(proposal, tree=tree).with_keys(images=globs)
            if any(example.fault for example in examples):  # a namesake may be gone now
                proposal.findings = formats.read(tree, proposal.plan)
    apply_markups(proposal.findings, proposal.plan)
    proposal = with_class_list(scene, with_split_keys(scene, proposal))
    return _with_coverage(scene.tree, proposal, scene.options)


def _as_printed(scene: Scene, proposal: Proposal) -> Proposal:
    """A rival's plan, completed as far as it can be. It is read anew, as rivals share findings."""
    fresh = replace(proposal, findings=formats.read(proposal.tree, proposal.plan))
    with contextlib.suppress(ShardsmithError):
        return _completed(scene, fresh)
    return _with_coverage(scene.tree, proposal, scene.options)
