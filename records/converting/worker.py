"""Writes one shard. The same job gives the same bytes, however often and wherever it runs."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import PIL.Image
import xxhash

from ..errors import ShardsmithError
from ..features import Tensor
from ..features.encoding import encode_batch
from ..images.checking import CheckedImage, has_doubtful_alpha, to_png
from ..images.decoding import decode_image
from ..images.geometry import Geometry
from ..images.levels import range_in_use
from ..jobs.threads import in_threads
from ..sources.files.file import MEBIBYTE, File
from ..store import storage
from ..store.manifest import Shard
from ..store.shards import write_shard
from ..targets.example import Example
from ..targets.mask_shapes import BadObjectFile
from ..targets.pages import checked_pages
from .fetching import fetched
from .sharding import REFERENCE, Conversion, runs_of

_BATCH_BYTES = 4 * MEBIBYTE
# So many images of each shard are decoded to see whether their alpha is one.
_GLANCES = 16


@dataclass
class ConversionTally:
    """What was seen while converting, in types that JSON keeps."""

    digests: dict[str, str] = field(default_factory=dict)  # of each stored example's image, by id
    faults: list[list[str]] = field(default_factory=list)
    class_counts: Counter[str] = field(default_factory=Counter)
    transcoded: Counter[str] = field(default_factory=Counter)
    kinds: Counter[str] = field(default_factory=Counter)
    box_changes: list[dict[str, Any]] = field(default_factory=list)
    palette: dict[str, str] = field(default_factory=dict)  # a mask that has each entry
    ranges: list[tuple[int, int]] = field(default_factory=list)  # of each 16-bit image

    def __iadd__(self, other: ConversionTally) -> ConversionTally:
        self.digests.update(other.digests)
        self.faults += other.faults
        self.class_counts.update(other.class_counts)
        self.transcoded.update(other.transcoded)
        self.kinds.update(other.kinds)
        self.box_changes += other.box_changes
        self.palette = other.palette | self.palette
        self.ranges += other.ranges
        return self


def convert_shard(
    conversion: Conversion, examples: list[Example], uri: str
) -> tuple[Shard | None, ConversionTally]:
    """Leaves a receipt beside the shard, by which a later run knows that it is finished.

    A shard with bad files gets none: a file that could not be read may be back by then.
    """
    receipt_uri, rules = f"{uri}.json", repr((conversion.rules, conversion.rendering))
    if storage.exists(receipt_uri) and storage.exists(uri):
        receipt = json.loads(storage.read_bytes(receipt_uri))
        if storage.file_size(uri) == receipt["shard"]["size"] and receipt["rules"] == rules:
            return Shard(**receipt["shard"]), ConversionTally(**receipt["tally"])

    total = ConversionTally()

    def records() -> Generator[bytes, None, None]:
        nonlocal total
        batches = runs_of(examples, lambda e: e.size + _BATCH_BYTES // 256, _BATCH_BYTES)
        glanced = {example.id for example in examples[:_GLANCES]}
        convert = partial(_convert_batch, conversion=conversion, glanced=glanced)
        spare, limit = int(_only_copies(conversion, examples[0])), threads_for(conversion.resize)
        for encoded, tally in in_threads(convert, batches, spare_cores=spare, **limit):
            total += tally
            yield from encoded

    with closing(records()) as stream:
        shard = write_shard(uri, stream, conversion.compression)
    if not total.faults:
        receipt = {"shard": asdict(shard), "tally": vars(total), "rules": rules}
        storage.write_bytes(receipt_uri, json.dumps(receipt).encode())
    return shard if shard.records else None, total


def resized_png(pixels: Any, resize: Geometry) -> bytes:
    """Exactly the pixels that a recipe of this size and fit gives."""
    return to_png(PIL.Image.fromarray(resize.image(pixels).numpy()))


def threads_for(resize: Geometry | None) -> dict[str, int]:
    """Options for `in_threads`. Resizing holds several float copies of a very large result."""
    is_huge = resize is not None and resize.size[0] * resize.size[1] > 2**24
    return {"at_most": 1} if is_huge else {}


def _only_copies(conversion: Conversion, first: Example) -> bool:
    """Writing is then half of the work, and needs a core of its own."""
    decodes = conversion.decodes or first.mask or first.shapes is not None
    return not decodes and isinstance(first.image, File) and storage.is_local(first.image.uri)


def _convert_batch(
    examples: list[Example], conversion: Conversion, glanced: set[str]
) -> tuple[list[bytes], ConversionTally]:
    tally = ConversionTally()
    rows: list[dict[str, Any]] = []
    for original, example in zip(examples, fetched(examples), strict=True):
        try:
            pages = checked_pages(
                example, conversion.decodes, conversion.rendering.bands, conversion.inflates
            )
        except ShardsmithError as error:
            tally.faults.append([example.id, str(error)])
            continue
        if len(pages) > 1:
            tally.kinds.update(stacks=1, pages=len(pages))
        if example.id in glanced and not conversion.rendering.bands:
            tally.kinds.update(glanced=1, doubtful=int(has_doubtful_alpha(pages[0][1].data)))
        made = list(filter(None, (_row_of(*page, conversion, tally) for page in pages)))
        file = original.image
        if (
            conversion.refers
            and len(pages) == len(made) == 1
            and isinstance(file, File)
            and not file.within
        ):
            made[0]["image"] = REFERENCE + file.uri.encode(errors="surrogateescape")
        rows += made
    batch = {name: [row[name] for row in rows] for name in conversion.features}
    features = conversion.features | ({"image": Tensor("string")} if conversion.refers else {})
    return encode_batch(features, batch) if rows else [], tally


def _row_of(
    example: Example, image: CheckedImage, conversion: Conversion, tally: ConversionTally
) -> dict[str, Any] | None:
    """The example's record, or else a fault. One bad file among its objects costs only that."""
    while True:
        try:
            return _convert(example, image, conversion, tally)
        except ShardsmithError as error:
            if not isinstance(error, BadObjectFile) or len(example.shapes or ()) < 2:
                tally.faults.append([example.id, str(error)])
                return None
            tally.faults.append([error.path, error.reason])
            shapes = [shape for shape in example.shapes or () if shape.outline.path != error.path]
            example = replace(example, shapes=shapes)


def _convert(
    example: Example, image: CheckedImage, conversion: Conversion, tally: ConversionTally
) -> dict[str, Any]:
    """One record's values. `tally` changes only after every check has passed."""
    resize = conversion.resize
    row: dict[str, Any] = dict(example.columns or {})
    row |= {"id": example.id.encode(errors="surrogateescape"), "image": image.data}
    row["height"], row["width"] = resize.size if resize else image.size

    if conversion.target:
        move = resize.move(image.size) if resize else None
        encoded = conversion.target.encode(example, image, conversion.rules, move)
        row |= encoded.values
        for value, count in encoded.counts.items():
            tally.class_counts[str(value)] += count
        for kind in encoded.kinds:
            tally.kinds[kind] += 1
        tally.box_changes += encoded.box_changes
        if example.mask is not None:
            tally.palette = dict.fromkeys(encoded.palette, example.mask.path) | tally.palette

    if resize:
        row["image"] = resized_png(decode_image(image.data, conversion.rendering), resize)
    elif image.transcoded:
        tally.transcoded[image.transcoded] += 1
    if image.has_chosen_bands:
        tally.kinds["bands"] += 1
    if in_use := range_in_use(image.data):
        tally.ranges.append(in_use)
    tally.digests[example.id] = xxhash.xxh3_128_hexdigest(image.data)
    return row
