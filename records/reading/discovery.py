"""Finds the shards at a path: from our manifest, or among other people's files."""

import glob
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..errors import ShardsmithError, option
from ..store import globbing, storage
from ..store.framing import sniff
from ..store.joining import joined_manifest
from ..store.manifest import MAX_MANIFEST_BYTES, Manifest, Shard
from ..store.split_names import SHARD_SPLITS
from ..store.transaction import JOURNAL

_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(SHARD_SPLITS)})(?![a-z])", re.IGNORECASE)
_SHARD_NAME = re.compile(
    r"(?:tfrecords?|\.tfrec|\.records?|\d-of-\d+)[-_.\d]*(?:\.gz|\.gzip|\.zlib|\.zz)?$",
    re.IGNORECASE,
)
_IMAGE_NAME = re.compile(r"\.(jpe?g|png)$", re.IGNORECASE)
# These may hold valid records or be named like them, but are unfinished, backups, logs or models.
_NOT_DATA = re.compile(
    r"(^|/)(\.|__MACOSX/|_temporary/|beam-temp-|variables\.data-|tf_serving_warmup_requests)"
    r"|tfevents|\.incomplete|(\.tmp|\.bak|\.orig|\.partial|~)$"
)

Paths = storage.Uri | Sequence[storage.Uri]
"""Where records lie: in one place, or in several folders that are read as one."""


@dataclass(frozen=True)
class ShardFile:
    """One file of records, and what is known of it without reading it."""

    uri: str
    compression: str | None
    records: int | None = None  # None if nothing lists it
    listed: Shard | None = None  # its entry in our manifest
    fill: Callable[[bytes], bytes] | None = None  # completes each record as it is read

    @property
    def offsets_uri(self) -> str | None:
        """Where the offsets of its records are, if it is one of ours."""
        listed = self.listed
        return self.uri.removesuffix(listed.path) + listed.offsets_path if listed else None


@dataclass(frozen=True)
class Listing:
    """The shards found at a path, by split."""

    root: str
    splits: dict[str, list[ShardFile]]
    manifest: Manifest | None = None  # None for other people's files

    def split_name(self, split: str | None) -> str:
        """`split`, or the only one there is."""
        if split is None and len(self.splits) == 1:
            return next(iter(self.splits))
        if split is None or split not in self.splits:
            problem = "has several splits" if split is None else f"has no split {split!r}"
            remedy = f"give {option('split')} one of {list(self.splits)}"
            raise ShardsmithError(f"{self.root} {problem}; {remedy}")
        return split


def find_records(path: Paths) -> Listing:
    """The shards of a folder, a file or a glob, or of several of them, by split."""
    if not isinstance(path, str | os.PathLike):
        return _joined([find_records(each) for each in path])
    uri = storage.absolute(path)
    if storage.is_file(uri):
        return _of_files(uri, [uri], named=True)
    if storage.exists(uri):
        return _of_folder(uri)
    if not glob.has_magic(uri):
        raise ShardsmithError(f"{path} does not exist; give a folder, a file or a glob")
    fixed = re.split(r"[*?\[]", uri)[0].rfind("/")
    matches = (name for name in globbing.glob(uri) if not _NOT_DATA.search(name[fixed:]))
    return _of_files(uri, [name for name in matches if not storage.is_folder(name)])


def holds_records(path: storage.Uri) -> bool:
    """Whether `path` is our records, or has files named like TFRecords and none like an image."""
    if Manifest.find(path):
        return True
    names = storage.list_files(path) or [storage.absolute(path)]
    is_shard = (_SHARD_NAME.search(name) and not _NOT_DATA.search(name) for name in names)
    return any(is_shard) and not any(map(_IMAGE_NAME.search, names))


def list_shards(path: Paths, split: str | None = None) -> list[ShardFile]:
    """The shards of one split, in order."""
    listing = find_records(path)
    return listing.splits[listing.split_name(split)]


def _joined(listings: list[Listing]) -> Listing:
    if not listings:
        raise ShardsmithError("the list of folders is empty; give at least one")
    if len(listings) == 1:
        return listings[0]
    splits = defaultdict[str, list[ShardFile]](list)
    for name, shards in (item for listing in listings for item in listing.splits.items()):
        splits[name] += shards
    manifests = {each.root: each.manifest for each in listings if each.manifest}
    is_ours = all(each.manifest for each in listings)
    return Listing(listings[0].root, dict(splits), joined_manifest(manifests) if is_ours else None)


def _ours(root: str) -> Listing | None:
    manifest = Manifest.find(root)
    if manifest is None:
        if storage.exists(storage.join(root, JOURNAL)):
            raise ShardsmithError(f"{root} holds no dataset: a write did not finish; write again")
        return None
    splits = {
        name: [
            ShardFile(storage.join(root, shard.path), split.compression, shard.records, shard)
            for shard in split.shards
        ]
        for name, split in manifest.splits.items()
    }
    return Listing(root, splits, manifest)


def _of_folder(root: str) -> Listing:
    if listing := _ours(root):
        return listing
    parent, _, name = root.rpartition("/")
    if name.startswith("Split-") and (listing := _ours(parent)):
        split = listing.split_name(name.removeprefix("Split-"))
        return replace(listing, splits={split: listing.splits[split]})
    paths = [path for path in storage.list_files(root) if not _NOT_DATA.search(path)]
    homes = {
        match[1].rstrip("/")
        for path in paths
        if (match := re.fullmatch(r"(|.*/)(?:Split-[^/]+/[^/]+|dataset_info\.json)", path))
    }
    if len(homes) > 1 and "" not in homes:
        raise ShardsmithError(f"{root} holds several datasets; give one of {sorted(homes)}")
    if homes and "" not in homes:
        return _of_folder(storage.join(root, homes.pop()))
    if "dataset_info.json" in paths and (listing := _of_tfds(root, paths)):
        return listing
    paths = [path for path in paths if re.match("Split-[^/]+/[^/]+$", path)] or paths
    splits = defaultdict(list)
    for shard in _shards_among([storage.join(root, path) for path in paths]):
        splits[_split_of(shard.uri.removeprefix(storage.join(root, "")))].append(shard)
    if not splits:
        raise ShardsmithError(f"{root} holds no dataset: no file in it is a TFRecord file")
    unnamed = "other" if len(splits) > 1 else _split_of(name) or "train"
    return Listing(root, {split or unnamed: shards for split, shards in splits.items()})


def _of_files(source: str, uris: list[str], named: bool = False) -> Listing:
    """Files that the user picked, which are read together."""
    from fsspec.utils import glob_translate

    homes = {match[1] for uri in uris if (match := re.fullmatch(r"(.*)/Split-[^/]+/[^/]+", uri))}
    for listing in filter(None, map(_ours, homes)):
        # The manifest also knows the shards that a glob would match, had they not gone missing.
        pattern = re.compile(re.escape(source) + "$" if named else glob_translate(source))
        listed = (shard.uri for shards in listing.splits.values() for shard in shards)
        picked = {*uris, *filter(pattern.match, listed)}
        splits = {k: [s for s in v if s.uri in picked] for k, v in listing.splits.items()}
        splits = {name: shards for name, shards in splits.items() if shards}
        if len(homes) > 1 or not splits:
            raise ShardsmithError(f"{source} is not part of one dataset; give a dataset's folder")
        return replace(listing, splits=splits)
    shards = _shards_among(uris, named)
    if not shards:
        raise ShardsmithError(f"{source} matches no TFRecord file")
    names = {_split_of("/".join(shard.uri.split("/")[-2:])) for shard in shards}
    return Listing(source, {(len(names) == 1 and names.pop()) or "train": shards})


def _of_tfds(root: str, paths: list[str]) -> Listing | None:
    """A TFDS folder, whose description gives each shard's count."""
    info = storage.join(root, "dataset_info.json")
    try:
        described = json.loads(storage.read_bytes(info, 0, MAX_MANIFEST_BYTES))
        counts = {s["name"]: list(map(int, s["shardLengths"])) for s in described["splits"]}
    except (ValueError, KeyError, TypeError, RecursionError):
        return None  # Other libraries use this file name too.
    splits = {}
    for split, lengths in counts.items():
        pattern = re.compile(rf"-{re.escape(split)}\.tfrecord-(\d+)-of-\d+$")
        found = {int(match[1]): path for path in paths if (match := pattern.search(path))}
        if found:
            for index in sorted(set(range(len(lengths))) - set(found)):
                name = f"{split}.tfrecord-{index:05d}-of-{len(lengths):05d}"
                raise ShardsmithError(f"{info} lists the shard {name}, which is missing")
            shards = (_sniffed(storage.join(root, found[i]), True) for i in range(len(lengths)))
            splits[split] = [
                replace(s, records=n) for s, n in zip(shards, lengths, strict=True) if s
            ]
    return Listing(root, splits) if splits else None


def _shards_among(uris: list[str], named: bool = False) -> list[ShardFile]:
    """The shards in order. A file that only its numbers set apart from a shard is no stray."""
    found = {uri: _sniffed(uri, named) for uri in sorted(uris, key=_natural)}
    series = {tuple(_natural(uri)[::2]) for uri, shard in found.items() if shard}
    kept = (uri for uri in found if tuple(_natural(uri)[::2]) in series)
    return [shard for uri in kept if (shard := found[uri] or _sniffed(uri, named=True))]


def _sniffed(uri: str, named: bool = False) -> ShardFile | None:
    """The file as a shard, judged by its content; None for a stray file."""
    named = named or bool(_SHARD_NAME.search(uri))
    if not storage.is_file(uri):
        if named:
            raise ShardsmithError(f"{uri} is a link to a missing file; restore it or remove it")
        return None
    size = storage.file_size(uri)
    is_records, compression = sniff(storage.read_bytes(uri, 0, min(size, 8192)) if size else b"")
    if is_records:
        return ShardFile(uri, compression)
    if not named:
        return None
    if size:
        raise ShardsmithError(
            f"{uri} is damaged at its start or is no TFRecord file; restore it or move it away"
        )
    return ShardFile(uri, None)


def _split_of(path: str) -> str | None:
    if match := re.search(r"(?:^|/)Split-([^/]+)", path):
        return match[1]
    # A folder that is named for a split outranks a word in the file's name.
    *folders, name = path.split("/")
    matches = [*map(_SPLIT_WORD.fullmatch, folders), *reversed(list(_SPLIT_WORD.finditer(name)))]
    return next((match[1].lower() for match in matches if match), None)


def _natural(path: str) -> list[str | int]:
    """A sort key that puts part-2 before part-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", path))]
