"""Pairs images with the files, one an image, that are named after them."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from ...errors import option
from ...targets.classes import folded
from ...targets.example import Example
from ..files.file import File
from ..files.globs import compiled, composed, regex_of
from ..files.tree import Tree
from ..splits import Splits

Key = Callable[[File], str]
"""What of a file's name must agree with its partner's."""


def whole_stem(file: File) -> str:
    """The key under which `A.jpg` pairs with `a.txt`."""
    return folded(file.stem)


def starred_part(tree: Tree, globs: Sequence[str]) -> Key:
    """The key under which `*_mask.png` pairs: what the stars stand for in a file's stem."""
    rules = []
    for glob in map(tree.glob_of, globs):
        name = glob.rpartition("/")[2]
        if "." in name.lstrip(".") and not re.fullmatch(r"\*+\.[^.]*", name):
            pieces = re.sub(r"\{\w+\}", "\0", name.rpartition(".")[0]).split("*")
            regex = "(.*)".join(map(regex_of, pieces)).replace("\0", ".+")
            rules.append((compiled(glob), re.compile(regex, re.DOTALL)))

    def key(file: File) -> str:
        for whole, stem in rules:
            if whole.match(composed(file.path)) and (found := stem.fullmatch(composed(file.stem))):
                return folded("".join(found.groups()))
        return whole_stem(file)

    return key


@functools.lru_cache(maxsize=4096)
def folder_words(folder: str) -> tuple[str, ...]:
    """The pieces of a path between its slashes and punctuation, each once."""
    return tuple(dict.fromkeys(re.findall(r"[^\W_]+", folded(folder))))


def partners(
    images: list[File],
    files: list[File],
    splits: Splits,
    keys: tuple[Key, Key] = (whole_stem, whole_stem),
) -> dict[File, list[File]]:
    """The images that each file may belong to: those with its key, and in no other split.

    Where several have the key, their folders must agree in the words that both sides use.
    """
    shared = _words_in(images) & _words_in(files)

    @functools.cache
    def place(folder: str) -> tuple[str, ...]:
        words = [word for word in folder_words(folder) if word in shared]
        return tuple(sorted(words, key=lambda word: "" if word.isdigit() else word))

    by_key, by_place = defaultdict(list), defaultdict(list)
    for image in images:
        by_key[key := keys[0](image)].append(image)
        by_place[key, place(image.folder)].append(image)

    def of(file: File) -> list[File]:
        found = by_key.get(key := keys[1](file), [])
        if len(found) > 1:
            found = by_place.get((key, place(file.folder)), [])
        if own := splits.of_folder(file.folder):
            found = [image for image in found if splits.of_folder(image.folder) in (None, own)]
        if len(found) > 1:
            found = [image for image in found if image.folder == file.folder] or found
        return found

    return {file: of(file) for file in files}


def paired_examples(
    images: list[File], owners: dict[File, list[File]], noun: str
) -> list[tuple[Example, File | None]]:
    """An example for each image with its file, given `partners`. What is unpaired has a fault."""
    name = "masks" if noun == "mask" else "annotations"
    files: dict[str, list[File]] = defaultdict(list)
    for file, found in owners.items():
        for image in found:
            files[image.path].append(file)
    examples: list[tuple[Example, File | None]] = []
    for image in images:
        own, others = next(iter(files[image.path]), None), files[image.path][1:]
        example = Example(image.path, image, origin=own.path if own else None)
        if own is None:
            example.fault = f"has no {noun}; add one of the same name, or remove the image"
        elif others:
            remedy = f"remove one, or choose with {option(name)}"
            example.fault = f"has two {noun}s, {own.path} and {others[0].path}; {remedy}"
        elif (rival := owners[own][0]) != image:
            remedy = f"remove one, or choose a folder with {option('images')}"
            example.fault = f"shares the {noun} {own.path} with {rival.path}; {remedy}"
        examples.append((example, own))
    fault = f"has no image; add one of the same name, or remove the {noun}"
    orphans = (file for file, found in owners.items() if not found)
    return examples + [(Example(f.path, origin=f.path, fault=fault), None) for f in orphans]


def _words_in(files: Iterable[File]) -> set[str]:
    return {word for folder in {file.folder for file in files} for word in folder_words(folder)}
