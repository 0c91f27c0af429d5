"""Masks that come as one black and white file for each object or class of an image."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ...targets.classes import Name, folded
from ...targets.example import Example, Shape
from ..files.file import File
from ..files.globs import beginnings
from ..splits import Splits

UNNAMED = "object"


def owners_of(images: list[File], masks: list[File], splits: Splits) -> dict[File, File]:
    """Each mask's image, by whichever of three ways traces the most masks to the most images.

    A mask's name starts with its image's, or it lies in a folder of that name, or it shares a
    folder with that image alone. Leading zeros make no difference.
    """
    named: dict[tuple[str | None, str], list[File]] = defaultdict(list)
    under: dict[str, list[File]] = defaultdict(list)
    for image in images:
        for split in {None, splits.of_folder(image.folder)}:
            named[split, folded(image.stem).lstrip("0")].append(image)
        for folder in beginnings(image.folder):
            under[folder].append(image)

    def called(names: list[str], mask: File) -> list[File]:
        keys = (folded(name).lstrip("0") for name in names)
        split = splits.of_folder(mask.folder)
        return next(filter(None, (named.get((split, k)) or named.get((None, k)) for k in keys)), [])

    def by_name(mask: File) -> list[File]:
        cuts = [match.start() for match in re.finditer(r"[\W_]|$", mask.stem)]
        return called([mask.stem[:cut] for cut in reversed(cuts)], mask)

    def by_folder(mask: File) -> list[File]:
        return called(mask.folders[::-1], mask)

    def by_place(mask: File) -> list[File]:
        return next(filter(None, map(under.get, beginnings(mask.folder))), [])

    tracings = [
        {mask: found[0] for mask in masks if len(found := way(mask)) == 1}
        for way in (by_name, by_folder, by_place)
    ]
    return max(tracings, key=lambda owners: (len(owners), len(set(owners.values()))))


def own_parts(mask: File, image: File) -> tuple[list[str], str]:
    """The folders of a mask and the rest of its stem, less what they share with its image."""
    shared = {*image.folders, image.stem}
    rest = re.sub(rf"^0*{re.escape(image.stem.lstrip('0'))}(?![^\W_])", "", mask.stem)
    return [folder for folder in mask.folders if folder not in shared], rest


def object_examples(
    images: list[File], masks: list[File], splits: Splits, classes: Sequence[str]
) -> list[Example]:
    """An example for each image, drawn from its files, and a fault for what is unpaired.

    A file's class is the longest of `classes` in the part of its path that is not its image's.
    """
    longest_first = sorted(classes, key=len, reverse=True)
    spelt = {name: re.compile(rf"(?<![^\W\d_]){re.escape(name)}(?![^\W\d_])") for name in classes}
    examples = {image: Example(image.path, image) for image in images}
    owners = owners_of(images, masks, splits)
    for mask, image in owners.items():
        folders, rest = own_parts(mask, image)
        path, example = re.sub(r"[\W_]", "_", "/".join([*folders, rest])), examples[image]
        found = (name for name in longest_first if spelt[name].search(path) or name in folders)
        name = classes[0] if len(classes) == 1 else next(found, UNNAMED)
        example.shapes = [*(example.shapes or ()), Shape(Name(name), mask)]
        example.origin = mask.path
    for example in (each for each in examples.values() if not each.shapes):
        example.fault = "has no mask; add one that starts with its name, or remove the image"
    fault = "has no image; add one, or remove the mask"
    orphans = (Example(m.path, origin=m.path, fault=fault) for m in masks if m not in owners)
    return [*examples.values(), *orphans]
