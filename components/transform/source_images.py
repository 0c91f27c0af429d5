"""Fits a recipe to the images of the records that it is given, or refuses it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from ...records.errors import ShardsmithError, option
from ...records.features import Tensor
from ...records.images.rendering import GREY
from ...records.jobs.runner import Runner
from ...records.reading.discovery import ShardFile
from ...records.reading.image_survey import survey_images
from ...records.store.manifest import LEVELS, Manifest
from .preprocessing import Preprocessing
from .recipe import Recipe
from .sizing import Sizing, choose_size


def check_source(manifest: Manifest, recipe: Recipe, uri: str) -> None:
    """Raises ShardsmithError if the recipe would treat these records unlike a request."""
    image = manifest.features.get("image")
    if isinstance(image, Tensor) and image.dtype != "string":
        raise ShardsmithError(
            f"{uri} holds 'image' as plain {image.dtype} values. Write it from uint8 pixels, with "
            "features={'image': records.Image('png')}."
        )
    resized = manifest.notes.get("resized")
    if not resized:
        return
    remedy = f"convert without {option('resize')}"
    if recipe.size not in (None, tuple(resized["size"])) or recipe.fit not in (
        None,
        resized["fit"],
    ):
        raise ShardsmithError(
            f"These records were resized to {tuple(resized['size'])} by {resized['fit']}, and the "
            f"recipe asks for {recipe.size or 'a size'} by {recipe.fit}. Training would resize "
            f"twice and serving once. Use the same size and fit, or {remedy}."
        )
    needs_originals = {
        option("region"): recipe.region,
        option("decode", recipe.decode): recipe.decode == "scaled",
        option("levels"): recipe.levels not in (None, getattr(image, "levels", None)),
        option("background"): recipe.background != GREY,
    }
    for asked in filter(needs_originals.get, needs_originals):
        raise ShardsmithError(
            f"These records were resized, so {asked} would act on small images in training and on "
            f"the originals in serving. Leave it out, or {remedy}."
        )


def with_size(
    preprocessing: Preprocessing,
    manifest: Manifest | None,
    files: Mapping[str, Sequence[ShardFile]],
) -> Preprocessing:
    """`preprocessing` with a size and a fit for the records, unless it has its own."""
    if preprocessing.recipe.size:
        return preprocessing
    if resized := manifest and manifest.notes.get("resized"):
        sizing = Sizing(tuple(resized["size"]), resized["fit"], "that of the resized records")
    else:
        sizing = choose_size(preprocessing, files.get("train") or next(iter(files.values())))
    recipe = dataclasses.replace(preprocessing.recipe, size=sizing.size, fit=sizing.fit)
    return preprocessing.model_copy(update={"recipe": recipe, "size_reason": sizing.reason})


def with_rendering(
    preprocessing: Preprocessing,
    manifest: Manifest | None,
    files: Mapping[str, Sequence[ShardFile]],
    runner: Runner,
    scratch: str,
) -> Preprocessing:
    """`preprocessing` with the levels of the records, unless it has its own, and their orientation.

    Records of format 1 keep their rule only where it matters: if they hold a mask or boxes for a
    PNG or WebP file that would now be turned. `runner` and `scratch` are those of `map_shards`.
    """
    image = manifest.features.get("image") if manifest else None
    levels = preprocessing.recipe.levels or getattr(image, "levels", None)
    is_measured = bool(levels or (manifest and LEVELS in manifest.notes))
    may_be_turned = getattr(image, "only_jpegs_turn", False) and preprocessing.moved_keys[1:]
    wanted = list(files) if may_be_turned else [] if is_measured else files.keys() & {"train"}
    found = survey_images({split: files[split] for split in wanted}, runner, scratch)
    return preprocessing.model_copy(
        update={
            "recipe": dataclasses.replace(preprocessing.recipe, levels=levels or found.levels),
            "only_jpegs_turn": bool(may_be_turned) and found.has_turned_pngs,
        }
    )
