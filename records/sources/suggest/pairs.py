"""Proposes images with masks: one mask for each image, or one for each of its objects."""

import functools
import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from string import digits

import numpy as np

from ...errors import ShardsmithError, option
from ..files.file import File
from ..files.globs import escaped
from ..files.tree import is_image
from ..pairing.object_masks import UNNAMED, own_parts, owners_of
from ..pairing.stems import partners
from .affixes import Affix, affixes_of
from .mask_looks import glance
from .patterns import folder_globs, grouped, mask_globs
from .scene import FEW, Proposal, Scene, is_good_share, spread
from .series import Owners, series_of, their_folders, without_copies
from .words import is_side_product, means_masks, mentions_masks, split_in

_Attempt = Callable[..., Proposal]
_SOUND = re.compile(r"(^|/)(good|normal|ok)$", re.IGNORECASE)
_SAMPLE_IMAGES, _SAMPLE_MASKS, _MISFITS_NAMED = 8, 6, 100
_CLASS_MASKS = "/segmentationclass/"


def find(scene: Scene, layout: str) -> list[File]:
    """The masks, which are for the layout `voc` if a good share of them lie in a VOC tree."""
    options = scene.options
    masks = [file for file in scene.masks if is_image(file) or file.extension == "npy"]
    if options.masks and not masks:
        raise ShardsmithError(f"{scene.option('masks')} holds no masks. Check the path.")
    if options.masks:
        is_voc = any("jpegimages" in folder.lower() for folder in scene.folders)
        of_voc = masks if is_voc or options.layout == "voc" else []
    else:
        folders = {folder for folder in scene.folders if _CLASS_MASKS in f"/{folder.lower()}/"}
        of_voc = [file for file in scene.tree.images if folders and file.folder in folders]
        of_voc = of_voc if options.layout or is_good_share(len(of_voc), len(scene.photos)) else []
    if layout == "voc":
        return [] if options.annotations else of_voc
    return [] if of_voc and not options.layout else masks


def propose(scene: Scene, masks: list[File], layout: str) -> list[Proposal]:
    """A proposal for each series of masks that is no preview of another."""
    options, taken = scene.options, {mask.path for mask in masks}
    images = [image for image in scene.photos if image.path not in taken]
    if options.masks and not options.images:  # the masks that are not chosen are no images
        others = {f for f in scene.seeming_masks if mentions_masks(posixpath.basename(f.folder))}
        images = [image for image in images if image not in others] or images
    if not options.images and len(originals := without_copies(images)) < len(images):
        images, masks = originals, masks if options.masks else _without_excerpts(masks)
    is_boxes = options.mask_values == "instances" and options.task == "detection"
    attempt = functools.partial(
        scene.attempt, layout, task="detection" if is_boxes else "segmentation"
    )
    proposals = []
    if options.images and options.masks:  # a plan's own globs say how the names pair
        given = attempt(images, also=masks, images=options.images, masks=options.masks)
        proposals = [given] if _sound(given) * 2 > len(images) else []
    if not proposals and not options.mask_classes:
        proposals = [*_whole_masks(scene, images, masks, attempt)]
        # Another folder's masks may share a shorter part of the images' names.
        read = {file.folder for each in proposals for file in each.tree.files}
        left = [
            mask for mask in masks if mask.folder not in read and not is_side_product(mask.path)
        ]
        if proposals and is_good_share(len(left), len(masks)):
            proposals += _whole_masks(scene, images, left, attempt)
    is_whole = len(proposals) == 1 and (options.mask_classes or _sound(proposals[0]) == len(masks))
    if layout == "pairs" and not is_whole:
        objects = _object_masks(scene, images, masks, attempt)
        if objects and _sound(objects) >= max(map(_sound, proposals), default=0):
            proposals = [objects]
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


def _whole_masks(
    scene: Scene, images: list[File], masks: list[File], attempt: _Attempt
) -> Iterator[Proposal]:
    """One mask for each image, with the same stem but for constant affixes."""
    affixes = affixes_of(images, masks, scene.placed)
    misfits = [mask for mask in masks if mask not in affixes and not is_side_product(mask.stem)]
    images, masks = ([file for file in each if file in affixes] for each in (images, masks))
    folders = {image.folder for image in images}
    shared = {name for folder in folders for name in folder.split("/")}

    def core(file: File) -> str:
        return affixes[file].core(file.stem) or ""

    @functools.cache
    def is_aside(folder: str, affix: Affix) -> bool:
        return is_side_product(" ".join([*{*folder.split("/")} - shared, *affix]))

    owners = partners(images, masks, scene.placed, (core, core))
    owners = {
        m: found for m, found in owners.items() if not is_aside(m.folder, affixes[m])
    } or owners
    if not scene.options.images and (rivals := _rival_folders(owners)):
        for name in rivals:
            kept = [i for i in images if posixpath.basename(i.folder) not in {*rivals} - {name}]
            yield from _whole_masks(scene, kept, masks, attempt)
        return
    for photos, series in series_of(scene, owners, images, affixes.get):
        paired = {image for mask in series for image in owners[mask]}
        # Sets of defects give no masks for the images in a folder such as `good`.
        sound = {*filter(_SOUND.search, folders)}
        is_blank = sound and sound.isdisjoint(image.folder for image in paired)
        blank = [image for image in images if image.folder in sound] if is_blank else []
        photos = sorted(
            {*blank, *(p for p in photos if p in paired or not is_side_product(p.stem))}
        )
        own = {mask.folder for mask in series}
        odd = [mask for mask in misfits if mask.folder in own][:_MISFITS_NAMED]
        of_images, of_masks = [], []
        for each in grouped(photos, affixes.__getitem__):
            stem = affixes[each[0]].glob
            of_images += folder_globs(each, scene.splits, "" if stem == "*" else f"{stem}.*")
        for each in grouped(series, affixes.__getitem__):
            of_masks += mask_globs(each, photos, affixes[each[0]].glob, scene.splits)
        of_masks += [escaped(mask.path) for mask in odd]
        keys = {"without_masks": scene.options.without_masks or folder_globs(blank) or None}
        yield attempt(photos, also=series + odd, images=of_images, masks=of_masks, **keys)


def _rival_folders(owners: Owners) -> tuple[str, ...]:
    """The names of folders, such as `rgb` and `infrared`, that all have images for most masks."""
    names = (sorted({posixpath.basename(i.folder) for i in each}) for each in owners.values())
    ((rivals, count),) = Counter(map(tuple, names)).most_common(1) or [((), 0)]
    return rivals if 1 < len(rivals) <= FEW and count * 2 > len(owners) else ()


def _object_masks(
    scene: Scene, images: list[File], masks: list[File], attempt: _Attempt
) -> Proposal | None:
    """One file for each object, if an image's files are black and white and lie mostly apart.

    Two annotators' masks of the same thing overlap.
    """
    masks = [mask for mask in masks if not is_side_product(mask.path)] or masks
    owners, names = owners_of(images, masks, scene.placed), scene.options.mask_classes
    several = [each for each in grouped(owners, owners.__getitem__) if len(each) > 1]
    if not owners or not (names or (len(owners) * 2 > len(masks) and _lie_apart(several))):
        return None
    folders = their_folders(scene, owners.values(), images)
    images = [image for image in images if image.folder in folders]
    shared = set.intersection(*({*re.findall(r"[^\W\d_]+", mask.stem)} for mask in masks))
    is_among = not folders.isdisjoint(mask.folder for mask in masks)
    stem = next((f"*{word}*" for word in sorted(shared) if is_among and mentions_masks(word)), "*")
    globs = mask_globs(masks, images, stem, scene.splits)
    proposal = attempt(images, also=masks, masks=globs, mask_classes=names or _class_names(owners))
    proposal.reasons["mask_classes"] = "Each mask file shows one object, of a class named here."
    return proposal


def _without_excerpts(masks: list[File]) -> list[File]:
    """The masks, less a folder such as `masks_val/` that only repeats some names in `masks/`."""
    stems = {e[0].folder: {m.stem for m in e} for e in grouped(masks, lambda mask: mask.folder)}
    pairs = ((folder, folder[:end]) for folder in stems for end in range(len(folder)))
    excerpts = {folder for folder, start in pairs if stems[folder] < stems.get(start, set())}
    return [mask for mask in masks if mask.folder not in excerpts]


def _sound(proposal: Proposal) -> int:
    return sum(bool(each.origin and not each.fault) for each in proposal.findings.examples)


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
