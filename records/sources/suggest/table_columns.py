"""Proposes what the columns of some tables, or of Parquet files, can be read for."""

import functools
import re
from collections.abc import Callable

from ...errors import ShardsmithError, option
from ...targets.classes import first_names
from ..files.delimited import plain
from ..tables.cells import text_of
from ..tables.objects import holder_of
from ..tables.table import Table, find_column
from .scene import Proposal, Scene, is_good_share
from .strays import data_folders
from .table_files import Keys, called, only_column, sample, split_keys, usual_labels
from .table_labels import flag_columns, flag_keys, label_keys, named_labels, telling_columns
from .table_objects import four_sides, object_keys, with_numbers
from .words import mentions_images, split_in

Attempt = Callable[[list[Table], Keys], Proposal]  # reads some of the tables with these keys
_Reading = tuple[list[Table], Keys]  # the tables that have one kind of annotation, and its keys
_Free = list[tuple[Table, list[str]]]  # each table with the columns that may hold labels

_OF_PLACES = r"bounds|geometry|coord(inate)?s|corners|points|regions?|rois?"
_PIXELS, _PLACE_TOKEN = r"^[\[(]*(\d+(\.\d\d?)?[][(), ;]+){3}\d", r"<loc_?\d+>"


def propose_columns(
    scene: Scene, tables: list[Table], image: str, mask: str | None, attempt: Attempt
) -> list[Proposal]:
    """A proposal for each kind of annotation, or else one without a task. Raises any question."""
    options, proposals, unused = scene.options, [], []
    readings = _readings(scene, tables, image, mask)
    for having, own in readings or [(tables, {"task": None})]:
        keys: Keys = {"image_column": image, "label_column": options.label_column} | own
        label, roles = keys["label_column"], keys.get("column_roles") or {}
        if not ((holder := holder_of(roles)) or mask or options.task or options.label_column):
            _refuse_unread_objects(scene, having[0])
        uses = keys | dict.fromkeys(["coordinates", "without_objects"], holder)
        uses |= {"box_format": roles.get("box"), "run_order": roles.get("runs")}
        uses["label_column"] = readings or label == "none"
        has_splits = any(find_column(table.columns, options.split_column) for table in tables)
        uses["split_column"] = has_splits or options.split_lists
        names = [*sorted(uses.keys() - {"task"}), "label_separator", "column_roles"]
        if unused := [name for name in names if getattr(options, name) and not uses.get(name)]:
            continue
        splits, read = split_keys(scene, having), functools.partial(attempt, having)
        keys |= {} if splits.get("split_column") == label else splits
        proposal = with_numbers(scene, keys, read) if holder else read(keys)
        # Objects are often made from the files beside them, and a guess gives way to any.
        is_named = label and (label == mask or usual_labels([label]))
        proposal.restates = bool(not is_named or holder or four_sides(having[0].columns))
        source = first_names(filter(None, [label, *next(iter(roles.values()), ())]))
        source = source if keys["task"] else f"no column (name one with {option('label_column')})"
        if dropped := (proposal.plan.column_roles or {}).get("unused"):
            source += f"; not stored: {', '.join(dropped)}"
        files = first_names(table.file.path for table in having)
        reason = f"Read {files}: images from {image}, annotations from {source}."
        proposals.append(proposal.with_keys({"image_column": reason}))
    for name in () if proposals else unused:
        given, (file, columns, *_) = option(name, getattr(options, name)), tables[0]
        raise ShardsmithError(f"{given} has no effect: {file.path} has only {', '.join(columns)}.")
    return proposals


def _readings(scene: Scene, tables: list[Table], image: str, mask: str | None) -> list[_Reading]:
    options, drawn, free, spent = scene.options, dict[str, _Reading](), _Free(), _Free()
    if mask:
        drawn["segmentation"] = _having(tables, mask), dict(task="segmentation", label_column=mask)
    for table in tables:
        columns = [c for c in table.columns if not find_column([image, mask or image], c)]
        is_flags = flag_columns(scene, table, columns) == columns  # the letters H, W, X and Y
        keys = None if is_flags else object_keys(scene, table, columns, image)
        if keys and not (mask and options.label_column):
            drawn.setdefault(keys["task"], (_having(tables, holder_of(keys["column_roles"])), keys))
        if keys:
            spent.append((table, columns))
            used = [keys["label_column"], *keys["column_roles"].get("unused", ())]
            columns = [column for column in columns if column not in used]
        free.append((table, columns))
    covered = sum(len(table.rows) for having, _ in drawn.values() for table in having)
    if options.task in ("classification", "multilabel"):
        # The classes of objects are labels only on request, and only for want of others.
        return _labels(scene, free, image, covered) or _labels(scene, spent or free, image, 0)
    is_settled = options.task or (drawn and options.label_column)
    return [*drawn.values(), *([] if is_settled else _labels(scene, free, image, covered))]


def _labels(scene: Scene, free: _Free, image: str, covered: int) -> list[_Reading]:
    """The tables with labels, and their keys; an empty list if there are none.

    A column without a usual name needs many rows: over twice those `covered` by objects or masks.
    """
    options, wanted = scene.options, scene.options.label_column
    given = [*(options.column_roles or {}).get("flags", ())]
    named = [called(cs, plain(wanted)) if wanted else named_labels(t, cs)[0] for t, cs in free]
    names = [] if given[1:] else [*{plain(name): name for each in named for name in each}.values()]
    for table, columns in () if names or wanted else sorted(free, key=lambda f: -len(f[0].rows)):
        rows = sum(len(other.rows) for other, _ in free if other.columns == table.columns)
        is_many = is_good_share(rows, len(scene.photos)) or options.annotations
        if rows <= 2 * covered or not is_many:
            continue
        flags = given or flag_columns(scene, table, columns)
        names = flags or named_labels(table, columns)[1] or telling_columns(table, columns, image)
        if names and not (options.layout or options.annotations or options.task == "multilabel"):
            _refuse_class_folders(scene, table, names)
        if flags:
            return [(_having([t for t, _ in free], flags[0]), flag_keys(scene, table, flags))]
        if names:
            break
    having = [table for table, columns in free if names and find_column(columns, names[0])]
    return [(having, label_keys(scene, having, image, only_column(t, names))) for t in having[:1]]


def _having(tables: list[Table], column: str) -> list[Table]:
    return [table for table in tables if find_column(table.columns, column)] or tables


def _refuse_class_folders(scene: Scene, table: Table, columns: list[str]) -> None:
    """Asks if the images lie in folders that may be their classes, as these columns may."""
    folders = (
        branch for each in data_folders(scene, of_classes=True) for branch in each.branches()
    )
    paths = [folder.path.split("/") for folder in folders if folder.files and folder.path]
    names = {"/".join(n for n in path if not (split_in(n) or mentions_images(n))) for path in paths}
    if len(names - {""}) > 1 and not any(columns[0] in path for path in paths):
        raise ShardsmithError(
            f"{table.file.path} may have labels, under {first_names(columns)}, and the folders may "
            f"be classes. Pass {option('layout', 'table')} or {option('layout', 'folders')}."
        )


def _refuse_unread_objects(scene: Scene, table: Table) -> None:
    """Stops at a column that describes objects by its name, or by pixels or tokens in its cells."""
    for column in () if scene.options.layout else table.columns:
        sign = re.compile(_PIXELS if called([column], _OF_PLACES) else _PLACE_TOKEN)
        cells = map(text_of, sample(table.cells(column)))
        if called([column], "xmin|bbox.*|y4") or any(map(sign.search, cells)):
            label = option("label_column", [*usual_labels(table.columns), "none"][0])
            raise ShardsmithError(
                f"{table.file.path} describes objects (the column {column!r}) in a form that is "
                f"not read. Give xmin, ymin, xmax and ymax, or pass {label} to keep it as text."
            )
