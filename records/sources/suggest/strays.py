"""Tells a dataset's images from the figures, plots and web pages that lie around it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from ...errors import ShardsmithError, option
from ..files.file import File
from ..files.globs import escaped
from .patterns import grouped
from .scene import Scene, is_good_share, spread
from .split_folders import splits_among
from .words import is_prediction, is_surrounding, means_data, means_images, split_named

_NEARLY_ALL = 0.9


@dataclass
class Branch:
    """A folder with the images directly in it, its subfolders, and the count of all below it."""

    path: str
    files: list[File] = field(default_factory=list)
    children: dict[str, Branch] = field(default_factory=dict)
    count: int = 0

    @classmethod
    def of(cls, images: list[File]) -> Branch:
        root = cls("", count=len(images))
        for files in grouped(images, lambda image: image.folder):
            branch = root
            for name in files[0].folders:
                path = f"{branch.path}/{name}" if branch is not root else name
                branch = branch.children.setdefault(name, cls(path))
                branch.count += len(files)
            branch.files = files
        return root

    @property
    def depth(self) -> int:
        """The position of its children's names in a path."""
        return len(self.path.split("/")) if self.path else 0

    def branches(self) -> Iterator[Branch]:
        yield self
        for child in self.children.values():
            yield from child.branches()

    def folders(self) -> list[str]:
        """The folders at or below it that hold images."""
        return [branch.path for branch in self.branches() if branch.files]

    def images(self) -> list[File]:
        return [file for branch in self.branches() for file in branch.files]

    def extensions(self) -> set[str]:
        """Those of a sample of its images."""
        return {file.extension for each in self.branches() for file in spread(each.files)}

    def splits(self, scene: Scene) -> dict[str, str]:
        """Its children's splits, if they all are splits and not classes such as `steam_train`."""
        found = self.named_splits(scene)
        is_one_class = len(found) > 1 and len({*found.values()}) == 1 and not self.has_grandchildren
        return found if found.keys() == self.children.keys() and not is_one_class else {}

    def named_splits(self, scene: Scene) -> dict[str, str]:
        """The splits of those children that are named like one."""
        given = {n: scene.splits[escaped(n)] for n in self.children if escaped(n) in scene.splits}
        if scene.options.splits:
            return given
        found = splits_among(self.children)
        # A folder around several splits only wraps them.
        if len(self.children) == 1 and any(
            len(splits_among(each.children)) > 1 for each in self.branches() if each is not self
        ):
            return {}
        return given | found if scene.options.images else found

    @property
    def has_grandchildren(self) -> bool:
        return any(child.children for child in self.children.values())


def dataset_images(scene: Scene, *, asks: bool) -> list[File]:
    """The photos without strays.

    Raises:
        ShardsmithError: with `asks`, if a folder beside the splits may be a part of the dataset.
    """
    return sorted(_kept(scene, Branch.of(scene.photos), asks and not scene.options.layout))


def _kept(scene: Scene, branch: Branch, asks: bool) -> list[File]:
    children = branch.children
    if not children:
        return branch.files
    largest = max(children.values(), key=lambda child: child.count)
    loose = branch.files if is_good_share(len(branch.files), branch.count) else []
    splits = branch.named_splits(scene)
    has_classes = any(
        not (means_images(inner) or split_named(inner))
        for name in splits
        for inner in children[name].children
    )
    # One `train` among other folders is a class of vehicle, unless it holds classes itself.
    if "train" in splits.values() and (len({*splits.values()}) > 1 or has_classes):
        inner = {name for split in splits for name in children[split].children}
        for name, child in children.items():
            is_part = name not in splits and inner & child.children.keys() - {name}
            if asks and is_part and not (is_surrounding(name) or is_prediction(name)):
                raise ShardsmithError(
                    f"{scene.tree.root}: {child.path}/ has the classes of the splits beside it, "
                    "and is no split. Move its images into one, or leave it out with "
                    f"{option('ignore', escaped(child.path) + '/**')}."
                )
        return [file for name in splits for file in _kept(scene, children[name], asks)]
    # The size of the folder that the median image lies in, which many small folders do not move.
    sizes = sorted(child.count for child in children.values())
    usual = next(
        n for n, below in zip(sizes, accumulate(sizes), strict=True) if below * 2 > sum(sizes)
    )
    holds_dataset = largest.count > _NEARLY_ALL * branch.count and (
        means_data(largest.path.rpartition("/")[2])
        or len(largest.named_splits(scene)) > 1
        or any(
            len(c.children.keys() & largest.children) > 1
            for c in children.values()
            if c is not largest
        )
    )
    kinds = Counter(kind for child in children.values() for kind in child.extensions())

    def is_stray(name: str, child: Branch) -> bool:
        """A small folder that is named or filled unlike its neighbours, or lies among images."""
        if loose and not is_good_share(child.count, branch.count):
            return child.count < len(loose)
        is_small = not is_good_share(child.count, usual)
        if is_surrounding(name) or means_images(name):  # `paper` may be a class, but not `docs`
            is_plain = name.lower().endswith(("s", "static")) or is_prediction(name)
            return is_small or (is_plain and child.count * 2 <= usual)
        return is_small and all(kinds[kind] == 1 for kind in child.extensions())

    kept = [largest] if holds_dataset else [c for n, c in children.items() if not is_stray(n, c)]
    if len(kept) == 1 and not loose:
        return _kept(scene, kept[0], asks)
    return loose + [file for child in kept for file in child.images()]
