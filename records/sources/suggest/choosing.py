"""Tries every layout, takes the plan that accounts for most of the dataset, and completes it."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ...errors import ShardsmithError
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
from .unread import Names, unread_annotations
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
_SURE_OF_THEIR_FILES = ("table", "parquet", "names", "folders")
_NAMING_A_READING = ("layout", "reader", "masks", "annotations", "label_column", "label_pattern")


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
    scene = Scene(tree, options)
    try:
        questions.refuse_packed(scene)
        proposals, doubts = _gather(scene)
        if not (leaders := _leaders(scene, proposals, doubts)):
            raise questions.no_reading(scene, proposals, lambda other: _titles(tree, other))
        if len(leaders) > 1:
            raise questions.which(scene, [_as_printed(scene, each) for each in leaders])
    except ShardsmithError as error:
        raise questions.with_advice(scene, error) from error
    proposal = _completed(scene, best := leaders[0])
    # To name a reading is to answer. But an `ignore` list claims to cover all that is left.
    if options.ignore is not None or not any(getattr(options, name) for name in _NAMING_A_READING):
        known = {f.path for each in proposals for f in (*each.tree.files, *each.companions)}
        unknown = [file for file in left_over(tree, proposal.tree) if file.path not in known]
        if files := unread_annotations(scene, proposal, unknown):
            raise questions.with_advice(scene, questions.about(files, proposal))
    reason = questions.shares(scene, proposal, [each for each in proposals if each is not best])
    proposal.findings.remarks += questions.offers(scene, proposal, proposals)
    return proposal.with_keys({"layout": reason})


def _with_coverage(tree: Tree, proposal: Proposal, given: SourceOptions) -> Proposal:
    """The proposal with its class and split lists in its tree, and all else under `ignore`."""
    used = tree.only([*proposal.tree.files, *lists_of(tree, proposal.plan)])
    ignore = [*(given.ignore or ()), *ignore_globs(left_over(tree, used), used.files)]
    return replace(proposal, tree=used).with_keys(ignore=[*filter(None, ignore)])


def _gather(scene: Scene) -> tuple[list[Proposal], list[_Doubt]]:
    """What comes of each layout that can use every option that is given."""
    options, proposals, doubts = scene.options, [], []
    given = {name for name in LAYOUT_OPTIONS if getattr(options, name)}
    for layout, find, propose in _GUESSES:
        if options.layout in (None, layout) and given <= {*LAYOUTS[layout].options.split()}:
            files: list[File] = []
            try:
                files = find(scene, layout)
                proposals += propose(scene, files, layout) if files else []
            except ShardsmithError as error:
                doubts.append(_Doubt(layout, files, error))
    return proposals, doubts


def _titles(tree: Tree, options: SourceOptions) -> list[str]:
    scene = Scene(tree, options)
    with contextlib.suppress(ShardsmithError):
        return [LAYOUTS[each.plan.layout].title for each in _leaders(scene, *_gather(scene))]
    return []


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
    is_stated = any(
        each.plan.task
        and not _is_by_folders(each)
        and is_good_share(each.count * 2, len(scene.photos))
        for each in leaders
    )
    for layout, files, error in doubts:
        is_signed = layout in (*documents.SIGNS, *sidecars.SIGNS, *_SURE_OF_THEIR_FILES)
        if not leaders or layout == "coco":
            raise error
        if not is_stated and (is_signed or Names.of(scene.photos).have_share_in(scene.tree, files)):
            raise error
    return leaders


def _is_by_folders(proposal: Proposal) -> bool:
    return proposal.plan.layout == "folders" and "{class}" in "".join(proposal.plan.images or ())


def _gives_way(one: Proposal, other: Proposal, is_later: bool) -> bool:
    """Whether `other` makes `one` needless, so that the user is not asked to choose."""
    if _is_by_folders(one):  # almost any tree can be taken for class folders
        names = {example.label[0] for example in one.findings.examples if example.label}
        is_enough = other.count * 2 >= one.count or any(map(means_data, names))
        agrees = _agrees_with_folders(other, one)
        return is_enough if agrees is None else agrees and other.count >= one.count
    if _is_by_folders(other):
        return one.count < other.count and bool(_agrees_with_folders(one, other))
    if one.restates != other.restates and one.plan.layout != other.plan.layout:
        return one.restates and other.count * 2 >= one.count
    is_same = one.plan.task == other.plan.task and one.plan.layout != other.plan.layout
    return is_later and is_same and _sources(one) <= _sources(other)


def _sources(proposal: Proposal) -> set[str | None]:
    return {e.mask.path if e.mask else e.origin for e in proposal.findings.examples} - {None}


def _agrees_with_folders(stated: Proposal, by_folders: Proposal) -> bool | None:
    """Whether each folder has one label of its own; None if the folders seem to be no classes."""
    folder_of = {each.id: each.label[0] for each in by_folders.findings.examples if each.label}
    examples = (each for each in stated.findings.examples if each.label and each.id in folder_of)
    pairs = {(folder_of[each.id], str(each.label[0])) for each in examples}
    names, labels = {name for name, _ in pairs}, {label for _, label in pairs}
    if names & labels:
        return all(name == label for name, label in pairs) or (None if labels - names else False)
    return (len(pairs) == len(names) == len(labels) > 0) or None


def _completed(scene: Scene, proposal: Proposal) -> Proposal:
    """With the folders in use, the markups applied, and keys for splits, classes and coverage."""
    examples, tree = proposal.findings.examples, proposal.tree
    folders = {each.image.folder for each in examples if isinstance(each.image, File)}
    if proposal.plan.annotations and not proposal.plan.masks and folders:
        images = [image for image in tree.images if image.folder in folders]
        if len(images) < len(tree.images) and not _is_by_folders(proposal):
            tree = tree.only({*tree.files} - {*tree.images} | {*images})
            globs = proposal.plan.images and folder_globs(images, scene.splits)
            proposal = replace(proposal, tree=tree).with_keys(images=globs)
            if any(example.fault for example in examples):  # a namesake may be gone now
                proposal.findings = formats.read(tree, proposal.plan)
    apply_markups(proposal.findings, proposal.plan)
    proposal = with_class_list(scene, with_split_keys(scene, proposal))
    return _with_coverage(scene.tree, proposal, scene.options)


def _as_printed(scene: Scene, proposal: Proposal) -> Proposal:
    """Completed as far as it can be. It is read again, since rivals may share their findings."""
    fresh = replace(proposal, findings=formats.read(proposal.tree, proposal.plan))
    with contextlib.suppress(ShardsmithError):
        return _completed(scene, fresh)
    return _with_coverage(scene.tree, proposal, scene.options)
