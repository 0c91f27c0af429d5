"""Finds the constant beginnings and endings by which masks' names differ from their images'."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from os.path import commonprefix
from typing import NamedTuple

from ...targets.classes import folded
from ..files.file import File
from ..files.globs import escaped
from ..splits import Splits
from .patterns import grouped
from .words import means_images, means_masks, mentions_images, mentions_masks

_BOUNDARY = re.compile(r"(?<=[\W_])|(?=[\W_])|(?<=\d)(?=\D)|(?<=\D)(?=\d)|(?<=[a-z])(?=[A-Z])")
_SAMPLE, _MOST_SERIES = 200, 8


class Affix(NamedTuple):
    """What stands before and after the part of a stem that an image and its mask share."""

    start: str = ""
    end: str = ""

    def core(self, stem: str) -> str | None:
        """The shared part, or None if the stem does not fit. In `case7/mask.png` it is empty."""
        if not (stem.startswith(self.start) and stem.endswith(self.end)):
            return None
        core = stem[len(self.start) : len(stem) - len(self.end)]
        return folded(core) if core or means_images(stem) or means_masks(stem) else None

    @property
    def glob(self) -> str:
        return f"{escaped(self.start)}*{escaped(self.end)}"


def affixes_of(images: list[File], masks: list[File], splits: Splits) -> dict[File, Affix]:
    """The affix of each image and mask that fits one. Each split may have its own."""

    def fitting(files: list[File], affix: Affix) -> dict[File, Affix]:
        new = (file for file in files if file not in found)
        return {f: affix for f in new if not any(affix) or affix.core(f.stem) is not None}

    found: dict[File, Affix] = {}
    first, of = None, splits.of_folder
    by_split = {of(each[0].folder): each for each in grouped(images, lambda i: of(i.folder))}
    for group in grouped(masks, lambda mask: of(mask.folder)):
        split = of(group[0].folder)
        own = (by_split.get(split) or by_split.get(None, [])) if split else images
        series = list(_series(own, group))
        found |= {mask: affix for _, affix, matched in series for mask in matched}
        for of_images, of_masks, _ in series[:1]:
            first = first or of_images
            found |= fitting(own, of_images) | fitting(group, of_masks)
    return found | fitting(images, first or Affix())


def _series(images: list[File], masks: list[File]) -> Iterator[tuple[Affix, Affix, list[File]]]:
    """The affixes of the images and of a series of masks, and those masks; the best fit first."""
    stems, first = [image.stem for image in images], 0
    usual = max(grouped(images, lambda image: image.path.count("/")), key=len, default=[])
    choices = _affixes([image.stem for image in usual]) if images else []  # strays lie elsewhere
    for _ in range(_MOST_SERIES):
        if not (masks and images):
            return
        of_images, of_masks = _best_affixes(stems, choices, [mask.stem for mask in masks])
        cores = set(map(of_images.core, stems)) - {None}
        matched = {m: core for m in masks if (core := of_masks.core(m.stem)) in cores}
        if len(matched) * 2 <= first or not matched:  # a few leftovers can match anything
            return
        yield of_images, of_masks, [*matched]
        choices, first = [of_images], first or len({*matched.values()})
        masks = [mask for mask in masks if mask not in matched]


def _best_affixes(images: list[str], choices: list[Affix], masks: list[str]) -> tuple[Affix, Affix]:
    sample = _spread(masks)
    mask_cores = {affix: [*map(affix.core, sample)] for affix in _affixes(masks)}
    image_cores = {}
    for affix in choices:  # the bare stems come first, and usually settle it
        image_cores[affix] = cores = set(map(affix.core, images)) - {None}
        if any(cores.issuperset(each) for each in mask_cores.values()):
            break

    def score(choice: tuple[Affix, Affix]) -> tuple[int, int, int]:
        """The most matches by the fewest letters, with the marks that part them from the core."""
        matches = sum(core in image_cores[choice[0]] for core in mask_cores[choice[1]])
        text = "".join(choice[0] + choice[1])
        return matches, -sum(map(str.isalnum, text)), len(text)

    return max(itertools.product(image_cores, mask_cores), key=score)


def _spread(stems: list[str]) -> list[str]:
    # Runs of neighbours, because several series of masks alternate in name order.
    step = len(stems) // _SAMPLE
    return stems if step < 2 else [stem for i, stem in enumerate(stems) if i // 12 % step == 0]


def _affixes(every: list[str]) -> list[Affix]:
    """Beginnings and endings that many stems share. None cuts a number in two."""
    stems = _spread(every)
    starts: Counter[str] = Counter()
    ends: Counter[str] = Counter()
    for stem in stems:
        cuts = sorted({match.start() for match in _BOUNDARY.finditer(stem)} - {0, len(stem)})
        starts.update(stem[:cut] for cut in cuts)
        ends.update(stem[cut:] for cut in cuts)
    start = commonprefix(every).rstrip("0123456789")  # noqa: RUF071
    end = commonprefix([stem[::-1] for stem in every]).rstrip("0123456789")[::-1]  # noqa: RUF071

    def frequent(counts: Counter[str], share: float, shared: str) -> list[str]:
        # Only a part that every stem has may hold a number: any other tells files apart.
        common = [
            part
            for part, count in counts.most_common(16)
            if count == len(stems) > 1 or (count >= share * len(stems) and _is_wordy(part))
        ]
        return list(dict.fromkeys(["", shared, *common]))

    pairs = itertools.product(frequent(starts, 0.8, start), frequent(ends, 0.1, end))
    return list(itertools.starmap(Affix, pairs))


def _is_wordy(part: str) -> bool:
    has_number = re.search(r"\d(?!st|nd|rd)", part)  # `_2ndHO` is a second annotator's
    return not has_number or mentions_masks(part) or mentions_images(part)
