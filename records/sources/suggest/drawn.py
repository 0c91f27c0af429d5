"""Guesses the task, the class field and the units of annotations that have been read as markups."""

from collections import defaultdict
from collections.abc import Iterable

from ...errors import ShardsmithError, option
from ...targets.example import UNIT_FRAME
from ..files.delimited import plain
from ..formats.markup import EACH_FIELD, Attributes, is_in_fractions, values_in
from .scene import Proposal, is_good_share
from .words import word_set

_USUAL_FIELDS = word_set(
    "label labels class classes classname category name names type object objects choice choices"
)
_FORGOTTEN_SHARE, _OVERHANGING_SHARE = 0.1, 0.05


def with_tasks(proposal: Proposal, *, offers_both: bool = False) -> list[Proposal]:
    """A proposal for each task that the markups are for.

    Figures give boxes, or masks on request. With `offers_both`, outlines are meant for masks, and
    boxes beside them for detection. Tags are labels if they are asked for, or if nothing is drawn.
    """
    plan, findings = proposal.plan, proposal.findings
    markups = findings.markups
    tags = _values_of(markup.tags for markup in markups)
    is_drawn = any(markup.figures for markup in markups)
    wants_tags = plan.task in ("classification", "multilabel") or bool(
        values_in(tags, plan.label_column)
    )
    if tags and (wants_tags or not is_drawn):
        name = _class_field(tags, plan.label_column)
        has_several = any(len(values_in(markup.tags, name)) > 1 for markup in markups)
        is_multilabel = plan.task == "multilabel" or (has_several and not plan.task)
        task = "multilabel" if is_multilabel else "classification"
        return [proposal.with_keys(task=task, label_column=name)]
    if not is_drawn and not any(markup.example.fault for markup in markups):
        if useless := sorted({noun for markup in markups for noun in markup.dropped}):
            raise ShardsmithError(
                f"{markups[0].example.origin} and its like hold only {' and '.join(useless)}, "
                f"which no task can use. For bare images, pass {option('layout', 'unlabelled')}"
                f", or {option('layout', 'folders')} for class folders."
            )
        if not offers_both and plan.layout not in ("voc", "yolo"):
            return []
    proposal = _with_units(_with_class_field(proposal))
    tasks = ["detection"]
    outlined = [bool(figure.outline) for figure in findings.figures()]
    if any(outlined):
        if plan.task:
            tasks = ["segmentation" if plan.task == "segmentation" else "detection"]
        elif offers_both and (
            is_good_share(sum(outlined), len(outlined)) or not findings.states_boxes
        ):
            tasks = ["segmentation", *tasks] if findings.states_boxes else ["segmentation"]
    return [proposal.with_keys(task=task) for task in tasks]


def _with_units(proposal: Proposal) -> Proposal:
    """Some tools write fractions of the image where their format asks for pixels."""
    drawn = [m for m in proposal.findings.markups if m.figures and m.example.frame != UNIT_FRAME]
    fractional = sum(is_in_fractions(markup.figures or []) for markup in drawn)
    if proposal.plan.coordinates or fractional * 2 <= len(drawn):
        return proposal
    boxes = [figure.bounds for markup in drawn for figure in markup.figures or ()]
    if sum(max(box) > 1.02 for box in boxes) > _OVERHANGING_SHARE * len(boxes):
        raise ShardsmithError(
            f"{drawn[0].example.origin} gives boxes as fractions, and many run off the image, so x "
            "and y may be centres. Write each box in pixels, as its format asks."
        )
    reason = "Every number is a fraction of its image, though the format asks for pixels."
    return proposal.with_keys({"coordinates": reason}, coordinates="fractions")


def _with_class_field(proposal: Proposal) -> Proposal:
    labels = [f.label for f in proposal.findings.figures() if isinstance(f.label, dict)]
    fields, named = _values_of(labels), proposal.plan.label_column
    if named == EACH_FIELD or not (fields or named):
        return proposal
    # Some people make a field for each class, and fill in the one that applies.
    are_marks = len(fields) > 1 and all(len(values) == 1 for values in fields.values())
    if are_marks and not named and all(len(label) <= 1 for label in labels):
        reason = "Each region fills in one of several fields, whose names are the classes."
        return proposal.with_keys({"label_column": reason}, label_column=EACH_FIELD)
    name = _class_field(fields, named)
    lacking = sum(not values_in(label, name) for label in labels)
    if not named and lacking > _FORGOTTEN_SHARE * len(labels):
        raise ShardsmithError(
            f"{lacking:,} of {len(labels):,} regions have nothing under {name!r}, so it may not be "
            f"their class. Fill it in, or pass {option('label_column', name)} to leave those out."
        )
    return proposal.with_keys(label_column=name)


def _values_of(attributes: Iterable[Attributes]) -> dict[str, set[str]]:
    """The values of each field, under the first of its spellings."""
    values, spellings = defaultdict(set), dict[str, str]()
    for each in attributes:
        for name, given in each.items():
            values[spellings.setdefault(plain(name), name)].update(given)
    return {name: given for name, given in values.items() if given}


def _class_field(fields: dict[str, set[str]], named: str | None) -> str:
    """The one that the user names, or that has a usual name, or that alone varies."""
    choices = " or ".join(option("label_column", name) for name in list(fields)[:8])
    if named is not None:
        if plain(named) not in map(plain, fields):
            remedy = f"Pass {choices}" if fields else "Leave it out"
            raise ShardsmithError(
                f"{option('label_column', named)} is not a field of the annotations. {remedy}."
            )
        return named
    if "label" in fields:
        return "label"
    likely = [name for name in fields if plain(name) in _USUAL_FIELDS] or list(fields)
    varied = [name for name in likely if len(fields[name]) > 1]
    if len(varied) > 1:
        raise ShardsmithError(
            f"Several fields of the annotations may be the class. Pass {choices}."
        )
    return (varied or likely)[0]
