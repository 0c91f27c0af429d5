"""What the guess says to the user: its questions, its refusals and its reasons."""

import itertools
import re
from os.path import commonprefix

from ...errors import ShardsmithError, option, spells_flags
from ..catalogue import LAYOUT_OPTIONS, LAYOUTS
from ..copies import are_copies
from ..files.file import File
from ..files.globs import escaped
from ..files.tree import has_image_extension, is_lfs_pointer, lfs_advice
from ..splits import Splits
from .patterns import grouped, ignore_globs
from .scene import FEW, Proposal, Scene, is_good_share, spread
from .words import may_name_a_class, mentions_images, mentions_labels, split_in

_PACKED = ("7z", "bz2", "gz", "rar", "tar", "tgz", "xz", "zip", "zst")
_NAME_PATTERNS = (r"^(.+)[._ -]\d+\.\w+$", r"^([^.]+)\.[^.]+\.\w+$", r"^(.+?) ?\(?\d+\)?\.\w+$")


def which(scene: Scene, rivals: list[Proposal]) -> ShardsmithError:
    """The question between plans that account for like shares."""
    choices = " or ".join(
        _choice(scene, each, [r for r in rivals if r is not each]) for each in rivals
    )
    titles = " and ".join(dict.fromkeys(each.title for each in rivals))
    blocks = [each.plan.as_toml({"layout": shares(scene, each, [])}) for each in rivals]
    start = (
        f"{scene.tree.root} holds {titles}, and can be read in more than one way. Pass {choices}, "
        "or save one of these plans and give it with --config."
    )
    return ShardsmithError("\n\n".join([start, *blocks]))


def _choice(scene: Scene, rival: Proposal, others: list[Proposal]) -> str:
    """The fewest options that rule the other plans out."""
    plan, keys = rival.plan.keywords(), {}
    for key in ("task", "layout"):
        if len(alike := [e for e in others if getattr(e.plan, key) == plan[key]]) < len(others):
            keys[key], others = plan[key], alike
    if others:
        key = "masks" if rival.plan.masks else "annotations"
        key = "images" if all(e.plan.masks == rival.plan.masks is not None for e in others) else key
        files = sorted({file for each in others for file in each.tree.files} - {*rival.tree.files})
        is_apart = key in plan and not scene.tree.select(getattr(rival.plan, key), files)
        keys |= {key: plan[key]} if is_apart else {"ignore": ignore_globs(files, rival.tree.files)}
    return (" " if spells_flags() else ", ").join(itertools.starmap(_spelt, keys.items()))


def about(
    scene: Scene, files: list[File], rivals: set[File], proposal: Proposal, cause: str | None
) -> ShardsmithError:
    """The question about left-over annotations. The `ignore` that it offers covers `rivals` too.

    `cause` says why they were not read, if a layout has tried them.
    """
    start = scene.tree.peek(files[0]).lstrip()
    fields = re.split(r"[\s,;]+", start.partition("\n")[0])
    if cause:
        cause = f"It could not be read: {cause}"
    elif files[0].extension == "xml" and "<annotation>" in start and "<bndbox>" in start:
        cause = "It is Pascal VOC, but no image has its name. Add its image, or rename it."
    elif len(fields) > 2 and has_image_extension(fields[0]):
        cause = (
            "Its fields have no names. Save it as CSV, under a header such as image,label,other."
        )
    else:
        cause = (
            "It is in a form that is not read. Export it as COCO or a UTF-8 table, or write a few "
            f"lines for {option('reader')}, as examples/readers.py does."
        )
    choice = _spelt("ignore", ignore_globs(sorted({*files, *rivals}), proposal.tree.files))
    others = f", and so do {len(files) - 1:,} more" if len(files) > 1 else ""
    return ShardsmithError(
        f"{files[0].path} seems to annotate these images{others}. {cause} To leave it out and read "
        f"{proposal.title}, pass {choice}, or give this plan with --config."
        f"\n\n{proposal.plan.as_toml({})}"
    )


def no_reading(scene: Scene, proposals: list[Proposal]) -> str:
    """Why no plan fits. Any `proposals` are for another task than the one that is asked for."""
    root, options = scene.tree.root, scene.options
    masks, annotations = option("masks"), option("annotations")
    if proposals:
        title = max(proposals, key=lambda each: (bool(each.plan.task), each.count)).title
        return (
            f"{root} holds {title}, with nothing for {options.task}. Name the annotations with "
            f"{masks}, {annotations} or {option('label_column')}; masks that number their objects "
            f"give boxes with {option('mask_values', 'instances')}."
        )
    usable = (LAYOUTS[options.layout].options if options.layout else "images annotations").split()
    if idle := [scene.option(n) for n in LAYOUT_OPTIONS if getattr(options, n) and n not in usable]:
        return (
            f"{' with '.join(idle)} has no effect on {root}, which is not read in a layout that "
            "can use it. Leave it out."
        )
    if options.annotations:
        return (
            f"{options.annotations[0]} is not a set of annotations for the images under {root}. It "
            f"must be in a format that {option('layout')} lists, or be read by {option('reader')}; "
            f"a folder of masks goes with {masks}."
        )
    if options.layout and scene.images:
        return (
            f"{root} does not fit {option('layout', options.layout)}. Name its parts with "
            f"{option('images')}, {masks} or {annotations}."
        )
    return f"{root} holds no images. Give the folder or archive that holds the dataset."


def refuse_packed(scene: Scene) -> None:
    """Stops at an archive that cannot be read, if it may be a part of the dataset."""
    tree, total = scene.tree, sum(file.size for file in scene.tree.files)
    for file in scene.every(*_PACKED):
        is_named = split_in(file.name) or mentions_labels(file.stem) or mentions_images(file.stem)
        is_packed = file in tree.unopened or file.extension != "gz" or ".tar." in file.name
        if is_packed and not scene.options.reader and (is_named or file.size * 2 > total):
            cause = tree.unopened.get(file) or f"Unpack {file.path} first, if the dataset is in it."
            raise ShardsmithError(
                f"{cause} To do without it, pass {option('ignore', escaped(file.path))}."
            )


def refuse_test_alone(scene: Scene, proposal: Proposal) -> None:
    """Stops if the plan reads only what is named for testing, and leaves more photos over."""
    options, used = scene.options, proposal.tree.images
    is_chosen = options.layout or options.annotations or options.images or options.masks
    if is_chosen or options.ignore is not None or not used:
        return
    is_test = all("test" in map(split_in, image.folders) for image in used)
    others = [i for i in scene.photos if is_test and "test" not in map(split_in, i.folders)]
    if len(others) > proposal.count:
        raise ShardsmithError(
            f"{scene.tree.root}: only {used[0].folder}/ is read as {proposal.title}, and it is "
            f"named for testing. {len(others):,} other images, such as {others[0].path}, are left "
            f"over. Give the folder to train on, or pass {option('layout', proposal.plan.layout)}."
        )


def refuse_editions(scene: Scene, proposal: Proposal) -> None:
    """Stops if the plan joins folders that hold mostly the same images, but split them otherwise.

    One edition's test images would be in another's train.
    """
    options, examples = scene.options, proposal.findings.examples
    is_chosen = options.layout or options.images or options.annotations
    if is_chosen or proposal.is_by_folders or not proposal.plan.splits:
        return
    images = [each.image for each in examples if isinstance(each.image, File)]
    depth = len(commonprefix([image.folders for image in images]))  # noqa: RUF071
    first, sizes = dict[tuple[str, int], tuple[str, File]](), dict[str, int]()
    placed, editions = Splits.of(proposal.plan).of_folder, set[str]()

    def split_of(image: File) -> str:
        return placed(image.folder) or "train"

    for own in grouped(images, lambda image: tuple(image.folders[: depth + 1])):
        sizes[path := "/".join(own[0].folders[: depth + 1])] = len(own)
        if path and (len(splits := {placed(image.folder) for image in own}) > 1 or None in splits):
            editions.add(path)  # any other folder is one split
        named = {(image.name, image.size): image for image in reversed(own)}
        twins = [(*first.setdefault(key, (path, image)), image) for key, image in named.items()]
        for each in grouped((twin for twin in twins if twin[0] != path), lambda twin: twin[0]):
            pair = each[0][0], path
            parted = [(a, b) for _, a, b in each if split_of(a) != split_of(b)]
            whole = [name for name in pair if name in editions]
            is_most = len(each) * 2 > min(map(sizes.__getitem__, pair)) > FEW
            if whole and is_most and any(are_copies(*twin) for twin in spread(parted, 4)):
                choices = (option("ignore", f"{escaped(name)}/**") for name in whole)
                raise ShardsmithError(
                    f"{scene.tree.root}: {pair[0]}/ and {path}/ hold mostly the same images, in "
                    f"different splits. Leave one out with {' or '.join(choices)}, or to join them "
                    f"pass {option('layout', proposal.plan.layout)}."
                )


def with_advice(scene: Scene, error: ShardsmithError) -> ShardsmithError:
    """The error with a likely cause or remedy that the layout which failed could not know."""
    small = (file for file in scene.tree.files if file.size < 200)
    pointer = next(filter(is_lfs_pointer, itertools.islice(small, 100)), None)
    advice = lfs_advice(pointer) if pointer and "git lfs pull" not in str(error) else None
    if scene.options.task == "classification" and not scene.options.label_pattern:
        advice = advice or _pattern_advice(scene.images)
    first, gap, plans = str(error).partition("\n\n")
    return ShardsmithError(f"{first}\n{advice}{gap}{plans}") if advice else error


def shares(scene: Scene, proposal: Proposal, proposals: list[Proposal]) -> str:
    """How many of the images a plan accounts for, and how many the next best does."""
    count = sum(example.image is not None for example in proposal.findings.examples)
    photos = {*scene.photos} - {*scene.seeming_masks} if scene.options.masks else scene.photos
    text = f"{count:,} of {max(count, len(photos)):,} images."
    for other in _others(proposal, proposals)[:1]:
        text += f" The next reading, {other.title}, accounts for {other.count:,}."
    return text


def offers(scene: Scene, proposal: Proposal, proposals: list[Proposal]) -> list[str]:
    """Remarks on the other annotations that could be read instead."""
    others = (e for e in _others(proposal, proposals) if is_good_share(e.count, proposal.count))
    flags = {each.title: option("layout", each.plan.layout) for each in others}
    remarks = [f"The source also holds {t}; {flag} reads that instead" for t, flag in flags.items()]
    return sorted(remarks)


def naming_advice(scene: Scene, proposal: Proposal) -> str | None:
    """A sentence that offers a `label_pattern` for a plan that finds one class or none."""
    may_be_named = (
        proposal.plan.task in (None, "classification") and not scene.options.label_pattern
    )
    is_one_class = may_be_named and len({each.label for each in proposal.findings.examples}) == 1
    return _pattern_advice(proposal.tree.images) if is_one_class else None


def _others(proposal: Proposal, proposals: list[Proposal]) -> list[Proposal]:
    """The other layouts' annotations, most first. Almost any tree would pass for class folders."""
    others = (
        each for each in proposals if each.plan.layout not in (proposal.plan.layout, "folders")
    )
    return sorted((each for each in others if each.plan.task), key=lambda each: -each.count)


def _spelt(name: str, value: object) -> str:
    """As `option`, but a list of one value is spelt as that value."""
    values = value if isinstance(value, list) else [value]
    return option(name, values[0] if len(values) == 1 else values)


def _pattern_advice(images: list[File]) -> str | None:
    """A sentence that offers a `label_pattern`, if one finds classes in all of these names."""
    names = [file.name for file in images if "test" not in map(split_in, file.folders)]
    for pattern in _NAME_PATTERNS:
        found = list(itertools.takewhile(bool, map(re.compile(pattern).search, names)))
        classes = {match[1] for match in found if match} if len(found) == len(names) else set()
        if 2 <= len(classes) <= len(names) / 2 and all(map(may_name_a_class, classes)):
            return (
                f"File names such as {names[0]} seem to begin with a class; "
                f"{option('label_pattern', pattern)} takes the labels from them"
            )
    return None
