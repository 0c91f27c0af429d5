"""Compares the layouts' claims on a source, and names the option that would settle a doubt."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from ..errors import ShardsmithError, option
from .catalogue import LAYOUTS
from .files.listing import Tree
from .layouts.base import Claim, Layout, Sureness
from .options import LAYOUT_OPTIONS, SourceOptions, Task


class Reading(NamedTuple):
    """One way to read a source: a layout's claim, and one of its tasks. `rivals` are the others."""

    claim: Claim
    task: Task | None
    rivals: Sequence[Claim] = ()


def choose_reading(tree: Tree, options: SourceOptions) -> Reading:
    """The one reading that fits the source and can use every option given.

    Raises:
        ShardsmithError: if none fits, if several fit as well, or if the best one is malformed.
    """
    kinds = [_load(name) for name in LAYOUTS if options.layout in (None, name)]
    able = [kind for kind in kinds if not _unusable(kind, options)]
    claims = _gather(able, tree, options)
    best = _surest([claim for claim in claims if _is_wanted(claim, options)])
    sureness = max((claim.sureness for claim in best), default=0)
    if sureness <= Sureness.POSSIBLE:
        _refuse_unusable([kind for kind in kinds if kind not in able], tree, options, sureness)
    for claim in best:
        if claim.problem:
            raise claim.problem
    readings = [Reading(c, task) for c in best for task in c.tasks if options.task in (None, task)]
    if not readings:
        _refuse_all(tree, options, claims)
    if len(readings) > 1:
        _ask_which(tree, readings)
    chosen, task, _ = readings[0]
    return Reading(chosen, task, [claim for claim in claims if claim is not chosen])


def _load(name: str) -> type[Layout]:
    module, _, kind = LAYOUTS[name].partition(".")
    layout: type[Layout] = getattr(importlib.import_module(f".layouts.{module}", __package__), kind)
    return layout


def _unusable(kind: type[Layout], options: SourceOptions) -> list[str]:
    return [name for name in LAYOUT_OPTIONS if getattr(options, name) and name not in kind.uses]


def _is_wanted(claim: Claim, options: SourceOptions) -> bool:
    return bool(claim.problem) or options.task is None or options.task in claim.tasks


def _gather(kinds: list[type[Layout]], tree: Tree, options: SourceOptions) -> list[Claim]:
    """The claims of these layouts. None is asked for a guess that could not win."""
    claims: list[Claim] = []
    for kind in kinds:
        best = max((claim.sureness for claim in claims if _is_wanted(claim, options)), default=0)
        if kind.sureness > Sureness.POSSIBLE or kind.sureness >= best:
            claims += filter(None, [kind.detect(tree, options)])
    return claims


def _surest(claims: list[Claim]) -> list[Claim]:
    """The claims that no other beats. Two sets of annotations are the user's to choose between."""

    def explains_better(one: Claim, other: Claim) -> bool:
        ranks = [(claim.sureness == Sureness.ORIGINAL, claim.sureness) for claim in (one, other)]
        return ranks[0] > ranks[1] and not set(one.files).isdisjoint(other.files)

    claims = [claim for claim in claims if not any(explains_better(c, claim) for c in claims)]
    best = max((claim.sureness for claim in claims), default=0)
    if best == Sureness.FALLBACK:  # they all mean the same, so a sound one will do
        return [min(claims, key=lambda claim: bool(claim.problem))]
    return [claim for claim in claims if claim.sureness >= min(best, Sureness.LIKELY)]


def _refuse_unusable(
    kinds: list[type[Layout]], tree: Tree, options: SourceOptions, to_beat: int
) -> None:
    """Stops if, but for an option that it has no use for, one of these layouts would be chosen."""
    for kind in kinds:
        unusable = _unusable(kind, options)
        if "annotations" in unusable and not options.layout:
            continue  # the fault then lies with the annotations
        claim = kind.detect(tree, options.model_copy(update=dict.fromkeys(unusable)))
        if options.layout or (claim and not claim.problem and claim.sureness > to_beat):
            given = option(unusable[0], getattr(options, unusable[0]))
            raise ShardsmithError(
                f"{given} has no effect on {tree.root}, which is read as {kind.title}. "
                "Leave it out."
            )


def _ask_which(tree: Tree, readings: list[Reading]) -> NoReturn:
    tasks = [task for _, task, _ in readings]
    by_task = None not in tasks and len(set(tasks)) > 1
    choices = dict.fromkeys(
        option("task", task) if by_task else option("layout", claim.layout.name)
        for claim, task, _ in readings
    )
    titles = " and ".join(dict.fromkeys(claim.layout.title for claim, _, _ in readings))
    if any(task is None and "label_column" in claim.layout.uses for claim, task, _ in readings):
        choices[f"{option('label_column')} with the table's labels"] = None
    raise ShardsmithError(
        f"{tree.root} holds {titles}, and can be read in more than one way. "
        f"Pass {' or '.join(choices)}."
    )


def _refuse_all(tree: Tree, options: SourceOptions, claims: list[Claim]) -> NoReturn:
    masks, annotations = option("masks"), option("annotations")
    if claims:
        task, other = option("task", options.task), f"change {option('task')}"
        if "task" not in options.model_fields_set:  # it is that of a model to be scored
            task, other = f"a model for {options.task}", "give other data"
        raise ShardsmithError(
            f"{tree.root} holds {claims[0].layout.title}, with nothing for {task}. Name the "
            f"annotations with {masks}, {annotations} or {option('label_column')}, or {other}."
        )
    if options.annotations:
        raise ShardsmithError(
            f"{options.annotations} is not a set of annotations for the images under {tree.root}. "
            f"It must be in one of the formats that {option('layout')} lists; a folder of masks "
            f"goes with {masks}."
        )
    if options.layout and tree.images:
        raise ShardsmithError(
            f"{tree.root} does not fit {option('layout', options.layout)}. Name its parts with "
            f"{option('images')}, {masks} or {annotations}."
        )
    if tree.damaged_archive:
        raise tree.damaged_archive
    remedy = "Give the folder or the archive that holds the dataset"
    if packed := tree.with_extension("7z", "bz2", "gz", "rar", "tar", "tgz", "xz", "zip", "zst"):
        remedy = f"Unpack {packed[0].path} first, if the dataset is in it"
    raise ShardsmithError(f"{tree.root} holds no images. {remedy}.")
