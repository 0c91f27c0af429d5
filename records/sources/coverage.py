"""The rule of coverage: every file of a source is used by its plan, or matches `ignore`."""

from collections import Counter

from ..targets.classes import first_names
from ..targets.example import Example
from .files.file import File
from .files.tree import Tree


def left_over(whole: Tree, used: Tree) -> list[File]:
    """The files of `whole` that are not in `used`."""
    paths = {file.path for file in used.files}
    return [file for file in whole.files if file.path not in paths]


def coverage_remarks(used: Tree, examples: list[Example]) -> list[str]:
    """A line that counts the plan's images that no example has, if there are any."""
    paths = {blob.path for example in examples for blob in example.blobs}
    paths |= {example.id for example in examples}
    idle = Counter(image.folder or "." for image in used.images if image.path not in paths)
    places = first_names(f"{folder}/ ({count:,})" for folder, count in idle.most_common())
    return [f"Left out, as no annotation or split list names them: {places}"] if idle else []
