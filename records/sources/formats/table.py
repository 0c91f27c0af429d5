"""Tables that name image files: CSV, TSV, JSON Lines, and Parquet without pictures in it."""

from ...targets.example import Example
from ..files.file import File
from ..files.tree import Tree
from ..pairing.references import selected
from ..plan import Plan
from ..tables.reading import findings_of
from ..tables.table import load_table
from .markup import Findings, Markup


def read(tree: Tree, plan: Plan) -> Findings:
    """An image under `without_objects` that has no row joins the split of those in its folder."""
    files, header = selected(tree, plan, "annotations"), plan.column_names or ()
    tables = [load_table(tree, file, plan.image_column or "", header) for file in files]
    findings = findings_of(tree, plan, tables)
    listed = {each.image: each for each in findings.examples if isinstance(each.image, File)}
    beside, count = {image.folder: each for image, each in listed.items()}, len(findings.examples)
    for file in tree.select(plan.without_objects or (), selected(tree, plan)):
        if file not in listed and (other := beside.get(file.folder)):
            columns = dict.fromkeys(findings.column_types)
            example = Example(file.path, file, other.split, columns=columns, origin=other.origin)
            findings.examples.append(example)
            findings.markups.append(Markup(example, []))
    if added := len(findings.examples) - count:
        findings.remarks.append(f"{added:,} images have no row, and so no objects")
    return findings
