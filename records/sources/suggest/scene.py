"""What every guess starts from, and what it returns."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ...errors import ShardsmithError, option
from .. import formats
from ..catalogue import LAYOUTS
from ..class_files.yaml_files import has_key
from ..files.file import File
from ..files.globs import compiled, composed, escaped
from ..files.tree import Tree
from ..formats.markup import Findings
from ..options import SourceOptions
from ..pairing.references import ImageIndex, lists_of
from ..pairing.stems import whole_stem
from ..plan import Plan
from ..splits import Splits
from .mask_looks import find_masks
from .patterns import file_globs, folder_globs, grouped, unwrapper
from .split_folders import Entries, by_split, entries_of, folder_splits, splits_among
from .words import is_prediction, is_run, is_side_product, means_images, mentions_previews

Item = TypeVar("Item")
FEW, _GOOD_SHARE, _SAMPLE = 5, 0.1, 32


def is_good_share(count: int, total: int) -> bool:
    """Whether `count` of `total` is too many for strays: half, or a tenth and more than a few."""
    return count > 0 and (count * 2 >= total or (count > FEW and count >= _GOOD_SHARE * total))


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
        companions: Left-over files that belong to its format, and so raise no question.
        restates: Whether its annotations are usually a second form of others beside them, as a
            labelling tool's own files are. It then gives way to those.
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

    @property
    def is_mostly_bad(self) -> bool:
        """Whether over half of its annotations have faults."""
        return 2 * sum(bool(e.origin and e.fault) for e in self.findings.examples) > self.count

    @property
    def title(self) -> str:
        """What messages call its layout."""
        return LAYOUTS[self.plan.layout].title

    @property
    def is_by_folders(self) -> bool:
        """Whether its labels are the names of folders."""
        return self.plan.layout == "folders" and "{class}" in "".join(self.plan.images or ())

    def with_keys(self, reasons: dict[str, str] | None = None, **keys: Any) -> Proposal:
        """A proposal with these keys too, which must not change what the format finds."""
        plan = Plan.of(self.plan, **keys)
        return replace(self, plan=plan, reasons=self.reasons | (reasons or {}))


class Scene:
    """A source as the guesses see it, within what the user's `options` say.

    Attributes:
        images: The images that the options allow.
        folders: Every folder that holds a file.
        splits: The folders that seem to be splits. `placed` tells a path's split by them.
    """

    def __init__(self, tree: Tree, options: SourceOptions) -> None:
        self.tree, self.options = tree, options
        self.splits = entries_of(options)
        self.images = self.given("images", tree.images)
        if options.images and not self.images:
            raise ShardsmithError(f"{self.option('images')} holds no images. Check the path.")
        self._annotations = {*self.given("annotations", tree.files if options.annotations else [])}
        self._masks_given = self.given("masks", tree.files) if options.masks else []
        images = {file.path for file in tree.images}
        others = [file for file in tree.files if file.path not in images]
        self._by_extension = {e[0].extension: e for e in grouped(others, lambda f: f.extension)}
        sizes = Counter(file.folder for file in tree.images or others)
        self._own = unwrapper(sizes, 0.5)
        self.folders = folders = {*sizes, *(file.folder for file in others)}
        unwrapped = unwrapper(sizes, 0.9)  # a tool's runs may outnumber the dataset's images
        self._answers = {
            f for f in folders if is_prediction("/".join(self._own(f))) or is_run(unwrapped(f))
        }
        self._predicted = {f for f in others if f.folder in self._answers or is_prediction(f.stem)}
        if options.splits is None:
            self.splits = folder_splits(folders - self._answers) | self.splits
        self.placed = Splits(by_split(self.splits))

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
            pattern = compiled(glob, tuple(entries_of(self.options)) or None)
            matches = {f: match for f in files if (match := pattern.match(composed(f.path)))}
            if "{split}" in glob and not self.options.splits:
                named = splits_among({match["split"] for match in matches.values()})
                matches = {f: match for f, match in matches.items() if match["split"] in named}
                part = next(part for part in glob.split("/") if "{split}" in part)
                part = part.replace("{class}", "*")
                self.splits |= {part.replace("{split}", escaped(t)): s for t, s in named.items()}
            found.update(matches)
        return sorted(found)

    @functools.cached_property
    def seeming_masks(self) -> list[File]:
        """The files that seem to be masks, whatever the options say."""
        files = self.tree.images + self.every("npy")
        aside = self._answers | {folder for folder in self.folders if "panoptic" in folder}
        return find_masks([f for f in files if f.folder not in aside] if aside else files)

    @functools.cached_property
    def masks(self) -> list[File]:
        """The files that `masks` names, or else the seeming masks that no option calls images."""
        if self.options.masks:
            return self._masks_given
        masks = self.seeming_masks
        if self.options.layout == "folders":  # one folder of them is a class, then
            kinds = {tuple(n for n in mask.folders if n not in self.splits) for mask in masks}
            masks = masks if len(kinds) > 1 else []
        named = set(self.images if self.options.images else ())
        return [file for file in masks if file not in named] if named <= set(masks) else masks

    @functools.cached_property
    def photos(self) -> list[File]:
        """The images that annotations may be for: no masks, and no previews or predictions."""
        masks = {file.path for file in self.masks}
        images = [file for file in self.images if file.path not in masks] or self.images
        shared = {name for each in {file.folder for file in self.masks} for name in each.split("/")}
        # Among class folders, which may each number their images anew, `objects` is a class.
        has_originals = masks or any(means_images(f.rpartition("/")[2]) for f in self.folders)
        is_preview = is_side_product if has_originals else mentions_previews
        previews = (f for f in self.folders if any(map(is_preview, {*self._own(f)} - shared)))
        aside = self._answers.union(previews)
        if self.options.images or not aside:
            return images
        # A class or a scene may be called `edge`, but previews repeat the names of other images.
        stems = {file.stem for file in images if file.folder not in aside}
        aside = {f.folder for f in images if f.folder in aside and f.stem in stems}
        return [file for file in images if file.folder not in aside]

    @functools.cached_property
    def index(self) -> ImageIndex:
        """Finds the images by the names that a table gives them."""
        return self.index_of(self.images)

    def index_of(self, images: list[File], entries: Entries | None = None) -> ImageIndex:
        """Finds these images as a reader would, with `entries` beside the scene's splits."""
        plan = Plan(layout="table", splits=by_split(self.splits | (entries or {})))
        return ImageIndex(self.tree.only(images), plan)

    @functools.cached_property
    def stems(self) -> set[str]:
        """The images' stems, as `whole_stem` spells them."""
        return set(map(whole_stem, self.images))

    def is_predicted(self, file: File) -> bool:
        """Whether a file lies where a model's answers do."""
        return file.folder in self._answers

    def every(self, *extensions: str) -> list[File]:
        """All of the source's files with these extensions, which must not be those of images."""
        return [file for each in extensions for file in self._by_extension.get(each, [])]

    def yaml_with(self, key: str) -> list[File]:
        """The YAML files that have this key."""
        return [file for file in self.every("yaml", "yml") if has_key(self.tree.peek(file), key)]

    def with_extension(self, *extensions: str) -> list[File]:
        """Those of `every` that may be annotations: the ones named so, or all but predictions."""
        files = self.every(*extensions)
        if self.options.annotations:
            return [file for file in files if file in self._annotations]
        return [file for file in files if file not in self._predicted]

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

        The plan has globs for them, the user's options, and `keys`. `entries` are added to the
        scene's `splits`, and one whose split is "" removes that name from them.

        Raises:
            ShardsmithError: if the annotations as a whole cannot be read.
        """
        splits = self.splits if self.options.splits else self.splits | (entries or {})
        splits = {name: split for name, split in splits.items() if split}
        places = {
            "images": folder_globs(images, splits) or None,
            "annotations": file_globs([*annotations], splits, self.stems) if annotations else None,
            "splits": by_split(splits),
        }
        plan = Plan.of(self.options, layout=layout, **(places | keys))
        tree = self.tree.only([*images, *annotations, *also, *lists_of(self.tree, plan)])
        return Proposal(plan, tree, formats.read(tree, plan))
