"""Finds the file that an annotation means, when it gives a bare name or another machine's path."""

import functools
import posixpath
import re
from collections import defaultdict

from ...errors import ShardsmithError, option
from ...targets.classes import folded
from ...targets.example import Example
from ..files.file import File
from ..files.globs import beginnings, endings
from ..files.tree import Tree
from ..options import SourceOptions
from ..plan import Plan
from ..splits import Splits

_FOREIGN = re.compile(r"/|\.\./|[A-Za-z]:/|\w+://")


def selected(tree: Tree, plan: Plan, key: str = "images") -> list[File]:
    """The files that the plan's `images`, `masks` or `annotations` names.

    A plan without `images` takes every image, and one without the others takes nothing.
    """
    globs = getattr(plan, key)
    if globs is None:
        return tree.images if key == "images" else []
    found = tree.select(
        globs, tree.images if key == "images" else None, Splits.of(plan).names or "*"
    )
    others = {file.path for file in lists_of(tree, plan)} if key == "annotations" else ()
    return [file for file in found if file.path not in others]


def lists_of(tree: Tree, plan: SourceOptions) -> list[File]:
    """The files that the plan names for its classes and its splits."""
    paths = [plan.classes, plan.class_map, plan.split_index]
    return tree.select([*filter(None, paths), *(plan.class_lists or ()), *(plan.split_lists or ())])


class ImageIndex:
    """The images that a plan names, or with `key="masks"` its masks."""

    def __init__(self, tree: Tree, plan: Plan, key: str = "images") -> None:
        self._tree, self._key, self._may_leave = tree, key, getattr(plan, key) is None
        self.splits, self.files = Splits.of(plan), selected(tree, plan, key)
        self._by_path = {file.path: file for file in self.files}
        self._folder_names = set(map(_last_name, {file.folder for file in self.files}))
        self._matches = functools.lru_cache(maxsize=4096)(self._likeliest)
        self._indexed = functools.cache(self._index)

    @functools.cached_property
    def _by_name(self) -> dict[str, list[File]]:
        found = defaultdict(list)
        for file in self.files:
            for name in {file.name, file.stem}:
                found[folded(name)].append(file)
        # A spreadsheet saves the stem `007` as 7.
        unpadded = defaultdict(list)
        for file in (file for file in self.files if file.stem.isdigit()):
            unpadded[file.stem.lstrip("0") or "0"].append(file)
        return unpadded | found

    def has(self, reference: str) -> bool:
        """Whether any file has this name or stem, in whichever folder."""
        return _last_name(reference) in self._by_name

    def find(self, reference: str, beside: File, word: str | None = None) -> File:
        """The file that the annotation file `beside` means, where `word` names any split.

        It is sought beside the annotation, under the root, and then by how its path ends. Raises
        `ShardsmithError`, without the reference, if there is none or there are several.
        """
        reference = reference.replace("\\", "/")
        tidy = reference if "://" in reference else posixpath.normpath(reference)
        near = tidy if "://" in tidy else posixpath.normpath(posixpath.join(beside.folder, tidy))
        if file := self._by_path.get(near) or self._by_path.get(tidy):
            return file
        if self._may_leave and _FOREIGN.match(near) and (file := self._tree.outside(near)):
            return file
        split = self.splits.of_word(word) if word else self.splits.of_file(beside.path)
        matches = self._matches(tidy, beside.folder, split)
        if len(matches) > 1:
            remedy = f"name its folder with {option(self._key)}"
            raise ShardsmithError(f"could be {matches[0].path} or {matches[1].path}; {remedy}")
        if not matches:
            raise ShardsmithError("is not among the images; add it, or remove its entry")
        return matches[0]

    def example(self, beside: File, *references: str, word: str | None = None) -> Example:
        """The example for the first reference, or bare name, that finds an image; else a fault."""
        names = [reference.replace("\\", "/").rpartition("/")[2] for reference in references]
        split, errors = self.splits.of_word(word) if word else self.splits.of_file(beside.path), []
        for reference in dict.fromkeys([*references, *names]):
            try:
                image = self.find(reference, beside, word)
            except ShardsmithError as error:
                errors.append(error)
                continue
            # A namesake in another split's folder is another picture.
            own = self.splits.of_folder(image.folder)
            if reference == references[0] or None in (split, own) or split == own:
                return Example(image.path, image, word, origin=beside.path)
        fault = f"is in {beside.path}, but {errors[0]}"
        return Example(references[-1], None, word, origin=beside.path, fault=fault)

    def _index(self, name: str) -> dict[tuple[str, str], list[File]]:
        """The files of one name, as of each video's frame 1, by each start and end of a folder."""
        found = defaultdict(list)
        for file in self._by_name[name]:
            for start in [*beginnings(file.folder), ""]:
                for ending in {*endings(folded(file.folder)), ""}:
                    found[start, ending].append(file)
        return found

    def _likeliest(self, reference: str, beside: str, split: str | None) -> list[File]:
        """The file of that name which fits best, or two if they fit equally, or none."""
        folder, _, name = folded(reference).lstrip("/").rpartition("/")
        matches = self._by_name.get(name, [])
        if len(matches) > 1:  # those with the most of the reference's folders, nearest first
            keys = ((s, e) for e in [*endings(folder), ""] for s in [*beginnings(beside), ""])
            matches = next(filter(None, map(self._indexed(name).get, keys)), [])
        if _FOREIGN.match(reference):
            matches = [file for file in matches if self._may_have_moved(file, reference)]
        else:
            matches = [file for file in matches if _ends_alike(file, folder, beside)]
        for is_likelier in (
            lambda file: self.splits.of_folder(file.folder) == split,
            lambda file: file.name.startswith(reference.rpartition("/")[2]),
            lambda file: self.splits.of_folder(file.folder) != "test",
        ):
            if len(matches) > 1:
                matches = list(filter(is_likelier, matches)) or matches
        return matches[:2]

    def _may_have_moved(self, file: File, reference: str) -> bool:
        """Whether an export may have moved it: not across splits, nor from a folder still here."""
        folder = posixpath.dirname(reference)
        splits = {self.splits.of_folder(folder), self.splits.of_folder(file.folder)} - {None}
        is_gone = _last_name(folder) not in self._folder_names
        return len(splits) < 2 and (is_gone or _last_name(folder) == _last_name(file.folder))


def _last_name(path: str) -> str:
    return folded(path.replace("\\", "/").rpartition("/")[2])


def _ends_alike(file: File, folder: str, beside: str) -> bool:
    """Whether one path ends in the whole of the other: `cats/1.jpg` is never `dogs/1.jpg`."""
    own = folded(file.folder)
    below = f"{own}/".removeprefix(f"{folded(beside)}/").rstrip("/")
    return folder in ("", *endings(own)) or not {own, below}.isdisjoint(["", *endings(folder)])
