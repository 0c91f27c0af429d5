"""Proposes labels from folders, from text lists or from file names; or no labels at all."""

import posixpath
import re
from collections import Counter

from ...errors import ShardsmithError
from ..files.file import File
from ..files.globs import escaped
from ..files.tree import has_image_extension
from ..formats.folders import listed_fields
from ..pairing.stems import whole_stem
from .class_doubts import inner_folders, refuse_doubtful_classes
from .patterns import grouped, path_globs
from .scene import Proposal, Scene
from .split_folders import by_split, entries_of, file_splits
from .strays import Branch, child_splits, data_folders, images_in
from .words import mentions_masks, split_in, words

_NO_ANSWER = re.compile(
    r"unknown|unlabell?ed|no_?(label|class)|all|data|dummy|(all_?)?test(\d|[_ -].*)?|.*images", re.I
)
_SPLIT = r"(?:train|test)(?:ing)?|val(?:id(?:ation)?)?"
_JOINED = re.compile(rf"(?i)((?:{_SPLIT})[\W_]*).+|.+?([\W_]*(?:{_SPLIT}))")


def find(scene: Scene, layout: str) -> list[File]:
    """The images that are no masks."""
    return scene.photos


def propose_unlabelled(scene: Scene, images: list[File], layout: str) -> list[Proposal]:
    """Every image as it is, if that is asked for, and otherwise those that are no strays."""
    images = scene.images if scene.options.layout else images_in(data_folders(scene))
    return [scene.attempt(layout, images, task=None)]


def propose_names(scene: Scene, images: list[File], layout: str) -> list[Proposal]:
    """Labels from file names, but only with `label_pattern`: a name may suggest one by chance."""
    if not scene.options.label_pattern:
        return []
    proposal = scene.attempt(layout, images_in(data_folders(scene)), task="classification")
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
        lists = scene.with_extension("txt") if options.annotations else []
        return [_attempt(scene, scene.images, lists, [*(options.images or ())])]
    folders = data_folders(scene, asks=not options.layout, of_classes=True)
    images, lists = images_in(folders), _label_lists(scene)
    parents = _class_parents(scene, folders)
    classes = [child for parent in parents for child in parent.children.values()]
    class_of = {branch.path: each.name for each in classes for branch in each.branches()}

    index = scene.index_of(images, file_splits(lists)) if lists else None
    listed = listed_fields(scene.tree, index, lists) if index else {}
    are_labels = all(len(f) == 1 and not {*",./"} & {*f[0]} for _, f in listed.values())
    labels = {(class_of.get(image.folder), fields[0]) for image, (_, fields) in listed.items()}
    most_in_a_folder = max(Counter(name for name, _ in labels if name).values(), default=0)
    if listed and are_labels and most_in_a_folder != 1:  # the folders do not sort by label
        answered = sum(scene.placed.of_folder(image.folder) != "test" for image in images)
        if len(listed) * 2 > answered:
            return [_attempt(scene, images, lists, path_globs(i.folder for i in images))]
    if not classes:
        return []
    if not options.layout:
        refuse_doubtful_classes(scene, classes)
    # A list may label the images that lie in no class folder.
    names = {each.name for each in classes}
    loose = (entry for image, entry in listed.items() if image.folder not in class_of)
    filling = {path for path, fields in loose if fields[0] in names}
    bare = {b.path for each in folders for b in each.branches() if b.files} - class_of.keys()
    globs = _globs(scene, parents, bare)
    proposal = _attempt(scene, images, [file for file in lists if file.path in filling], globs)
    proposal.companions = lists if are_labels and most_in_a_folder <= 1 else []
    for inner, _ in inner_folders(classes)[:1]:
        reason = f"The outer folders are the classes, not those such as {inner.path}/."
        proposal.reasons["images"] = reason
    return [proposal]


def _attempt(scene: Scene, images: list[File], lists: list[File], globs: list[str]) -> Proposal:
    """Tries the globs. A class called `test` is no split, unless another folder has that name."""
    entries, task = file_splits(lists), "classification"
    proposal = scene.attempt("folders", images, lists, entries=entries, task=task, images=globs)
    labels = {e.id.rpartition("/")[0]: e.label[0] for e in proposal.findings.examples if e.label}
    classes = {*map(escaped, labels.values())}
    for folder, label in labels.items():
        classes -= {*map(escaped, Counter(folder.split("/")) - Counter([label]))}
    entries = {name: s for name, s in entries_of(proposal.plan).items() if name not in classes}
    return proposal.with_keys(splits=scene.options.splits or by_split(entries))


def _class_parents(scene: Scene, folders: list[Branch]) -> list[Branch]:
    """The folders that hold class folders. `test/unknown/`, which Keras needs, is no class."""
    others = [each for each in folders if scene.placed.of_folder(each.path) != "test"]
    known = {name for each in others for name in each.children}
    names = {name for each in folders if each not in others for name in each.children}
    is_wrapped = known and len(names) == 1 and names - known and _NO_ANSWER.fullmatch(min(names))
    return [each for each in (others if is_wrapped else folders) if each.children]


def _globs(scene: Scene, parents: list[Branch], bare: set[str]) -> list[str]:
    """Globs with `{class}` for the class folders, and plain ones for the `bare` folders."""
    places = set()
    for parent in parents:
        are_joined = len({*child_splits(scene, parent).values()}) > 1
        for name in parent.children:  # such as `trainA` or `cats_test`
            found = _JOINED.fullmatch(name) if are_joined else None
            places.add((parent.path, "{class}".join(found.groups("") if found else ["", ""])))
    # A merged glob such as `{split}/{class}` would take a bare `val/images` for a class.
    alike = grouped(sorted(places), lambda place: place if bare else place[1])
    globs = [g for e in alike for g in path_globs((path for path, _ in e), scene.splits, e[0][1])]
    return globs + [posixpath.join(escaped(folder), "*.*") for folder in sorted(bare)]


def _label_lists(scene: Scene) -> list[File]:
    """Text files that are named for a split or for labels, and start with an image and a field."""
    return [
        file
        for file in scene.with_extension("txt")
        if whole_stem(file) not in scene.stems
        if scene.options.annotations or split_in(file.stem) or mentions_masks(file.stem)
        if not {"partition", "splits", "split"} & {*words(file.stem)}  # those numbers are splits
        and len(first := scene.tree.peek(file).lstrip().partition("\n")[0].split()) > 1
        and has_image_extension(first[0])
    ]
