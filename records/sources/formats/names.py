"""Images whose names hold their classes."""

import re

from ...errors import option
from ...targets.classes import Name
from ...targets.example import Example
from ..files.tree import Tree
from ..pairing.references import selected
from ..plan import Plan
from .markup import Findings


def read(tree: Tree, plan: Plan) -> Findings:
    """An image's class is the first group that `label_pattern` finds in its name."""
    pattern, examples = re.compile(plan.label_pattern or ""), []
    fault = f"has no class by {option('label_pattern', pattern.pattern)}; rename it, or change that"
    for file in selected(tree, plan):
        label = Name(match[1]) if (match := pattern.search(file.name)) and match[1] else None
        examples.append(Example(file.path, file, label=label, fault=None if label else fault))
    return Findings(examples)
