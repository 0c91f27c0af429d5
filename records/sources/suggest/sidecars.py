"""Proposes the formats that have a file for each image, named after it: VOC, YOLO, KITTI, DOTA."""

import re

from ..files.file import File
from ..pairing.stems import partners, whole_stem
from . import yolo
from .drawn import with_tasks
from .patterns import grouped
from .scene import Proposal, Scene, spread
from .series import series_of, without_copies

SIGNS = {
    "voc": ("xml", r".*?<annotation[\s>]"),
    "yolo": ("txt", r"\s*\d+(\.0*)?([ \t]++[-+.\deE]++){4,}+[ \t]*([\r\n]|$)"),
    "kitti": ("txt", r"\s*[^\W\d][^\r\n]{0,80}?([ \t]+-?\d[-+.\deE]*){14}"),
    "dota": ("txt", r"\s*(imagesource:|(-?\d[-+.\deE]*[ \t]+){8}[^\W\d])"),
}
"""Each layout's extension, and how its files start."""

_BESIDE_KITTI = re.compile(r"(^|/)(calib|planes|velodyne\w*|image_3|prev_[23])/")
"""KITTI ships other sensors' files under the same names."""


def find(scene: Scene, layout: str) -> list[File]:
    """The files with the sign or an image's name, in the folders that have files of both kinds."""
    extension, sign = SIGNS[layout][0], re.compile(SIGNS[layout][1], re.DOTALL)
    files = scene.with_extension(extension)

    def is_signed(file: File) -> bool:
        return bool(sign.match(scene.tree.peek(file)))

    filled = grouped((file for file in files if file.size), lambda file: file.folder)
    unsigned = {each[0].folder for each in filled if not any(map(is_signed, spread(each, 8)))}
    if len(unsigned) == len(filled) and scene.options.layout != layout:
        return []
    named = {file for file in files if whole_stem(file) in scene.stems}
    folders = {file.folder for file in named}
    folders = folders - unsigned or (folders if scene.options.layout else set())
    return [file for file in files if file.folder in folders and (file in named or is_signed(file))]


def propose(scene: Scene, files: list[File], layout: str) -> list[Proposal]:
    """A proposal for each task of each set, such as `labels/` and `labels_old/`."""
    beside = {f for f in scene.tree.files if layout == "kitti" and _BESIDE_KITTI.search(f.path)}
    images = [image for image in scene.photos if image not in beside]
    images = images if scene.options.images else without_copies(images)
    proposals = []
    for photos, series in series_of(scene, partners(images, files, scene.placed), images):
        if layout == "yolo":
            proposal = yolo.attempt(scene, photos, series)
        else:
            proposal = scene.attempt(layout, photos, series)
        proposal.restates, proposal.companions = layout in ("kitti", "dota"), sorted(beside)
        proposals += with_tasks(proposal)
    return proposals
