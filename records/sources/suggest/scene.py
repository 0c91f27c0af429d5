"""What every guess starts from, and what it returns."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ...errors import ShardsmithError, option
from .. import formats
from ..files.file import File
from ..files.globs import compiled, composed, escaped
from ..files.tree import Tree
from ..formats.markup import Findings
from ..options import SourceOptions
from ..pairing.references import lists_of
from ..pairing.stems import whole_stem
from ..plan import Plan
from ..splits import Splits
from .mask_looks import find_masks
from .patterns import file_globs, folder_globs
from .split_folders import Entries, by_split, entries_of, folder_splits, splits_among
from .words import is_prediction, is_side_product

Item = TypeVar("Item")
_FEW, _GOOD_SHARE = 5, 0.1
_SAMPLE = 32


def is_good_share(count: int, total: int) -> bool:
    """Whether `count` of `total` is too many for strays: half, or a tenth and more than a few."""
    return count > 0 and (count * 2 >= total or (count > _FEW and count >= _GOOD_SHARE * total))


def spread(items: Sequence[Item], count: int = _SAMPLE) -> Sequence[Item]:
    """At most `count` of the items, from all over the sequence."""
    return items[:: len(items) // count + 1]


@dataclass
class Proposal:
    """A plan that has been tried.

    Attributes:
        tree: Just the files that the plan uses. All others are left over.
        findings: What its format found there, with no markup applied and no split settled.
        reasons: A sentence for each key that needs one.
        companions: Left-over files that it knows for what they are, so that they raise no question.
        restates: Whether such annotations are usually what others beside them were made from, or
            into, as a labelling tool's own files are. It then gives way to those.
    """

    plan: Plan
    tree: Tree
    findings: Findings
    reasons: dict[str, str] = field(default_factory=dict)
    companions: list[File] = field(default_factory=list)
    restates: bool = False

    @functools.cached_property
    def count(self) -> int:
        """How many images it has annotations for, sound or not; without a task, how many images."""
        examples = (each for each in self.findings.examples if each.image is not None)
        return sum(bool(e.origin or e.is_annotated or not self.plan.task) for e in examples)

    def with_keys(self, reasons: dict[str, str] | None = None, **keys: Any) -> Proposal:
        """A proposal with these keys too, which must not change what the format finds."""
        return replace(
            self, plan=Plan.of(self.plan, **keys), reasons=self.reasons | (reasons or {})
        )


class Scene:
    """A source as the guesses see it, within what the user's `options` say.

    Attributes:
        images: The images that the options allow.
        splits: The folders that seem to be splits. `placed` tells a path's split by them.
    """

    def __init__(self, tree: Tree, options: SourceOptions) -> None:
        self.tree, self.options = tree, options
        self.splits = entries_of(options)
        self._names = tuple(self.splits) or None
        self.images = self.given("images", tree.images)
        if options.images and not self.images:
            raise ShardsmithError(f"{self.option('images')} holds no images. Check the path.")
        self._annotations = self.given("annotations", tree.files)
        self._masks_given = self.given("masks", tree.files) if options.masks else []
        if options.splits is None:
            folders = {file.folder for file in tree.files if not self.is_predicted(file)}
            self.splits = folder_splits(folders) | self.splits

        self.placed = Splits(Plan(layout="folders", splits=by_split(self.splits)))

    def option(self, name: str) -> str:
        """An option as the user gave it, for messages."""
        value = getattr(self.options, name)
        return option(name, value[0] if isinstance(value, tuple) else value)

    def given(self, name: str, files: list[File]) -> list[File]:
        """Those of `files` that an option's globs match; all if it is not given.

        What `{split}` stands for in them joins `splits`.
        """
        if not (globs := getattr(self.options, name)):
            return files
        found: set[File] = set()
        for glob in map(self.tree.glob_of, globs):
            pattern = compiled(glob, self._names)
            matches = {f: match for f in files if (match := pattern.match(composed(f.path)))}
            if "{split}" in glob:
                texts = {match["split"] for match in matches.values()}
                known = Splits(Plan(layout="folders", splits=self.options.splits))
                named = (
                    {t: known.of_folder(t) for t in texts} if self._names else splits_among(texts)
                )
                matches = {f: match for f, match in matches.items() if named.get(match["split"])}
                part = next(part for part in glob.split("/") if "{split}" in part)
                self.splits |= {
                    part.replace("{split}", escaped(text)).replace("{class}", "*"): split
                    for text, split in named.items()
                    if split and not (self._names and part == "{split}")
                }
            found.update(matches)
        return sorted(found)

    @functools.cached_property
    def masks(self) -> list[File]:
        """The files that `masks` names, or else those that seem to be masks."""
        if self.options.masks:
            return self._masks_given
        files = self.tree.images + self.with_extension("npy", among=self.tree.files)
        masks = find_masks(
            [f for f in files if not (self.is_predicted(f) or "panoptic" in f.folder)]
        )
        kinds = {tuple(n for n in mask.folders if n not in self.splits) for mask in masks}
        if self.options.layout == "folders" and len(kinds) == 1:  # they are a class, then
            return []
        named = set(self.images if self.options.images else ())
        return [file for file in masks if file not in named] if named <= set(masks) else masks

    @functools.cached_property
    def photos(self) -> list[File]:
        """The images that annotations may be for: no masks, and no previews or predictions."""
        masks = {file.path for file in self.masks}
        images = [file for file in self.images if file.path not in masks] or self.images
        if self.options.images:
            return images
        folders = {file.folder for file in images}
        shared = {
            name for folder in {file.folder for file in self.masks} for name in folder.split("/")
        }
        aside = {
            folder
            for folder in folders
            if is_prediction(self._own(folder)) or is_side_product(self._own(folder, shared))
        }
        # A class or a scene may be called `edge`, but previews repeat the names of other images.
        stems = {file.stem for file in images if file.folder not in aside} if aside else ()
        aside = {f.folder for f in images if f.folder in aside and f.stem in stems}
        return [file for file in images if file.folder not in aside]

    @functools.cached_property
    def stems(self) -> set[str]:
        """The images' stems, as `whole_stem` spells them."""
        return set(map(whole_stem, self.images))

    def is_predicted(self, file: File) -> bool:
        """Whether a file lies where a model's answers do."""
        return is_prediction(self._own(file.folder))

    def _own(self, folder: str, others: Iterable[str] = ()) -> str:
        """A folder's path without `others`, and without the folders that most images lie in."""
        known = self._wrappers.union(others)
        return "".join(f"{name}/" for name in folder.split("/") if name not in known)

    @functools.cached_property
    def _wrappers(self) -> frozenset[str]:
        files, counts = self.tree.images or self.tree.files, Counter[str]()
        for folder, count in Counter(file.folder for file in files).items():
            counts.update(dict.fromkeys(folder.split("/"), count))
        return frozenset(name for name in counts if counts[name] * 2 > len(files))

    def with_extension(self, *extensions: str, among: list[File] | None = None) -> list[File]:
        """The files of these kinds among those that the options allow for annotations."""
        if among is not None:
            return [file for file in among if file.extension in extensions]
        return [file for each in extensions for file in self._by_extension.get(each, [])]

    @functools.cached_property
    def _by_extension(self) -> dict[str, list[File]]:
        groups = defaultdict(list)
        for file in self._annotations:
            is_predicted = self.is_predicted(file) or is_prediction(file.stem)
            if self.options.annotations or not is_predicted:
                groups[file.extension].append(file)
        return groups

    def attempt(
        self,
        layout: str,
        images: list[File],
        annotations: Sequence[File] = (),
        /,
        *,
        also: Iterable[File] = (),
        entries: Entries | None = None,
        **keys: Any,
    ) -> Proposal:
        """Reads just these images and annotation files, and `also` some others, in a layout.

        The plan has globs for them, the user's options, and `keys`. `entries` add to `splits`,
        or with an empty split take from it.

        Raises:
            ShardsmithError: if the annotations as a whole cannot be read.
        """
        splits = self.splits if self.options.splits else self.splits | (entries or {})
        splits = {name: split for name, split in splits.items() if split}
        places = {
            "images": folder_globs(images, splits) or None,
            "annotations": file_globs([*annotations], splits, self.stems) or None,
            "splits": by_split(splits),
        }
        plan = Plan.of(self.options, layout=layout, **(places | keys))
        tree = self.tree.only([*images, *annotations, *also, *lists_of(self.tree, plan)])
        return Proposal(plan, tree, formats.read(tree, plan))
