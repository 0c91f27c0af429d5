"""Images without labels."""

from ...targets.example import Example
from ..files.tree import Tree
from ..pairing.references import selected
from ..plan import Plan
from .markup import Findings


def read(tree: Tree, plan: Plan) -> Findings:
    """An example for each of the plan's images."""
    return Findings([Example(file.path, file) for file in selected(tree, plan)])
