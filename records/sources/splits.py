"""The one owner of which split an example is in.

Its split comes from the first of these that names one: the plan's lists, a word in its annotation
such as a table's cell, the path of its annotation file, and the path of its image. Then `eval` is
cut from `train`, if there is none.
"""

import functools
import hashlib
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Self

from ..errors import ShardsmithError, option
from ..store.split_names import FOLDER_SPLITS
from ..targets.classes import folded
from ..targets.example import Example
from .copies import groups_with_copies
from .files.delimited import plain, read_rows
from .files.file import File
from .files.globs import composed, endings, regex_of
from .files.tree import Tree, has_image_extension
from .options import BySplit
from .plan import Plan

_SPLIT_NAME = re.compile(r"[a-z][a-z0-9_-]{0,40}")


class Splits:
    """Tells the split of a path or a word.

    `places` and `words` are as a plan's `splits` and `split_values`. The `globs` show what may
    stand around `{split}` in a folder's name.
    """

    def __init__(
        self, places: BySplit | None, words: BySplit | None = None, globs: Iterable[str] = ()
    ) -> None:
        entries = [(name, split) for split, names in (places or {}).items() for name in names]
        self.names = tuple(name for name, _ in entries)
        """What `{split}` stands for in the globs."""
        around = {part for glob in globs for part in glob.split("/") if "{split}" in part}
        self._entries = [
            (re.compile(f"(?<![^/]){regex_of(part.replace('{split}', name))}(?:/|$)"), split)
            for part in sorted(around | {"{split}"})
            for name, split in entries
        ]
        self._values = {composed(w): split for split, each in (words or {}).items() for w in each}
        self.of_folder = functools.lru_cache(maxsize=4096)(self._of_folder)

    @classmethod
    def of(cls, plan: Plan) -> Self:
        globs = (*(plan.images or ()), *(plan.masks or ()), *(plan.annotations or ()))
        return cls(plan.splits, plan.split_values, globs)

    def _of_folder(self, folder: str) -> str | None:
        """A folder's split, by the entry that matches most of its names, and then the outermost."""
        found = [(m, s) for regex, s in self._entries if (m := regex.search(composed(folder)))]
        depths = [(-m[0].rstrip("/").count("/"), m.start(), split) for m, split in found]
        return min(depths)[2] if found else None

    def of_file(self, path: str) -> str | None:
        """An annotation file's split: by an entry such as `val.json`, or else by its folders."""
        for regex, split in self._entries:
            found = r"\." in regex.pattern and regex.search(composed(path))
            if found and not found[0].endswith("/"):
                return split
        return self.of_folder(path.rpartition("/")[0])

    def of_known_word(self, word: str) -> str | None:
        """The split of a word in `split_values`, or of a usual one such as `Val`."""
        letters = re.sub(r"[\W\d_]", "", unicodedata.normalize("NFD", word.lower()))
        return self._values.get(composed(word)) or FOLDER_SPLITS.get(letters)

    def of_word(self, word: str) -> str | None:
        """As `of_known_word`, or else a split of that name. TFX needs ASCII, so accents go."""
        own = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word.lower()))
        return self.of_known_word(word) or (own if _SPLIT_NAME.fullmatch(own) else None)


def settle_splits(tree: Tree, plan: Plan, examples: list[Example]) -> list[Example]:
    """Gives each example any split that the dataset ships, and returns those that have a place.

    Where there are lists, an example that none names has a place only in a split that has no
    list. A listed image that is absent comes back as an example with a fault.
    """
    splits = Splits.of(plan)
    of_file = functools.lru_cache(maxsize=256)(splits.of_file)
    for example in examples:
        if (word := example.split) is not None:
            example.split = splits.of_word(word)
            if example.split is None and not example.fault:
                remedy = f"write train, val or test, or name it in {option('split_values')}"
                example.fault = f"has the split {word!r}; {remedy}"
        elif plan.splits:
            example.split = example.origin and of_file(example.origin)
            if not example.split and isinstance(example.image, File):
                example.split = splits.of_folder(example.image.folder)
    return _follow_lists(tree, plan, splits, examples) if plan.split_lists else examples


def _follow_lists(tree: Tree, plan: Plan, splits: Splits, examples: list[Example]) -> list[Example]:
    index, listed = ListedNames(examples), dict[int, str]()
    absent: dict[str, Example] = {}
    for file in tree.select(plan.split_lists or ()):
        for line, word in list_entries(tree, file, plan):
            split = (splits.of_file(file.path) if word is None else splits.of_word(word)) or "train"
            if not (found := index.named_by(line)):
                fault = f"is listed in {file.path}, but no single image has that name"
                absent[line] = Example(line, None, split, fault=fault)
            for example in found:
                # A list such as `trainval.txt` gives train only what the others leave.
                other = listed.get(id(example), "train")
                if "train" not in (other, split) and other != split:
                    example.fault = f"is listed for both {other} and {split}; remove one"
                listed[id(example)] = split if other == "train" else other
    unlisted = {example.split for example in examples} - {*listed.values()}
    unlisted -= {None} if "train" in listed.values() else set()
    kept = [each for each in examples if id(each) in listed or each.split in unlisted]
    for example in kept:
        example.split = listed.get(id(example), example.split)
    return kept + list(absent.values())


def list_entries(tree: Tree, file: File, plan: Plan) -> Iterator[tuple[str, str | None]]:
    """Each line of a split list, with the word for its split if it has the `split_column`.

    A table gives its row's cells, joined by tabs. In a text file the column is a number from 1.
    """
    text, column = tree.text(file), plan.split_column or ""
    if file.extension in ("csv", "tsv"):
        rows = [row.cells for row in read_rows(text, file.path)]
        top = next((n for n, cells in enumerate(rows) if column and column in cells), None)
        at = None if top is None else rows[top].index(column)
        is_bare = top is None and rows and _names_an_image(tree, rows[0])
        for cells in rows if is_bare else rows[(top or 0) + 1 :]:
            yield "\t".join(cells), None if at is None else "".join(cells[at : at + 1])
        return
    names = {}
    if plan.split_index:
        lines = tree.text(tree.one(plan.split_index, "split_index")).splitlines()
        names = {row[0]: row[-1] for line in lines if (row := line.strip().split(maxsplit=1))}
    for line in map(str.strip, text.splitlines()):
        if line and not line.startswith("#"):
            fields = line.split()
            word = "".join(fields[int(column) - 1 : int(column)]) if column.isdigit() else None
            yield names.get(fields[0], line), word


def _names_an_image(tree: Tree, cells: list[str]) -> bool:
    """Whether a list's first row is an entry. A header is a word, or the 0 that pandas writes."""
    may_be_stem = cells[0] != "0" and any(map(str.isdigit, cells[0]))
    is_stem = may_be_stem and any(image.stem == cells[0] for image in tree.images)
    return is_stem or any(map(has_image_extension, cells))


class ListedNames:
    """Finds the examples that a line of a split list names."""

    def __init__(self, examples: list[Example]) -> None:
        self._by_ending: dict[str, list[Example]] = defaultdict(list)
        self._by_folder: dict[str, list[Example]] = defaultdict(list)
        for example in (each for each in examples if each.image is not None):
            path = folded(example.id)
            self._by_folder[posixpath.basename(posixpath.dirname(path))].append(example)
            for ending in endings(posixpath.splitext(path)[0]):
                self._by_ending[ending].append(example)

    def named_by(self, line: str) -> list[Example]:
        """A line is a stem or a path, perhaps among other fields, or the folder of a video."""
        line = folded(line.replace("\\", "/"))
        for name in (line, *(line.split("\t") if "\t" in line else line.split()[:1])):
            for path in (name, posixpath.splitext(name)[0]):
                found = next(filter(None, map(self._by_ending.get, endings(path))), [])
                if len(found := [each for each in found if not each.fault] or found) == 1:
                    return found
        return self._by_folder.get(line, [])


def stable_hash(text: str) -> int:
    """Uniform over 64 bits, and the same on every machine."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogateescape")).digest()[:8], "big")


def cut_eval(
    examples: list[Example],
    class_names: set[str],
    plan: Plan,
    placed: dict[float, str] | None = None,
) -> None:
    """Cuts `eval` from `train` if there is none, by a key that relabelling leaves alone.

    An image with an exact copy stays in `train`, as does its group.
    For a span among others, `placed` has the split of each group so far, and gains this span's.
    """
    group = None if plan.group == "none" else plan.group
    for example in examples:
        example.split = example.split or "train"
    if any(example.split == "eval" for example in examples):
        cutting = plan.keywords() | {"group": group} if placed is None else {}
        for name in filter(cutting.get, ("group", "stratify", "eval_fraction")):
            given = option(name, cutting[name])
            raise ShardsmithError(
                f"{given} has no effect, since the source has a validation split of its own. "
                "Leave it out."
            )
        if group and placed is not None:
            for example, key in zip(examples, group_keys(examples, group), strict=True):
                placed.setdefault(stable_hash(key) / 2**64, str(example.split))
        return
    if not plan.eval_fraction:
        return
    train = [example for example in examples if example.split == "train"]
    keys = group_keys(train, group) if group else own_keys(train, class_names)
    groups, placed = defaultdict(list), {} if placed is None else placed
    for example, key in zip(train, keys, strict=True):
        groups[stable_hash(key) / 2**64].append(example)
    free = sorted(groups.keys() - placed.keys())
    if plan.stratify:
        strata = defaultdict(list)
        counts = Counter(label for example in train for label in example.labels or ())
        for position in free:
            labels = Counter(str(_stratum(example, counts)) for example in groups[position])
            strata[max(sorted(labels), key=labels.__getitem__)].append(position)
        chosen = {p for each in strata.values() for p in _first_share(each, plan.eval_fraction)}
    else:
        chosen = {position for position in free if position < plan.eval_fraction}
        if len(chosen) in (0, len(free)) and len(set(placed.values())) < 2:
            # Too few for chance to fill both splits.
            chosen = set(_first_share(free, plan.eval_fraction))
    if group:
        chosen -= groups_with_copies(groups, chosen)
    for position, members in groups.items():
        for example in members:
            example.split = placed.setdefault(position, "eval" if position in chosen else "train")
    if plan.group is None:  # namesakes in other classes share a key, but need not move together
        in_eval = {n for n, example in enumerate(train) if example.split == "eval"}
        for n in groups_with_copies({n: [each] for n, each in enumerate(train)}, in_eval):
            train[n].split = "train"


def group_keys(examples: list[Example], group: str) -> list[str]:
    """Each example's group: its cell in the column `group`, or what that expression finds."""
    columns = next((example.columns for example in examples if example.columns), {})
    if column := next((name for name in columns if plain(name) == plain(group)), None):
        cells = ((each.id, (each.columns or {}).get(column)) for each in examples)
        return [own if cell is None else str(cell) for own, cell in cells]
    try:
        pattern = re.compile(group)
    except re.error as error:
        raise ShardsmithError(
            f"{option('group', group)} is not a regular expression: {error}."
        ) from error
    matches = [pattern.search(example.id) for example in examples]
    if None in matches:
        raise ShardsmithError(
            f"{option('group', group)} gives {examples[matches.index(None)].id} no group. Name a "
            "column, or a regular expression that every id matches, such as '(patient[0-9]+)'."
        )
    return [str(match[min(pattern.groups, 1)]) for match in matches if match]


def _first_share(positions: list[float], share: float) -> list[float]:
    return positions[: min(max(round(len(positions) * share), 1), len(positions) - 1)]


def _stratum(example: Example, counts: Counter[int]) -> object:
    """The label, the rarest of several labels by `counts`, or the commonest object."""
    if example.labels:
        return min(example.labels, key=lambda label: (counts[label], label))
    objects = Counter(each.label for each in example.boxes or example.shapes or [])
    return objects.most_common(1)[0][0] if objects else example.label


def own_keys(examples: list[Example], class_names: set[str]) -> list[str]:
    """Each id without its class folder, unless nothing else tells the examples apart."""
    keys = ["/".join(p for p in each.id.split("/") if p not in class_names) for each in examples]
    return keys if len(set(keys)) > 1 else [example.id for example in examples]
