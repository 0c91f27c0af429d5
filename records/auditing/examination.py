"""One pass over the shards, which looks at every image and annotation once."""

from __future__ import annotations

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, count, pairwise
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
import xxhash

from ..errors import ShardsmithError
from ..features import Feature, Image, Tensor, classes_of
from ..images.arrays import upright_image
from ..images.rendering import USUAL
from ..jobs.mapping import map_shards
from ..jobs.runner import Runner
from ..jobs.threads import in_threads
from ..reading.discovery import Listing, ShardFile
from ..reading.indexing import ShardIndex
from ..reading.source import StoredSplit, shard_chunks
from ..store import storage
from ..store.memo import Memo
from ..targets.base import Target
from ..targets.classes import Classes
from ..targets.drawing import thumbnail
from ..targets.registry import targets_in
from .likeness import FINGERPRINT, fingerprint

_USUAL_IMAGE_KEYS = ("image", "image/encoded")
_ENOUGH_PIXELS = 256  # a side, for a fingerprint or a picture on the page
_BLANK_LEVELS = 8


class Member(NamedTuple):
    """One example. Without an `id` feature, its id is its split and its position in that."""

    split: str
    id: str


class ImageSplit:
    """A split whose records hold an image: a file, or uint8 pixels."""

    def __init__(self, listing: Listing, name: str) -> None:
        features = StoredSplit(listing, name).features
        typed = [key for key, feature in features.items() if isinstance(feature, Image)]
        usual = [key for key in _USUAL_IMAGE_KEYS if key in features]
        keys = [k for k in usual + typed if features[k].form[0] in ("string", "uint8")]
        if not keys + typed:
            raise ShardsmithError(
                f"{listing.root} holds no images in {name}; its fields are {list(features)}"
            )
        self.name, self.image_key = name, (keys + typed)[0]
        as_file = {self.image_key: Tensor("string")} if self.image_key in typed else {}
        self.rendering = getattr(features[self.image_key], "rendering", USUAL)
        self.stored = StoredSplit(listing, name, as_file)
        self.targets = [target for target in targets_in(features) if _fits(target, features)]
        names, ignore_id = classes_of(features)
        self.classes = Classes.of(names, ignore_id=ignore_id)
        scalars = (key for key, f in features.items() if type(f) is Tensor and f.shape == ())
        self.columns = [key for key in scalars if key not in ("id", self.image_key)]
        self._ids = ["id"] if "id" in features and features["id"].form[1] == () else []

    def row(self, shard: ShardFile, position: int, record: bytes) -> dict[str, Any]:
        """A record's id, its image as stored, the keys of its targets, and its plain columns."""
        keys = [key for target in self.targets for key in target.keys] + self.columns
        return self.stored.arrays(shard, position, record, [*self._ids, self.image_key, *keys])

    def picture(
        self, row: dict[str, Any], at_least: int = _ENOUGH_PIXELS
    ) -> tuple[PIL.Image.Image, tuple[int, int]]:
        """A row's image, perhaps shrunk, and its full size. Raises ValueError if it is damaged."""
        value = row[self.image_key]
        if not isinstance(value, bytes):
            is_rgb = value.shape[2:] == (3,)
            return PIL.Image.fromarray(value if is_rgb else thumbnail(value)), value.shape[:2]
        image, factor = upright_image(value, self.rendering, at_least)
        return image, (image.height * factor, image.width * factor)

    def digest(self, row: dict[str, Any]) -> int:
        """64 bits that stand for a row's content. Labels enter by name, since ids may move."""
        digest, labels = xxhash.xxh3_64(), [target.class_key for target in self.targets]
        for key, value in row.items():
            if key in labels and np.ndim(value) < 2:
                value = [self.classes.by_id.get(i, i) for i in np.ravel(value).tolist()]
            if isinstance(value, np.ndarray) and value.dtype != object:
                value = value.tobytes()
            digest.update(value if isinstance(value, bytes) else ascii(value).encode())
        return digest.intdigest()

    def image_bytes(self, row: dict[str, Any]) -> bytes:
        """A row's image as it is stored."""
        return bytes(row[self.image_key])


class Place(NamedTuple):
    """Where a record lies: its split, its shard, and its position in that shard."""

    split: ImageSplit
    records: ShardIndex
    position: int

    def row(self) -> dict[str, Any]:
        """The record, read again."""
        return self.split.row(self.records.shard, self.position, self.records[self.position])


@dataclass
class Seen:
    """What a run of records showed. Records are known by their position in that run."""

    ids: list[str | None] = field(default_factory=list)
    prints: bytearray = field(default_factory=bytearray)
    shard_ends: list[int] = field(default_factory=list)
    digests: list[int] = field(default_factory=list)  # of each record, and then of each shard
    class_counts: defaultdict[str, Counter[int]] = field(
        default_factory=partial(defaultdict, Counter)
    )
    flaws: list[tuple[str, int]] = field(default_factory=list)

    def __iadd__(self, later: Seen) -> Seen:
        self.flaws += [(kind, len(self.ids) + position) for kind, position in later.flaws]
        self.shard_ends += [len(self.ids) + end for end in later.shard_ends]
        self.ids += later.ids
        self.digests += later.digests
        self.prints += later.prints
        for split, counts in later.class_counts.items():
            self.class_counts[split].update(counts)
        return self


class Examination:
    """What the pass saw of all splits, one after another, and a way back to each record.

    `runner` and `scratch` are those of `map_shards`. `memo` keeps what each image looks like.
    """

    def __init__(
        self,
        listing: Listing,
        runner: Runner,
        scratch: storage.Uri | None,
        memo: Memo | None = None,
    ) -> None:
        self.runner, self.scratch = runner, scratch
        self.splits = [ImageSplit(listing, name) for name in listing.splits]
        jobs = [(split, shard) for split in self.splits for shard in split.stored.shards]
        self._shards = [(split, ShardIndex(shard)) for split, shard in jobs]
        examine = partial(_examine, (memo or Memo()).shared_by(len(jobs)))
        # Under one name, the tallies are added up without a second copy.
        mapped = map_shards(
            examine, {"all": jobs}, runner, tally=Seen, scratch=scratch, progress="Auditing"
        )
        self.seen = mapped.tallies["all"]
        self.prints = np.frombuffer(self.seen.prints, FINGERPRINT)
        self._starts = [0, *self.seen.shard_ends]
        bounds = pairwise(accumulate((len(s.stored.shards) for s in self.splits), initial=0))
        self.positions = {
            split.name: range(self._starts[first], self._starts[end])
            for split, (first, end) in zip(self.splits, bounds, strict=True)
        }

    def shards(self) -> list[tuple[str, range]]:
        """For each shard, a digest of its split and content, and the positions of its records."""
        parts = zip(self._shards, self.seen.digests, pairwise(self._starts), strict=True)
        return [(f"{split.name} {digest:x}", range(*ends)) for (split, _), digest, ends in parts]

    def member(self, position: int) -> Member:
        """The split and id of the record at `position`."""
        split, own = self.place(position).split.name, self.seen.ids[position]
        return Member(split, own or f"{split}/{self.positions[split].index(position)}")

    def place(self, position: int) -> Place:
        """Where the record at `position` lies."""
        number = bisect(self._starts, position) - 1
        return Place(*self._shards[number], position - self._starts[number])


def _fits(target: Target, features: Mapping[str, Feature]) -> bool:
    """Other people's records may keep something else under a target's keys, such as a file."""
    own = target.features(Classes({}))
    return all(
        ("int" in features[key].form[0], len(features[key].form[1] or ()))
        == ("int" in own[key].form[0], len(own[key].form[1] or ()))
        for key in target.keys
    )


def _examine(memo: Memo, job: tuple[ImageSplit, ShardFile]) -> Seen:
    split, shard = job
    memo = memo.about("looks", split.rendering, PIL.__version__)
    numbers = count()
    chunks = ([(next(numbers), record) for record in chunk] for chunk in shard_chunks(shard))

    def examine(chunk: list[tuple[int, bytes]]) -> Seen:
        seen = Seen()
        for position, record in chunk:
            _add(seen, split, split.row(shard, position, record), memo)
        return seen

    total = Seen()
    for seen in in_threads(examine, chunks):
        total += seen
    total.shard_ends.append(len(total.ids))
    total.digests = [sum(total.digests) % 2**64]
    return total


def _add(seen: Seen, split: ImageSplit, row: dict[str, Any], memo: Memo) -> None:
    file = row[split.image_key]
    known = memo if isinstance(file, bytes) else Memo()  # bare pixels do not tell their shape
    ((mark, size, flaws),) = known.each([file], lambda _: [_look(split, row)])
    if any(size):
        flaws += filter(None, (target.flaw(row, size, split.classes) for target in split.targets))
    for target in split.targets[:1]:
        seen.class_counts[split.name].update(target.counts(row))
    seen.flaws += [(kind, len(seen.ids)) for kind in flaws]
    seen.prints += mark
    seen.digests.append(split.digest(row))
    own = row.get("id")
    own = own.decode(errors="backslashreplace") if isinstance(own, bytes) else own
    seen.ids.append(None if own is None else str(own))


def _look(split: ImageSplit, row: dict[str, Any]) -> tuple[bytes, tuple[int, int], list[str]]:
    """The fingerprint, the size and the flaws of a row's image. A damaged one has the size 0."""
    try:
        image, size = split.picture(row)
    except ValueError:
        image, size, flaws = PIL.Image.new("RGB", (1, 1)), (0, 0), ["damaged_images"]
    else:
        ranges: Any = image.getextrema()
        flaws = ["blank_images"] * all(high - low <= _BLANK_LEVELS for low, high in ranges)
    return fingerprint(image, split.image_bytes(row), size), size, flaws
