"""Guesses a table's header, and its columns of images and of splits."""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ...errors import ShardsmithError, option
from ...targets.classes import first_names
from ..files.delimited import plain, read_rows
from ..files.file import File
from ..files.tree import has_image_extension
from ..pairing.references import ImageIndex
from ..tables.cells import flag_of, text_of
from ..tables.reading import UPLOADED
from ..tables.table import Table, find_column, load_table, table_of
from .scene import Scene
from .split_folders import by_split
from .words import mentions_images, mentions_masks, split_named

Keys = dict[str, Any]  # some keys of a plan

USUAL_LABEL = "(label|class|category)(name|id|label)?|labels|classes|target|breed|species|diagnosis"
_IMAGE = ".*(image|img|photo|picture|frame|file)s?(file|filename|paths?|names?|id)?|path|f?name"
# The tables that tools write without a header, by their cells: image, number, text or blank.
_HEADERS = {
    "i": "image",
    "i.": "image,label",
    ".i": "label,image",
    "innnnt": "image,number1,number2,number3,number4,class",  # RetinaNet
    "itnnnn": "image,class,number1,number2,number3,number4",
    "innnntnn": "image,x1,y1,x2,y2,class,width,height",  # SKU-110K
    "inntnnnn": "image,width,height,class,xmin,ymin,xmax,ymax",  # TensorFlow
    ".nnnninn": "class,left,top,w,h,image,width,height",  # makesense.ai
    "ti.nn--nn": "split,image,class,xmin,ymin,,,xmax,ymax",  # Vertex AI
}
_SPLIT, _SPLIT_IF_NAMED = "splits?|partition", "(sub|data)?set|phase|usage|stage|fold"


def sample(cells: Iterable[Any]) -> list[Any]:
    """The first cells that are not blank."""
    return [*itertools.islice((cell for cell in cells if cell not in (None, "", [], "[]")), 200)]


def called(columns: Iterable[str], pattern: str) -> list[str]:
    """The columns whose names, in lower case and without punctuation, fit the pattern."""
    return [column for column in columns if re.fullmatch(pattern, plain(column))]


def usual_labels(columns: Iterable[str]) -> list[str]:
    """The columns whose names say best that they hold the class. Several leave a doubt."""
    found = called(columns, USUAL_LABEL)
    return called(found, "labels?") or called(found, ".*(?<!id)") or found


def only_column(table: Table, columns: list[str], what: str = "the label") -> str:
    """The one of these columns. Raises the question if there are several."""
    if len(columns) > 1:
        problem = f"{table.file.path}: {' and '.join(columns[:8])} could each be {what}"
        raise ShardsmithError(f"{problem}. Choose, as with {option('label_column', columns[0])}.")
    return columns[0]


def names_image(index: ImageIndex, cell: str, beside: File) -> bool:
    """Whether a cell names one of the index's files, or an image outside the source."""
    with contextlib.suppress(ShardsmithError):
        is_here = index.has(cell) or index.has(UPLOADED.sub("", cell))
        return is_here or (has_image_extension(cell) and bool(index.find(cell, beside)))
    return False


def guess_table(scene: Scene, file: File) -> tuple[Table, list[str]]:
    """A file's table, and the names of its columns if it has no header. Raises if malformed."""
    if file.extension not in ("csv", "tsv"):
        return load_table(scene.tree, file), []
    rows, options = read_rows(scene.tree.text(file), file.path), scene.options
    kinds = ["".join(map(_kind, row.cells)).rstrip("-") for row in rows[:1000]] or [""]
    # The first cell counts even if blank, as it is in a header that pandas wrote.
    filled = [len(each[1:].replace("-", "")) for each in kinds[:50]]
    usual = Counter(reversed(filled)).most_common(1)[0][0]
    above = len([*itertools.takewhile(lambda each: "i" not in each, kinds[:20])])
    cells = [c for n, row in enumerate(rows[:above]) if filled[n] >= usual for c in row.cells if c]
    if cells and not options.column_names:
        likely = [find_column(cells, options.image_column), *called(cells, f"{_IMAGE}|.*id")]
        return table_of(file, rows, next(filter(None, likely), cells[0]), ()), []
    fullest = max(kinds, key=lambda each: len(each.replace("-", "")))
    header = next((names for form, names in _HEADERS.items() if re.fullmatch(form, fullest)), "")
    if not (header or options.column_names) and usual > 1:
        raise ShardsmithError(f"{file.path} has no header. Add a row that names the columns.")
    names = [*(options.column_names or (header or "image,label").split(","))]
    return table_of(file, rows, options.image_column or "image", names), names


def image_column(scene: Scene, table: Table) -> str | None:
    """The column that names images of the source, by paths or under a usual name."""
    ranks = {}
    for column in table.columns:
        cells = {*map(text_of, sample(table.cells(column)))}
        is_path = any(map(has_image_extension, cells))
        if is_path or called([column], f"{_IMAGE}|.*id|idcode"):
            found = sum(names_image(scene.index, cell, table.file) for cell in cells)
            # Row numbers under `id` can match the stems as well as `image_id` does.
            is_plain = found * 2 > len(cells) and mentions_images(column) and not is_path
            ranks[column] = found > 0, not mentions_masks(column), is_path, is_plain, found
    best = max((c for c in ranks if ranks[c][0]), key=ranks.__getitem__, default=None)
    return find_column(table.columns, scene.options.image_column or best)


def split_columns(table: Table) -> list[str]:
    """The columns that are called as if they gave splits."""
    named = called(table.columns, f"{_SPLIT}|{_SPLIT_IF_NAMED}")
    return named + [column for column in table.columns if _flagged_split(table, column)]


def split_keys(scene: Scene, tables: list[Table], remedy: str = "") -> Keys:
    """The column that gives splits by name, by a flag such as `is_valid`, or as 0, 1 and 2.

    Raises `ShardsmithError` if a column is called as if it did, and its values do not tell how.
    """
    options, given = scene.options, scene.options.split_column
    owners = {column: table for table in tables for column in split_columns(table)}
    for column, table in () if options.split_values or options.split_lists else owners.items():
        values = Counter(text_of(cell) for each in tables for cell in each.cells(column))
        names, flagged = table.names.get((column, column), []), _flagged_split(table, column)
        meanings = {str(n): split_named(name) or name.lower() for n, name in enumerate(names)}
        if not any(map(split_named, names or values)):
            is_other = called([column], _SPLIT_IF_NAMED) or find_column([column], options.group)
            if len(values) == 1 or is_other:  # such as hospitals, or folds
                continue
            meanings = {"0": "train", "1": "eval", "2": "test"}
            if flagged:
                rest = "test" if flagged == "train" else "train"
                meanings = {value: flagged if flag_of(value) else rest for value in values}
            train = sum(values[value] for value in values if meanings.get(value) == "train")
            is_usual = values.keys() == meanings.keys() and train * 2 >= values.total()
            if not is_usual and flagged not in ("train", "test"):
                remedy = remedy or f"If they are folds, pass {option('group', column)}."
                raise ShardsmithError(
                    f"{table.file.path}: which of {first_names(sorted(values))} under {column!r} "
                    f"is for training? Write train, val or test in a column called split. {remedy}"
                )
        if given in (None, column):
            return {"split_column": column, "split_values": by_split(meanings)}
    return {}


def _flagged_split(table: Table, column: str) -> str | None:
    """The split that a 1 means under a name such as `is_valid`."""
    match = re.fullmatch(r"(is|in|for)?(.+?)(image|data)?", plain(column))
    if not (match and (split := split_named(match[2]))):
        return None
    flags = {c for c in table.columns if None not in map(flag_of, sample(table.cells(c)))}
    flags -= {*usual_labels(table.columns)}  # among others of 0 and 1, `train` is a vehicle
    return split if column in flags and (match[1] or len(flags) == 1) else None


def _kind(cell: str) -> str:
    is_number = re.fullmatch(r"-?[\d.,]+(e-?\d+)?", cell)
    return "i" if has_image_extension(cell) else "n" if is_number else "t" if cell else "-"
