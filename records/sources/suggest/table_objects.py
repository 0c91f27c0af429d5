"""Guesses which columns of a table hold boxes, outlines or runs, and what their numbers are."""

import contextlib
import heapq
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...errors import ShardsmithError, option
from ...targets.example import UNIT_FRAME, Example
from ..files.delimited import plain
from ..formats.figures import Bounds, corners_of
from ..formats.markup import Markup
from ..tables.cells import as_list, unpacked
from ..tables.objects import boxes_in, runs_in
from ..tables.table import Fields, Table, find_column
from .patterns import folder_globs, grouped
from .scene import Proposal, Scene
from .table_files import USUAL_LABEL, Keys, called, only_column, sample, usual_labels
from .table_labels import telling_columns

_Boxes = list[tuple[Example, Bounds]]  # each with its four numbers as the table has them
_FORMS = ("xywh", "xyxy", "cxcywh")
# In these patterns @ stands for x, and then for y.
_CORNERS = "@min/@max min@/max@ @0/@1 @1/@2 @tl/@br tl@/br@ start@/end@ @start/@end top@/bottom@"
_CORNERS += " topleft@/bottomright@ upperleft@/lowerright@ upperleftcorner@/lowerrightcorner@"
_PREFIX = re.compile(r"^(boundingbox|bndbox|bbox|box|bb|rect|face|object|obj)|(norm(ali[sz]ed)?)$")
_FORM = "|".join(_FORMS)
_BOX_CELL = f"({_FORM})?((b|bnd|bounding)?box(e?s)?(string)?|rect)({_FORM})?|{_FORM}"
_CLASS_LIKE = r".*(labels?|class(es)?|categor(y|ies)|tag)(ids?|names?)?|cls|name|type"
_ABOUT_A_BOX = "(is)?(occluded|truncated|depiction|inside)|(b?box)?area|pose|confidence|rotation"
_ABOUT_A_BOX += "|angle|(b?box|annotation|object|class|category|label)id"
_RUNS = r"encodedpixels|rle(s|masks?|string)?|(mask|segmentation)rle|runlengths?"
_MAX_DEPTH, _MEASURED_IMAGES, _OVERHANG, _BAD_BOXES = 6, 100, 0.02, 0.05


def object_keys(scene: Scene, table: Table, columns: list[str], image: str) -> Keys | None:
    """The task, the roles and the class column of a table that has objects."""
    options, runs = scene.options, [c for c in columns if _holds_runs(table, c)][:1]
    found, inner = _find_objects([cells for _, cells in table.rows], columns, 0)
    roles: Any = options.column_roles or ({"runs": runs} if runs else found)
    task = "segmentation" if "runs" in roles or options.task == "segmentation" else "detection"
    if not roles.keys() & {"outline", "box" if task == "detection" else "runs"}:
        return None
    used = [name for names in roles.values() for name in names]
    columns, inner = ([key for key in keys if key not in used] for keys in (columns, inner))
    likely = [usual_labels(keys) or called(keys, _CLASS_LIKE) for keys in (inner, columns)]
    wanted = None if find_column(used, options.label_column) else options.label_column
    label = find_column([*inner, *columns], wanted)
    # A named column beside objects that have classes of their own labels the whole image.
    is_of_image = likely[0] and label not in inner and options.task != task
    if wanted not in (None, "none") and (is_of_image or not label):
        return None
    if any(likely) and not wanted:
        label = only_column(table, likely[0] or likely[1], "the objects' class")
    images = [*map(str, table.cells(image))]
    for column in () if label or wanted or options.task else telling_columns(table, columns, image):
        if len({*zip(images, map(str, table.cells(column)), strict=True)}) > len({*images}):
            question = f"{table.file.path}: is {column!r} the objects' class?"
            choices = f"{option('label_column', column)}, or {option('task', task)} for one class"
            raise ShardsmithError(f"{question} Pass {choices}.")
    own = [key for key in (inner if "objects" in roles else columns) if key != label]
    prefixes = ("image", "img", "")
    sizes = (called(columns, f"{p}h(eight)?") + called(columns, f"{p}w(idth)?") for p in prefixes)
    more = {
        "size": next((pair for pair in sizes if len(pair) == 2), []),
        "ignored": called(own, "iscrowd|isgroupof|difficult"),
        "angle": called(own, "rotation|angle")[:1] * (_forms_of(roles.get("box", ())) != ("xyxy",)),
        "unused": [] if "objects" in roles else called(own, _ABOUT_A_BOX),
    }
    roles = options.column_roles or {role: v for role, v in (roles | more).items() if v}
    return {"task": task, "label_column": label or wanted, "column_roles": roles}


def with_numbers(scene: Scene, keys: Keys, attempt: Callable[[Keys], Proposal]) -> Proposal:
    """The proposal for objects, with their order, form and units, and the images that have none.

    The tables are read in the usual way, and a second time only if that proves wrong.
    """
    options, roles, reasons = scene.options, keys["column_roles"], {}
    forms = [options.box_format] if options.box_format else _forms_of(roles.get("box", ()))
    keys |= {"box_format": forms[0]} if "box" in roles and keys["task"] == "detection" else {}
    keys |= {"run_order": options.run_order or "down"} if "runs" in roles else {}
    first, found = attempt(keys), dict(keys)
    drawn = [markup for markup in first.findings.markups if markup.figures]
    figures = [(markup.example, figure) for markup in drawn for figure in markup.figures or ()]
    boxes = [(e, _as_written(f.bounds, forms[0])) for e, f in figures if not f.outline]
    largest = max((max(box) for _, box in boxes or [(e, f.bounds) for e, f in figures]), default=0)
    coordinates = options.coordinates or ("fractions" if 0 < largest <= 1.5 else None)
    if "runs" in roles and not options.run_order:
        found["run_order"], reasons["run_order"] = _run_order(drawn)
    if "size" in roles and not options.column_roles and _have_size_of_box(boxes):
        found["column_roles"] = roles = dict(roles)
        roles["unused"] = [*roles.get("unused", ()), *roles.pop("size")]
    if "box_format" in keys:
        form = _fitting_form(boxes, forms, coordinates, roles) if forms[1:] else forms[0]
        found["box_format"] = form
        reasons["box_format"] = f"The boxes fit {form}; {option('box_format')} changes that."
    if empty := not options.without_objects and _without_rows(first):
        found["without_objects"] = empty
    return (first if found == keys else attempt(found)).with_keys(reasons, coordinates=coordinates)


def _holds_runs(table: Table, column: str) -> bool:
    """By its name, or by cells that are longer lists of runs than chance would give."""
    least = 2 if called([column], "pixels|masks?|segmentation|encoding|annotation") else 6
    with contextlib.suppress(ShardsmithError):
        if not called([column], f"{USUAL_LABEL}|{_BOX_CELL}|{_RUNS}"):
            return max(map(len, map(runs_in, sample(table.cells(column)))), default=0) >= least
    return bool(called([column], _RUNS))


def _find_objects(rows: list[Fields], keys: list[str], depth: int) -> tuple[Keys, list[str]]:
    """The roles that lead to boxes or outlines in these rows, and the keys of nested objects."""
    values = {key: sample(row.get(key) for row in rows) for key in keys}
    items = {key: [i for v in values[key] for i in as_list(unpacked(v))] for key in keys}
    inside = {key: [item for item in items[key] if isinstance(item, dict)] for key in keys}
    spellings = dict.fromkeys(map(tuple, rows)) if depth else [keys]
    box = [key for four in dict.fromkeys(map(four_sides, spellings)) for key in four]
    for key in (key for key in called(keys, _BOX_CELL) if not inside[key]):
        box = box or [key] * any(len(b) >= 4 for v in values[key] for b in boxes_in(v))
    outlines = called(keys, "segmentations?|polygons?")
    outlines = [k for k in outlines if any(isinstance(unpacked(v), list | dict) for v in values[k])]
    if roles := {role: v for role, v in {"box": box, "outline": outlines[:1]}.items() if v}:
        return roles, [key for key in keys if depth and values[key]]
    for key in called(keys, "(?!.*(crop|exif|meta|predict)).*") if depth < _MAX_DEPTH else ():
        names = [*dict.fromkeys(str(name) for item in inside[key] for name in item)]
        roles, inner = _find_objects(inside[key], names, depth + 1)
        if roles:
            path = [key, *roles.get("objects", ())]
            return roles | {"objects": path}, [*dict.fromkeys(inner + (keys if depth else []))]
    return {}, []


def _named_boxes() -> Iterator[tuple[list[str], tuple[str, ...]]]:
    """Each set of four names that spells a box, and its forms. Of two, the first is usual."""

    def pair(pattern: str) -> list[str]:
        return [pattern.replace("@", axis) for axis in "xy"]

    corners = [[*map(pair, each.split("/"))] for each in _CORNERS.split()]
    corners.append([["left", "top"], ["right", "bottom"]])
    yield from ((first + second, ("xyxy",)) for first, second in corners)
    for size in (["w", "h"], ["width", "height"]):
        for centre in ("c@", "@c", "@center", "center@", "@centre", "centre@", "@mid"):
            yield pair(centre) + size, ("cxcywh",)
        yield from ((first + size, ("xywh",)) for first, _ in corners)
        yield ["x", "y", *size], ("xywh", "cxcywh")
    yield [f"number{n}" for n in "1234"], ("xyxy", "xywh")  # in a table without a header


def four_sides(keys: Sequence[str]) -> tuple[str, ...]:
    """The keys that are named for a box's sides, if any. `bbox_width` goes before `width`."""
    named = {_PREFIX.sub("", plain(key)): key for key in sorted(map(str, keys), key=len)}
    found = (names for names, _ in _named_boxes() if named.keys() >= {*names} and "x3" not in named)
    return tuple(named[name] for name in next(found, ()))


def _forms_of(box: Sequence[str]) -> tuple[str, ...]:
    names = [_PREFIX.sub("", plain(key)) for key in box[:4]]
    stated = (*re.findall("cxcywh|xywh|xyxy", plain("".join(box[:1]))),)
    return next((forms for each, forms in _named_boxes() if each == names), stated or _FORMS)


def _as_written(bounds: Bounds, form: str) -> Bounds:
    """Turns a box that was read as `xywh` back into the table's numbers, to try other forms."""
    x0, y0, x1, y1 = bounds
    return (x0, y0, round(x1 - x0, 9), round(y1 - y0, 9)) if form == "xywh" else bounds


def _have_size_of_box(boxes: _Boxes) -> bool:
    """Whether the width and height in most images' rows are a box's, and not the image's."""
    sizes = [(e, s) for e, (x, y, w, h) in boxes[:1000] for s in [(h, w), (h - y, w - x)]]
    matching = {e.id for e, size in sizes if e.frame and math.dist(size, e.frame) <= 2}
    return len(matching) * 2 > len({example.id for example, _ in sizes})


def _measured(example: Example) -> tuple[int, int] | None:
    from ...images.checking import check_image  # loads TensorFlow, which few listings need

    with contextlib.suppress(ShardsmithError):  # damage is reported when it is converted
        return check_image(example.image.read(), decode=False).size if example.image else None
    return None


def _fitting_form(boxes: _Boxes, forms: Sequence[str], units: str | None, roles: Keys) -> str:
    """The only form in which the boxes have an area and lie within their images; else it asks.

    A few boxes that fit no form have no say. In pixels, a usual form holds unless it fits worse.
    """
    is_unit, has_size = units == "fractions", "size" in roles
    frames = {id(e): UNIT_FRAME if is_unit else e.frame if has_size else None for e, _ in boxes}
    # The boxes that reach furthest are the likeliest to rule a form out.
    for each, _ in heapq.nlargest(_MEASURED_IMAGES, boxes, lambda b: max(corners_of(b[1], "xywh"))):
        frames[id(each)] = frames[id(each)] or _measured(each)
    fits = {form: [_fits(corners_of(b, form), frames[id(e)]) for e, b in boxes] for form in forms}
    counts = {form: sum(each) for form, each in fits.items()}
    sound = max(sum(map(any, zip(*fits.values(), strict=True))), (1 - _BAD_BOXES) * len(boxes))
    fitting = [form for form in forms if counts[form] >= sound]
    if not (forms[2:] or is_unit) and counts[forms[0]] >= max(counts[forms[1]], len(boxes) / 2):
        return forms[0]
    if len(fitting) == 1 or not boxes:
        return fitting[0]
    raise ShardsmithError(
        f"{boxes[0][0].origin} does not say what a box's four numbers are. Of {len(boxes):,} boxes,"
        f" these fit their images: {', '.join(f'{n:,} as {form}' for form, n in counts.items())}. "
        f"Pass {' or '.join(option('box_format', form) for form in fitting or forms)}."
    )


def _fits(box: Bounds, frame: tuple[int, int] | None) -> bool:
    (xmin, ymin, xmax, ymax), (height, width) = box, frame or (math.inf, math.inf)
    slack = _OVERHANG * (max(frame) if frame else max(xmax, ymax))
    return -slack <= xmin < xmax <= width + slack and -slack <= ymin < ymax <= height + slack


def _run_order(drawn: list[Markup]) -> tuple[str, str]:
    """The order, down or across, in which more of the objects' runs touch, and its reason."""
    beside = np.zeros(2)
    for markup in drawn[:20]:
        frame = markup.example.frame or _measured(markup.example) or (1, 1)
        for figure, axis in ((figure, axis) for figure in markup.figures or () for axis in (0, 1)):
            starts, lengths = np.array(figure.outline.numbers, np.int64).reshape(-1, 2).T
            ends, line = starts + lengths, frame[axis]
            is_met = starts.searchsorted(ends + line) > ends.searchsorted(starts + line, "right")
            beside[axis] += is_met.sum()
    if beside.max() > 2 * beside.min():
        order = "across" if beside.argmax() else "down"
        return order, f"The run lengths give whole shapes only if they go {order} the image."
    remedy = f"If the masks come out transposed, pass {option('run_order', 'across')}."
    return "down", f"The run lengths fit either way, and go down only by convention. {remedy}"


def _without_rows(proposal: Proposal) -> list[str]:
    """Globs for the folders in which an image without a row is one without objects.

    The table must list half of such a folder, all in one split, and have no empty rows.
    """
    markups, found = proposal.findings.markups, []
    listed = {m.example.image: (m.example.split, m.example.origin) for m in markups}
    for files in grouped(proposal.tree.images, lambda file: file.folder):
        places = [listed[file] for file in files if file in listed]
        if len({*places}) == 1 and len(files) / 2 <= len(places) < len(files):
            found += folder_globs(files, name="*.*")
    return [] if any(markup.figures == [] for markup in markups) else found
