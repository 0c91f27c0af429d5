"""Keeps what was computed from an image, to be found again by its content, in any later run.

An entry is one file, named by a hash of all that went into it. It starts with a checksum, so one
that a kill has cut short is only a miss. The entries that were used longest ago go first.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import pickle
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import xxhash

MOST_BYTES = 10 << 30
_CHECKSUM_BYTES, _BLOCK_BYTES = 8, 4096


@dataclass
class Memo:
    """Values in a local `folder`, under keys that `context` enters. `Memo()` keeps nothing.

    `room` is how many bytes it may still write. It can be sent to a worker.
    """

    folder: str | None = None
    context: bytes = b""
    room: int = 0

    def about(self, *context: object) -> Memo:
        """For the values of one computation, which the `repr` of `context` must describe whole."""
        return replace(self, context=xxhash.xxh3_128_digest(self.context + ascii(context).encode()))

    def shared_by(self, jobs: int) -> Memo:
        """For one of so many jobs, which cannot see what the others write."""
        return replace(self, room=self.room // max(jobs, 1))

    def key(self, content: Any) -> str:
        """The key of what is computed from some bytes."""
        return xxhash.xxh3_128_hexdigest(self.context + xxhash.xxh3_128_digest(content))

    def each(self, contents: Collection[Any], compute: Callable[[list[int]], Any]) -> list[Any]:
        """A value for each of `contents`. `compute` gives those that lack, by their positions."""
        if self.folder is None:
            return list(compute(list(range(len(contents)))))
        keys = list(map(self.key, contents))
        values = list(map(self.get, keys))
        missing = [position for position, value in enumerate(values) if value is None]
        for position, value in zip(missing, compute(missing) if missing else (), strict=True):
            values[position] = value
            self.put(keys[position], value)
        return values

    def has(self, key: str) -> bool:
        """Whether `get` is likely to find a value."""
        return os.path.exists(self._path(key))

    def get(self, key: str) -> Any:
        """The value, or None."""
        try:
            with open(self._path(key), "rb") as file:
                checksum, data = file.read(_CHECKSUM_BYTES), file.read()
            os.utime(self._path(key))
        except OSError:
            return None
        return pickle.loads(data) if checksum == xxhash.xxh3_64_digest(data) else None

    def put(self, key: str, value: Any) -> None:
        """Keeps a value, if there is room."""
        if self.room <= 0:
            return
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self.room -= len(data) + _BLOCK_BYTES
        try:
            os.makedirs(os.path.dirname(self._path(key)), exist_ok=True)
            with open(self._path(key), "wb") as file:
                file.writelines([xxhash.xxh3_64_digest(data), data])
        except OSError:  # the work can go on without it
            self.room = 0

    def _path(self, key: str) -> str:
        return f"{self.folder}/{key[:2]}/{key}"


@contextlib.contextmanager
def memo_in(folder: str | None) -> Iterator[Memo]:
    """The memo in a local folder, which keeps nothing if that is None.

    Before and after, the folder is cut to `MOST_BYTES`, or to a third of what the disk has room
    for. In between it may grow by as much again.
    """
    if not folder:
        yield Memo()
        return
    os.makedirs(folder, exist_ok=True)
    versions = [importlib.metadata.version(name) for name in ("shardsmith", "tensorflow")]
    try:
        yield Memo(folder, room=_trim(folder)).about(versions, os.getenv("TF_ENABLE_ONEDNN_OPTS"))
    finally:
        _trim(folder)


def _trim(folder: str) -> int:
    """Returns the limit. Only what is named like an entry is removed."""
    entries = []
    for top, _, names in os.walk(folder):
        for name in (name for name in names if len(name) == 32 and top.endswith(f"/{name[:2]}")):
            with contextlib.suppress(OSError):
                found = os.stat(path := os.path.join(top, name))
                entries.append((found.st_mtime_ns, found.st_size + _BLOCK_BYTES, path))
    used = sum(size for _, size, _ in entries)
    limit = min(MOST_BYTES, (shutil.disk_usage(folder).free + used) // 3)
    for _, size, path in sorted(entries) if used > limit else ():
        with contextlib.suppress(OSError):
            os.remove(path)
        if (used := used - size) <= limit:
            break
    return limit
