"""An audit as a self-contained page, with each group's pictures side by side."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import resources
from typing import TYPE_CHECKING, Any

import jinja2

from ..targets.drawing import data_uri, thumbnail
from .examination import Examination

if TYPE_CHECKING:
    from .findings import Audit

TITLES = {
    "leaks": "Leaks: one image in several splits",
    "conflicts": "Conflicts: one image with different labels",
    "duplicates": "Duplicates: one image several times in a split",
    "damaged_images": "Images that do not decode",
    "blank_images": "Blank images",
    "empty_masks": "Masks with only id 0 and ignored pixels",
    "tiny_boxes": "Images with a box under 4 pixels wide or high",
    "odd_sizes": "Images far smaller or larger than the others",
    "odd_shapes": "Images far from the others' proportions",
}
"""Each kind of finding in words, the gravest first."""

_GROUPS_SHOWN, _MEMBERS_SHOWN, _PICTURE_PIXELS = 40, 6, 160


def render_page(
    title: str, audit: Audit, groups: Mapping[str, list[list[int]]], found: Examination
) -> str:
    """The page. `groups` has the positions in `found` of each kind of finding."""

    def card(position: int) -> dict[str, Any]:
        place = found.place(position)
        split, row = place.split, place.row()
        captions = (target.caption(row, split.classes) for target in split.targets)
        card = {"member": found.member(position), "caption": "; ".join(captions)}
        try:
            image, size = split.picture(row)
        except ValueError:
            return card
        pixels = thumbnail(image, _PICTURE_PIXELS)
        for target in split.targets:
            pixels = pixels if (drawn := target.draw(pixels, row, split.classes)) is None else drawn
        return card | {"picture": data_uri(pixels), "size": size}

    sections = [
        {
            "title": TITLES[kind],
            "count": len(groups[kind]),
            "groups": [
                {"cards": list(map(card, group[:_MEMBERS_SHOWN])), "count": len(group)}
                for group in groups[kind][:_GROUPS_SHOWN]
            ],
        }
        for kind in TITLES
        if groups.get(kind)
    ]
    names = dict.fromkeys(name for counts in audit.class_counts.values() for name in counts)
    source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True)
    return template.render(title=title, audit=audit, sections=sections, names=names)
