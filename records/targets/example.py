"""One record to be, as a layout finds it: references to bytes, and annotations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..errors import ShardsmithError

Scalar = bool | int | float | str | None
_MAX_FILE_BYTES = 2**30

UNIT_FRAME = (1, 1)
"""The frame of coordinates that are given as fractions of the image."""


class Blob(Protocol):
    """An encoded image or mask: a file, a member of an archive, or a cell of a table."""

    @property
    def path(self) -> str: ...

    @property
    def size(self) -> int: ...

    @property
    def version(self) -> str:
        """Changes whenever the content may have."""

    @property
    def block(self) -> str:
        """Shared by blobs that are cheapest to read together; otherwise empty."""

    def read(self) -> bytes: ...


class InMemory(NamedTuple):
    """A `Blob` whose bytes are at hand."""

    path: str
    data: bytes
    version: str = ""
    block: str = ""

    @property
    def size(self) -> int:
        return len(self.data)

    def read(self) -> bytes:
        return self.data


def read_blob(blob: Blob) -> bytes:
    if blob.size > _MAX_FILE_BYTES:
        raise ShardsmithError(
            f"has {blob.size:,} bytes, over the limit of 1 GiB; shrink or tile it"
        )
    return blob.read()


class Box(NamedTuple):
    """In pixels of the example's `frame`. A crowd or a difficult object is `ignored`."""

    label: Any
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    ignored: bool = False


class Runs(NamedTuple):
    """Pairs of a start and a length. Pixels count from 1, down the columns or `along_rows`."""

    numbers: Sequence[int]
    along_rows: bool = False


class Shape(NamedTuple):
    """One object in a mask.

    `outline` is a list of polygons, each x0, y0, x1, y1 and so on in the example's `frame`; a dict
    with either kind of COCO's RLE; `Runs`; or a `Blob`, a file that is black around the object.
    A region that is `ignored` has no label, and is drawn with the ignore id.
    """

    label: Any
    outline: Any
    ignored: bool = False


@dataclass(slots=True)
class Example:
    """With a `fault` it is a bad file. `frame` is the annotated height and width.

    A layout gives each label as an `Index` or a `Name`, and sets only what its task needs: `label`,
    `labels`, `mask` or `shapes`, or `boxes`. An empty list means "none here", and None "unknown".
    `origin` is the path of the file that annotates it. As `split`, a layout gives only a word that
    stands in that file; `sources.splits` decides the split.
    """

    id: str
    image: Blob | None = None
    split: str | None = None
    label: Any = None
    labels: list[Any] | None = None
    mask: Blob | None = None
    shapes: list[Shape] | None = None
    boxes: list[Box] | None = None
    frame: tuple[int, int] | None = None
    columns: dict[str, Scalar] | None = None
    fault: str | None = None
    origin: str | None = None

    @property
    def is_annotated(self) -> bool:
        annotations = (self.label, self.labels, self.mask, self.shapes, self.boxes)
        return any(each is not None for each in annotations)

    @property
    def blobs(self) -> list[Blob]:
        """Everything that converting it reads."""
        found: list[Blob] = [] if self.image is None else [self.image]
        if self.mask is not None:
            found.append(self.mask)
        if self.shapes:
            found += [shape.outline for shape in self.shapes if hasattr(shape.outline, "read")]
        return found

    @property
    def size(self) -> int:
        return sum(blob.size for blob in self.blobs)

    def each_label(self) -> list[Any]:
        """Its own label or labels, or those of its objects."""
        if self.label is not None:
            return [self.label]
        objects = self.boxes or self.shapes or ()
        return self.labels or [each.label for each in objects if each.label is not None]

    def relabel(self, new: Callable[[Any], Any]) -> None:
        """Replaces each label with `new(label)`. Where that is None, the label or box goes."""
        if self.label is not None:
            self.label = new(self.label)
        if self.labels:
            self.labels = [label for label in map(new, self.labels) if label is not None]
        if self.boxes:
            boxes = (box._replace(label=new(box.label)) for box in self.boxes)
            self.boxes = [box for box in boxes if box.label is not None]
        if self.shapes:
            self.shapes = [s if s.ignored else s._replace(label=new(s.label)) for s in self.shapes]
