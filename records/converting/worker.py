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
from ..features.encoding import encode_batch
from ..images.checking import to_png
from ..images.decoding import decode_image
from ..images.geometry import Geometry
from ..jobs.threads import in_threads
from ..sources.files.file import MEBIBYTE, File
from ..store import storage
from ..store.manifest import Shard
from ..store.shards import write_shard
from ..targets.base import checked_image
from ..targets.example import Example
from ..targets.mask_shapes import BadObjectFile
from .fetching import fetched
from .sharding import Conversion, runs_of

_BATCH_BYTES = 4 * MEBIBYTE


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

    def __iadd__(self, other: ConversionTally) -> ConversionTally:
        self.digests.update(other.digests)
        self.faults += other.faults
        self.class_counts.update(other.class_counts)
        self.transcoded.update(other.transcoded)
        self.kinds.update(other.kinds)
        self.box_changes += other.box_changes
        self.palette = other.palette | self.palette
        return self


def convert_shard(
    conversion: Conversion, examples: list[Example], uri: str
) -> tuple[Shard | None, ConversionTally]:
    """Leaves a receipt beside the shard, by which a later run knows that it is finished.

    A shard with bad files gets none: a file that could not be read may be back by then.
    """
    receipt_uri, rules = f"{uri}.json", repr(conversion.rules)
    if storage.exists(receipt_uri) and storage.exists(uri):
        receipt = json.loads(storage.read_bytes(receipt_uri))
        if storage.file_size(uri) == receipt["shard"]["size"] and receipt["rules"] == rules:
            return Shard(**receipt["shard"]), ConversionTally(**receipt["tally"])

    total = ConversionTally()

    def records() -> Generator[bytes, None, None]:
        nonlocal total
        batches = runs_of(examples, lambda e: e.size + _BATCH_BYTES // 256, _BATCH_BYTES)
        convert = partial(_convert_batch, conversion=conversion)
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
    examples: list[Example], conversion: Conversion
) -> tuple[list[bytes], ConversionTally]:
    tally = ConversionTally()
    rows = []
    for example in fetched(examples):
        rows += _rows_of(example, conversion, tally)
    batch = {name: [row[name] for row in rows] for name in conversion.features}
    return encode_batch(conversion.features, batch) if rows else [], tally


def _rows_of(example: Example, conversion: Conversion, tally: ConversionTally) -> list[Any]:
    """The example's record, or none and a fault. One bad file among its objects costs only that."""
    try:
        return [_convert(example, conversion, tally)]
    except ShardsmithError as error:
        if not isinstance(error, BadObjectFile) or len(example.shapes or ()) < 2:
            tally.faults.append([example.id, str(error)])
            return []
        tally.faults.append([error.path, error.reason])
        shapes = [shape for shape in example.shapes or () if shape.outline.path != error.path]
    return _rows_of(replace(example, shapes=shapes), conversion, tally)


def _convert(example: Example, conversion: Conversion, tally: ConversionTally) -> dict[str, Any]:
    """One record's values. `tally` changes only after every check has passed."""
    image, original = checked_image(example, conversion.decodes)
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
        row["image"] = resized_png(decode_image(image.data), resize)
    elif image.transcoded:
        tally.transcoded[image.transcoded] += 1
    tally.digests[example.id] = xxhash.xxh3_128_hexdigest(original)
    return row
