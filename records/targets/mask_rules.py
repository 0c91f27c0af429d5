"""Reads each mask as a plan says: which values are classes, and which is ignored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import ShardsmithError, option
from .classes import MAX_ID, Classes, Reading, first_names
from .mask_colors import BLACK, as_color, by_color
from .mask_edges import as_shown, has_two_whites, is_soft, is_specked, white_pixels
from .mask_files import SAVE_AGAIN, MaskIds

READINGS = {
    "ids": "The masks' values are class ids",
    "binary": "The masks are black and white, which are stored as the ids 0 and 1",
    "greys": "Each grey in the masks is a class",
    "colors": "Each colour in the masks is a class",
    "instances": "Each value in the masks is an object, and all are of one class",
}


def names_fit(classes: Classes, reading: Reading, colors: int = 0) -> bool:
    """Whether the list can name the classes of this reading. Of two, the ground needs no name."""
    count = 2 if reading in ("binary", "instances") else colors
    return not count or len(classes.by_id) in (0, count, 1 if count == 2 else 0)


@dataclass(frozen=True)
class MaskRules:
    """Turns masks into class ids, and says at the end which classes there are.

    Attributes:
        classes: those of the reading. If it has no names, the ids that occur decide.
        ignore_id: the one that the user gave.
        has_table: whether a class file gives the colours their ids.
        mapped: the classes after a class map, and `new_ids` the ids that it changes.
    """

    classes: Classes
    ignore_id: int | None
    reading: Reading = "ids"
    has_table: bool = False
    mapped: Classes | None = None
    new_ids: Mapping[int, int] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        classes: Classes | None,
        ignore_id: int | None,
        reading: Reading | None,
        colors: Sequence[str] = (),
    ) -> MaskRules:
        """The rules for the options `classes`, `ignore_id`, `mask_values` and `mask_colors`."""
        classes, reading = classes or Classes({}), reading or "ids"
        if reading not in ("binary", "instances") and not colors:
            return cls(classes, ignore_id, reading, has_table=reading != "ids")
        if not names_fit(classes, reading, len(colors)):
            raise ShardsmithError(
                f"{classes.origin} names {len(classes.by_id)} classes, and with "
                f"{option('mask_values', reading)} the masks have {len(colors) or 2}. Give "
                f"{option('classes')} a list with one name for each."
            )
        table = {as_color(color): number for number, color in enumerate(colors)}
        names = [name for _, name in sorted(classes.by_id.items())] or {
            "colors": ["background" if as_color(color) == BLACK else color for color in colors],
            "instances": ["object"],
        }.get(reading, [str(number) for number in range(len(colors) or 2)])
        names = ["background", *names] if len(names) < (len(colors) or 2) else names
        origin = classes.origin if classes.by_id else "the masks' values"
        return cls(Classes(dict(enumerate(names)), origin, table), ignore_id, reading)

    def with_class_map(self, class_map: Mapping[str, str | None], seen: set[int]) -> MaskRules:
        """These rules, then renaming, merging and ignoring. Unnamed ids are those `seen`."""
        before = self.conclude(seen, is_padded=False)
        by_id = {0: before.names[0]} | before.by_id
        if (ignored := before.ignore_id) is not None:
            by_id.setdefault(ignored, str(ignored))
            class_map = {by_id[ignored]: None, **class_map}
        after, ids = replace(before, by_id=by_id).mapped(class_map)
        is_free = self.ignore_id is not None and self.ignore_id >= len(after.names)
        fill = self.ignore_id if is_free else replace(after, ignore_id=None).fill
        after = replace(after, ignore_id=fill)
        new_ids = {old: after.fill if new is None else new for old, new in ids.items()}
        return replace(self, mapped=after, new_ids=new_ids)

    def applied(self, mask: MaskIds) -> MaskIds:
        """The class ids of a file's mask. Raises for a value that means no class."""
        if self.reading == "binary":
            return self.renumbered(self._binary(mask))
        if self.reading == "instances":
            objects = dict.fromkeys(self.objects_in(mask), 1)
            rest = {v: self._void if v and mask.form != "color" else 0 for v in mask.counts}
            return self.renumbered(mask.renumbered(rest | objects))
        if self.reads_by_color(mask):
            return self.renumbered(by_color(mask, self.classes, self.reading == "greys"))
        _refuse_soft(mask)
        if stored := self.classes.id_of_value:
            mask = mask.renumbered({k: self._void if v == 255 else v for k, v in stored.items()})
        self.refuse_other_ids(mask.counts)
        return self.renumbered(mask)

    def objects_in(self, mask: MaskIds) -> list[int]:
        """The values that number an object. A lone 255 beside low numbers is the usual void."""
        _refuse_soft(mask)
        if mask.form == "color":
            return [value for value in mask.counts if mask.color_of(value) != BLACK]
        values = mask.counts.keys() - {0, self.ignore_id}
        is_void = self.ignore_id is None and 0 < max(values - {255}, default=0) < 128
        return sorted(values - {255} if is_void else values)

    def _binary(self, mask: MaskIds) -> MaskIds:
        shown = as_shown(mask) or (mask if mask.form == "palette" else None)
        # The values of black and white cannot be set aside.
        ignored = (mask.counts.keys() & {self.ignore_id}) - {0, 1, 255, MAX_ID}
        if shown and ignored:
            shown = shown.renumbered(dict.fromkeys(ignored, 0))
        white = white_pixels(shown) if shown else None
        if white is None and shown and is_specked(shown):
            white = shown.ids > 127
        if white is None or (shown and has_two_whites(shown)):
            found = f"holds {first_names(map(str, shown.counts))}" if shown else "is in colour"
            raise ShardsmithError(
                f"{found}, and is not black and white; repaint it, or pass "
                f"{option('mask_values', 'greys' if shown else 'colors')} if each is a class"
            )
        ids = white.view(np.uint8)
        return MaskIds.of(np.where(mask.ids == min(ignored), mask.ids, ids) if ignored else ids)

    def renumbered(self, mask: MaskIds) -> MaskIds:
        """Ids of the declared classes as those after the class map."""
        return mask.renumbered(self.new_ids) if self.new_ids else mask

    def reads_by_color(self, mask: MaskIds) -> bool:
        table = self.classes.colors
        if self.has_table and mask.form in ("grey", "bit", "array"):  # these may hold its ids
            return all(mask.color_of(value) in table for value in mask.counts)
        if mask.form == "color" or self.reading != "ids":
            return True
        is_voc = self.classes.is_default and mask.form == "rgb"  # equal channels may be ids too
        return is_voc and all(mask.color_of(value) in table for value in mask.counts)

    @property
    def _void(self) -> int:
        """The ignore id before any class map."""
        return replace(self, mapped=None).fill

    @property
    def fill(self) -> int:
        """The id of padding and of ignored regions."""
        if self.mapped is not None:
            return self.mapped.fill
        if self.ignore_id is not None:
            return self.ignore_id
        return MAX_ID if 255 in self.classes.by_id else 255

    def conclude(self, seen: set[int], is_padded: bool) -> Classes:
        """The classes and the ignore id, given the ids in every stored mask."""
        if self.mapped is not None:
            return self.mapped
        by_id, origin = dict(self.classes.by_id), self.classes.origin
        if not by_id:
            origin = "the masks' values"
        by_id = by_id or {number: str(number) for number in seen | {0}}
        # A list that jumps to 255 only gives the ignore id a name, such as "void".
        has_ids = self.reading == "ids" or self.has_table
        white_is_class = not has_ids or {254, 255} <= by_id.keys()
        is_filled = is_padded or self.fill in seen - by_id.keys()
        if self.ignore_id is not None:
            ignore_id: int | None = self.ignore_id
        else:
            ignore_id = (self.fill if is_filled else None) if white_is_class else 255
        if has_ids and ignore_id == max(by_id) and len(by_id) > 1:
            del by_id[max(by_id)]
        return Classes(by_id, origin, ignore_id=ignore_id)

    def refuse_other_ids(self, counts: Mapping[int, int]) -> None:
        """Raises if any of these values, each with its number of pixels, means no class."""
        named, ignore_id = self.classes.by_id, 255 if self.ignore_id is None else self.ignore_id
        if named:
            outside = counts.keys() - {0, ignore_id, *named}
            among = f"the {len(named)} classes of {self.classes.origin}"
        else:
            # A white far above the other ids would make a class of every id below it.
            whites = counts.keys() & {255, MAX_ID} - self.new_ids.keys()
            outside = {i for i in whites if i > ignore_id and i - 1 not in counts}
            among = f"the classes, since the ignore id is {ignore_id}"
        if outside:
            ids = ", ".join(f"{i} ({counts[i]} pixels)" for i in sorted(outside)[:5])
            raise ShardsmithError(
                f"has ids outside {among}: {ids}; correct it, list them with {option('classes')}, "
                f"or pass {option('ignore_id')}"
            )


def _refuse_soft(mask: MaskIds) -> None:
    if is_soft(mask):
        raise ShardsmithError(
            "has scattered grey levels, as lossy compression or smoothing leaves; "
            f"{SAVE_AGAIN}, or pass {option('mask_values', 'binary')} if there are two classes"
        )
