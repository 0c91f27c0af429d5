"""Guesses which of a source's files is its class list."""

import re

from ...errors import ShardsmithError, option
from ...targets.classes import Classes, Name, folded
from ..class_files.class_lists import read_class_list
from ..class_files.entries import GAP
from ..classes import as_ids, labels_of
from ..files.file import File
from ..files.globs import beginnings, escaped
from ..files.tree import has_image_extension
from .scene import FEW, Proposal, Scene

_USUAL_FILE = re.compile(
    r"_?(class(es|_?names|_?list|_dict\w*|_colou?rs|_map)|label(s|_?map|_colou?rs|_names)"
    r"|colou?r(s|_?map|_table))\.(txt|csv|tsv)|.*\.(names|labels)"
    r"|(id2label|classes|label\w*map)\.json",
    re.IGNORECASE,
)
_IGNORED = "The labels are names, so a class list is ignored"


def with_class_list(scene: Scene, proposal: Proposal) -> Proposal:
    """The proposal with the list that lies in the source under a usual name, if it needs one.

    Names need no list, so beside labels that are names a file that is broken or lacks one of them
    is left over. Beside ids it raises `ShardsmithError`, as do lists that differ, and a list that
    shows some class folders to be strays.
    """
    plan, findings = proposal.plan, proposal.findings
    if plan.classes or not plan.task or (findings.classes and not findings.classes.is_default):
        return proposal
    labels = labels_of(findings.examples)
    are_named = not as_ids(labels, findings) and any(isinstance(label, Name) for label in labels)
    is_asked = proposal.is_by_folders and not scene.options.layout
    files, lists = _candidates(scene, proposal, are_named), dict[str, Classes]()
    is_one_each = len(files) > FEW and len(files) * 2 > len(findings.examples)
    for file in () if is_one_each and are_named else files:
        try:
            classes = read_class_list(scene.tree, file)
        except ShardsmithError as error:
            if not are_named:
                raise
            findings.remarks.append(f"{_IGNORED}: {error}")
            continue
        if not (missing := sorted(str(x[0]) for x in labels if are_named and x not in classes)):
            lists[escaped(file.path)] = classes
        elif is_asked and len(missing) < len(labels) - len(missing) == len(classes.by_id):
            raise ShardsmithError(
                f"{file.path} names each folder but {missing[0]}/. Leave that out with "
                f"{option('ignore', escaped(missing[0]))}, or pass {option('layout', 'folders')} "
                "if it is a class."
            )
        else:
            findings.remarks.append(f"{_IGNORED}: {file.path} lacks {missing[0]!r}.")
    if is_one_each and len({each.names for each in lists.values()}) > 1:
        raise ShardsmithError(
            f"Each image has a class list of its own, such as {min(lists)}, and they differ. So "
            "one id means several classes. Read the annotations that these were made from, "
            f"as with {option('layout', 'labelme')}."
        )
    return proposal.with_keys(classes=one_list(lists)) if lists else proposal


def one_list(lists: dict[str, Classes]) -> str:
    """The path of the list with the most colours. Raises `ShardsmithError` if names differ."""
    first, *others = lists
    for other in others:
        if [*map(folded, lists[other].names)] != [*map(folded, lists[first].names)]:
            raise ShardsmithError(
                f"{first} and {other} list different classes. "
                f"Choose one, as with {option('classes', first)}."
            )
    return max(lists, key=lambda path: len(lists[path].colors))


def naming_files(scene: Scene) -> list[File]:
    """The YAML files that have `names`, and the files that are called as class lists are."""
    others = scene.every("txt", "csv", "tsv", "names", "labels", "json")
    others = [f for f in others if _USUAL_FILE.fullmatch(f.name) and not _lists_images(scene, f)]
    return [file for file in others + scene.yaml_with("names") if not scene.is_predicted(file)]


def _candidates(scene: Scene, proposal: Proposal, are_named: bool) -> list[File]:
    """The files that name classes, or else those that only count them, as YOLO's `nc` does.

    Those in the dataset's own folders, or above them, count for more than any elsewhere.
    """
    used = {*proposal.tree.files}
    found = [file for file in naming_files(scene) if file not in used]
    if not (found or are_named):  # a file with `backbone` describes a model
        found = sorted({*scene.yaml_with("nc")} - {*scene.yaml_with("backbone")})
    folders = {(each.origin or each.id).rpartition("/")[0] for each in proposal.findings.examples}
    above = {""}.union(*map(beginnings, folders if found else ()))
    return [file for file in found if file.folder in above] or found


def _lists_images(scene: Scene, file: File) -> bool:
    """Whether most lines name an image, as those of a `labels.csv` that labels images do."""
    lines = scene.tree.peek(file).splitlines()
    cells = (re.split(GAP, line) for line in lines)
    return 2 * sum(any(map(has_image_extension, each)) for each in cells) > len(lines)
