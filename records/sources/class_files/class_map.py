"""The file that renames, merges and drops classes."""

import re

from ...errors import ShardsmithError
from ..files.delimited import plain, read_rows
from ..files.file import MEBIBYTE
from ..files.globs import composed
from ..files.tree import Tree

ClassMap = dict[str, str | None]
"""The new name of each old one, in the file's order; None for a class to drop."""

_HEADER = re.compile(r"(old|from|source|original|before)\w*,(new|to|target|mapped|after)\w*,*")


def read_class_map(tree: Tree, path: str) -> ClassMap:
    """Raises `ShardsmithError` unless `path` has lines of `old,new`, with one new name for each."""
    file = tree.one(path, "class_map")
    return parse_class_map(tree.text(file, 4 * MEBIBYTE), file.path)


def parse_class_map(text: str, path: str) -> ClassMap:
    """As `read_class_map`, for the text of the file at `path`."""
    text = re.sub(r"(?:^|(?<=[\r\n]))#[^\r\n]*", "", composed(text))
    rows = read_rows(text, path)
    if rows and _HEADER.fullmatch(",".join(map(plain, rows[0].cells))):
        rows = rows[1:]
    renamed: ClassMap = {}
    for line, cells in rows:
        if len(cells) < 2 or not cells[0] or any(cells[2:]):
            raise ShardsmithError(
                f"{path}, line {line}: {', '.join(cells)[:80]!r} is not an old and a new name. "
                "Write old,new; leave new empty to drop the class, and put # before a title."
            )
        if renamed.setdefault(cells[0], cells[1] or None) != (cells[1] or None):
            raise ShardsmithError(
                f"{path}, line {line}: {cells[0]!r} already has another new name. Keep one line."
            )
    if not renamed:
        raise ShardsmithError(f"{path} renames no classes. Write lines of old,new.")
    return renamed
