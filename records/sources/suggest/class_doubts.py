"""The questions about folders that lie where classes would, and may be something else."""

import itertools
import posixpath
import re
from collections.abc import Callable, Iterator

from ...errors import ShardsmithError, option
from ...targets.classes import first_names
from ..copies import are_copies
from ..files.file import File
from ..files.globs import escaped
from . import words
from .mask_looks import size_of
from .patterns import grouped, path_globs
from .scene import FEW, Scene, is_good_share, spread
from .strays import Branch, images_in

_ByClass = dict[str, list[File]]
_NAMED = re.compile(r"^(\D+?)[-_ .(]*[\d)]*\.\w+$")


def refuse_doubtful_classes(scene: Scene, classes: list[Branch]) -> None:
    """Raises ShardsmithError with the first doubt about these class folders, and its remedies."""
    images = {e[0].name: images_in(e) for e in grouped(classes, lambda each: each.name)}
    doubts = itertools.chain(
        _roles(classes),
        _odd_ones(classes, images),
        _two_sortings(classes),
        _inner_classes(classes),
        _named_classes(images),
        _derived_pictures(images),
    )
    if doubt := next(doubts, None):
        raise ShardsmithError(
            f"{scene.tree.root}: {doubt} To read the folders as they are, pass "
            f"{option('layout', 'folders')}."
        )


def inner_folders(classes: list[Branch]) -> list[tuple[Branch, str]]:
    """The folders inside these that could be classes too, each with the name of its outer one."""
    below = ((inner, each.name) for each in classes for inner in [*each.branches()][1:])
    return [(inner, name) for inner, name in below if words.is_telling(inner.name)]


def _roles(classes: list[Branch]) -> Iterator[str]:
    """Folders such as `Dataset 1`, `train_images`, or `images_001` beside `images_002`."""
    names = sorted({each.name for each in classes})
    are_parts = names[1:] and len({*map(words.words, names)}) == 1 and words.means_images(names[0])
    for each in (each for each in classes if are_parts or words.names_a_part(each.name)):
        yield (
            f"{each.path}/ seems to be a part of a download, and no class. Give the folder that "
            f"holds the classes, name a table of labels with {option('annotations')}, or pass "
            f"{option('layout', 'unlabelled')}."
        )


def _odd_ones(classes: list[Branch], images: _ByClass) -> Iterator[str]:
    """A small class whose images lack what those of all the large classes share.

    That is one size in pixels, or a number in each name. Nothing else tells it from a rare class.
    """
    largest = max(map(len, images.values()))
    small = [name for name in images if not is_good_share(len(images[name]), largest)]
    large = [image for name in images if name not in small for image in images[name]]
    traits: dict[str, Callable[[File], object]] = {
        "names": lambda image: any(map(str.isdigit, image.stem)),
        "sizes": size_of,
    }
    for noun, trait in traits.items() if small and len(large) > 2 * FEW else ():
        usual = trait(large[0])
        if not usual or any(trait(image) != usual for image in spread(large, 16)):
            continue
        for name in (n for n in small if all(trait(i) != usual for i in spread(images[n], 4))):
            path = next(each.path for each in classes if each.name == name)
            yield (
                f"{path}/ has few images, whose {noun} are unlike the other classes'. Leave it "
                f"out with {option('ignore', escaped(path) + '/**')}."
            )


def _two_sortings(classes: list[Branch]) -> Iterator[str]:
    """Folders such as `rank` and `suit`, which sort the same files into subfolders of their own."""
    sorting = [each for each in classes if len(each.children) > 1]
    alike = grouped(sorting, lambda each: frozenset((f.name, f.size) for f in images_in([each])))
    for one, other, *_ in (each for each in alike if each[1:]):
        pair = (min(images_in([each]), key=lambda f: (f.name, f.size)) for each in (one, other))
        if one.children.keys() != other.children.keys() and are_copies(*pair):
            choices = (option("images", f"{escaped(each.path)}/{{class}}") for each in (one, other))
            yield (
                f"{one.path}/ and {other.path}/ sort the same images in two ways. "
                f"Pass {' or '.join(choices)}."
            )


def _inner_classes(classes: list[Branch]) -> Iterator[str]:
    """Subfolders of the same name in several classes."""
    for namesakes in grouped(inner_folders(classes), lambda each: each[0].name):
        one, *others = sorted({name for _, name in namesakes})
        if others:
            globs = path_globs((posixpath.dirname(b.path) for b, _ in namesakes), (), "{class}")
            yield (
                f"both {one}/ and {others[0]}/ hold {namesakes[0][0].name}/, so either level could "
                f"be the classes. Pass {option('images', globs[0])} for the inner one."
            )


def _named_classes(images: _ByClass) -> Iterator[str]:
    """Folders such as `ann` and `bob`, whose files are named for the same five or more things."""
    *others, largest = sorted(images.values(), key=len)
    total = sum(map(len, images.values()))
    for other in others[-2:]:
        pair = [largest, other] if is_good_share(len(other), len(largest)) else [largest]
        names = [[m[1] if (m := _NAMED.match(file.name)) else "" for file in each] for each in pair]
        shared = {*filter(words.may_name_a_class, set.intersection(*map(set, names)))}
        is_most = all(sum(name in shared for name in each) > 0.8 * len(each) for each in names)
        if is_most and FEW <= len(shared) < total / FEW:
            yield (
                f"the files' names, such as {first_names(sorted(shared))}, may be the classes. If "
                f"so, pass {option('label_pattern', _NAMED.pattern)}, or give the dataset's folder."
            )


def _derived_pictures(by_class: _ByClass) -> Iterator[str]:
    """Many files such as `7_histogram.png` beside `7.jpg`: a word more, and another format."""
    if len({file.extension for each in by_class.values() for file in each}) < 2:
        return
    images = sorted(itertools.chain(*by_class.values()))
    formats = {(file.folder, file.stem): file.extension for file in images}
    derived = [
        file
        for file in images
        if formats.get((file.folder, file.stem.rpartition("_")[0]), file.extension)
        != file.extension
    ]
    for each in grouped(derived, lambda file: file.name.rpartition("_")[2]):
        ending = each[0].name.rpartition("_")[2]
        if is_good_share(len(each), len(images)) and not words.is_augmented(ending):
            yield (
                f"{len(each):,} files such as {each[0].path} seem to be made from the images "
                f"beside them. Leave them out with {option('ignore', '*_' + escaped(ending))}."
            )
