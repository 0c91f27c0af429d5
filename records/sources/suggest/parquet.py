"""Proposes Parquet files with pictures in them, by the conventions of the Hugging Face hub."""

import os.path
import re
from collections import Counter

from ...errors import ShardsmithError, option
from ..files.file import File
from ..files.globs import escaped
from ..formats.parquet import with_pictures
from ..plan import Plan
from ..tables.hub import carded_places, cards_in
from ..tables.parquet_files import BINARY, LISTS, opened
from ..tables.table import Table, find_column
from .patterns import grouped
from .scene import Proposal, Scene
from .split_folders import declared_splits, splits_among
from .table_columns import propose_columns
from .table_files import Keys
from .words import means_images, means_masks, mentions_masks, split_in, without_split

_SHARD = re.compile(r"(?:(.*)-)?([^-]+)-\d{5}-of-\d{5}.*")  # perhaps after a configuration


def pictures_in(file: File) -> dict[str, bool]:
    """Whether each column of pictures has lists of them. Raises if the file is damaged.

    They are the hub's structs of `bytes` and `path`, or else bytes under a name such as `image`.
    """
    with opened(file) as parquet:
        kinds = {field.name: field.type for field in parquet.schema_arrow}
    inner = {name: k.value_type if isinstance(k, LISTS) else k for name, k in kinds.items()}
    fields = {name: {k.field(i).name for i in range(k.num_fields)} for name, k in inner.items()}
    stems = {name: name.removesuffix("bytes") for name in kinds if kinds[name] in BINARY}
    found = [name for name in fields if fields[name] == {"bytes", "path"}]
    found = found or [name for name, s in stems.items() if means_images(s) or means_masks(s)]
    return {name: isinstance(kinds[name], LISTS) for name in found}


def find(scene: Scene, layout: str) -> list[File]:
    """The files with pictures, and the damaged ones that are named like parts of the dataset."""
    files, damaged = [], []
    for file in scene.with_extension("parquet"):
        try:
            files += [file] * bool(pictures_in(file))
        except ShardsmithError:
            damaged.append(file)
    series = {re.sub(r"\d", "", file.stem) for file in files} | {"metadata"}
    is_all = scene.options.annotations or not (files or scene.tree.images)
    parts = [f for f in damaged if re.sub(r"\d", "", f.stem) in series or split_in(f.stem)]
    return sorted({*files, *parts, *(f for f in damaged if is_all or _SHARD.fullmatch(f.stem))})


def propose(scene: Scene, files: list[File], layout: str) -> list[Proposal]:
    """What the files can be read for. Raises `ShardsmithError` unless they are one dataset."""
    places, choices = _places(scene, files), {}
    for own in grouped(files, lambda file: places[file][0]):
        start = os.path.commonprefix([file.path for file in own])  # noqa: RUF071
        choices[places[own[0]][0] or "."] = option("annotations", f"{escaped(start)}*")
    if len(choices) > 1 and not scene.options.annotations:
        raise ShardsmithError(
            f"The Parquet files belong to {len(choices)} configurations, which are not one dataset:"
            f" {', '.join([*choices][:20])}. Pass {' or '.join([*choices.values()][:5])}."
        )
    image, mask = picture_roles(scene, files)
    plan = Plan(layout=layout, image_column=image, label_column=mask)
    tables = [with_pictures(scene.tree, file, plan) for file in files]
    entries = declared_splits(scene.splits, {f: split for f, (_, split) in places.items() if split})

    def attempt(having: list[Table], keys: Keys) -> Proposal:
        return scene.attempt(layout, [], files, also=cards_in(scene.tree), entries=entries, **keys)

    return propose_columns(scene, tables, image, mask, attempt)


def picture_roles(scene: Scene, files: list[File]) -> tuple[str, str | None]:
    """The column of images, and any of masks."""
    pictures, options = max(map(pictures_in, files), key=len), scene.options
    wanted = find_column(pictures, options.label_column) or options.label_column
    images = [name for name in pictures if name != wanted]
    images = [name for name in images if not mentions_masks(name)] or images
    if options.image_column:
        images = [*filter(None, [find_column(pictures, options.image_column)])]
    masks = [n for n in pictures if n not in images and not pictures[n] and wanted in (None, n)]
    if len(images) != 1 or len(masks) > 1:
        raise ShardsmithError(
            f"{files[0].path} has the image columns {', '.join(pictures)}. Name the images with "
            f"{option('image_column')}, and any masks with {option('label_column')}."
        )
    return images[0], masks[0] if masks else None


def _places(scene: Scene, files: list[File]) -> dict[File, tuple[str, str | None]]:
    """Each file's configuration and split, by the card or else by its path."""
    carded = {file: carded_places(scene.tree, file) for file in files}
    if all(carded.values()):  # a configuration such as `all` may list the others' files again
        sizes = Counter(config for found in carded.values() for config, _ in found)
        return {file: max(found, key=lambda p: sizes[p[0]]) for file, found in carded.items()}
    places: dict[File, tuple[str, str | None]] = {}
    lasts = {file: "".join(file.folders[-1:]).removeprefix("partial-") for file in files}
    named = splits_among({*lasts.values()})
    parents = {tuple(file.folders[:-1]) for file in files if lasts[file] in named}
    for file in files:
        folders, last, shard = file.folders[:-1], lasts[file], _SHARD.fullmatch(file.stem)
        is_numbered = file.stem.isdigit() and last and tuple(folders) in parents
        split: str | None = last  # full/train/0000.parquet
        if not (is_numbered or (last in named and not split_in(file.stem))):
            folders, split = file.folders, shard[2] if shard else split_in(file.stem)
        parts = [without_split(part) if split_in(part) else part for part in folders]
        prefix = shard[1] if shard and split_in(shard[2]) else ""
        places[file] = "/".join(filter(None, [*parts, prefix])), split
    return places
