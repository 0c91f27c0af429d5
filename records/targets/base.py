"""What every kind of annotation provides."""

from __future__ import annotations

import abc
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from ..images.checking import CheckedImage
from .classes import Classes
from .example import Example

if TYPE_CHECKING:
    from ..features import Feature
    from .mask_rules import MaskRules

Row = Mapping[str, Any]
"""One example's values by key, as tensors or arrays."""


class Move(Protocol):
    """Where one image's pixels go, when it is resized or augmented."""

    def mask(self, ids: Any, fill: int) -> Any:
        """Class ids `[H, W]` in the new frame. Pixels that the image does not cover are `fill`."""

    def boxes(self, boxes: Any) -> tuple[Any, Any]:
        """Boxes `[N, 4]` in 0..1 of the new frame, and whether each is still in view."""


class Rules(NamedTuple):
    """How a dataset's annotations are read: what its masks hold, and the policy for bad boxes."""

    masks: MaskRules
    bad_boxes: str


class EncodedTarget(NamedTuple):
    """One example's values for `Target.features`, and what a conversion reports of them.

    `palette` has an "index=colour" for each palette index that was taken for an id. `kinds` are
    words under which the example is counted, such as the form of its mask.
    """

    values: dict[str, Any]
    counts: Mapping[int, int]
    box_changes: tuple[dict[str, Any], ...] = ()
    palette: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()


class Target(abc.ABC):
    """How one kind of annotation is stored, moved, counted and drawn."""

    task: ClassVar[str]
    keys: ClassVar[tuple[str, ...]]
    """The keys that records must have. `features` may name more, which older records lack."""
    class_key: ClassVar[str]
    """The key that holds class ids."""
    unit: ClassVar[str]
    """What `counts` counts, in the plural."""
    moves: ClassVar[bool] = False
    """Whether the annotation lies in the image, so that `moved` changes it."""
    needs_names: ClassVar[bool] = False
    """Whether records hold this target only if they name their classes."""

    @abc.abstractmethod
    def features(self, classes: Classes) -> dict[str, Feature]:
        """What is stored, by key."""

    @abc.abstractmethod
    def encode(
        self, example: Example, image: CheckedImage, rules: Rules, move: Move | None
    ) -> EncodedTarget:
        """The annotation of an example whose labels are ids. Raises if it is a bad file."""

    def moved(self, tensors: Row, move: Move, classes: Classes) -> dict[str, Any]:
        """This target's tensors of one example, after its image has made `move`."""
        return {key: tensors[key] for key in self.keys}

    def counts(self, row: Row) -> Counter[int]:
        """How often each id occurs in one example. A mask's ignore id is among them."""
        ids, counts = np.unique(np.asarray(row[self.class_key]), return_counts=True)
        return Counter(dict(zip(ids.tolist(), counts.tolist(), strict=True)))

    def extents(self, row: Row, size: tuple[int, int]) -> list[tuple[int, float]]:
        """The class of each thing that is marked in an image of `size`, and its size in pixels."""
        return []

    def agree(self, one: Row, other: Row) -> bool:
        """Whether two copies of an image, perhaps of different sizes, are annotated alike."""
        return self.counts(one) == self.counts(other)

    def flaw(self, row: Row, size: tuple[int, int], classes: Classes) -> str | None:
        """What looks wrong in the annotation of an image of this size, as an audit's key."""
        return None

    def draw(self, pixels: Any, row: Row, classes: Classes) -> np.ndarray | None:
        """The image with the annotation on it, as uint8 RGB; None if `caption` says it all."""
        return None

    def caption(self, row: Row, classes: Classes) -> str:
        """The names of the classes in one example."""
        names = dict(enumerate(classes.names))
        ids = (number for number in self.counts(row) if number != classes.ignore_id)
        return ", ".join(names.get(number, str(number)) for number in ids)
