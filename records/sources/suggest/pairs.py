"""Proposes images with masks: one mask for each image, or one for each of its objects."""

import itertools
import re
from collections.abc import Iterator
from string import digits
from typing import Any

import numpy as np

from ...errors import ShardsmithError, option
from ..files.file import File
from ..files.globs import escaped
from ..files.tree import is_image
from ..pairing.object_masks import UNNAMED, own_parts, owners_of
from ..pairing.stems import partners
from .affixes import Affix, affixed_series
from .mask_looks import glance
from .patterns import folder_globs, grouped, mask_globs
from .scene import Proposal, Scene, spread
from .series import series_of, with_their_images, without_copies
from .words import is_side_product, means_masks, mentions_masks, split_in

_SOUND = re.compile(r"(^|/)(good|normal|ok)$", re.IGNORECASE)
_SAMPLE_IMAGES, _SAMPLE_MASKS, _MISFITS_NAMED = 8, 6, 100
_CLASS_MASKS = re.compile(r"(^|/)SegmentationClass/", re.IGNORECASE)


def find(scene: Scene, layout: str) -> list[File]:
    """The masks, which in a VOC tree are those of that layout."""
    options = scene.options
    if options.masks:
        is_voc = any("jpegimages" in folder.lower() for folder in {i.folder for i in scene.images})
        of_voc = _masks(scene) if is_voc or options.layout == "voc" else []
    else:
        of_voc = [file for file in scene.tree.images if _CLASS_MASKS.search(file.path)]
    if layout == "voc":
        return [] if options.annotations else of_voc
    return [] if of_voc and not options.layout else _masks(scene)


def propose(scene: Scene, masks: list[File], layout: str) -> list[Proposal]:
    """A proposal for each series of masks that is no preview of another."""
    options, taken = scene.options, {mask.path for mask in masks}
    images = [image for image in scene.photos if image.path not in taken]
    images = images if options.images else without_copies(images)
    is_boxes = options.mask_values == "instances" and options.task == "detection"
    guess = _Guess(scene, layout, "detection" if is_boxes else "segmentation", images)
    proposals = []
    if options.images and options.masks:  # a plan's own globs say how the names pair
        given = guess.attempt(images, masks, images=options.images, masks=options.masks)
        proposals = [given] if _sound(given) * 2 > len(images) else []
    if not proposals and not options.mask_classes:
        proposals = [*guess.whole_masks(masks)]
    is_whole = len(proposals) == 1 and (options.mask_classes or _sound(proposals[0]) == len(masks))
    if layout == "pairs" and not is_whole and (objects := guess.object_masks(masks)):
        is_better = _sound(objects) >= max(map(_sound, proposals), default=0)
        proposals = [objects] if is_better else proposals
    if not proposals:
        raise ShardsmithError(
            f"{scene.tree.root}: no image has a mask of the same name, among files such as "
            f"{(images or masks)[0].path} and {masks[0].path}. Name the folders with "
            f"{option('images')} and {option('masks')}, or, if they are classes, pass "
            f"{option('layout', 'folders')}."
        )
    for proposal in proposals:  # such as VOC's `SegmentationObject` beside its boxes
        proposal.restates = is_side_product(masks[0].folder.rpartition("/")[2])
    return proposals


class _Guess:
    """The ways in which masks may belong to `images`."""

    def __init__(self, scene: Scene, layout: str, task: str, images: list[File]) -> None:
        self._scene, self._layout, self._task, self._images = scene, layout, task, images
        self._splits = scene.placed

    def attempt(self, photos: list[File], files: list[File], **keys: Any) -> Proposal:
        return self._scene.attempt(self._layout, photos, also=files, task=self._task, **keys)

    def whole_masks(self, masks: list[File]) -> Iterator[Proposal]:
        """One mask for each image, with the same stem but for constant affixes."""
        affixes, misfits = self._affixes(masks)
        images = [image for image in self._images if image in affixes]
        masks = [mask for mask in masks if mask in affixes]

        def core(file: File) -> str:
            return affixes[file].core(file.stem) or ""

        owners = partners(images, masks, self._splits, (core, core))
        shared = {name for folder in {i.folder for i in images} for name in folder.split("/")}

        def is_aside(mask: File) -> bool:
            own = (name for name in mask.folders if name not in shared)
            return is_side_product(" ".join([*own, *affixes[mask]]))

        owners = {mask: found for mask, found in owners.items() if not is_aside(mask)} or owners
        for series in series_of(owners, images, lambda mask: affixes[mask].glob):
            photos, series = with_their_images(self._scene, series, owners, images)
            paired = {image for mask in series for image in owners[mask]}
            photos = [p for p in photos if p in paired or not is_side_product(p.stem)]
            blank = self._without_defects(images, {image.folder for image in paired})
            photos, names = sorted({*photos, *blank}), self._scene.splits
            folders = {mask.folder for mask in series}
            odd = [mask for mask in misfits if mask.folder in folders][:_MISFITS_NAMED]
            yield self.attempt(
                photos,
                series + odd,
                images=[
                    glob
                    for each in grouped(photos, affixes.__getitem__)
                    for stem in [affixes[each[0]].glob]
                    for glob in folder_globs(each, names, "" if stem == "*" else f"{stem}.*")
                ],
                masks=[
                    glob
                    for each in grouped(series, affixes.__getitem__)
                    for glob in mask_globs(each, photos, affixes[each[0]].glob, names)
                ]
                + [escaped(mask.path) for mask in odd],
                without_masks=self._scene.options.without_masks or folder_globs(blank) or None,
            )

    def _affixes(self, masks: list[File]) -> tuple[dict[File, Affix], list[File]]:
        """The affix of each image and mask that fits its split's, and the masks that fit none."""
        found: dict[File, Affix] = {}
        first, of = None, self._splits.of_folder
        by_split = {of(g[0].folder): g for g in grouped(self._images, lambda i: of(i.folder))}
        for group in grouped(masks, lambda mask: of(mask.folder)):
            split = of(group[0].folder)
            images = (by_split.get(split) or by_split.get(None, [])) if split else self._images
            series = list(affixed_series(images, group))
            for _, affix, matched in series:
                found |= dict.fromkeys(matched, affix)
            for of_images, of_masks, _ in series[:1]:
                first = first or of_images
                found = _fitting(images, of_images) | _fitting(group, of_masks) | found
        misfits = [mask for mask in masks if mask not in found and not is_side_product(mask.stem)]
        return _fitting(self._images, first or Affix()) | found, misfits

    def _without_defects(self, images: list[File], paired: set[str]) -> list[File]:
        """Sets of defects give no masks for the images in a folder such as `good`."""
        sound = {folder for folder in {image.folder for image in images} if _SOUND.search(folder)}
        if self._layout != "pairs" or sound & paired:
            return []
        return [image for image in images if image.folder in sound]

    def object_masks(self, masks: list[File]) -> Proposal | None:
        """One file for each object, if an image's files are black and white and lie mostly apart.

        Two annotators' masks of the same thing overlap.
        """
        masks = [mask for mask in masks if not is_side_product(mask.path)] or masks
        owners = owners_of(self._images, masks, self._splits)
        several = [each for each in grouped(owners, owners.__getitem__) if len(each) > 1]
        names = self._scene.options.mask_classes
        if not owners or not (names or (len(owners) * 2 > len(masks) and _lie_apart(several))):
            return None
        found = {mask: [owners[mask]] if mask in owners else [] for mask in masks}
        images, _ = with_their_images(self._scene, masks, found, self._images)
        is_among = not {mask.folder for mask in masks}.isdisjoint(i.folder for i in images)
        shared = set.intersection(*({*re.findall(r"[^\W\d_]+", mask.stem)} for mask in masks))
        word = next(filter(mentions_masks, sorted(shared)), None) if is_among else None
        globs = mask_globs(masks, images, f"*{word}*" if word else "*", self._scene.splits)
        return self.attempt(images, masks, masks=globs, mask_classes=names or _class_names(owners))


def _masks(scene: Scene) -> list[File]:
    masks = [file for file in scene.masks if is_image(file) or file.extension == "npy"]
    if scene.options.masks and not masks:
        raise ShardsmithError(f"{scene.option('masks')} holds no masks. Check the path.")
    return masks


def _sound(proposal: Proposal) -> int:
    return sum(bool(each.origin and not each.fault) for each in proposal.findings.examples)


def _fitting(files: list[File], affix: Affix) -> dict[File, Affix]:
    return {file: affix for file in files if affix.core(file.stem) is not None}


def _lie_apart(groups: list[list[File]]) -> bool:
    shared = total = 0
    for masks in spread(groups, _SAMPLE_IMAGES):
        layers = [glance(mask) for mask in masks[:_SAMPLE_MASKS]]
        covered = [layer for layer in layers if layer is not None]
        if len(covered) < len(layers):
            return False
        areas = [int(layer.sum()) for layer in covered]
        shared += sum(areas) - int(np.any(covered, axis=0).sum())
        total += sum(areas) - max(areas)
    return bool(groups) and shared * 2 <= total


def _class_names(owners: dict[File, File]) -> list[str]:
    """The folders that tell an image's masks apart, or else the words in their names."""
    groups = grouped(owners, owners.__getitem__)
    by_folder = any(len({mask.folder for mask in each}) > 1 for each in groups)
    parts = [
        folders if by_folder else re.findall(r"(?<![^\W_])[^\W\d_]+(?![^\W_])", rest.rstrip(digits))
        for folders, rest in itertools.starmap(own_parts, owners.items())
    ]
    everywhere = set.intersection(*map(set, parts))
    names = {
        "_".join(p for p in each if not (p in everywhere or means_masks(p) or split_in(p)))
        for each in parts
    }
    if len(names) > max(len(parts) // 2, *map(len, groups)):
        return [UNNAMED]  # they name the files, and no classes
    shared = "_".join(p for p in parts[0] if p in everywhere and not means_masks(p))
    alone = shared if shared.isalpha() and not any(names) else UNNAMED
    return sorted({name or alone for name in names})
