"""Guesses which examples must stay in one split, so that our own cut does not leak."""

import re
from collections.abc import Iterator

from ...targets.example import Example
from ..files.delimited import plain
from ..splits import group_keys

# The wider a kind of group is, the earlier it stands.
_KINDS = (
    "group patient subject participant case study exam lesion video vid sequence seq clip series"
)
_VARIANT = r"([^/]+?)(?:\.rf\.[0-9a-f]+)?(?:\.\w+)?$"
_FOLDER = r"(.*)/"
_MANY_FOLDERS = 5


def suggest_group(examples: list[Example]) -> tuple[str, str] | None:
    """A value for `group` that puts some of the examples together, and its reason; or None."""
    for group, reason in _candidates(examples):
        if 1 < (count := len(set(group_keys(examples, group)))) < len(examples):
            return group, f"{reason}, so eval is cut from {count:,} whole groups."
    return None


def _candidates(examples: list[Example]) -> Iterator[tuple[str, str]]:
    columns = next((example.columns for example in examples if example.columns), {})
    for kind in _KINDS.split():
        name = re.compile(rf"(source)?{kind}(instanceu)?(id|no|num|number|name|code)?")
        for column in (column for column in columns if name.fullmatch(plain(column))):
            yield column, f"Rows share the column {column!r}"
    for kind in _KINDS.split()[1:]:
        numbered = re.compile(rf"(?i)(?<![a-z])({kind}[-_ ]?\d+)")
        if all(numbered.search(example.id) for example in examples):
            yield numbered.pattern, f"Paths share a numbered {kind}"
    folders = {example.id.rpartition("/")[0] for example in examples}
    if len(folders) >= _MANY_FOLDERS and all(re.search(r"\d[^/]*$", f) for f in folders):
        labels = {str(label[0]) for example in examples for label in example.each_label()}
        if labels.isdisjoint(folder.rpartition("/")[2] for folder in folders) and _are_series(
            examples
        ):
            yield _FOLDER, "Each numbered folder holds one series of frames or slices"
    if any(".rf." in example.id for example in examples):
        yield _VARIANT, "Files such as NAME.rf.HASH.jpg are variants of one photo"


def _are_series(examples: list[Example]) -> bool:
    """Whether files are numbered anew in each folder, or start with their folder's name."""
    names = [example.id.split("/")[-2:] for example in examples]
    repeats = len({name for _, name in names}) * 2 <= len(names)
    return repeats or all(name.startswith(folder) for folder, name in names)
