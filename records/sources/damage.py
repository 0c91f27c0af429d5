"""A short look into the files of a run that must fail anyway, so that one list names them all."""

import time

from ..errors import ShardsmithError
from ..targets.base import Rules
from ..targets.classes import Classes
from ..targets.example import Example
from ..targets.mask_rules import MaskRules
from ..targets.pages import checked_pages
from ..targets.registry import TARGETS
from .faults import Fault
from .options import SourceOptions

_SECONDS = 10.0
_MAX_BYTES = 64 * 2**20


def find_damage(
    examples: list[Example], task: str | None, classes: Classes | None, options: SourceOptions
) -> tuple[list[Fault], int]:
    """The faults in these examples' content, and how many examples there was no time for."""
    masks = MaskRules.of(classes, options.ignore_id, options.mask_values, options.mask_colors)
    faults, opened, deadline = [], 0, None
    for example in (each for each in examples if each.size <= _MAX_BYTES):
        try:
            for page, image in checked_pages(example, options.check == "decode", options.bands):
                if task:
                    TARGETS[task].encode(page, image, Rules(masks, options.bad_boxes), None)
        except ShardsmithError as error:
            faults.append(Fault(example.id, str(error)))
        opened += 1
        deadline = deadline or time.monotonic() + _SECONDS  # the first one loads the decoder
        if time.monotonic() >= deadline:
            break
    return faults, len(examples) - opened
