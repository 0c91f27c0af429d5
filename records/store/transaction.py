"""Puts a dataset into a folder, so that a kill leaves the old one whole or none at all."""

import hashlib
import json
import re
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from ..errors import ShardsmithError, option
from ..features import Feature
from . import locking, storage
from .framing import compression_name
from .manifest import CLASS_COUNTS, MANIFEST, Manifest, Shard, Split, check_relative, shard_path
from .shards import STAGED, staged_offsets

WORK = ".shardsmith"
JOURNAL = f"{WORK}/journal.json"


def check_split_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise ShardsmithError(f"{name!r} cannot name a split; use letters, digits, _, . and -")


class Transaction:
    """Stages shards inside `out`, then commits them.

    The commit replaces the whole dataset, or with `split` only that split. With a `resume_key`,
    staged files outlive a failure, for the next transaction that has the same key.
    """

    def __init__(
        self,
        out: storage.Uri,
        overwrite: bool = False,
        resume_key: str | None = None,
        *,
        split: str | None = None,
    ) -> None:
        if split is not None:
            check_split_name(split)
        self.out = storage.absolute(out)
        self._overwrite, self._split, self._keep = overwrite, split, resume_key is not None
        self._name = hashlib.sha256((resume_key or uuid.uuid4().hex).encode()).hexdigest()[:32]
        self.staging = self._uri(f"{WORK}/{self._name}")

    def __enter__(self) -> "Transaction":
        if storage.is_file(self.out):
            raise ShardsmithError(f"{self.out} is a file; give a folder to write in")
        with ExitStack() as stack:
            stack.enter_context(storage.needing_room(self.out))
            if not storage.exists(self.out):
                stack.callback(storage.remove_if_empty, self.out)
            self._check_lock = stack.enter_context(locking.exclusive(self.out))
            self._recover()
            self._old = Manifest.find(self.out)
            self._check_room()
            left = storage.list_files(self._uri(WORK))
            stale = [self._uri(f"{WORK}/{p}") for p in left if not p.startswith(self._name)]
            storage.for_each(self.out, storage.remove, stale)
            self._release = stack.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._release:
            self._check_lock()
            self._recover()
            if not self._keep:
                storage.remove_tree(self._uri(WORK))
            if isinstance(error, OSError):
                raise error  # through `needing_room`

    def shard_uri(self, split: str, index: int) -> str:
        """Where `write_shard` should stage a shard."""
        check_split_name(split)
        return storage.join(self.staging, f"{split}-{index:05d}{STAGED}")

    def commit(
        self,
        features: Mapping[str, Feature],
        shards: Mapping[str, Sequence[Shard]],
        compression: str | None = None,
        notes: Mapping[str, Any] | None = None,
        files: Mapping[str, bytes] | None = None,
        *,
        structure: Any = None,
    ) -> Manifest:
        """Moves the staged shards into place, in the order given, and writes the manifest last."""
        compression, files = compression_name(compression), files or {}
        old, kept = self._old or Manifest({}), self._kept()
        moves, splits = {}, {}
        for name, staged in shards.items():
            check_split_name(name)
            placed = []
            sources = storage.for_each(self.out, self._staged, staged)
            for index, (shard, source) in enumerate(zip(staged, sources, strict=True)):
                placed.append(
                    replace(shard, path=shard_path(name, index, len(staged), compression))
                )
                moves[placed[-1].path] = source
                if not compression:
                    moves[placed[-1].offsets_path] = staged_offsets(source)
            splits[name] = Split(tuple(placed), dict(features), compression, structure)
        for index, (name, content) in enumerate(files.items()):
            check_relative(name)
            moves[name] = storage.join(self.staging, f"side-file-{index}")
            storage.write_bytes(moves[name], content)
        new = Manifest(kept.splits | splits, {**kept.notes, **(notes or {})}, (*kept.files, *files))
        new.save(self.staging)
        self._check_strangers(set(moves), set(splits))

        self._check_lock()
        dropped = old.paths() - kept.paths()
        journal = {"paths": sorted(dropped | set(moves)), "kept": kept.to_json()}
        storage.write_bytes(self._uri(JOURNAL), json.dumps(journal).encode())
        if dropped:
            storage.remove(self._uri(MANIFEST))

        def place(path: str) -> None:
            self._check_lock()
            storage.move(moves[path], self._uri(path))

        storage.for_each(self.out, place, moves)
        self._check_lock()
        storage.move(storage.join(self.staging, MANIFEST), self._uri(MANIFEST))
        self._keep = False
        self._recover(new)
        return new

    def _uri(self, path: str) -> str:
        return storage.join(self.out, path)

    def _staged(self, shard: Shard) -> str:
        uri = storage.join(self.staging, shard.path.rpartition("/")[2])
        with suppress(FileNotFoundError):
            if storage.file_size(uri) == shard.size:
                return uri
        raise ShardsmithError(f"{uri} is missing or has changed since it was written")

    def _kept(self) -> Manifest:
        """What remains of the old dataset after the commit."""
        old = self._old
        if old is None or self._split is None or set(old.splits) <= {self._split}:
            return Manifest({})

        def others(by_split: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in by_split.items() if name != self._split}

        notes = {key: others(v) if key == CLASS_COUNTS else v for key, v in old.notes.items()}
        return replace(old, splits=others(old.splits), notes=notes)

    def _check_room(self) -> None:
        overwrite = option("overwrite", True)
        if self._old is None:
            if storage.exists(self._uri(MANIFEST)):
                raise ShardsmithError(f"{self._uri(MANIFEST)} is not ours; write to another folder")
            visible = [path for path in storage.list_files(self.out) if not path.startswith(".")]
            if visible and not self._overwrite:
                raise ShardsmithError(
                    f"{self.out} already exists and holds other files, such as {visible[0]}; write "
                    f"to another folder, or pass {overwrite}, which leaves those files alone"
                )
        elif not self._overwrite and (self._split is None or self._split in self._old.splits):
            what = "a dataset" if self._split is None else f"split {self._split!r}"
            raise ShardsmithError(
                f"{what} already exists in {self.out}; write elsewhere, or pass {overwrite}"
            )
        self._check_strangers(set(), {self._split} if self._split else set())

    def _check_strangers(self, paths: set[str], splits: set[str]) -> None:
        """Refuses to replace a file that is not ours, or to put shards beside one."""
        owned = self._old.paths() if self._old else set()
        folders = tuple(
            f"Split-{name}/" for name in splits - set(self._old.splits if self._old else ())
        )
        for path in storage.list_files(self.out):
            if path not in owned and (path in paths or path.startswith(folders)):
                raise ShardsmithError(
                    f"{self._uri(path)} already exists and is not ours to replace; move it, or "
                    "write to another folder"
                )

    def _recover(self, committed: Manifest | None = None) -> None:
        """Ends a commit, finished or cut short: removes its files that no manifest lists."""
        if not storage.exists(self._uri(JOURNAL)):
            return
        journal = json.loads(storage.read_bytes(self._uri(JOURNAL)))
        found = committed or Manifest.find(self.out)
        manifest = found or Manifest.from_json(journal["kept"])
        storage.for_each(self.out, self._remove, set(journal["paths"]) - manifest.paths())
        if manifest.splits and not found:
            manifest.save(self.out)
        storage.remove(self._uri(JOURNAL))

    def _remove(self, path: str) -> None:
        check_relative(path)
        storage.remove(self._uri(path))
        while path := path.rpartition("/")[0]:
            storage.remove_if_empty(self._uri(path))
