"""Guesses which columns of a table hold labels, and whether an image has one or several."""

import re
from collections import Counter, defaultdict
from typing import Any

from ...errors import ShardsmithError, option
from ...targets.classes import Name
from ..files.tree import has_image_extension
from ..tables.cells import cut, flag_of, is_gap, listed, text_of, unpacked
from ..tables.reading import given_classes
from ..tables.table import Table
from .scene import Scene
from .table_files import USUAL_LABEL, Keys, called, sample, split_columns, usual_labels

_MOSTLY = 0.9  # if more of the images have one label, the others are taken for mistakes
_LISTS = "tags|genres|attributeids|categories"
_NO_LABEL = ".+id|(patient|subject|case|study|video|site|source|camera|author|licen[cs]e|format"
_NO_LABEL += "|mode|note|caption|width|height|channel|count|age|annotator)s?(name|no|number)?"
_MEASURE = "(bone)?age|year|price|cost|count|score|amount|total|weight|height|length|size|duration"
_DECIMAL = re.compile(r"-?[0-9]*[.,][0-9]*[1-9][0-9]*")


def named_labels(table: Table, columns: list[str]) -> tuple[list[str], list[str]]:
    """The sure and the possible columns of labels, by their names and any declared classes."""
    firsts = {column: next(iter(sample(table.cells(column))), None) for column in columns}
    items = {column: listed(unpacked(first)) or [first] for column, first in firsts.items()}
    flat = [c for c in columns if not any(isinstance(item, list | dict) for item in items[c])]
    single = [column for column in flat if not isinstance(firsts[column], list)]
    declared = [column for column in flat if (column, column) in table.names]
    plainly = usual_labels(single) or [c for c in declared if c in single] or usual_labels(flat)
    return plainly, declared or called(flat, f"{_LISTS}|.*labels?|choices?")


def telling_columns(table: Table, columns: list[str], image: str) -> list[str]:
    """The columns in which a few words or digits repeat; none if one is the images' folders."""
    found, folders = [], [text_of(cell).split("/")[-2:-1] for cell in table.cells(image)]
    passed = called(columns, _NO_LABEL) + split_columns(table)
    for column in (column for column in columns if column not in passed):
        cells = [text_of(cell) for cell in table.cells(column) if not is_gap(cell)]
        if [[cell] for cell in cells] == folders:
            return []
        if 1 < len({*cells}) <= max(2, len(cells) / 2) and len(cells) * 2 > len(folders):
            are_words = all(re.fullmatch(r"\d|[^\W\d].{0,39}", cell) for cell in {*cells})
            found += [column] * (are_words and not any(map(has_image_extension, cells)))
    # Parquet can declare its classes, so several such columns are only features.
    return [] if found[1:] and table.file.extension == "parquet" else found


def flag_columns(scene: Scene, table: Table, columns: list[str]) -> list[str]:
    """The columns of 0 and 1, if they are most of the table or several labels are asked for."""
    flags, splits = [], split_columns(table)
    for column in (others := [column for column in columns if column not in splits]):
        # Stray words such as #N/A are damage, while other numbers show that it counts something.
        cells = sample(table.cells(column))
        odd = [text_of(cell) for cell in cells if flag_of(cell) is None]
        numbers = sum(text.lstrip("-")[:1].isdigit() for text in odd)
        are_few = len(odd) * 2 < max(len(cells), 1) and numbers <= (1 - _MOSTLY) * len(cells)
        flags += [column] * (are_few and (column, column) not in table.names)
    is_enough = len(flags) * 2 > len(others) or scene.options.task == "multilabel"
    is_marked = any(flag_of(cell) for column in flags for cell in table.cells(column))
    return flags if len(flags) > 1 and is_enough and is_marked else []


def flag_keys(scene: Scene, table: Table, flags: list[str]) -> Keys:
    """Columns of flags give one label if nearly every row marks one."""
    counts = [sum(bool(flag_of(cells.get(c))) for c in flags) for _, cells in table.rows]
    task = "classification" if counts.count(1) > _MOSTLY * len(counts) else "multilabel"
    return {"task": scene.options.task or task, "column_roles": {"flags": flags}}


def label_keys(scene: Scene, tables: list[Table], image: str, column: str) -> Keys:
    """The task and separator for a column of labels. Raises `ShardsmithError` over a doubt."""
    options, known = scene.options, given_classes(scene.tree, scene.options)
    cells = [cell for table in tables for cell in table.cells(column) if not is_gap(cell)]
    texts = {text_of(cell) for cell in cells if not isinstance(cell, list)}
    spelt = {text: listed(text) for text in sorted(texts) if Name(text) not in known}
    lists = [each for each in (*cells, *spelt.values()) if isinstance(each, list)]
    names = [text for text, items in spelt.items() if items is None]
    roles: dict[Any, Any] = {}
    if len({*map(len, lists)}) == 1 and all(item in (0, 1) for each in lists for item in each):
        # No list of ids would be [0, 1, 0].
        roles = {"flags": [column]} if any(len({*each}) < len(each) for each in lists) else {}
    for other in called(tables[0].columns, "confidence|present"):
        if {flag_of(cell) for table in tables for cell in table.cells(other)} == {True, False}:
            roles["present"] = [other]
    share, marks = _share_of_one_label(tables, image, column), _marks_in(names)
    mark, is_plain = _separator(names, [*known.by_id.values()], column)
    mark, is_plain = options.label_separator or mark, is_plain or bool(options.label_separator)
    is_several = is_plain or bool(lists or roles) or share <= _MOSTLY
    task = options.task or ("multilabel" if is_several else "classification")
    if options.task == "classification" or (is_several and not is_plain):
        mark = None
    elif task == "multilabel" and share == 1:
        mark = mark or next(iter(marks), None)
    where = f"{tables[0].file.path}, column {column!r}"
    if not (options.classes or (column, column) in tables[0].names):
        single = [name for name in names if not (mark and mark in name)]
        _refuse_numbers(scene, single, len(cells), column, where)
    if mark and task != "multilabel":
        cell = next(name for name in names if len(cut(name, mark)) > 1)
        choices = f"{option('task', 'multilabel')} or {option('task', 'classification')}"
        raise ShardsmithError(f"{where}: is {cell!r} several labels, or one? Pass {choices}.")
    roles = options.column_roles or roles
    return dict(task=task, label_column=column, label_separator=mark, column_roles=roles or None)


def _refuse_numbers(scene: Scene, names: list[str], rows: int, column: str, where: str) -> None:
    """Stops at decimals, and at whole numbers that are named as amounts or are no ids or codes."""
    for name in filter(_DECIMAL.fullmatch, names):
        several = f" For several labels, pass {option('task', 'multilabel')}." * ("," in name)
        raise ShardsmithError(
            f"{where}: {name!r} looks like a measurement, not a class. Name another column, or "
            f"if it is a class, list the classes with {option('classes')}.{several}"
        )
    numbers = sorted(float(name) for name in names if re.fullmatch(r"-?\d{1,9}(\.0*)?", name))
    options, words = scene.options, re.findall("[A-Z]?[a-z]+|[A-Z]+", column)
    is_measure = called(words, f"({_MEASURE})s?")
    # Whoever names a column with a few numbers, such as scores from 1 to 5, means them as classes.
    least = 3 if is_measure and not options.label_column else 11
    is_meant = (options.task and options.label_column) or called([column], "class.*|categor.*|.*id")
    if is_meant or len(numbers) < max(len(names), least):
        return
    # Ids fill a range from 0 or 1, but so may the ages under a name that also serves for amounts.
    are_ids = abs(numbers[0]) <= 1 and (options.label_column or not called([column], "target"))
    are_codes = len(numbers) * 2 <= rows  # they lie far apart, and each has several images
    is_dense = numbers[-1] - numbers[0] < 3 * len(numbers)
    if is_measure or not (are_ids if is_dense else are_codes):
        raise ShardsmithError(
            f"{where}: numbers from {numbers[0]:.0f} to {numbers[-1]:.0f} look like a measurement, "
            f"such as an age. Name another column, or pass {option('label_column', 'none')} to "
            f"store it as a feature. If they are classes, pass {option('label_column', column)} "
            f"with {option('task', 'classification')}."
        )


def _marks_in(names: list[str]) -> list[str]:
    return [mark for mark in "|;, " if any(len(cut(name, mark)) > 1 for name in names)]


def _separator(names: list[str], known: list[str], column: str) -> tuple[str | None, bool]:
    """The mark that may stand between the labels in a cell, and whether it plainly does."""
    for mark in _marks_in([name for name in names if not _DECIMAL.fullmatch(name)]):
        cells = [cut(name, mark) for name in names] + [[name] for name in known]
        joined, alone = [c for c in cells if len(c) > 1], {c[0] for c in cells if len(c) == 1}
        if mark == ",":  # names have commas less often than spaces, so less evidence will do
            alone |= {c[0] for c in joined} & {part for c in joined for part in c[1:]}
        enough = any if mark == "," else all
        made = sum(enough(part in alone for part in c) or "".join(c).isdigit() for c in joined)
        if mark in "|;" or made * 2 > len(joined) or called([column], _LISTS):
            return mark, True
        # Names are seldom of many lengths and made of the same few words.
        counts = Counter(part for cell in cells for part in set(cell))
        if sum(n > 1 for n in counts.values()) * 2 > len(counts) and len({*map(len, cells)}) > 2:
            return mark, bool(called([column], ".*labels"))
        if made and mark == " ":
            return mark, False
    return None, False


def _share_of_one_label(tables: list[Table], image: str, column: str) -> float:
    """The share of images that have no second row which differs in nothing but the label."""
    labels = defaultdict(set)
    for table in (table for table in tables if image in table.columns):
        about = [column, *called(table.columns, f"{USUAL_LABEL}|confidence|source|id")]
        others = [image, *(c for c in table.columns if c not in about)]
        for label, *rest in zip(*map(table.cells, [column, *others]), strict=True):
            labels[table.file.path, *map(str, rest)].add(text_of(label))
    return sum(len(each) == 1 for each in labels.values()) / len(labels) if labels else 1
