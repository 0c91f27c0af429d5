"""Guesses which folders and annotation files are splits, from their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from ..files.file import File
from ..files.globs import escaped
from ..options import SourceOptions
from ..splits import Splits
from .words import is_surrounding, means_data, split_in, split_named, without_split, words

_SHORT = re.compile(r"^(?:images|labels)T([rs])$|-T([RE])\b")  # imagesTr, DUTS-TE

Entries = dict[str, str]
"""The split of each glob, which is the plan's `splits` turned round."""


def splits_among(names: Collection[str], *, are_files: bool = False) -> dict[str, str]:
    """Which of these neighbouring names are splits, and which split each is.

    A name such as `crash_test` only mentions one. It counts beside a name for train that has the
    same other words or none, or if all of its neighbours mention splits too.
    """
    mentions = {name: split for name in names if (split := _mentioned(name))}
    if "train" not in mentions.values():
        mentions |= {name: "train" for name in names if "".join(words(name)) == "trainval"}
    trains = {without_split(name) for name, split in mentions.items() if split == "train"}
    are_all = all(name in mentions or is_surrounding(name) for name in names)
    found = {
        name: split
        for name, split in mentions.items()
        if split_named(name)
        or (trains and len(mentions) > 1 and (are_all or {without_split(name), ""} & trains))
        or (means_data(name) and (are_files or len(names) > 1))
        or (are_files and are_all)
    }
    # On the Hugging Face hub, `eval` beside `validation` is for testing.
    evals = {name for name in found if {"eval", "evaluation"} & set(words(name))}
    has_both = any(split == "eval" for name, split in found.items() if name not in evals)
    return found | dict.fromkeys(evals if has_both else (), "test")


def folder_splits(folders: Iterable[str]) -> Entries:
    """The folders that are splits. One that holds train and another split only wraps them."""
    children: dict[str, set[str]] = defaultdict(set)
    for folder in folders:
        while folder:
            folder, _, name = folder.rpartition("/")
            children[folder].add(name)
    entries: Entries = {}

    def visit(parent: str, outer: str | None) -> None:
        found = splits_among(children[parent])
        is_divided = "train" in found.values() and len(set(found.values())) > 1
        for name in sorted(children.get(parent, ())):
            path, split = f"{parent}/{name}".lstrip("/"), found.get(name)
            if split and (outer is None or (is_divided and split != outer)):
                # Within another split's folder, only the longer path outranks that folder.
                entries[escaped(name if outer is None else path)] = split
            if path in children:
                visit(path, split if outer is None or is_divided else outer)

    visit("", None)
    return entries


def file_splits(files: list[File]) -> Entries:
    """The annotation files, each for many images, that are named for a split."""
    stems = {file.name: re.sub(r"(-\d+-of-\d+.*)?\.[^.]*$", "", file.name) for file in files}
    found = splits_among(set(stems.values()), are_files=True)
    names = {name: found[stem] for name, stem in stems.items() if stem in found}
    return {re.sub(r"\d{5,}", "*", escaped(name)): split for name, split in names.items()}


def declared_splits(folders: Entries, names: dict[File, str]) -> Entries:
    """Entries to add to those of `folders`, for files whose splits have these names.

    `val_clean` is `eval` if no other name is, and otherwise it is kept, as `holdout` is.
    """
    usual = splits_among(distinct := {*names.values()}, are_files=True)
    counts, has_train = Counter(usual.values()), "train" in map(split_named, distinct)
    own = {n: re.sub(r"[^a-z0-9_-]", "_", n.lower()) for n in distinct if len(distinct) > 1}
    for name, split in usual.items():
        if split_named(name) or counts[split] == 1 or (split == "train" and not has_train):
            own[name] = split
    wanted = {file: own[name] for file, name in names.items() if name in own}
    short = {re.sub(r"\d{4,}", "*", escaped(file.path)): split for file, split in wanted.items()}
    splits = Splits(by_split(folders | short))
    is_right = all(splits.of_file(file.path) == split for file, split in wanted.items())
    return short if is_right else {escaped(file.path): split for file, split in wanted.items()}


def by_split(entries: Entries) -> dict[str, tuple[str, ...]] | None:
    """The entries as the plan has them, with train first."""
    order = sorted(set(entries.values()), key=lambda split: (split != "train", split))
    return {s: tuple(sorted(name for name in entries if entries[name] == s)) for s in order} or None


def entries_of(options: SourceOptions) -> Entries:
    """The reverse of `by_split`."""
    return {name: split for split, names in (options.splits or {}).items() for name in names}


def _mentioned(name: str) -> str | None:
    short = _SHORT.search(name)
    return split_in(name) or (short and ("train" if (short[1] or short[2]) in "rR" else "test"))
