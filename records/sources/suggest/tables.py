"""Proposes tables that name image files: CSV, TSV, JSON Lines, and Parquet without pictures."""

import contextlib
import functools
import re

from ...errors import ShardsmithError, option
from ...store import storage
from ...targets.example import Example
from ..files.delimited import plain
from ..files.file import MEBIBYTE, File
from ..files.globs import escaped
from ..files.tree import Tree, has_image_extension
from ..formats.parquet import with_pictures
from ..options import SourceOptions
from ..pairing.references import ImageIndex, lists_of
from ..plan import Plan
from ..splits import Splits
from ..tables.cells import text_of
from ..tables.features import settle_types
from ..tables.hub import carded_places, cards_in
from ..tables.reading import TableReader
from ..tables.table import IMAGE_AND_CLASS, Table, find_column
from .documents import one_dataset
from .parquet import picture_roles, pictures_in
from .patterns import folder_globs, grouped
from .scene import Proposal, Scene
from .split_folders import by_split, declared_splits, file_splits
from .table_columns import propose_columns
from .table_files import Keys, guess_table, image_column, names_image, only_column, sample
from .words import mentions_masks

_Manifest = tuple[Table, str, list[str]]  # with its column of images, and any header that it lacks
_OF_IMAGES = re.compile("im(age|g)|photo|picture|frame|file|path|name|id", re.IGNORECASE)
_NO_MANIFEST = re.compile("embedding|feature|result|score", re.IGNORECASE)
_CLASS_TABLE = re.compile(r"_?(class|colou?r|label_?(map|colou?r|name)).*", re.IGNORECASE)
_OF_A_LABELLING_TOOL = re.compile("region_shape_attributes|rectanglelabels|polygonlabels")


def find(scene: Scene, layout: str) -> list[File]:
    """The tables that the options name, or that mention an image near their start."""
    options, lists = scene.options, lists_of(scene.tree, scene.options)
    files = scene.with_extension("csv", "tsv", "jsonl", "ndjson")
    files = [f for f in files if not _OF_A_LABELLING_TOOL.search(scene.tree.peek(f))]
    for file in scene.with_extension("parquet"):
        is_other = _NO_MANIFEST.search(file.name) and not options.annotations
        with contextlib.suppress(ShardsmithError):  # the guess for Parquet judges any damage
            files += [] if is_other or file.size > 256 * MEBIBYTE or pictures_in(file) else [file]
    files = sorted({*files} - {*lists})
    return [file for file in files if _is_named(scene, files) or mentions_an_image(scene, file)]


def propose(scene: Scene, files: list[File], layout: str) -> list[Proposal]:
    """What the tables can be read for. Those that call their images alike may be one dataset."""
    found = grouped(_tables(scene, files), lambda each: plain(each[1]))
    named = [table.file for each in found for table, _, _ in each]
    proposals = [proposal for each in found for proposal in _proposals(scene, named, each)]
    firm = {proposal.plan.task for proposal in proposals if not proposal.restates}
    return [each for each in proposals if not (each.restates and each.plan.task in firm)]


def unlabelled_rows(uri: str, options: SourceOptions) -> list[Example]:
    """An example for each row of one table, in order, for a model to answer.

    All columns but the images' are in `columns`, named and typed as `convert` stores them. A row
    whose image is missing has a `fault`. Raises `ShardsmithError` if the file is malformed.
    """
    folder, _, name = storage.absolute(uri).rpartition("/")
    options = options.model_copy(update={"annotations": (escaped(name),)})
    scene = Scene(tree := Tree(folder, options), options)
    file = tree.one(escaped(name), "annotations")
    plan = Plan(layout="table", splits=by_split(scene.splits | file_splits([file])))
    if file.extension == "parquet" and pictures_in(file):
        column = picture_roles(scene, [file])[0]
        table = with_pictures(tree, file, Plan.of(plan, image_column=column))
    else:
        ((table, column, _),) = _tables(scene, [file])
    index = ImageIndex(tree, plan)
    reader = TableReader(table, Plan.of(plan, image_column=column), index, index)
    settle_types(examples := [example for example, _, _ in reader.examples()], [file])
    return examples


def _tables(scene: Scene, files: list[File]) -> list[_Manifest]:
    found = []
    for table, names in (guess_table(scene, file) for file in files):
        if column := image_column(scene, table):
            found.append((table, column, names))
        elif _is_named(scene, files):
            raise ShardsmithError(
                f"{table.file.path}: none of its columns ({', '.join(table.columns)}) names images "
                f"of the source. Pass {option('image_column')}, or {option('images')} for a folder."
            )
    given = [*filter(None, scene.options.column_names or ())]
    if given and found and all(table.columns != given for table, _, _ in found):
        raise ShardsmithError(f"{option('column_names')} has no effect beside a header. Remove it.")
    return found


def _proposals(scene: Scene, files: list[File], found: list[_Manifest]) -> list[Proposal]:
    options, tables, image = scene.options, [each[0] for each in found], found[0][1]
    if (mask := _mask_column(scene, tables, image)) is None and options.masks:
        return []
    # What looks like a mask or a preview is an image all the same, if a table gives its path.
    photos = sorted({*scene.photos, *_around(scene.images, tables, image)})
    masks = _around(scene.tree.images, tables, mask) if mask and not options.masks else []
    masks = masks or scene.masks or scene.tree.images
    carded = {t.file: split for t in tables for _, split in carded_places(scene.tree, t.file)}
    entries = file_splits(files) | declared_splits(scene.splits, carded)
    placed = Splits(options.splits or by_split(scene.splits | entries))
    splits, listed = {f: placed.of_file(f.path) for f in files}, [t.file for t in tables]

    def attempt(having: list[Table], keys: Keys) -> Proposal:
        own = masks if mask and keys["label_column"] == mask else []
        keys = keys | {"column_names": max((each[2] for each in found), key=len) or None}
        keys["masks"] = options.masks or folder_globs(own, scene.splits) or None
        keys |= {} if options.images or own else {"images": None}  # a row may lead outside
        also = [*cards_in(scene.tree), *own]
        read = functools.partial(scene.attempt, also=also, entries=entries, **keys)
        proposal = read("table", photos, chosen := [table.file for table in having])
        parts = one_dataset(scene, proposal, chosen) if chosen[1:] else chosen
        # A table for a split of its own is read even without answers, so that it is not lost.
        if None not in (taken := {splits[file] for file in parts}):
            others = [f for f in files if f in listed or (keys["task"] and splits[f] != "test")]
            parts = parts + [file for file in others if splits[file] not in {None, *taken}]
        proposal = proposal if parts == chosen else read("table", photos, sorted(parts))
        proposal.companions = files
        return proposal

    return propose_columns(scene, tables, image, mask, attempt)


def _mask_column(scene: Scene, tables: list[Table], image: str) -> str | None:
    """The column that is named and holds images' names, or that is called masks and holds paths."""
    options = scene.options
    are_stems = options.task == "segmentation" and not options.column_roles
    masks = scene.index_of(scene.masks if are_stems else [])
    for table in tables:
        wanted = [*filter(None, [find_column(table.columns, options.label_column)])]
        names = wanted if options.label_column else filter(mentions_masks, table.columns)
        cells = [(c, text_of(x)) for c in names if c != image for x in sample(table.cells(c))]
        if found := [*dict.fromkeys(c for c, x in cells if has_image_extension(x) or masks.has(x))]:
            return only_column(table, found, "the masks")
    return None


def _around(files: list[File], tables: list[Table], column: str) -> list[File]:
    """The files in the folders into which a column's paths lead."""
    paths = {f"{t.file.folder}/{cell}".lstrip("/") for t in tables for cell in t.cells(column)}
    folders = {file.folder for file in files if file.path in paths}
    return [file for file in files if file.folder in folders]


def _is_named(scene: Scene, files: list[File]) -> bool:
    return len(files) == 1 and bool(scene.options.annotations or scene.options.layout)


def mentions_an_image(scene: Scene, file: File) -> bool:
    """Whether a table names an image near its start. Any Parquet file may."""
    cells = {cell.strip() for cell in re.split(r'[,;|\t"\r\n]', scene.tree.peek(file))} - {""}
    cells |= {match[1] for cell in cells if (match := IMAGE_AND_CLASS.fullmatch(cell))}
    has_column = scene.options.image_column or any(map(_OF_IMAGES.search, cells))
    if _CLASS_TABLE.fullmatch(file.name) or not has_column:  # numbers could pass for stems
        cells = set(filter(has_image_extension, cells))
    return file.extension == "parquet" or any(names_image(scene.index, c, file) for c in cells)
