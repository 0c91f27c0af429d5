"""One scorer a task, in NumPy alone, for Judge, `evaluate` and stock Evaluator."""

from .base import NOTHING, Scorer, Scores
from .boxes import BoxScorer
from .class_match import ClassMatch
from .multilabel import MultilabelScorer
from .single_label import LabelScorer, MaskScorer

__all__ = [
    "NOTHING",
    "BoxScorer",
    "ClassMatch",
    "LabelScorer",
    "MaskScorer",
    "MultilabelScorer",
    "Scorer",
    "Scores",
]
