"""What both pages show of an `Evaluation`, and the templates that they share. It needs no TFX."""

from __future__ import annotations

import base64
import io
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import PIL.Image

from ...components.inference.tally import Case, Evaluation
from ...components.scoring import NOTHING
from ...records.targets.base import Target
from ...records.targets.classes import Classes
from ...records.targets.drawing import THUMBNAIL_PIXELS, class_colour, data_uri
from ...records.targets.registry import TARGETS
from .charts import precision_and_recall

_CLASSES_LISTED, _CLASSES_IN_MATRIX, _MISTAKES_LISTED, _MAP_CELLS = 2000, 24, 10, 400
# The figures by class, as shown. The first that a task has ranks its classes.
_FIGURES = ("ap", "ap50", "f1", "iou", "precision", "recall")
_TITLES = {
    "ap": "AP",
    "ap50": "AP50",
    "map": "mAP",
    "f1": "F1",
    "iou": "IoU",
    "mean_iou": "mean IoU",
}
_OTHERS = -2
_RIGHT, _WRONG = (47, 111, 208), (207, 59, 46)


def render_page(template: str, **values: Any) -> bytes:
    """Fills a template of this folder. Every value is escaped, so users' text stays text."""
    files = resources.files(__package__)
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: files.joinpath(name).read_text("utf-8")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["label"] = lambda name: _TITLES.get(name, name.replace("_", " "))
    templates.filters["short"] = _short
    templates.filters["brief"] = _brief
    templates.globals["colour"] = class_colour
    return templates.get_template(template).render(values).encode(errors="backslashreplace")


def sections_of(evaluation: Evaluation) -> dict[str, Any]:
    """What the `confusion` and `worst` macros of `sections.html` take."""
    target = TARGETS[evaluation.task]
    classes = Classes.of(evaluation.classes, ignore_id=NOTHING)
    names = _Names({NOTHING: "(nothing)", _OTHERS: "(others)", **classes.by_id})
    counts = {(true, said): count for true, said, count in evaluation.confusion}
    totals: Counter[int] = Counter()
    for (true, _), count in counts.items():
        totals[true] += count
    wrong = Counter({pair: count for pair, count in counts.items() if pair[0] != pair[1]})
    ids = sorted({class_id for pair in counts for class_id in pair} - {NOTHING})
    shown = _most_confused(ids, wrong)
    return {
        "unit": target.unit,
        "class_count": len(ids),
        "matrix": _matrix(counts, shown, names),
        "matrix_classes": len(shown),
        "map": _map(counts, ids, totals) if len(shown) < len(ids) else None,
        "mistakes": [
            (names[true], names[said], count, None if true == NOTHING else count / totals[true])
            for (true, said), count in wrong.most_common(_MISTAKES_LISTED)
        ],
        "tradeoff": precision_and_recall(evaluation),
        "worst": [_card(case, target, classes) for case in evaluation.worst],
    }


def class_table(
    classes: Sequence[str], evaluation: Evaluation | None, counts: Mapping[str, Sequence[int]]
) -> dict[str, Any]:
    """What the `classes` macro takes: the weakest first, with their shares of `counts` by split."""
    by_class = evaluation.by_class if evaluation else {}
    columns = [name for name in _FIGURES if any(name in row for row in by_class.values())]
    names, totals = _Names(enumerate(classes)), {split: sum(row) for split, row in counts.items()}

    def rank(class_id: int) -> tuple[float, int]:
        figures = by_class.get(class_id, {})
        return figures[columns[0]] if figures.get("support") else 2, class_id

    ids = sorted(by_class.keys() | names.keys(), key=rank)
    rows = [
        {
            "id": i,
            "name": names[i],
            "figures": by_class.get(i, {}),
            "shares": [sum(row[i : i + 1]) / max(totals[s], 1) for s, row in counts.items()],
        }
        for i in ids[:_CLASSES_LISTED]
    ]
    unit = TARGETS[evaluation.task].unit if evaluation else None
    return {
        "rows": rows,
        "total": len(ids),
        "columns": columns,
        "splits": list(counts),
        "unit": unit,
    }


class _Names(dict[int, str]):
    def __missing__(self, class_id: int) -> str:
        return str(class_id)


def _short(count: int) -> str:
    """A count in at most four characters, such as 57k."""
    for unit, letter in [(10**9, "G"), (10**6, "M"), (1000, "k")]:
        if count >= unit:
            return f"{count / unit:.{int(count < 9.95 * unit)}f}{letter}"
    return str(count)


def _brief(name: str) -> str:
    """A name for the matrix. It loses its middle, since long names often share their start."""
    return name if len(name) <= 20 else f"{name[:9]}…{name[-10:]}"


def _most_confused(ids: list[int], wrong: Counter[tuple[int, int]]) -> list[int]:
    """All classes if a table can show them, or else both sides of the commonest mistakes."""
    if len(ids) <= _CLASSES_IN_MATRIX:
        return ids
    involved = (i for pair, _ in wrong.most_common() for i in pair if i != NOTHING)
    return sorted(list(dict.fromkeys(involved))[:_CLASSES_IN_MATRIX])


def _matrix(counts: dict[tuple[int, int], int], shown: list[int], names: _Names) -> dict[str, Any]:
    """Rows of cells for the classes `shown`. What they were taken for elsewhere is one column."""
    cells: Counter[tuple[int, int]] = Counter()
    kept = {*shown, NOTHING}
    for (true, said), count in counts.items():
        if true in kept:
            cells[true, said if said in kept else _OTHERS] += count
    rows, columns = (
        [*shown, *(i for i in (_OTHERS, NOTHING) if any(pair[side] == i for pair in cells))]
        for side in (0, 1)
    )

    def cells_of(true: int) -> Iterator[dict[str, Any]]:
        total = max(sum(cells[true, said] for said in columns), 1)
        for said in columns:
            count = cells[true, said]
            colour = _RIGHT if said == true else _WRONG
            yield {"said": names[said], "count": count, "share": count / total, "colour": colour}

    return {
        "columns": [names[said] for said in columns],
        "rows": [(names[true], list(cells_of(true))) for true in rows],
    }


def _map(counts: dict[tuple[int, int], int], ids: list[int], totals: Counter[int]) -> str:
    """The whole matrix as a picture. Where classes share a pixel, it shows their largest cell."""
    side = min(len(ids), _MAP_CELLS)
    places = {class_id: index * side // len(ids) for index, class_id in enumerate(ids)}
    shares = np.zeros((side, side, 1))
    for (true, said), count in counts.items():
        if NOTHING not in (true, said):
            cell = shares[places[true], places[said]]
            cell[0] = max(cell[0], count / totals[true])
    colours = np.where(np.eye(side, dtype=bool)[..., None], _RIGHT, _WRONG)
    return data_uri((255 - np.sqrt(shares) * (255 - colours)).astype(np.uint8))


def _card(case: Case, target: Target, classes: Classes) -> dict[str, Any]:
    photo = PIL.Image.open(io.BytesIO(base64.b64decode(case.picture.partition(",")[2])))
    # A tiny image is enlarged first, or lines and names would cover it.
    pixels = photo.resize([side * (THUMBNAIL_PIXELS // max(photo.size)) for side in photo.size])
    sides = []
    for title, row in [("Truth", case.truth), ("Predicted", case.predicted)]:
        drawn = target.draw(pixels, row, classes)
        picture = None if drawn is None else data_uri(drawn, "jpeg")
        sides.append({"title": title, "picture": picture, "text": target.caption(row, classes)})
    figures = {name: value for name, value in case.figures.items() if name != "error"}
    return {"id": case.id, "picture": case.picture, "sides": sides, "figures": figures}
