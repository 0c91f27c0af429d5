"""Sorts files that are named after images into sets, each of which annotates an image once."""

import functools
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from ..files.file import File
from ..pairing.stems import folder_words
from .patterns import grouped
from .scene import FEW, Scene, is_good_share
from .words import is_surrounding, means_images, mentions_images, split_in, without_split

_ORIGINALS = 4  # one for each split
Owners = dict[File, list[File]]
"""The images that each file may belong to, as `partners` gives them."""


def series_of(
    scene: Scene,
    owners: Owners,
    images: list[File],
    ending: Callable[[File], object] = lambda _: "",
) -> Iterator[tuple[list[File], list[File]]]:
    """Yields the images and the files of each set, such as `labels/` and `labels_old/`.

    Files are of one kind if they have the same `ending`, and their folders differ from the images'
    in the same words. Kinds that annotate different images are joined into one set. A small kind
    stays apart if it is in no split and its images lie elsewhere, like another program's test data.
    """
    shared = {word for folder in {file.folder for file in images} for word in folder_words(folder)}

    @functools.cache
    def own_words(folder: str) -> tuple[str, ...]:
        own = (word for word in folder_words(folder) if word not in shared)
        return tuple(without_split(word) if split_in(word) else word for word in own)

    def joins(own: set[File], others: set[File]) -> bool:
        folder = min(own).folder
        is_near = scene.placed.of_folder(folder) or any(i.folder == folder for i in others)
        is_apart = len(own & others) * 2 <= len(own)
        return is_apart and bool(is_near or is_good_share(len(own), len(others)))

    sets: list[tuple[list[File], set[File]]] = []
    alike = grouped(owners, lambda file: (own_words(file.folder), ending(file)))
    kinds = [(each, {image for file in each for image in owners[file][:1]}) for each in alike]
    for files, own in sorted(kinds, key=lambda each: -len(each[1])):
        if own and (joined := next((each for each in sets if joins(own, each[1])), None)):
            joined[0].extend(files)
            joined[1].update(own)
        elif own:
            sets.append((files, own))
    for files, own in sets:
        wanted = their_folders(scene, own, images)
        paired = {f.folder for f in files if owners[f] and owners[f][0].folder in wanted}
        files = sorted(file for file in files if file.folder in paired)
        yield _without_banners([image for image in images if image.folder in wanted], own), files


def _without_banners(images: list[File], annotated: set[File]) -> list[File]:
    """The images, less a few unannotated ones with a name like `logo` or another extension."""
    kinds = {image.extension for image in annotated}
    bare = (image for image in images if image not in annotated)
    odd = {image for image in bare if image.extension not in kinds or is_surrounding(image.stem)}
    is_few = 0 < len(odd) <= FEW and not is_good_share(len(odd), len(annotated))
    return [image for image in images if image not in odd] if is_few else images


def their_folders(scene: Scene, annotated: Iterable[File], images: list[File]) -> set[str]:
    """The folders of `images` that belong with the annotated ones.

    Those are their own, the same folders of other splits, and the folders beside them under one
    such as `images`. A test split without annotations is not joined to one that has them.
    """
    every, counts = {i.folder for i in images}, Counter(image.folder for image in annotated)
    if scene.options.images:
        return every
    # A figure for the README lies above the data, or in a folder such as `docs`.
    aside = {f for f in counts if not f or is_surrounding(posixpath.basename(f))}
    own = {f for f in counts if f not in aside or is_good_share(counts[f], counts.total())}
    tests = {folder for folder in every if scene.placed.of_folder(folder) == "test"}
    shapes = {_shape(folder, scene) for folder in own}
    of_tests = {_shape(folder, scene) for folder in own & tests} or shapes
    return {f for f in every if _shape(f, scene) in (of_tests if f in tests else shapes)}


def without_copies(images: list[File]) -> list[File]:
    """The images, less the folders that repeat the names in a neighbour such as `images/`.

    Another split, or another folder called so, may number its own images alike. It is a copy only
    if it has just a few, or if their sizes are the same too.
    """
    folders = {each[0].folder: each for each in grouped(images, lambda image: image.folder)}
    copies = set()
    for neighbours in grouped(folders, posixpath.dirname):
        named = [folder for folder in neighbours if mentions_images(posixpath.basename(folder))]
        for original in sorted(named, key=lambda folder: -len(folders[folder]))[:_ORIGINALS]:
            others = {*neighbours} - {original} if original not in copies else set()
            sizes = {file.stem: file.size for file in folders[original]} if others else {}
            copies |= {other for other in others if _is_copy(folders[other], original, sizes)}
    return [image for image in images if image.folder not in copies] if copies else images


def _is_copy(files: list[File], original: str, sizes: dict[str, int]) -> bool:
    name, other = posixpath.basename(files[0].folder), posixpath.basename(original)
    is_preview = not mentions_images(name) and split_in(name) == split_in(other)
    is_few = len(files) <= FEW and len(files) * 2 < len(sizes)
    is_same = len({f.size for f in files}) > 1 and all(sizes.get(f.stem) == f.size for f in files)
    return sum(f.stem in sizes for f in files) * 2 > len(files) and (
        is_preview or is_few or is_same
    )


def _shape(folder: str, scene: Scene) -> tuple[str, ...]:
    """A pattern that folders in the same role share: `val/images/ulm` gives `{}`, `images`, `*`."""
    parts = folder.split("/")
    end = next((n + 1 for n, part in enumerate(parts) if means_images(part)), len(parts))
    shape = [f"{{{without_split(part)}}}" if part in scene.splits else part for part in parts[:end]]
    return (*shape, *(part if is_surrounding(part) else "*" for part in parts[end:]))
