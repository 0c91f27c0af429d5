"""What a format finds, and the one route from drawn figures and ticked tags to a task's targets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...errors import option
from ...targets.classes import Classes, Name
from ...targets.example import UNIT_FRAME, Example
from ..files.delimited import plain
from ..files.file import File
from ..plan import Plan
from .figures import Figure, boxes_of, shapes_of

Attributes = dict[str, list[str]]
"""The values that were typed or ticked, by the name of their field."""

EACH_FIELD = "*"
"""The `label_column` that takes the name of whichever field is filled in for the class."""


@dataclass(slots=True)
class Markup:
    """One image's annotations, which may serve several tasks.

    `figures` is None if nobody annotated the image. `tags` describe it as a whole. `dropped` has a
    plural noun, such as "keypoints", for each thing that no task can use.
    """

    example: Example
    figures: list[Figure] | None = None
    tags: Attributes = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)

    def relabel(self, new: Callable[[Any], Name | None]) -> None:
        """Replaces each figure's label with `new(label)`."""
        self.figures = self.figures and [f._replace(label=new(f.label)) for f in self.figures]


@dataclass
class Findings:
    """What a format's `read` returns. What is wrong with one example is its `fault`.

    Attributes:
        examples: Their labels are each an `Index` or a `Name`.
        markups: For the examples that get their targets from `apply_markups`.
        classes: The list that the annotations carry, or that their format implies.
        numerals_are_ids: Whether labels such as 0 and 2 that have no list make three classes, as
            in a table. Folders called 0 and 2 make two.
        states_boxes: Whether the files give boxes of their own beside any outlines.
        files: Those that a user's reader touched.
        remarks: Sentences for the user on what was read.
    """

    examples: list[Example]
    markups: list[Markup] = field(default_factory=list)
    classes: Classes | None = None
    column_types: dict[str, type] = field(default_factory=dict)
    numerals_are_ids: bool = False
    states_boxes: bool = False
    files: list[File] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, markups: list[Markup]) -> Findings:
        return cls([markup.example for markup in markups], markups)

    def figures(self) -> Iterator[Figure]:
        """Everything that is drawn on any image."""
        return (figure for markup in self.markups for figure in markup.figures or ())


def name_of(text: str | int) -> Name | None:
    """The label that a field spells, or None if blank. Other values raise `TypeError`."""
    text = str(text) if isinstance(text, int) else str.strip(text)
    return Name(text) if text else None


def values_in(attributes: Mapping[str, Iterable[str]], field: str | None) -> list[str]:
    """A field's values, whatever the case, spaces and punctuation of its name."""
    own = (values for name, values in attributes.items() if plain(name) == plain(field or ""))
    return [*dict.fromkeys(value for values in own for value in values)] if field else []


def is_in_fractions(figures: list[Figure]) -> bool:
    """Whether figures that have an extent all lie within the first pixel or so."""
    numbers = [number for figure in figures for number in figure.bounds]
    return all(number <= 1.5 for number in numbers) and any(0 < number < 1 for number in numbers)


def apply_markups(findings: Findings, plan: Plan) -> None:
    """Gives each example the labels, boxes or shapes of the plan's task, and counts the rest.

    An image that nobody annotated gives no example.
    """
    markups, counts, changed = findings.markups, Counter[str](), 0
    wants_labels = plan.task in ("classification", "multilabel")
    for markup in markups:
        counts.update(markup.dropped)
        if wants_labels:
            counts["figures"] += len(markup.figures or ())
            if markup.figures is not None:
                set_labels(markup.example, values_in(markup.tags, plan.label_column), plan.task)
        else:
            counts["tags"] += sum(map(len, markup.tags.values()))
            if markup.figures is not None:
                changed += _apply_figures(markup.example, markup.figures, plan, counts)
    if changed and plan.task == "detection" and not findings.states_boxes:
        masks = option("task", "segmentation")
        findings.remarks.append(f"Outlines ({changed:,}) became boxes; {masks} draws masks")
    if changed and plan.task == "segmentation":
        findings.remarks.append(f"Rectangles ({changed:,}) are filled in the masks")
    if parts := [f"{noun} ({count:,})" for noun, count in sorted(counts.items()) if count]:
        findings.remarks.append("Not stored: " + ", ".join(parts))
    if idle := {id(m.example) for m in markups if not (m.example.is_annotated or m.example.fault)}:
        findings.examples = [example for example in findings.examples if id(example) not in idle]
    if wants_labels and markups:
        findings.classes = None  # that list is for the figures
    findings.markups = []


def set_labels(example: Example, names: Iterable[str], task: str | None) -> None:
    """Gives an example the `labels` or the `label` that its task needs, or a fault for too many."""
    labels = [*map(Name, dict.fromkeys(names))]
    if task == "multilabel":
        example.labels = labels
    elif len(labels) > 1:
        example.fault = f"has several labels; keep one, or pass {option('task', 'multilabel')}"
    elif labels:
        example.label = labels[0]


def _apply_figures(example: Example, drawn: list[Figure], plan: Plan, counts: Counter[str]) -> int:
    """Returns how many outlines became boxes, or how many rectangles were filled."""
    if drawn and isinstance(drawn[0].label, dict):
        drawn = [f._replace(label=name) for f in drawn for name in _classes_in(f.label, plan)]
    if plan.coordinates == "fractions":
        example.frame = UNIT_FRAME
    elif example.frame != UNIT_FRAME and is_in_fractions(drawn) and not example.fault:
        example.fault = "has coordinates in fractions, unlike the others; mend them"
    if plan.task == "detection":
        example.boxes = boxes_of([figure for figure in drawn if figure.label])
        counts["areas without a class"] += sum(figure.label is None for figure in drawn)
        return sum(bool(figure.outline and figure.label) for figure in drawn)
    example.shapes = shapes_of(drawn)
    counts["objects without an outline"] += len(drawn) - len(example.shapes)
    return sum(figure.outline is None for figure in drawn)


def _classes_in(attributes: Attributes, plan: Plan) -> list[Name | None]:
    if plan.label_column is None:
        return [Name("object")]
    is_each = plan.label_column == EACH_FIELD
    names = attributes if is_each else values_in(attributes, plan.label_column)
    return [*map(Name, names)] or [None]
