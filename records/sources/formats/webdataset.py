"""WebDataset: tar files in which the members of one sample share a name up to the first dot."""

from collections import defaultdict
from typing import Any

from ...errors import ShardsmithError, option
from ...targets.example import Example
from ..files.file import MEBIBYTE, File
from ..files.parsers import load_json
from ..files.tree import Tree, has_image_extension
from ..plan import Plan
from ..tables.cells import scalar_of
from ..tables.features import feature_names, settle_types
from .markup import Findings, set_labels

_TEXT = ("cls", "label", "class", "txt", "text", "json")
_MAX_MEMBER_BYTES = 16 * MEBIBYTE

Sample = dict[str, File]
"""Its members, by what follows the first dot in their names."""


def read(tree: Tree, plan: Plan) -> Findings:
    """`label_column` names the member or JSON key of the answer. Other fields become features."""
    samples = samples_in(tree.select(plan.images or ["."]))
    return with_columns(tree.for_each(lambda sample: _example(tree, plan, sample), samples))


def with_columns(examples: list[Example], *taken: str) -> Findings:
    """Findings in which each column has one type, and a name that is not the records' or taken."""
    names = feature_names(dict.fromkeys(key for e in examples for key in e.columns or ()), taken)
    for example in examples:
        example.columns = {names[key]: each for key, each in (example.columns or {}).items()}
    return Findings(examples, column_types=settle_types(examples), numerals_are_ids=True)


def samples_in(files: list[File]) -> list[Sample]:
    """The samples that have an image."""
    samples: dict[tuple[str, str], Sample] = defaultdict(dict)
    for file in files:
        key, _, suffix = file.name.partition(".")
        samples[file.folder, key][suffix.lower()] = file
    return [sample for sample in samples.values() if any(map(is_picture, sample))]


def fields_of(tree: Tree, sample: Sample) -> dict[str, Any]:
    """A sample's texts and the keys of its JSON. Raises `ShardsmithError` if one is malformed."""
    fields: dict[str, Any] = {}
    for key, file in sample.items():
        if file.extension in _TEXT:
            is_json = file.extension == "json" and file.size <= _MAX_MEMBER_BYTES
            value = load_json(tree, file) if is_json else tree.text(file, _MAX_MEMBER_BYTES).strip()
            fields = (value if isinstance(value, dict) else {key.partition(".")[0]: value}) | fields
    return fields


def is_picture(key: str) -> bool:
    return has_image_extension(f".{key}")


def is_called(key: str, name: str | None) -> bool:
    """Whether a member has this name, with or without its extension."""
    return name is not None and name.lower() in (key, key.rpartition(".")[0])


def _example(tree: Tree, plan: Plan, sample: Sample) -> Example:
    is_masked = plan.task == "segmentation"
    masks = [f for key, f in sample.items() if is_masked and is_called(key, plan.label_column)]
    name = plan.image_column
    keys = [key for key in sample if (is_called(key, name) if name else is_picture(key))]
    images = [sample[key] for key in keys if sample[key] not in masks]
    first = (images or [*sample.values()])[0]
    example = Example(first.path, first, origin=first.within.whole.path if first.within else None)
    try:
        if len(images) != 1:
            problem = f"has {len(images)} images among {', '.join(sample)}"
            raise ShardsmithError(f"{problem}; name one with {option('image_column')}")
        fields = fields_of(tree, sample)
        if is_masked:
            example.mask = next(iter(masks), None)
        elif plan.task:
            _read_answer(example, fields.pop(plan.label_column or "", None), plan.task)
        if plan.task and not (example.is_annotated or example.fault):
            raise ShardsmithError("has no label or mask, unlike the other samples; add it")
        example.columns = {key: scalar_of(value) for key, value in fields.items()}
    except ShardsmithError as error:
        example.fault = str(error)
    return example


def _read_answer(example: Example, value: Any, task: str) -> None:
    """Sets the labels in a field. As on the Hugging Face hub, -1 stands for a withheld answer."""
    values = value if isinstance(value, list) else [value]
    if value in (None, "", -1, "-1"):
        return
    if not all(isinstance(each, int | str) for each in values):
        raise ShardsmithError(f"has the label {value!r:.60}, which is no class; correct it")
    set_labels(example, map(str, values), task)
