"""Applies a plan to tables: finds each row's image, and gathers what its rows say about it."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from ...errors import ShardsmithError, option
from ...targets.classes import Classes, Index, Name, as_id
from ...targets.example import Example
from ..class_files.class_lists import read_class_list
from ..files.parsers import frame_of
from ..files.tree import Tree
from ..formats.markup import Findings, Markup
from ..options import SourceOptions
from ..pairing.references import ImageIndex
from ..plan import Plan
from .cells import cut, flag_of, is_gap, listed, scalar_of, text_of, thousands_mark
from .features import feature_names, settle_types
from .objects import figure_of, holder_of, objects_in
from .parquet_files import Cell
from .table import SURPLUS, Fields, Table, find_column

UPLOADED = re.compile(r"^/data/upload/(\d+/)?[0-9a-f]{8}-")  # Label Studio puts it before a name


def findings_of(tree: Tree, plan: Plan, tables: list[Table]) -> Findings:
    """The examples of all the tables. Raises `ShardsmithError` if their class names differ."""
    indexes = ImageIndex(tree, plan), ImageIndex(tree, plan, "masks")
    known, varying = given_classes(tree, plan), set[str]()
    readers = [TableReader(table, plan, *indexes) for table in tables]
    findings = Findings.of([m for reader in readers for m in reader.markups(known, varying)])
    findings.markups = findings.markups if holder_of(plan.column_roles or {}) else []
    findings.numerals_are_ids, findings.states_boxes = True, bool(plan.box_format)
    for example in findings.examples if varying else ():
        example.columns = {k: v for k, v in (example.columns or {}).items() if k not in varying}
    if names := ", ".join(sorted(varying)):
        findings.remarks.append(f"Left out, as they differ between an image's rows: {names}")
    findings.column_types = settle_types(findings.examples, [table.file for table in tables])
    lists = {tuple(reader.names): reader.file.path for reader in readers if reader.names}
    if len(lists) > 1:
        problem = f"{' and '.join([*lists.values()][:2])} declare different class names"
        raise ShardsmithError(f"{problem}. Choose one dataset with {option('annotations')}.")
    findings.classes = Classes.of(min(lists), "the dataset's own names") if lists else None
    _drop_gaps(findings.examples)
    return findings


def given_classes(tree: Tree, options: SourceOptions) -> Classes:
    """The list that `classes` names, or an empty one. Its names are never taken apart."""
    path = options.classes
    return read_class_list(tree, tree.one(path, "classes")) if path else Classes({})


class TableReader:
    """Reads one table by a plan. `names` are any classes that it declares for the plan's labels."""

    def __init__(self, table: Table, plan: Plan, images: ImageIndex, masks: ImageIndex) -> None:
        def spelt(name: str | None) -> str:
            return find_column(table.columns, name) or name or ""

        self.file, self._table, self._plan = table.file, table, plan
        self._images, self._masks, self._image = images, masks, spelt(plan.image_column)
        self._label = "" if plan.label_column == "none" else spelt(plan.label_column)
        self._roles = {r: [*map(spelt, names)] for r, names in (plan.column_roles or {}).items()}
        self._split = find_column(table.columns, plan.split_column)
        flags, outer = self._roles.get("flags", []), holder_of(self._roles)
        self.names = table.names.get((outer, self._label)) or table.names.get((self._label,) * 2)
        if len(flags) > 1 and plan.task == "multilabel":
            self.names = flags

    def examples(self) -> Iterator[tuple[Example, str, Fields]]:
        """For each row an example with its image and other columns, its place and its cells."""
        used = [self._image, self._split, self._label, *itertools.chain(*self._roles.values())]
        others = [column for column in self._table.columns if column not in used]
        features = feature_names(others, ["labels"] * (self._plan.task == "multilabel"))
        for line, cells in self._table.rows:
            place, cell = f"{self.file.path}, line {line}", cells.get(self._image)
            word = text_of(cells.get(self._split)) if self._split else None
            example = Example(text_of(cell) or place, None, word, origin=self.file.path)
            example.columns = {new: scalar_of(cells.get(old)) for old, new in features.items()}
            try:
                if cells.get(SURPLUS):
                    raise ShardsmithError("has more cells than the header; quote any separators")
                example.image = self._picture(self._images, _required(cell, self._image), word)
                example.id = (isinstance(cell, Cell) and cell.name) or example.image.path
            except ShardsmithError as error:
                example.fault = f"{error} ({place})"
            yield example, place, cells

    def markups(self, known: Classes, varying: set[str]) -> list[Markup]:
        """One for each image. `varying` gains the columns that differ between its rows."""
        task, holder, sides = self._plan.task, holder_of(self._roles), self._roles.get("box", [])
        needed = [holder] if holder else self._roles.get("flags", [self._label])
        joins = holder or (task == "multilabel" and self._label)
        texts = (c for key in sides[1:] and sides for c in self._table.cells(key))
        mark = thousands_mark((c for c in texts if isinstance(c, str)), self.file.path)
        firsts: dict[tuple[str | None, str], tuple[Markup, str]] = {}
        folders: dict[str, str] = {}
        for own, place, cells in self.examples():
            key = own.split, own.image.path if own.image else own.id
            markup, first = firsts.setdefault(key, (Markup(own), place))
            example, columns = markup.example, markup.example.columns or {}
            example.fault = example.fault or own.fault
            try:
                if example is not own and not joins:
                    remedy = f"keep one row an image, or pass {option('task', 'multilabel')}"
                    raise ShardsmithError(f"is also on {first.rpartition(', ')[2]}; {remedy}")
                folder = text_of(cells.get(self._image)).replace("\\", "/").rpartition("/")[0]
                if folder and (other := folders.setdefault(key[1], folder)) != folder:
                    raise ShardsmithError(f"stands for files of {other} and {folder}; add both")
                varying.update(k for k in columns if str(columns[k]) != str((own.columns or {})[k]))
                for column in needed if task else ():
                    _required(column in self._table.columns or None, column)
                if holder and not example.fault:
                    self._add_objects(markup, cells, mark)
                elif task == "segmentation" and not example.fault:
                    self._add_mask(example, _required(cells.get(self._label), self._label))
                elif task and not example.fault:
                    self._add_labels(example, self._labels(self._values(cells, known)))
            except ShardsmithError as error:
                example.fault = example.fault or f"{error} ({place})"
        return [markup for markup, _ in firsts.values()]

    def _picture(self, index: ImageIndex, cell: Any, word: str | None) -> Any:
        if isinstance(cell, Cell):
            return cell
        bare = UPLOADED.sub("", name := text_of(cell))
        return index.find(name if bare == name or index.has(name) else bare, self.file, word)

    def _add_objects(self, markup: Markup, cells: Fields, mark: str) -> None:
        figures, default = markup.figures or [], "foreground" if "runs" in self._roles else "object"
        unknown = () if markup.example.frame else self._roles.get("size", ())
        sizes = [text_of(cells.get(column)) for column in unknown]
        if len(sizes) == 2 and all(map(str.isdecimal, (s.removesuffix(".0") for s in sizes))):
            markup.example.frame = frame_of(*(s[:9] for s in sizes))
        for fields, box in objects_in(cells, self._roles, self._label):
            if figure := figure_of(fields, box, self._roles, self._plan, mark):
                cell = fields.get(self._label) if self._label else default
                labels = self._labels(listed(cell) or [cell])
                if labels[1:]:
                    raise ShardsmithError(f"has the labels {text_of(cell)[:60]}; give each box one")
                figures.append(figure._replace(label=_required(labels, self._label)[0]))
        markup.figures = figures

    def _add_mask(self, example: Example, cell: Any) -> None:
        try:
            example.mask = self._picture(self._masks, cell, example.split)
        except ShardsmithError as error:
            raise ShardsmithError(f"its mask {cell} {error}") from error
        if example.mask == example.image:
            raise ShardsmithError(f"is its own mask; name the masks with {option('masks')}")

    def _add_labels(self, example: Example, labels: list[Index | Name]) -> None:
        if self._plan.task == "multilabel":
            example.labels = [*dict.fromkeys([*(example.labels or ()), *labels])]
        elif len(labels) > 1 or not (labels or self._label):
            remedy = f"give it one class, or pass {option('task', 'multilabel')}"
            raise ShardsmithError(f"has {'several labels' if labels else 'no mark'}; {remedy}")
        else:
            example.label = _required(labels, self._label)[0]

    def _values(self, cells: Fields, known: Classes) -> list[Any]:
        """What a row's flags mark, or what its label cell lists."""
        cell, separator = cells.get(self._label), self._plan.label_separator
        if flags := {column: cells.get(column) for column in self._roles.get("flags", ())}:
            marks: dict[Any, Any] = dict(enumerate(listed(cell) or ())) or flags
            for name in (name for name in marks if flag_of(marks[name]) is None):
                raise ShardsmithError(f"has nothing like 0 or 1 under {name!r}; correct it")
            return [name for name in marks if flag_of(marks[name])]
        if not all(flag_of(cells.get(column, 1)) for column in self._roles.get("present", ())):
            return []
        if known.by_id and isinstance(cell, str) and Name(cell) in known:
            return [cell]
        if (items := listed(cell)) is not None:
            return items
        return cut(text_of(cell), separator) if separator else [cell]

    def _labels(self, values: list[Any]) -> list[Index | Name]:
        """Without blanks, or the -1 that the hub writes for one. Numbers index any `names`."""
        if self.names or self.file.extension == "parquet":
            values = [int(v) if isinstance(v, int) else v for v in values if v != -1]
        values = [value for value in values if text_of(value) not in ("", "[]")]
        return [Index(v) if self.names and isinstance(v, int) else Name(text_of(v)) for v in values]


def _required(value: Any, column: str) -> Any:
    if value in (None, "", []):
        raise ShardsmithError(f"has nothing under {column!r}; fill it in")
    return value


def _drop_gaps(examples: list[Example]) -> None:
    """Drops labels such as "NaN" that mean a blank. Among names, "none" and "na" may be classes."""
    names = {x.text for each in examples for x in each.each_label() if isinstance(x, Name)}
    filled = {name for name in names if not is_gap(name)}
    are_ids = bool(filled) and None not in map(as_id, filled)
    gaps = set(map(Name, names - filled if are_ids else names & {"NaN", "#N/A", "NULL"}))
    for example in examples if gaps else ():
        if example.label in gaps:
            example.fault = f"has the label {example.label.text!r}; fill it in"
        example.relabel(lambda label: None if label in gaps else label)
