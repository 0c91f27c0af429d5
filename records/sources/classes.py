"""Settles one class list for a source, and turns every label into an id in it."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable

from ..errors import ShardsmithError, option
from ..targets.classes import MAX_ID, Classes, Index, Name, as_id, folded
from ..targets.example import Example
from .class_files.class_lists import read_class_list, title_question
from .class_files.class_map import ClassMap
from .files.globs import composed
from .files.tree import Tree
from .formats.markup import Findings
from .plan import Plan

_BACKGROUND = re.compile(r"_*(background|bg)_*", re.IGNORECASE)
_NO_CLASS = re.compile(r"_*(background|bg|void|un(label+ed|known)|none|other)_*", re.IGNORECASE)
_PLURAL = re.compile(r"[^siu]s$")
# Numbers above this that use under a tenth of their range are codes, such as article numbers.
_SMALL_IDS = 1000


def labels_of(examples: list[Example]) -> set[Index | Name]:
    """Every label that these examples or their objects have."""
    return {label for example in examples for label in example.each_label()}


def declared_classes(tree: Tree, plan: Plan, findings: Findings) -> Classes | None:
    """The plan's class list, or else the annotations' own."""
    own = findings.classes
    chosen = read_class_list(tree, tree.one(plan.classes, "classes")) if plan.classes else None
    if plan.layout == "tfrecords":  # which has read that list by the ids of its own format
        return own
    if chosen is not None and own is not None and own.is_default and not chosen.colors:
        colors = {c: index for c, index in own.colors.items() if index in {*chosen.by_id, 255}}
        return dataclasses.replace(chosen, colors=colors, is_default=True)
    return chosen or own


def name_labels(findings: Findings, declared: Classes | None) -> Classes:
    """Makes every label the `Name` of a class, and returns the list that has those names.

    An example whose label is not in `declared` gets a fault.
    """
    labels, own = labels_of(findings.examples), findings.classes
    if any(isinstance(label, Name) and composed(label.text) != label.text for label in labels):
        _relabel(findings.examples, lambda x: Name(composed(x.text)) if isinstance(x, Name) else x)
        labels = labels_of(findings.examples)
    classes = declared or _classes_in_use(labels, findings)
    meant: dict[Index | Name, Index | Name] = {}
    if own and not own.is_default and all(Name(name) in classes for name in own.by_id.values()):
        # The user's list has the annotations' own names, perhaps in another order.
        meant = {label: Name(own.by_id[own.id_of(label)]) for label in labels if label in own}
    elif declared is None:
        meant = {label: Name(str(label.value)) for label in labels if isinstance(label, Index)}
    meant = classes.reading_of(labels - meant.keys()) | meant
    are_names = any(isinstance(label, Name) for label in meant.values())
    refuse_title(classes, {classes.id_of(x) for x in meant.values() if x in classes}, are_names)
    name_of = functools.cache(lambda label: Name(classes.by_id[classes.id_of(meant[label])]))
    _relabel(findings.examples, name_of)
    return classes


def number_labels(
    examples: list[Example], classes: Classes, class_map: ClassMap, task: str | None
) -> Classes:
    """Turns each `Name` into its id, and returns the list that the ids index.

    Labels and boxes get `class_map` here. In masks that are drawn from objects, id 0 is for every
    pixel of no object.
    """
    if task != "segmentation":
        new, ids = classes.mapped(class_map)
        _relabel(examples, functools.cache(lambda label: ids[classes.id_of(label)]))
        return new
    if 0 not in classes.by_id:
        classes = dataclasses.replace(classes, by_id={0: "background", **classes.by_id})
    elif not _BACKGROUND.fullmatch(classes.by_id[0]):
        others = [name for name in classes.names if not _BACKGROUND.fullmatch(name)]
        classes = Classes.of(["background", *others], classes.origin)
    _relabel(examples, lambda name: 0 if _BACKGROUND.fullmatch(name.text) else classes.id_of(name))
    return classes


def refuse_two_spellings(labels: Iterable[str]) -> None:
    """Stops at names that differ only in letter case."""
    spellings: dict[str, str] = {}
    for label in sorted(name for name in labels if len(name) > 1):  # A and a are two letters
        if (other := spellings.setdefault(folded(label), label)) != label:
            raise ShardsmithError(
                f"The labels {other!r} and {label!r} differ only in letter case. Give "
                f"{option('classes')} a list with one to join them, or both to keep them apart."
            )


def refuse_title(classes: Classes, used: set[int], are_names: bool = False) -> None:
    """Stops if a bare list's first line may be a title, and the data has no use for one entry."""
    if not classes.is_bare or _NO_CLASS.fullmatch(classes.names[0]):
        return
    first, *rest = classes.names
    used = used & classes.by_id.keys()
    # A title is itself unused among names; among ids, it pushes the last name past the highest.
    spare = 0 if are_names else len(rest)
    if spare in used:
        return
    is_capital = first[0].isupper()
    is_unlike = (
        (is_capital and not any(name[0].isupper() for name in rest))
        or len(first.split()) > max(len(name.split()) for name in rest)
        or (len(rest) > 1 and _PLURAL.search(first) and not any(map(_PLURAL.search, rest)))
        or _BACKGROUND.fullmatch(rest[0])
    )
    # A set may simply lack a class, so a line in the style of the others needs an exact fit.
    if is_unlike or (is_capital and len(used) == len(rest) > 1):
        raise title_question(classes.origin, first)


def as_ids(labels: set[Index | Name], findings: Findings) -> set[Index | Name]:
    """The labels as positions, if all of them are that; else none."""
    numbers = {
        label.value if isinstance(label, Index) else as_id(label.text)
        for label in labels
        if isinstance(label, Index) or findings.numerals_are_ids
    }
    return set() if None in numbers else {Index(number or 0) for number in numbers}


def _classes_in_use(labels: set[Index | Name], findings: Findings) -> Classes:
    """The list for labels that came without one: every id up to the highest, or sorted names."""
    ids = [int(label[0]) for label in as_ids(labels, findings)]
    if ids and min(ids) >= 0 and max(ids) <= min(max(_SMALL_IDS, 10 * len(ids)), MAX_ID):
        # In a mask, an unused 0 is the background.
        first = int(min(ids) > 0 and any(example.shapes for example in findings.examples))
        return Classes({i: str(i) for i in range(first, max(ids) + 1)}, "the labels, which are ids")
    names = sorted({str(label[0]) for label in labels})
    if all(name.isascii() and name.isdigit() for name in names):
        # By value, so that 10 comes after 9. Python's `int` refuses very long numerals.
        names.sort(key=lambda name: (len(name.lstrip("0")), name.lstrip("0")))
    return Classes.of(names, "the labels")


def _relabel(examples: list[Example], new: Callable[..., Name | int | None]) -> None:
    for example in examples:
        try:
            if example.fault is None:
                example.relabel(new)
        except ShardsmithError as error:
            example.fault = str(error)
