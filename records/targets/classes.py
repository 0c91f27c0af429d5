"""The one owner of which id a label has, and of which id is ignored."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from ..errors import ShardsmithError, option

Color = tuple[int, int, int]
Reading = Literal["ids", "binary", "greys", "colors", "instances"]
"""What the values in masks are."""
MAX_ID = 65535
_NUMERAL = re.compile(r"([0-9]{1,5})(\.0*)?")


class Index(NamedTuple):
    """A position in the list that came with the annotation, as in YOLO or a `ClassLabel`."""

    value: int


class Name(NamedTuple):
    """A folder, a cell, an XML tag or a COCO category. "7" is a name like any other."""

    text: str


def as_id(text: str) -> int | None:
    """The id that a folder or a cell spells, as `3` or a spreadsheet's `3.0`."""
    match = _NUMERAL.fullmatch(text)
    return int(match[1]) if match else None


def are_grey(colors: Iterable[Color]) -> bool:
    return all(min(color) == max(color) < 256 for color in colors)


def first_names(names: Iterable[str]) -> str:
    """As many as fit a line of a message."""
    names = list(names)
    return ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")


def folded(name: str) -> str:
    """macOS and Windows match names this loosely, so annotations made there may rely on it."""
    return unicodedata.normalize("NFC", name).casefold()


@dataclass(frozen=True)
class Classes:
    """Names by id. `colors` may be partial, and may give ids that have no name, such as 255.

    `origin` says where the list comes from, for messages. `is_default` marks a list that a format
    only implies, and `is_bare` a file of names without a header, whose first line might be a title.
    `id_of_value` gives the id of each mask value that is not its own id; 255 means ignored.
    """

    by_id: dict[int, str]
    origin: str = ""
    colors: dict[Color, int] = field(default_factory=dict)
    is_default: bool = False
    is_bare: bool = False
    ignore_id: int | None = None
    id_of_value: dict[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, names: Iterable[str], origin: str = "", ignore_id: int | None = None) -> Classes:
        return cls(dict(enumerate(names)), origin, ignore_id=ignore_id)

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """Without gaps: an id that the list leaves out is named by its number."""
        count = max(self.by_id, default=-1) + 1
        return tuple(self.by_id.get(number, str(number)) for number in range(count))

    @property
    def fill(self) -> int:
        """The id of mask pixels that no image covers."""
        if self.ignore_id is not None:
            return self.ignore_id
        return 255 if len(self.names) <= 255 else MAX_ID

    @property
    def mask_dtype(self) -> str:
        """The narrowest type that holds every id. Without class names, any id may occur."""
        return "uint8" if 0 < len(self.names) <= 256 and self.fill <= 255 else "uint16"

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        alike = Counter(map(folded, self.by_id.values()))
        loose = {folded(name): i for i, name in self.by_id.items() if alike[folded(name)] == 1}
        return loose | {name: number for number, name in self.by_id.items()}

    def __contains__(self, label: Index | Name) -> bool:
        return self._find(label) is not None

    def id_of(self, label: Index | Name) -> int:
        """A name matches in any letter case that is unambiguous. Raises for an unknown label."""
        found = self._find(label)
        if found is None:
            raise ShardsmithError(
                f"has the class {label[0]!r}, which is not among the {len(self.by_id)} of "
                f"{self.origin}; correct it, or add it to the list given with {option('classes')}"
            )
        return found

    def reading_of(self, labels: Iterable[Index | Name]) -> dict[Index | Name, Index | Name]:
        """What each of a dataset's labels means, which is in doubt for numerals only.

        Names that are all numerals index this list if none of them is a name in it.
        """
        meant = {label: label for label in labels}
        numbers = {label: as_id(label.text) for label in meant if isinstance(label, Name)}
        for label, number in numbers.items():
            if label not in self and number is not None and Name(str(number)) in self:
                meant[label] = Name(str(number))  # 01 or 1.0 for the class 1
        if any(number is None or meant[label] in self for label, number in numbers.items()):
            return meant
        return meant | {label: Index(number or 0) for label, number in numbers.items()}

    def extended(self, later: Classes) -> Classes:
        """With the names that only `later` has at the end, so that no id moves."""
        known = set(self.names)
        new = [name for _, name in sorted(later.by_id.items()) if name not in known]
        return replace(self, by_id=self.by_id | dict(enumerate(new, len(self.names))))

    def mapped(self, class_map: Mapping[str, str | None]) -> tuple[Classes, dict[int, int | None]]:
        """The classes after renaming, merging and dropping, and the new id of each old one.

        Ids that this list leaves out get no class, and a class renamed to None has no new id.
        """
        meant = self.reading_of(map(Name, class_map))
        for old in (old for old in class_map if meant[Name(old)] not in self):
            raise ShardsmithError(
                f"The file given with {option('class_map')} renames {old!r}, and the classes are "
                f"{first_names(self.by_id.values())}. Correct that line, or remove it."
            )
        renames = {self.id_of(meant[Name(old)]): new for old, new in class_map.items()}
        names = {i: renames.get(i, name) for i, name in sorted(self.by_id.items())}
        kept = dict.fromkeys(name for name in names.values() if name is not None)
        if class_map and not kept:
            raise ShardsmithError(f"The file given with {option('class_map')} drops every class.")
        ids = {name: number for number, name in enumerate(kept)}
        new = replace(self, by_id=dict(enumerate(kept)), colors={})
        return new, {old: None if name is None else ids[name] for old, name in names.items()}

    def _find(self, label: Index | Name) -> int | None:
        if isinstance(label, Index):
            return label.value if label.value in self.by_id else None
        return self._ids.get(label.text, self._ids.get(folded(label.text)))
