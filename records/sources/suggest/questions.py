"""What the guess says to the user: its questions, its refusals and its reasons."""

import itertools
import re
from collections.abc import Callable
from typing import Any

from ...errors import ShardsmithError, option
from ..catalogue import LAYOUT_OPTIONS, LAYOUTS
from ..files.file import File
from ..files.globs import escaped
from ..files.tree import is_lfs_pointer, lfs_advice
from ..options import SourceOptions
from .patterns import ignore_globs
from .scene import Proposal, Scene, is_good_share
from .words import mentions_images, mentions_labels, mentions_masks, split_in, split_named

_PACKED = ("7z", "bz2", "gz", "rar", "tar", "tgz", "xz", "zip", "zst")
_NAME_PATTERNS = (r"^(.+)[._ -]\d+\.\w+$", r"^([^.]+)\.[^.]+\.\w+$", r"^(.+?) ?\(?\d+\)?\.\w+$")
_CAMERA = re.compile(r"dsc[nf]?|pxl|gopr|dji|screen ?shot|scan|sample|file", re.IGNORECASE)


class NoReading(ShardsmithError):
    """No layout fits the source within the options."""


def which(scene: Scene, rivals: list[Proposal]) -> ShardsmithError:
    """The question between plans that account for like shares."""
    plans = [each.plan.keywords() for each in rivals]
    keys = (k for k in ("task", "layout") if len({plan.get(k) for plan in plans}) == len(plans))
    key = next(keys, "masks" if rivals[0].plan.masks else "annotations")

    def choice(rival: Proposal, plan: dict[str, Any]) -> str:
        others = {f for each in rivals for f in each.tree.files} - {*rival.tree.files}
        globs = getattr(rival.plan, key) if key in ("masks", "annotations") else ()
        is_apart = key in plan and not scene.tree.select(globs, sorted(others))
        return _spelt(key, plan[key]) if is_apart else _spelt("ignore", plan.get("ignore"))

    choices = " or ".join(map(choice, rivals, plans))
    titles = " and ".join(dict.fromkeys(LAYOUTS[each.plan.layout].title for each in rivals))
    blocks = [each.plan.as_toml({"layout": shares(scene, each, [])}) for each in rivals]
    start = (
        f"{scene.tree.root} holds {titles}, and can be read in more than one way. Pass {choices}, "
        "or save one of these plans and give it with --config."
    )
    return ShardsmithError("\n\n".join([start, *blocks]))


def about(files: list[File], proposal: Proposal) -> ShardsmithError:
    """The question about annotations that the plan would leave over."""
    choice = _spelt("ignore", ignore_globs(files, proposal.tree.files))
    others = f", and so do {len(files) - 1:,} more" if len(files) > 1 else ""
    return ShardsmithError(
        f"{files[0].path} seems to annotate these images{others}, in a form that is not read. "
        f"Export it as COCO or a UTF-8 table, or write a few lines for {option('reader')}, as "
        f"examples/readers.py does. To read the source as {LAYOUTS[proposal.plan.layout].title} "
        f"without it, pass {choice}, or give this plan with --config."
        f"\n\n{proposal.plan.as_toml({})}"
    )


def no_reading(
    scene: Scene, proposals: list[Proposal], titles_for: Callable[[SourceOptions], list[str]]
) -> ShardsmithError:
    """Why no plan fits. `titles_for` tells how the source is read under other options."""
    root, options = scene.tree.root, scene.options
    masks, annotations = option("masks"), option("annotations")
    if proposals:
        title = LAYOUTS[
            max(proposals, key=lambda p: (bool(p.plan.task), p.count)).plan.layout
        ].title
        return NoReading(
            f"{root} holds {title}, with nothing for {options.task}. Name the annotations with "
            f"{masks}, {annotations} or {option('label_column')}; masks that number their objects "
            f"give boxes with {option('mask_values', 'instances')}."
        )
    usable = (
        LAYOUTS[options.layout].options.split() if options.layout else ["images", "annotations"]
    )
    for name in (name for name in LAYOUT_OPTIONS if getattr(options, name) and name not in usable):
        if titles := titles_for(options.model_copy(update={name: None})):
            return ShardsmithError(
                f"{scene.option(name)} has no effect on {root}, which is read as {titles[0]}. "
                "Leave it out."
            )
    if options.annotations:
        return NoReading(
            f"{options.annotations[0]} is not a set of annotations for the images under {root}. It "
            f"must be in a format that {option('layout')} lists, or be read by {option('reader')}; "
            f"a folder of masks goes with {masks}."
        )
    if options.layout and scene.images:
        return NoReading(
            f"{root} does not fit {option('layout', options.layout)}. Name its parts with "
            f"{option('images')}, {masks} or {annotations}."
        )
    return NoReading(f"{root} holds no images. Give the folder or archive that holds the dataset.")


def refuse_packed(scene: Scene) -> None:
    """Stops at an archive that cannot be read, if it may be a part of the dataset."""
    tree, total = scene.tree, sum(file.size for file in scene.tree.files)
    for file in scene.with_extension(*_PACKED, among=tree.files):
        is_named = split_in(file.name) or mentions_labels(file.stem) or mentions_images(file.stem)
        is_packed = file in tree.unopened or file.extension != "gz" or ".tar." in file.name
        if is_packed and not scene.options.reader and (is_named or file.size * 2 > total):
            cause = tree.unopened.get(file) or f"Unpack {file.path} first, if the dataset is in it."
            raise ShardsmithError(
                f"{cause} To do without it, pass {option('ignore', escaped(file.path))}."
            )


def with_advice(scene: Scene, error: ShardsmithError) -> ShardsmithError:
    """The error with a likely cause or remedy that the layout which failed could not know."""
    small = (file for file in scene.tree.files if file.size < 200)
    pointer = next(filter(is_lfs_pointer, itertools.islice(small, 100)), None)
    advice = lfs_advice(pointer) if pointer and "git lfs pull" not in str(error) else None
    if scene.options.task == "classification" and not scene.options.label_pattern:
        advice = advice or _pattern_advice(scene.images)
    first, gap, plans = str(error).partition("\n\n")
    return type(error)(f"{first}\n{advice}{gap}{plans}") if advice else error


def shares(scene: Scene, proposal: Proposal, others: list[Proposal]) -> str:
    """How many of the images a plan accounts for, and how many the next best does."""
    count = sum(example.image is not None for example in proposal.findings.examples)
    text = f"{count:,} of {max(count, len(scene.photos)):,} images."
    others = [
        each for each in others if each.plan.task and each.plan.layout != proposal.plan.layout
    ]
    if other := max(others, key=lambda each: each.count, default=None):
        text += (
            f" The next reading, {LAYOUTS[other.plan.layout].title}, accounts for {other.count:,}."
        )
    return text


def offers(scene: Scene, proposal: Proposal, proposals: list[Proposal]) -> list[str]:
    """Remarks on the other annotations that could be read instead."""
    examples = proposal.findings.examples
    remarks = {
        f"The source also holds {LAYOUTS[other.plan.layout].title}; "
        f"{option('layout', other.plan.layout)} reads that instead"
        for other in proposals
        if other.plan.layout not in (proposal.plan.layout, "folders")
        and other.plan.task
        and is_good_share(other.count, proposal.count)
    }
    is_one = len({each.label for each in examples}) == 1 and proposal.plan.task in (
        None,
        "classification",
    )
    advice = (
        _pattern_advice(proposal.tree.images)
        if is_one and not scene.options.label_pattern
        else None
    )
    return [*sorted(remarks), *filter(None, [advice])]


def _spelt(name: str, value: object) -> str:
    """An option that may have several values."""
    values = value if isinstance(value, list) else [value]
    return option(name, values[0] if len(values) == 1 else values)


def _pattern_advice(images: list[File]) -> str | None:
    """A sentence that offers a `label_pattern`, if one finds classes in all of these names."""
    names = [file.name for file in images if "test" not in map(split_in, file.folders)]
    for pattern in _NAME_PATTERNS:
        found = list(itertools.takewhile(bool, map(re.compile(pattern).search, names)))
        classes = {match[1] for match in found if match} if len(found) == len(names) else set()
        if 2 <= len(classes) <= len(names) / 2 and all(map(_may_be_class, classes)):
            return (
                f"File names such as {names[0]} seem to begin with a class; "
                f"{option('label_pattern', pattern)} takes the labels from them"
            )
    return None


def _may_be_class(name: str) -> bool:
    is_role = mentions_images(name) or mentions_masks(name) or split_named(name)
    return name[0].isalpha() and not (is_role or re.search(r"\d", name) or _CAMERA.fullmatch(name))
