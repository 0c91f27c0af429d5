"""The file that renames, merges and drops classes."""

import re

from ...errors import ShardsmithError
from ..files.delimited import Line, plain, read_rows
from ..files.file import MEBIBYTE
from ..files.globs import composed
from ..files.tree import Tree

ClassMap = dict[str, str | None]
"""The new name of each old one, in the file's order; None for a class to drop."""

_NOUN = "(class|label|category)?(name|id)?"
_OLD = re.compile(f"(old|from|source|original|before){_NOUN}")
_NEW = re.compile(f"(new|to|target|mapped|after){_NOUN}")
_ARROW = re.compile(r"\s*(?:[-=]>|[:=])\s*")


def read_class_map(tree: Tree, path: str) -> ClassMap:
    """Raises `ShardsmithError` unless `path` has lines of `old,new`, with one new name for each."""
    file = tree.one(path, "class_map")
    return parse_class_map(tree.text(file, 4 * MEBIBYTE), file.path)


def parse_class_map(text: str, path: str) -> ClassMap:
    """As `read_class_map`, for the text of the file at `path`."""
    text = re.sub(r"(?:^|(?<=[\r\n]))#[^\r\n]*", "", composed(text))
    rows = read_rows(text, path)
    if all(len(cells) == 1 for _, cells in rows):
        rows = [Line(line, _pair(cells[0])) for line, cells in rows]
    old, new, width, body = _columns(rows)
    renamed: ClassMap = {}
    for line, cells in body:
        if len(cells) <= max(old, new) or not cells[old] or any(cells[width:]):
            raise ShardsmithError(
                f"{path}, line {line}: {', '.join(cells)[:80]!r} is not an old and a new name. "
                "Write old,new; leave new empty to drop the class, and put # before a title."
            )
        if renamed.setdefault(cells[old], cells[new] or None) != (cells[new] or None):
            raise ShardsmithError(
                f"{path}, line {line}: {cells[old]!r} already has another new name. Keep one line."
            )
    if not renamed:
        raise ShardsmithError(f"{path} renames no classes. Write lines of old,new.")
    return renamed


def _pair(line: str) -> list[str]:
    """The names in `old -> new`, `old: new` or `old new`."""
    return _ARROW.split(line) if _ARROW.search(line) else line.split()


def _columns(rows: list[Line]) -> tuple[int, int, int, list[Line]]:
    """Where the old and the new names stand, how many columns there are, and the rows of names."""
    for index, (_, cells) in enumerate(rows[:10]):
        old = [i for i, cell in enumerate(cells) if _OLD.fullmatch(plain(cell))]
        new = [i for i, cell in enumerate(cells) if _NEW.fullmatch(plain(cell))]
        if old and new:
            return old[0], new[0], len(cells), [r for r in rows[index:] if r.cells != cells]
    return 0, 1, 2, rows
