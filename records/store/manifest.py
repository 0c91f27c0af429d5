"""manifest.json: what a folder of records holds."""

import json
import re
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..errors import ShardsmithError
from ..features import Feature, Image, classes_of, feature_from_json, feature_to_json
from . import storage
from .framing import compression_name

MANIFEST = "manifest.json"
FORMAT, VERSION = "shardsmith", 2
CLASS_COUNTS = "class_counts"  # the note that gives, for each split, a count for each class id
LEVELS = "levels"  # the note that says that 16-bit images were looked for, and what they use
SPANS = "spans"  # the note of a window: for each span, its folder's name in the store
SPAN_STORE = ".spans"  # that store, in the folder of a step's outputs
SKIPPED = "skipped.jsonl"  # the side file that gives each file left out, and the reason
MAX_MANIFEST_BYTES = 64 << 20

_MARK = re.compile(rb'"format":\s*"shardsmith"')
_OUR_SHARD = re.compile(r"Split-[^/]+/data-\d{5,}-of-\d{5,}\.tfrecord(\.gz|\.zlib)?")


@dataclass(frozen=True)
class Shard:
    """One TFRecord file: how many records and bytes it has, and its checksum."""

    path: str  # relative to the dataset's folder
    records: int
    size: int
    xxh128: str

    @property
    def offsets_path(self) -> str:
        """Where an uncompressed shard's record offsets are: TFX reads all of `Split-*`."""
        return f"offsets/{self.path.removeprefix('Split-').removesuffix('.tfrecord')}.bin"


@dataclass(frozen=True)
class Split:
    """One split's shards, in reading order, and the type of each field."""

    shards: tuple[Shard, ...]
    features: dict[str, Feature]  # none if the records are not Examples
    compression: str | None = None
    structure: Any = None  # how the fields nest; None for a flat dict

    @property
    def count(self) -> int:
        return sum(shard.records for shard in self.shards)


@dataclass(frozen=True)
class Manifest:
    """What a folder of records holds: its `splits` by name, and what its converter noted."""

    splits: dict[str, Split]
    notes: dict[str, Any] = field(default_factory=dict)
    files: tuple[str, ...] = ()  # side files that belong to the dataset

    @property
    def features(self) -> dict[str, Feature]:
        """The features of all splits. Where splits disagree on one, the first split's."""
        features: dict[str, Feature] = {}
        for split in self.splits.values():
            features |= {name: f for name, f in split.features.items() if name not in features}
        return features

    @property
    def classes(self) -> tuple[str, ...]:
        return classes_of(self.features)[0]

    @property
    def ignore_id(self) -> int | None:
        return classes_of(self.features)[1]

    @property
    def compression(self) -> str | None:
        """The first split's compression."""
        return next((split.compression for split in self.splits.values()), None)

    def paths(self) -> set[str]:
        """Every file that the dataset owns, but for the manifest itself."""
        paths = set(self.files)
        for split in self.splits.values():
            paths.update(shard.path for shard in split.shards)
            paths.update(shard.offsets_path for shard in split.shards if not split.compression)
        return paths

    def to_json(self) -> dict[str, Any]:
        splits = {
            name: {
                "records": split.count,
                "compression": split.compression,
                "features": {key: feature_to_json(f) for key, f in split.features.items()},
                "structure": split.structure,
                "shards": [asdict(shard) for shard in split.shards],
            }
            for name, split in self.splits.items()
        }
        return {
            "format": FORMAT,
            "version": VERSION,
            "classes": self.classes,
            "ignore_id": self.ignore_id,
            "splits": splits,
            "files": self.files,
            "notes": self.notes,
        }

    def save(self, uri: storage.Uri) -> None:
        text = json.dumps(self.to_json(), indent=1) + "\n"
        if len(text) > MAX_MANIFEST_BYTES:
            raise ShardsmithError(f"{uri}: the manifest would pass 64 MiB; use larger shards")
        storage.write_bytes(storage.join(uri, MANIFEST), text.encode())

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Manifest":
        if data["version"] > VERSION:
            raise ShardsmithError(
                f"it has format version {data['version']}, and this release reads up to "
                f"{VERSION}; upgrade shardsmith"
            )
        splits = {name: _split_from_json(name, split) for name, split in data["splits"].items()}
        _complete_images(splits, data["version"])
        manifest = cls(splits, data["notes"], tuple(data["files"]))
        for path in manifest.paths():
            check_relative(path)
        return manifest

    @classmethod
    def load(cls, uri: storage.Uri) -> "Manifest":
        """The manifest in the folder `uri`."""
        manifest = cls.find(uri)
        if manifest is None:
            raise ShardsmithError(
                f"{uri} has no {MANIFEST} of ours; give a folder that write or convert finished"
            )
        return manifest

    @classmethod
    def find(cls, uri: storage.Uri) -> "Manifest | None":
        """The manifest in the folder `uri`, or None if it has none or another tool's."""
        file = storage.join(uri, MANIFEST)
        if not storage.is_file(file):
            return None
        if storage.file_size(file) > MAX_MANIFEST_BYTES:
            raise ShardsmithError(f"{file} is over the limit of 64 MiB for a manifest")
        text = storage.read_bytes(file)
        # A damaged manifest may have lost its mark, and its shards must not pass as foreign.
        if not _MARK.search(text) and not any(map(_OUR_SHARD.fullmatch, storage.list_files(uri))):
            return None
        try:
            return cls.from_json(json.loads(text))
        except ShardsmithError as error:
            raise ShardsmithError(f"{file}: {error}") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise ShardsmithError(
                f"{file} is damaged ({error!r:.200}); restore it, or remove the folder"
            ) from None


def _complete_images(splits: dict[str, Split], version: int) -> None:
    """Splits are written one by one, and all are read with the levels of `train`."""
    of_train = splits["train"].features if "train" in splits else {}
    for features in (split.features for split in splits.values()):
        for name, image in features.items():
            if isinstance(image, Image):
                shared = getattr(of_train.get(name), "levels", None) if image.is_rendered else None
                is_old = image.only_jpegs_turn or version == 1
                features[name] = replace(
                    image, levels=image.levels or shared, only_jpegs_turn=is_old
                )


def shard_path(split: str, index: int, count: int, compression: str | None) -> str:
    suffix = {None: "", "GZIP": ".gz", "ZLIB": ".zlib"}[compression]
    return f"Split-{split}/data-{index:05d}-of-{count:05d}.tfrecord{suffix}"


def check_relative(path: str) -> None:
    """Overwriting removes the files that a manifest lists, so they must lie inside its folder."""
    if {"", ".", ".."} & set(path.split("/")):
        raise ShardsmithError(f"the path {path!r} leads outside the dataset's folder")


def _split_from_json(name: str, data: dict[str, Any]) -> Split:
    split = Split(
        tuple(Shard(**shard) for shard in data["shards"]),
        {key: feature_from_json(feature) for key, feature in data["features"].items()},
        compression_name(data["compression"]),
        data["structure"],
    )
    if split.count != data["records"]:
        raise ValueError(f"the shards of split {name} do not add up to {data['records']} records")
    return split
