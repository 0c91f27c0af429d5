"""Sorts files that are named after images into sets, each of which annotates an image once."""

from collections import Counter
from collections.abc import Callable

from ..files.file import File
from ..pairing.stems import folder_words
from .patterns import grouped
from .scene import Scene, is_good_share
from .words import is_surrounding, means_images, mentions_images, split_in, without_split

Owners = dict[File, list[File]]
"""The images that each file may belong to, as `partners` gives them."""


def series_of(
    owners: Owners, images: list[File], ending: Callable[[File], str] = lambda file: ""
) -> list[list[File]]:
    """The sets of files, largest first, such as `labels/` and `labels_old/`.

    Files are of one kind if they have the same `ending` and their folders differ from the images'
    in the same words. Kinds that are for different images join into one set.
    """
    shared = {word for folder in {file.folder for file in images} for word in folder_words(folder)}

    def kind(file: File) -> tuple[tuple[str, ...], str]:
        own = (word for word in folder_words(file.folder) if word not in shared)
        return tuple(without_split(w) if split_in(w) else w for w in own), ending(file)

    sets: list[tuple[list[File], set[File]]] = []
    for files in sorted(
        grouped(owners, kind), key=lambda files: -sum(bool(owners[f]) for f in files)
    ):
        own = {owners[file][0] for file in files if owners[file]}
        joined = next((each for each in sets if len(own & each[1]) * 2 <= len(own)), None)
        if joined and own:
            joined[0].extend(files)
            joined[1].update(own)
        elif own:
            sets.append((files, own))
    return [sorted(files) for files, _ in sets]


def with_their_images(
    scene: Scene, files: list[File], owners: Owners, images: list[File]
) -> tuple[list[File], list[File]]:
    """The images that a set of files is for, and the set without its strays.

    Those are the images in the folders where it annotates any, in the same folders of other
    splits, and in the folders beside them under one such as `images`.
    """
    counts = Counter(image.folder for file in files for image in owners[file][:1])
    depths: Counter[int] = Counter()
    for folder, count in counts.items():
        depths[len(folder.split("/")) if folder else 0] += count
    # A figure for the README lies higher up than the data, or in a folder such as `docs`.
    usual, total = max(depths, key=depths.__getitem__), counts.total()
    folders = {
        folder
        for folder, count in counts.items()
        if is_good_share(count, total)
        or scene.options.images
        or not ((usual and not folder) or is_surrounding(folder.rpartition("/")[2]))
    }
    shapes = {_shape(folder, scene) for folder in folders}
    wanted = {
        folder
        for folder in {image.folder for image in images}
        if folder in folders or scene.options.images or _shape(folder, scene) in shapes
    }
    paired = {file.folder for file in files if owners[file] and owners[file][0].folder in wanted}
    files = [file for file in files if file.folder in paired]
    return [image for image in images if image.folder in wanted], files


def without_copies(images: list[File]) -> list[File]:
    """Less the folders that repeat the names of those called `images` or the like."""
    folders = grouped(images, lambda image: image.folder)
    named = {(_around(f.folder), f.stem) for each in folders if _is_named(each[0]) for f in each}
    copies = {
        each[0].folder
        for each in folders
        if not _is_named(each[0])
        and sum((_around(f.folder), f.stem) in named for f in each) * 2 > len(each)
    }
    return [image for image in images if image.folder not in copies] if copies else images


def _is_named(image: File) -> bool:
    return mentions_images(image.folder.rpartition("/")[2])


def _around(folder: str) -> tuple[str, str | None]:
    parent, _, name = folder.rpartition("/")
    return parent, split_in(name)


def _shape(folder: str, scene: Scene) -> tuple[str, ...]:
    """A folder's path with any split for a split's name, and any name below one like `images`."""
    parts = folder.split("/")
    end = next((n + 1 for n, part in enumerate(parts) if means_images(part)), len(parts))
    shape = [f"{{{without_split(part)}}}" if part in scene.splits else part for part in parts[:end]]
    return (*shape, *(part if is_surrounding(part) else "*" for part in parts[end:]))
