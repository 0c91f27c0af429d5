"""A folder for each class, or one folder of images with no labels."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from typing import NamedTuple

from ..errors import ShardsmithError
from .files import File
from .model import Example, Findings, Layout
from .options import Task
from .pairing import pair
from .pairs import mask_likeness
from .words import means_images, means_masks, split_in, split_named, split_of_folder


class _Place(NamedTuple):
    """A folder's split, and the parts of its path that are not explained yet."""

    split: str | None
    parts: tuple[str, ...]


class ClassFolders(Layout):
    name = "folders"
    title = "a folder per class"

    def tasks(self) -> list[Task | None]:
        return ["classification"] if any(parts for _, parts in self._places.values()) else []

    def read(self, task: Task | None) -> Findings:
        examples = []
        classes = defaultdict(list)
        for file in self._images:
            split, parts = self._places[file.folder]
            if parts:
                examples.append(Example(file.path, file, split, label=parts[0]))
                classes[parts[0]].append(file)
            else:
                fault = "is in no class folder; move it into one, or out of the source"
                examples.append(Example(file.path, file, split, fault=fault))
        if not self.is_chosen:
            self._refuse_two_levels()
            _refuse_masks(classes)
        return Findings(examples)

    @functools.cached_property
    def _images(self) -> dict[File, str | None]:
        return dict(self.tree.select_images(self.options.images))

    @functools.cached_property
    def _places(self) -> dict[str, _Place]:
        firsts = {file.folder: file for file in self._images}
        places = {k: _Place(self._images[f], tuple(f.folders)) for k, f in firsts.items()}
        # Peel off wrappers, then splits, then each split's own wrappers (seg_train/seg_train).
        places = _without_wrappers(places, self._is_one_class(places))
        tops = {parts[0] for _, parts in places.values() if parts}
        splits = set(filter(split_in, tops))
        if splits and splits == tops and self._are_splits(tops, places):
            places = {
                folder: _Place(split_in(parts[0]), parts[1:]) if parts else _Place(split, parts)
                for folder, (split, parts) in places.items()
            }
            places = _without_wrappers(places, keep_last=True)
        elif len(set(filter(split_named, tops))) > 1 and not self.is_chosen:
            raise ShardsmithError(
                f"{self.tree.root}: {min(tops - splits, default='a folder')!r} lies beside the "
                "split folders. Pass --images '{split}' to read only the splits, or --layout "
                "folders if all of them are classes."
            )
        inner = {parts[1:] for _, parts in places.values() if parts}
        if all(parts and split_named(parts[0]) for parts in inner):  # cats/train, cats/val
            return {
                folder: _Place(split_named(parts[1]), parts[:1]) if parts else _Place(split, parts)
                for folder, (split, parts) in places.items()
            }
        return places

    def _is_one_class(self, places: dict[str, _Place]) -> bool:
        """Whether a lone folder is a class, as in a span that has only one, or just a wrapper."""
        has_splits = any(split for split, _ in places.values())
        asked = self.options.task == "classification" or self.options.classes or self.is_chosen
        return bool(has_splits or asked)

    @staticmethod
    def _are_splits(tops: set[str], places: dict[str, _Place]) -> bool:
        """False for the classes `freight_train` and `steam_train`."""
        has_classes_below = any(len(parts) > 1 for _, parts in places.values())
        return has_classes_below or len(set(map(split_in, tops))) == len(tops)

    def _refuse_two_levels(self) -> None:
        parents = defaultdict(set)
        for _, parts in self._places.values():
            if len(parts) > 1 and not means_images(parts[1]):
                parents[parts[1]].add(parts[0])
        for inner, outer in parents.items():
            if len(outer) > 1:
                one, other = sorted(outer)[:2]
                raise ShardsmithError(
                    f"{self.tree.root}: both {one}/ and {other}/ hold {inner}/, so either level "
                    "could be the classes. Pass --layout folders for the outer one, or --images "
                    "with the one folder that holds the classes."
                )


class Unlabelled(Layout):
    name = "unlabelled"
    title = "images without labels"

    def tasks(self) -> list[Task | None]:
        return [None] if self.tree.select_images(self.options.images) else []

    def read(self, task: Task | None) -> Findings:
        tables = self.tree.with_extension("csv", "tsv", "jsonl", "xlsx", "xls")
        if tables and not self.is_chosen:
            raise ShardsmithError(
                f"{tables[0].path} may hold labels, but is not a UTF-8 table that names these "
                "images. Pass it with --annotations to learn why, or pass --layout unlabelled."
            )
        return Findings(
            [
                Example(file.path, file, split or split_of_folder(file.folder))
                for file, split in self.tree.select_images(self.options.images)
            ]
        )


def _without_wrappers(places: dict[str, _Place], keep_last: bool) -> dict[str, _Place]:
    """Drops the leading folders that all of a split's images share."""
    places = dict(places)
    for split in {place.split for place in places.values()}:
        folders = [folder for folder, place in places.items() if place.split == split]
        found = split
        while len(tops := {places[folder].parts[:1] for folder in folders}) == 1 and (
            top := tops.pop()
        ):
            is_last = all(len(places[folder].parts) == 1 for folder in folders)
            is_role = means_images(top[0]) or split_named(top[0])
            repeats = is_last and folders[0].split("/").count(top[0]) > 1
            if is_last and keep_last and not is_role and not repeats:
                break
            found = found or split_named(top[0])
            places |= {folder: _Place(found, places[folder].parts[1:]) for folder in folders}
    return places


def _refuse_masks(classes: dict[str, list[File]]) -> None:
    suspects = [name for name in classes if means_masks(name)]
    if not suspects and len(classes) <= 4:
        likeness = {name: [*map(mask_likeness, files[:3])] for name, files in classes.items()}
        suspects = [
            masks
            for images, masks in itertools.permutations(classes, 2)
            if min(likeness[masks]) > max(likeness[images])
            and len(pair(classes[images], classes[masks])[0]) * 2 > len(classes[images])
        ]
    if suspects and len(classes) <= 4:
        folder = classes[suspects[0]][0].folder
        raise ShardsmithError(
            f"{folder}/ seems to hold masks, not a class. If so, pass --masks '{folder}' (and "
            "--task segmentation); if it is a class, pass --layout folders."
        )
