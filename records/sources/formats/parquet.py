"""Parquet files with the pictures inside them, as Hugging Face publishes datasets."""

import contextlib
import itertools
from collections import Counter

from ...errors import ShardsmithError
from ..files.file import File
from ..files.tree import Tree
from ..pairing.references import selected
from ..plan import Plan
from ..tables.parquet_files import Cell, opened, stored_names
from ..tables.reading import findings_of
from ..tables.table import Table, load_table
from .markup import Findings


def read(tree: Tree, plan: Plan) -> Findings:
    """Other columns are read as a table's are. Stored file names are the ids, if they differ."""
    tables = [with_pictures(tree, file, plan) for file in selected(tree, plan, "annotations")]
    findings = findings_of(tree, plan, tables)
    names = Counter(example.id for example in findings.examples)
    for example in findings.examples:
        example.id = example.image.path if example.image and names[example.id] > 1 else example.id
    # Parquet has types, so numerals that are stored as text are names.
    cells = (cell for table in tables for cell in table.cells(plan.label_column or ""))
    findings.numerals_are_ids = not any(isinstance(cell, str) for cell in cells)
    return findings


def with_pictures(tree: Tree, file: File, plan: Plan) -> Table:
    """A file's table, with a row for each picture under `image_column` and a `Cell` for it."""
    table, image, mask = load_table(tree, file), plan.image_column or "", plan.label_column or ""
    values, rows = iter(table.rows), []
    with opened(file) as parquet:
        held = {*parquet.schema_arrow.names} - {*table.columns}
        pictures = [column for column in (image, mask) if column in held]
        for group in range(parquet.num_row_groups if image in pictures else 0):
            names, *masks = (stored_names(parquet, group, column) for column in pictures)
            size = parquet.metadata.row_group(group).total_byte_size // (sum(map(len, names)) or 1)
            home, position = (file.version, f"{file.path}#{group}", file, group), itertools.count()
            for index, (each, (line, cells)) in enumerate(zip(names, values, strict=False)):
                for part, name in enumerate(each):
                    path = f"{file.path}#{line}" + (f".{part}" if part else "")
                    own = {image: Cell(path, size, *home, image, next(position), name or "")}
                    if masks and masks[0][index] != [None]:
                        own[mask] = Cell(path, 0, *home, mask, index, "")
                    rows.append((line, cells | own))
    if image not in pictures:
        raise ShardsmithError(f"{file.path} lacks the column {image!r} of the other files.")
    # Some files have a row for each box, and repeat the image. Those rows get the first copy.
    for (_, before), (_, cells) in itertools.pairwise(rows if plan.task == "detection" else ()):
        first, copy = before[image], cells[image]
        with contextlib.suppress(ShardsmithError):
            if first.name and first.name == copy.name and first.read() == copy.read():
                cells[image] = first
    return Table(file, [*table.columns, *pictures], rows, table.names)
