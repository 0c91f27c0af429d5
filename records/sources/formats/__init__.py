"""One module for each format. Its `read(tree, plan)` applies a plan, and guesses nothing."""

import importlib

from ..catalogue import LAYOUTS
from ..files.tree import Tree
from ..plan import Plan
from .markup import Findings


def read(tree: Tree, plan: Plan) -> Findings:
    """What the plan's layout finds in the tree.

    Raises:
        ShardsmithError: if the annotations as a whole cannot be read.
    """
    module = importlib.import_module(f".{LAYOUTS[plan.layout].module}", __package__)
    findings: Findings = module.read(tree, plan)
    return findings
