"""Tells a dataset's folders from the figures, web pages and copies that lie around them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from ...errors import ShardsmithError, option
from ..files.file import File
from ..files.globs import escaped
from . import words
from .patterns import grouped
from .scene import FEW, Scene, is_good_share, spread

_NO_CLASSES = words.word_set("assets doc docs notebooks output outputs results runs static")


@dataclass
class Branch:
    """A folder with the images directly in it, its subfolders, and the count of all below it."""

    path: str
    name: str = ""
    files: list[File] = field(default_factory=list)
    children: dict[str, Branch] = field(default_factory=dict)
    count: int = 0

    def branches(self) -> Iterator[Branch]:
        yield self
        for child in self.children.values():
            yield from child.branches()


def data_folders(scene: Scene, *, asks: bool = False, of_classes: bool = False) -> list[Branch]:
    """The folders that hold the dataset's images or its class folders, less any strays in them.

    With `of_classes`, a folder that is a dataset of its own is never taken for a class.

    Raises:
        ShardsmithError: with `asks`, if a folder repeats the classes and may belong to the dataset,
            or if there are several datasets.
    """
    root = Branch("", count=len(scene.photos))
    for files in grouped(scene.photos, lambda image: image.folder):
        branch, names = root, files[0].folders
        for depth, name in enumerate(names, 1):
            branch = branch.children.setdefault(name, Branch("/".join(names[:depth]), name))
            branch.count += len(files)
        branch.files = files
    return list(_descend(scene, root, asks, of_classes))


def child_splits(scene: Scene, branch: Branch) -> dict[str, str]:
    """The splits of those subfolders that the scene takes for one."""
    known = (
        (child.name, scene.splits.get(escaped(child.path)) or scene.splits.get(escaped(child.name)))
        for child in branch.children.values()
    )
    return {name: split for name, split in known if split}


def images_in(folders: Iterable[Branch]) -> list[File]:
    """Every image in or below these folders, in name order."""
    return sorted(file for each in folders for branch in each.branches() for file in branch.files)


def _descend(scene: Scene, branch: Branch, asks: bool, of_classes: bool) -> Iterator[Branch]:
    """Goes down through wrappers and splits, to the folders that hold images or class folders."""
    branch = _pruned(scene, branch, asks) if branch.children else branch
    if (
        of_classes
        and not child_splits(scene, branch)
        and (own := _one_dataset(scene, branch, asks))
    ):
        branch = replace(branch, files=[], children={own.name: own})
    children, splits = [*branch.children.values()], child_splits(scene, branch)
    are_last, options = not any(child.children for child in children), scene.options
    if branch.files or len(splits) < len(children) > 1:
        are_classes = True
    elif splits:  # `trainA` and `trainB` are classes too, as are `freight_train` and `steam_train`
        are_classes = are_last and len({*splits.values()}) < len(splits)
        are_classes &= all(map(words.without_split, splits))
    else:  # one folder of images is a class only where a class is expected
        expects = scene.placed.of_folder(branch.path) or options.task or options.classes
        are_classes = are_last and bool(expects or options.layout)
        are_classes &= all(
            words.is_telling(name) and name != branch.name for name in branch.children
        )
    if are_classes:
        yield branch
    else:
        yield from (
            found for child in children for found in _descend(scene, child, asks, of_classes)
        )


def _pruned(scene: Scene, branch: Branch, asks: bool) -> Branch:
    """The branch with only its splits, else only its dataset's folder, else all but its strays."""
    children, splits = branch.children, child_splits(scene, branch)
    largest = max(children.values(), key=lambda child: child.count)
    inner = {name for split in splits for name in children[split].children}
    loose: list[File] = []
    # One `train` among other folders is a class of vehicle, unless it holds classes itself.
    if "train" in splits.values() and (
        len({*splits.values()}) > 1 or any(map(words.is_telling, inner))
    ):
        kept = {*splits}
        copies = {n for n in children.keys() - kept if inner & children[n].children.keys() - {n}}
    elif _holds_the_dataset(scene, largest, branch):
        kept, copies = {largest.name}, set()
    else:
        loose = branch.files if is_good_share(len(branch.files), branch.count) else []
        kept = children.keys() - _strays(branch, largest.count, len(loose))
        copies = {name for name in kept if _repeats(children[name], kept)}
    for copy in (children[name] for name in sorted(copies) if asks):
        is_derived = words.is_surrounding(copy.name) or words.is_augmented(copy.name)
        if not is_derived and is_good_share(copy.count, largest.count):
            raise ShardsmithError(
                f"{scene.tree.root}: {copy.path}/ repeats the classes beside it, and is no split. "
                "Move its images in with the others, or leave it out with "
                f"{option('ignore', escaped(copy.path) + '/**')}."
            )
    return replace(branch, files=loose, children={n: children[n] for n in sorted(kept - copies)})


def _repeats(folder: Branch, names: set[str]) -> bool:
    """Whether a folder has several subfolders named as its neighbours are, or nothing but one."""
    repeated = folder.children.keys() & names
    is_all = not folder.files and repeated == folder.children.keys() - {folder.name}
    return len(repeated) > 1 or bool(repeated and is_all and len(names) > 2)


def _one_dataset(scene: Scene, parent: Branch, asks: bool) -> Branch | None:
    """The subfolder to read, if a large one is a dataset by its name or by its splits of classes.

    The others must be small, figures, datasets without classes, or the same images again. If one is
    not, the run asks, or without `asks` there is no answer.
    """

    def has_splits(folder: Branch) -> bool:
        splits = child_splits(scene, folder)
        return "train" in splits.values() and len({*splits.values()}) > 1

    def has_classes(folder: Branch) -> bool:
        return any(sum(map(words.is_telling, b.children)) > 1 for b in folder.branches())

    plain = [each for each in parent.children.values() if not words.is_surrounding(each.name)]
    largest = max([len(parent.files), *(each.count for each in plain)])
    large = [each for each in plain if is_good_share(each.count, largest)]
    datasets = [
        each
        for each in large
        if each.children
        and (words.mentions_data(each.name) or (has_splits(each) and has_classes(each)))
    ]
    if not datasets or len(parent.children) < 2:
        return None
    own = max(datasets, key=lambda each: (has_classes(each), has_splits(each), each.count))
    files = {(file.name, file.size) for file in images_in([own])}
    for other in (each for each in large if each is not own):
        is_copy = all((file.name, file.size) in files for file in images_in([other]))
        if is_copy or (other in datasets and has_classes(own) and not has_classes(other)):
            continue
        if not asks:
            return None
        choices = (option("ignore", escaped(each.path) + "/**") for each in (other, own))
        raise ShardsmithError(
            f"{scene.tree.root}: {own.path}/ seems to be a dataset of its own, and not a class "
            f"beside {other.path}/. Give one's folder, or pass {' or '.join(choices)}. If they "
            f"are classes, pass {option('layout', 'folders')}."
        )
    return own


def _holds_the_dataset(scene: Scene, child: Branch, parent: Branch) -> bool:
    """Whether a folder dwarfs the others, and shows by its names that it is no class."""
    if words.is_augmented(child.name) and len(child.children.keys() & parent.children) > 1:
        return False
    others = [each for each in parent.children.values() if each is not child]
    beside = {name for each in others for name in each.children}
    own = " ".join([child.name, *child.children.keys() - beside])
    is_named = words.means_data(child.name) or words.mentions_data(own)
    if is_named or len(child_splits(scene, child).keys() - beside) > 1:
        are_small = not any(is_good_share(each.count, child.count) for each in others)
        return are_small and child.count * 4 > parent.count * 3
    sampled = [*filter(words.is_telling, beside & child.children.keys())]  # as in `trial/cat`
    return len(sampled) > 1 and child.count > 0.9 * parent.count


def _strays(branch: Branch, largest: int, loose: int) -> Iterator[str]:
    """The small subfolders that lie among images, or are named or filled unlike the others."""
    kinds = {n: {f.extension for f in spread(images_in([c]))} for n, c in branch.children.items()}
    uses = Counter(kind for each in kinds.values() for kind in each)
    named = {n for n, child in branch.children.items() if _is_no_class(child)}
    for name, child in branch.children.items():
        is_small = not is_good_share(child.count, largest)
        may_wrap = child.children and child.count * 2 > branch.count
        if name in named and len(branch.children) - len(named) > 1 and not may_wrap:
            is_stray = True
        elif loose and not is_good_share(child.count, branch.count):
            is_stray = child.count < loose
        elif words.is_surrounding(name) or words.means_images(name):
            is_plain = name in named or name.lower().endswith("s")
            is_stray = is_small or (is_plain and child.count * 2 <= largest)
        else:
            is_stray = is_small and all(uses[kind] == 1 for kind in kinds[name])
        if is_stray:
            yield name


def _is_no_class(folder: Branch) -> bool:
    """Whether a folder's name rules out a class: `paper` may be one, but not `docs` or `test`."""
    name = folder.name.lower()
    is_unlabelled = words.split_named(name) == "test" and not folder.children
    is_figures = folder.count <= FEW and name in ("figures", "figs", "plots")
    return is_unlabelled or is_figures or name in _NO_CLASSES or words.is_prediction(name)
