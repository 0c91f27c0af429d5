"""Proposes labels from folders, from text lists or from file names; or no labels at all."""

import posixpath
import re
from itertools import pairwise
from typing import Any, NamedTuple

from ...errors import ShardsmithError, option
from ..files.file import File
from ..files.globs import escaped
from ..files.tree import has_image_extension
from ..formats.folders import listed_fields
from ..pairing.references import ImageIndex
from ..plan import Plan
from .patterns import grouped, merged
from .scene import Proposal, Scene
from .split_folders import by_split, file_splits
from .strays import Branch, dataset_images
from .words import means_images, mentions_masks, split_in, split_named, without_split, words

_NO_ANSWER = re.compile(
    r"unknown|unlabell?ed|no_?(label|class)|all|data|dummy|(all_?)?test(\d|[_ -].*)?|.*images", re.I
)


class _Place(NamedTuple):
    """A folder's split, and the position in its path of the name that gives its class."""

    split: str | None
    at: int | None


def find(scene: Scene, layout: str) -> list[File]:
    """The images that are no masks."""
    return scene.photos


def propose_unlabelled(scene: Scene, images: list[File], layout: str) -> list[Proposal]:
    """Every image as it is, if that is asked for, and otherwise those that are no strays."""
    images = scene.images if scene.options.layout else dataset_images(scene, asks=False)
    return [scene.attempt(layout, images, task=None)]


def propose_names(scene: Scene, images: list[File], layout: str) -> list[Proposal]:
    """Only with `label_pattern`, since a name may look like a class by chance."""
    if not scene.options.label_pattern:
        if scene.options.layout:
            raise ShardsmithError(f"{option('layout', layout)} needs {option('label_pattern')}.")
        return []
    images = dataset_images(scene, asks=False)
    proposal = scene.attempt(layout, images, task="classification")
    if not proposal.count:
        raise ShardsmithError(
            f"{scene.option('label_pattern')} finds no class in any file's name, such as "
            f"{images[0].path}. It is searched in the name alone, without the folders."
        )
    return [proposal]


def propose(scene: Scene, images: list[File], layout: str) -> list[Proposal]:
    """Each image's class is the first folder on its path that is neither a wrapper nor a split."""
    options = scene.options
    if any("{class}" in glob for glob in options.images or ()):
        images, lists = scene.images, scene.with_extension("txt") if options.annotations else []
        proposal = scene.attempt(
            layout, images, lists, task="classification", images=options.images
        )
        names = {escaped(each.label[0]) for each in proposal.findings.examples if each.label}
        entries = {name: split for name, split in scene.splits.items() if name not in names}
        return [proposal.with_keys(splits=options.splits or by_split(entries))]
    images = dataset_images(scene, asks=True)
    entries = {}
    places = _places(scene, Branch.of(images), None, entries)
    classes = {f: f.split("/")[place.at] for f, place in places.items() if place.at is not None}
    classes = _without_unanswered(classes, places)
    lists, entries = _label_lists(scene), entries if not options.splits else scene.splits
    listed = {}
    if lists:
        entries = entries | file_splits(lists)
        plan = Plan(layout=layout, splits=by_split(entries))
        listed = listed_fields(scene.tree, ImageIndex(scene.tree.only(images), plan), lists)
    labelled = sum(places[image.folder].split != "test" for image in images)
    kinds = {(classes.get(image.folder), fields[0]) for image, (_, fields) in listed.items()}
    folders = [folder for folder, _ in kinds if folder]
    are_lone = all(len(f) == 1 and not {*",./"} & {*f[0]} for _, f in listed.values())
    keys: dict[str, Any] = {"task": "classification", "splits": by_split(entries)}
    if are_lone and len(listed) * 2 > labelled and (not folders or len({*folders}) < len(folders)):
        return [scene.attempt(layout, images, lists, **keys)]  # the folders do not sort by label
    if not classes:
        return []
    if not options.layout:
        _refuse_doubts(scene, classes, places)
    # A list may label the images that lie in no class folder.
    names = set(classes.values())
    filling = {path for i, (path, f) in listed.items() if i.folder not in classes and f[0] in names}
    fillers = [file for file in lists if file.path in filling]
    proposal = scene.attempt(
        layout, images, fillers, images=_globs(classes, places, entries), **keys
    )
    proposal.companions = lists if len({*folders}) == len(folders) and are_lone else []
    if inner := sorted({f for f, (_, at) in places.items() if _inner_name(f, at)}):
        proposal.reasons["images"] = (
            f"The outer folders are the classes, not those such as {inner[0]}/."
        )
    return [proposal]


def _inner_name(folder: str, at: int | None) -> str:
    """The name of the folder inside the class's, unless it is one such as `images` or `train`."""
    name = "".join(folder.split("/")[at + 1 : at + 2]) if at is not None else ""
    return "" if means_images(name) or split_named(name) else name


def _places(
    scene: Scene, branch: Branch, split: str | None, entries: dict[str, str]
) -> dict[str, _Place]:
    """The place of each folder under a branch. `entries` gains the folders that are splits."""
    children, depth = branch.children, branch.depth
    here = {branch.path: _Place(split, None)} if branch.files else {}
    splits = branch.splits(scene) if split is None else {}
    if len(children) == 1 and not (branch.files or splits):
        ((name, child),) = children.items()
        is_last = not child.children and not (means_images(name) or split_named(name))
        is_class = split or scene.options.task or scene.options.classes or scene.options.layout
        if not (is_last and is_class and name not in branch.path.split("/")):
            return _places(scene, child, split, entries)
    if splits:
        entries |= {escaped(name): each for name, each in splits.items()}
        is_joined = len({*splits.values()}) < len(splits) and not any(
            c.children for c in children.values()
        )
        for name, child in children.items():
            if is_joined and all(map(without_split, splits)):  # trainA, trainB, testA, testB
                here[child.path] = _Place(splits[name], depth)
            else:
                here |= _places(scene, child, splits[name], entries)
        return here
    inner = {name for child in children.values() for name in child.children}
    if split is None and inner and all(map(split_named, inner)):  # cats/train, cats/val
        entries |= {
            escaped(name): scene.splits.get(name) or str(split_named(name)) for name in inner
        }
    for child in children.values():
        for folder in child.folders():
            below = folder.split("/")[depth + 1 : depth + 2]
            here[folder] = _Place(split or entries.get("".join(below)), depth)
    return here


def _without_unanswered(classes: dict[str, str], places: dict[str, _Place]) -> dict[str, str]:
    """Keras wants a folder around test images, so people make one such as `test/unknown`."""
    test = {name for folder, name in classes.items() if places[folder].split == "test"}
    others = {f: name for f, name in classes.items() if places[f].split != "test"}
    is_wrapped = (
        len(test) == 1 and not test <= {*others.values()} and _NO_ANSWER.fullmatch(min(test))
    )
    return others if is_wrapped and others else classes


def _globs(
    classes: dict[str, str], places: dict[str, _Place], entries: dict[str, str]
) -> list[str]:
    """Globs with `{class}` for the class folders, and plain ones for the other folders."""

    def around_class(folder: str) -> tuple[str, str]:
        *above, name = folder.split("/")[: (places[folder].at or 0) + 1]
        word = re.search("(?i)train|valid|val|test", name) if escaped(name) in entries else None
        if word and without_split(name) and places[folder].split == entries[escaped(name)]:
            start, end = name[: word.start()], re.match(r"[\W_]*", name[word.end() :])
            before = re.search(r"[\W_]*$", start)
            own = (
                f"{{class}}{before and before[0]}{word[0]}"
                if start
                else f"{word[0]}{end and end[0]}{{class}}"
            )
            return "/".join(above), own
        return "/".join(above), "{class}"

    tops = sorted({around_class(folder) for folder in classes})
    globs = [
        posixpath.join(merged([above for above, _ in each], entries), each[0][1])
        for each in grouped(tops, lambda top: (top[0].count("/"), not top[0], top[1]))
    ]
    bare = sorted(folder for folder in places if folder not in classes)
    found = [
        re.compile(re.escape(g).replace(r"\{class\}", "[^/]+").replace(r"\{split\}", "[^/]+"))
        for g in globs
    ]
    if any(regex.match(folder) for regex in found for folder in bare):  # such as `test/unknown`
        globs = [posixpath.join(escaped(above), own) for above, own in tops]
    return globs + [posixpath.join(escaped(folder), "*.*") for folder in bare]


def _refuse_doubts(scene: Scene, classes: dict[str, str], places: dict[str, _Place]) -> None:
    """Asks if the folders may be parts of a download, or if the classes may lie one level down."""
    names = sorted(set(classes.values()))
    if len(names) > 1 and len(set(map(words, names))) == 1 and means_images(names[0]):
        raise ShardsmithError(
            f"{' and '.join(names[:2])} seem to be parts of one download, not classes. Name a "
            f"table of labels with {option('annotations')}, or pass "
            f"{option('layout', 'unlabelled')} or {option('layout', 'folders')}."
        )
    inner = sorted({(_inner_name(f, places[f].at), name) for f, name in classes.items()})
    for (name, one), (_, other) in (p for p in pairwise(inner) if p[0][0] == p[1][0] != ""):
        deeper = sorted({"/".join(["*"] * ((places[f].at or 0) + 1)) + "/{class}" for f in classes})
        raise ShardsmithError(
            f"{scene.tree.root}: both {one}/ and {other}/ hold {name}/, so either level could be "
            f"the classes. Pass {option('layout', 'folders')} for the outer one, or "
            f"{option('images', deeper[0])} for the inner."
        )


def _label_lists(scene: Scene) -> list[File]:
    """Text files that are named for a split or for labels, and start with an image and a field."""
    return [
        file
        for file in scene.with_extension("txt")
        if scene.options.annotations or split_in(file.stem) or mentions_masks(file.stem)
        if not {"partition", "splits", "split"} & {*words(file.stem)}  # those numbers are splits
        and len(first := scene.tree.peek(file).lstrip().partition("\n")[0].split()) > 1
        and has_image_extension(first[0])
    ]
