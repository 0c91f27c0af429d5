"""An example's image as it will be stored, and each page of a stack as an example of its own."""

import re
from dataclasses import replace

from ..errors import ShardsmithError
from ..images.checking import CheckedImage, check_pages
from .example import UNIT_FRAME, Example, InMemory, read_blob
from .mask_files import mask_pages


def page_id(name: str, number: int) -> str:
    """What a page of the file `name` is called. Pages count from 1."""
    return f"{name}#{number}"


def file_id(name: str) -> str:
    """What the file of a page is called. Any other name stays as it is."""
    return re.sub(r"(?i)(\.tiff?)#\d+$", r"\1", name)


def checked_pages(
    example: Example, decode: bool, bands: tuple[int, ...] | None, inflate: bool = True
) -> list[tuple[Example, CheckedImage]]:
    """An example for each page, with that page of its mask. Raises if it is a bad file."""
    assert example.image is not None
    images = check_pages(read_blob(example.image), decode=decode, bands=bands, inflate=inflate)
    if example.frame and example.frame != UNIT_FRAME:
        images[0].require_size(example.frame, "its annotation is for")
    if len(images) == 1:
        return [(example, images[0])]
    if example.boxes or example.shapes:
        raise ShardsmithError(
            f"has {len(images):,} pages, and its objects do not say which they are on; save each "
            "page as a file of its own"
        )
    pages = [replace(example, id=page_id(example.id, n + 1)) for n in range(len(images))]
    if example.mask is not None:
        try:
            masks = mask_pages(read_blob(example.mask), len(images))
        except ShardsmithError as error:
            raise ShardsmithError(f"its mask {example.mask.path} {error}") from error
        for number, (page, mask) in enumerate(zip(pages, masks, strict=True), 1):
            page.mask = InMemory(page_id(example.mask.path, number), mask)
    return list(zip(pages, images, strict=True))
