"""Proposes the formats whose annotation files name their images: COCO, and the tools' own."""

import functools
import heapq
import re
from collections import Counter

from ...errors import ShardsmithError, option
from ..files.file import File
from ..files.globs import escaped
from ..files.parsers import load_json, load_xml
from ..pairing.stems import whole_stem
from ..splits import Splits
from .drawn import with_tasks
from .patterns import file_globs, grouped
from .scene import Proposal, Scene, spread
from .split_folders import file_splits

SIGNS = {
    "coco": ("json", r'\A\s*\{.*?"(images|annotations|categories|licenses)"\s*:\s*\['),
    "labelme": (
        "json",
        r'"(imageData|shape_type)"\s*:|"shapes"\s*:\s*\[\s*(\]|\{\s*"(label|points|line_color)")',
    ),
    "cvat": ("xml", r"<annotations[^<]*<(version|meta|image|track)[\s>]"),
    "via": (
        "json csv",
        r'"(_via_settings|_via_img_metadata|shape_attributes|file_attributes|vid_list)"\s*:'
        r"|region_shape_attributes",
    ),
    "label-studio": (
        "json csv",
        r'(?<!")"(from_name|was_cancelled|file_upload|annotation_id'
        r'|(rectangle|polygon|ellipse|brush)labels)"\s*:|""original_width"":',
    ),
    "createml": ("json", r'\A\s*\[.*("coordinates"\s*:\s*\{|"annotations?"\s*:\s*\[\s*\])'),
    "keras-yolo": ("txt", r"\.[A-Za-z]{3,4} (-?[\d.]{1,20},){4}\d+(?!\S)"),
}
"""Each layout's extensions, and what stands near the start of its files."""

_BESIDE_INSTANCES = re.compile(r"keypoints|captions|panoptic|stuff|image_info|labels")


def find(scene: Scene, layout: str) -> list[File]:
    """The files with the layout's sign, and those beside them that cannot be parsed.

    All files are looked at only if one of a sample, or of the largest, has the sign.
    """
    extensions, sign = SIGNS[layout][0].split(), re.compile(SIGNS[layout][1], re.DOTALL)
    files, tree = scene.with_extension(*extensions), scene.tree

    def is_signed(file: File) -> bool:
        return bool(sign.search(tree.peek(file)))

    if scene.options.annotations and scene.options.layout == layout:
        return files
    largest = heapq.nlargest(32, files, key=lambda file: file.size)
    if not any(tree.for_each(is_signed, [*spread(files), *largest])):
        is_named = scene.options.annotations and len(files) == 1  # its sign may come late
        return files if layout == "coco" and is_named else []
    signs = dict(zip(files, tree.for_each(is_signed, files), strict=True))
    signed = [file for file in files if signs[file]]
    folders, names = {file.folder for file in signed}, {file.name for file in signed}
    near = (f for f in files if not signs[f] and (f.folder in folders or f.name in names))
    alike = (f for f in near if f.name in names or file_splits([f]) or whole_stem(f) in scene.stems)
    return sorted([*signed, *(file for file in alike if _is_malformed(scene, file))])


def propose(scene: Scene, files: list[File], layout: str) -> list[Proposal]:
    """Reads those of the files that together are one dataset, with a proposal for each task."""
    for_many = [f for f in files if layout != "labelme" and whole_stem(f) not in scene.stems]
    entries = file_splits(for_many)
    attempt = functools.partial(scene.attempt, layout, scene.photos, entries=entries)
    proposal = attempt(main := _main_files(files, entries) if layout == "coco" else files)
    if not (origins := {example.origin for example in proposal.findings.examples}):
        for folder in (f"{f.path.removesuffix('.json')}/" for f in files if "panoptic" in f.name):
            if any(image.path.startswith(folder) for image in scene.images):
                raise ShardsmithError(
                    f"{folder} holds COCO's panoptic pictures, whose colours number segments and "
                    f"not classes. Add the instances file, or name id masks with {option('masks')}."
                )
        return []
    parts = one_dataset(scene, proposal, [file for file in main if file.path in origins])
    proposal = proposal if parts == main else attempt(parts)
    proposal.companions, proposal.restates = files, layout != "coco"
    return with_tasks(proposal, offers_both=layout == "coco")


def one_dataset(scene: Scene, proposal: Proposal, files: list[File]) -> list[File]:
    """Those of the proposal's annotation files that are parts of one dataset.

    A file is left over if none of its images is here, or if the files of the splits cover it.

    Raises:
        ShardsmithError: if two files describe the same images in different ways.
    """
    splits, by_path = Splits.of(proposal.plan), {file.path: file for file in files}
    found = {
        by_path[each[0].origin]: each
        for each in grouped(proposal.findings.examples, lambda example: example.origin)
        if each[0].origin in by_path
    }
    are_named = any(whole_stem(file) in scene.stems for file in files)
    if all(len(each) == 1 for each in found.values()) and (are_named or len(files) > 4):
        return files  # there is one for each image
    found = {f: each for f, each in found.items() if any(e.image for e in each)} or found

    def keys(file: File) -> set[tuple[str | None, str]]:
        own = splits.of_file(file.path)
        return {(each.split or own, each.id) for each in found[file] if each.image}

    parts = [file for file in found if any(split for split, _ in keys(file))]
    listed = {name: split for file in parts for split, name in keys(file)}
    for file in [file for file in found if file not in parts] if parts else ():
        covered = [name in listed for _, name in keys(file)]
        if all(covered):
            del found[file]
        elif any(covered) or ("train" in listed.values() and not scene.options.annotations):
            choice = " ".join(option("annotations", glob) for glob in file_globs(parts))
            raise ShardsmithError(
                f"{file.path} belongs to no split, unlike {parts[0].path}. Leave it out with "
                f"{option('ignore', escaped(file.path))} or {choice}, or put a split in its name."
            )
    owners: dict[tuple[str | None, str], File] = {}
    for file in list(found):
        rivals = Counter(owners.setdefault(key, file) for key in keys(file))
        other = next((other for other, _ in rivals.most_common() if other != file), None)
        if other and _says_the_same(proposal, file, other):
            del found[file]
        elif other:
            name = "annotations" if len(found) == 2 else "ignore"  # which loses no third file
            choices = " or ".join(option(name, escaped(each.path)) for each in (other, file))
            raise ShardsmithError(
                f"{other.path} and {file.path} describe the same images. Pass {choices}."
            )
    return sorted(found)


def _says_the_same(proposal: Proposal, one: File, other: File) -> bool:
    """Whether two files have the same annotations, as a tool's project and its export do."""

    def said(file: File) -> list[object]:
        own = (each for each in proposal.findings.markups if each.example.origin == file.path)
        return [(each.example.id, each.figures, each.tags) for each in own]

    return proposal.plan.layout != "coco" and said(one) == said(other) != []


def _is_malformed(scene: Scene, file: File) -> bool:
    try:
        if file.extension in ("json", "xml"):
            (load_json if file.extension == "json" else load_xml)(scene.tree, file)
    except ShardsmithError:
        return True
    return False


def _main_files(files: list[File], entries: dict[str, str]) -> list[File]:
    """Beside COCO's files of instances, another is read only for a split that they lack."""
    main = [file for file in files if "instances" in file.name]
    taken = {None, *(entries.get(file.name) for file in main)}
    others = (file for file in files if not _BESIDE_INSTANCES.search(file.name))
    return sorted(main + [f for f in others if entries.get(f.name) not in taken]) if main else files
