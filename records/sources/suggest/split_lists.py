"""Guesses the lists and tables by which a dataset gives its splits."""

import contextlib
import functools
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from ...errors import ShardsmithError, option
from ...targets.example import Example
from ..files.file import File
from ..files.globs import escaped
from ..pairing.stems import whole_stem
from ..plan import Plan
from ..splits import ListedNames, Splits, list_entries
from .patterns import grouped, ignore_globs
from .scene import FEW, Proposal, Scene, is_good_share
from .split_folders import by_split, entries_of, splits_among
from .table_files import guess_table, image_column, split_keys
from .tables import mentions_an_image
from .words import split_named, words

_LIST = re.compile(r"[-_ ]?(list|images|files|ids|split|labels|annotations)$", re.IGNORECASE)

_Candidate = tuple[list[File], dict[str, Any]]
"""Files that may list the splits, and the keys that a plan needs to read them."""


def with_split_keys(scene: Scene, proposal: Proposal) -> Proposal:
    """The proposal with the lists that give its splits, and only the `splits` that it uses."""
    plan = proposal.plan
    cells = {example.split for example in proposal.findings.examples if example.split}
    if cells and not plan.split_values:
        # A subset of CVAT's may have any name.
        usual = dict.fromkeys(cells if plan.layout == "cvat" else (), "train")
        usual |= splits_among(cells, are_files=True)
        odd = {word: split for word, split in usual.items() if Splits(None).of_word(word) != split}
        proposal = proposal.with_keys(split_values=by_split(odd))
    if scene.options.splits:
        return proposal
    named, paths = entries_of(plan), {file.folder for file in proposal.tree.files}
    if any("." in name for name in named):
        paths |= {e.origin or "" for e in proposal.findings.examples} | {*(plan.split_lists or ())}
    entries = {n: s for n, s in named.items() if any(map(Splits({s: (n,)}).of_folder, paths))}
    is_alone = [*entries.values()] == ["train"] and "{split}" not in repr(plan)
    if is_alone and not (plan.split_lists or plan.annotations or split_named(min(entries))):
        entries = {}  # such as `Training_Images` beside `Masks`
    proposal = proposal.with_keys(splits=by_split(entries))
    if cells or plan.split_lists:
        return proposal
    if not (found := _best_lists(scene, proposal)):
        if not scene.options.annotations:  # or the user has chosen them
            _refuse_unplaced(proposal)
        return proposal
    lists, keys = found
    entries |= {escaped(file.name): split for file in lists if (split := _split_of(file))}
    reason = f"The splits follow {', '.join(file.path for file in lists)}."
    keys |= {"splits": by_split(entries), "split_lists": [escaped(file.path) for file in lists]}
    return proposal.with_keys({"split_lists": reason}, **keys)


def _unplaced(plan: Plan, examples: list[Example]) -> list[Example]:
    """The examples to which neither their folder nor their annotation file gives a split."""
    splits = Splits.of(plan)
    of_file = functools.lru_cache(maxsize=256)(splits.of_file)
    return [
        each
        for each in examples
        if not (splits.of_folder(posixpath.dirname(each.id)) or of_file(each.origin or ""))
    ]


def _refuse_unplaced(proposal: Proposal) -> None:
    """Asks about many images beside a dataset's own train and eval. They may be cut from either."""
    plan, examples = proposal.plan, proposal.findings.examples
    if not (plan.splits or {}).keys() >= {"train", "eval"}:
        return
    images = [each.image for each in _unplaced(plan, examples) if isinstance(each.image, File)]
    if len(images) > FEW and is_good_share(len(images), len(examples) - len(images)):
        of_file = Splits.of(plan).of_file
        others = [file for file in proposal.tree.files if of_file(file.path)]
        loose = sorted({*proposal.tree.files} - {*others})
        splits = [f"{split}={name}" for name, split in entries_of(plan).items()]
        raise ShardsmithError(
            f"{len(images):,} images, such as {images[0].path}, lie in no split beside the "
            "dataset's own train and eval, and may be made from either. Leave them out with "
            f"{option('ignore', ignore_globs(loose, others))}, or to train on them pass "
            f"{option('splits', splits)}."
        )


def _best_lists(scene: Scene, proposal: Proposal) -> _Candidate | None:
    """The lists that name the most examples, unless folders give half of the examples a split."""
    plan, examples, used = proposal.plan, proposal.findings.examples, {*proposal.tree.files}
    files = scene.every("txt", "csv", "tsv")
    files = [file for file in files if file not in used and whole_stem(file) not in scene.stems]
    candidates = [*_named_lists(files), *_marking_lists(scene, files)]
    placed = len(examples) - len(_unplaced(plan, examples)) if candidates else 0
    if not candidates or (placed * 2 >= len(examples) and plan.layout not in ("voc", "kitti")):
        return None
    index, scored = ListedNames(examples), []
    for lists, keys in candidates:
        kept, named, absent = list[File](), set[int](), 0
        with contextlib.suppress(ShardsmithError):  # a file that nobody asked for may be anything
            for file in lists:
                lines = list_entries(scene.tree, file, Plan.of(plan, **keys))
                found = [index.named_by(line) for line, _ in lines]
                ids = {id(example) for each in found for example in each}
                # KITTI's test list has the names of train's images, and toy sets repeat a list.
                if ids and ids != named and not (_split_of(file) == "test" and ids <= named):
                    kept, named, absent = [*kept, file], named | ids, absent + found.count([])
        folder = lists[0].folder.lower()
        # Lists must name most images to overrule the rest, such as a video called `train`.
        is_most = (
            len(named) * 2 > len(examples) if placed else is_good_share(len(named), len(examples))
        )
        is_enough = "imagesets" in folder or (is_most and (keys or len(named) > absent))
        has_train = keys or "train" in map(_split_of, kept) or plan.layout == "table"
        if kept and is_enough and has_train:
            is_for_task = folder.endswith("segmentation" if plan.masks else "main")
            scored.append(((is_for_task, len(named)), (kept, keys)))
    return max(scored, key=lambda each: each[0])[1] if scored else None


def _named_lists(files: list[File]) -> Iterator[_Candidate]:
    """Sets such as `train.txt` and `val.txt`: each fold's, and all of VOC's years together."""
    lists = sorted(filter(_split_of, files), key=lambda file: _split_of(file) != "train")
    lists.sort(key=lambda file: _split_of(file) == "test")
    folds = grouped(lists, lambda file: (file.folder, file.extension, re.sub(r"\D", "", file.stem)))
    kinds = grouped(lists, lambda file: (re.sub(r".*/ImageSets", "", file.folder), file.extension))
    unfolded = (each for each in kinds if len({(f.folder, _name(f)) for f in each}) == len(each))
    for each in (*folds, *unfolded):
        has_train = any(_name(file) != "trainval" and _split_of(file) == "train" for file in each)
        yield [file for file in each if not (has_train and _name(file) == "trainval")], {}


def _marking_lists(scene: Scene, files: list[File]) -> Iterator[_Candidate]:
    """Tables with a column of splits, and text files that number each image's split."""
    for file in files:
        lines = scene.tree.peek(file).splitlines()[:200]
        if file.extension != "txt":
            if keys := _column_of_splits(scene, file):
                yield [file], keys
        elif {"split", "partition"} & {*words(file.stem)} and not _split_of(file):
            marks = {"".join(line.split()[1:]) for line in lines} - {""}
            values = {"train": "0", "eval": "1", "test": "2"}
            values = {"train": "1", "test": "0"} if "train" in words(file.stem) else values
            index = [f.path for f in files if (f.folder, f.name) == (file.folder, "images.txt")]
            if marks and marks <= {*values.values()}:
                keys = {"split_column": "2", "split_values": values}
                yield [file], keys | {"split_index": escaped(index[0]) if index else None}


def _column_of_splits(scene: Scene, file: File) -> dict[str, Any]:
    """The keys for a table of images and splits. Without a layout, asks about unclear ones."""
    table = None
    with contextlib.suppress(ShardsmithError):  # a file that nobody asked for may be anything
        table = guess_table(scene, file)[0] if mentions_an_image(scene, file) else None
    remedy = f"To do without the table, pass {option('ignore', escaped(file.path))}."
    with contextlib.suppress(ShardsmithError) if scene.options.layout else contextlib.nullcontext():
        if table and image_column(scene, table):
            return split_keys(scene, [table], remedy)
    return {}


def _name(file: File) -> str:
    return "".join(words(_LIST.sub("", file.stem)))


def _split_of(file: File) -> str | None:
    return "train" if _name(file) == "trainval" else split_named(_name(file))
