"""Any record of a shard by its position. No file stays open, so forks and threads may share it."""

import bisect
import io
import zlib
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from ..errors import ShardsmithError
from ..store import storage
from ..store.framing import OVERHEAD_BYTES, WINDOW_BITS, unframe
from .discovery import ShardFile
from .source import check_size, scan_offsets

# A copy of zlib's state takes 40 kB, and lets inflating start from there.
_MARKS_A_SHARD, _MIN_MARK_BYTES, _BLOCK_BYTES = 64, 1 << 18, 1 << 14


class Numbered:
    """The records of some shards, by their position among all."""

    def __init__(self, shards: Sequence[ShardFile]) -> None:
        self._indexes = [ShardIndex(shard) for shard in shards]
        self._starts = [0, *accumulate(map(len, self._indexes))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, position: int) -> bytes:
        number = bisect.bisect(self._starts, position) - 1
        return self._indexes[number][position - self._starts[number]]


class ShardIndex:
    """Finds records by the offsets stored beside the shard, or else by scanning it once."""

    def __init__(self, shard: ShardFile) -> None:
        self.shard, self._file = shard, shard.offsets_uri
        self._marks: dict[int, tuple[int, int, Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_marks": {}}  # zlib's state cannot be pickled

    def __len__(self) -> int:
        return len(self._offsets) - 1 if self.shard.records is None else self.shard.records

    def __getitem__(self, position: int) -> bytes:
        uri, (start, end) = self.shard.uri, self._offsets[position : position + 2].tolist()
        if self.shard.compression:
            framed = self._inflated(WINDOW_BITS[self.shard.compression], start, end)
        else:
            framed = storage.read_bytes(uri, start, end)
        record = next(unframe(io.BytesIO(framed), uri, position), None)
        if record is None or len(record) + OVERHEAD_BYTES != end - start:
            raise self._mismatch()
        return self.shard.fill(record) if self.shard.fill else record

    @cached_property
    def _offsets(self) -> np.ndarray:
        if not self._file or self.shard.compression or not storage.exists(self._file):
            return scan_offsets(self.shard)
        size, data = check_size(self.shard), storage.read_bytes(self._file)
        offsets = np.frombuffer(data, "<i8", len(data) // 8)
        fits = len(offsets) == len(self) + 1 and (offsets[0], offsets[-1]) == (0, size)
        if not fits or (np.diff(offsets) <= 0).any():
            raise self._mismatch()
        return offsets

    def _mismatch(self) -> ShardsmithError:
        index = self._file or "what was read earlier"
        return ShardsmithError(f"{index} does not match {self.shard.uri}; restore or remove it")

    def _inflated(self, bits: int, start: int, end: int) -> bytes:
        """A range of the uncompressed stream, inflated from the nearest mark before it."""
        spacing = max(int(self._offsets[-1]) // _MARKS_A_SHARD, _MIN_MARK_BYTES)
        before = (mark for mark in list(self._marks.values()) if mark[0] <= start)
        at, read, state = max(before, key=lambda mark: mark[1], default=(0, 0, None))
        inflater, parts = state.copy() if state else zlib.decompressobj(bits), []
        with storage.open_file(self.shard.uri, block_size=spacing) as file:
            file.seek(read)
            while at < end and (block := inflater.unused_data or file.read(_BLOCK_BYTES)):
                if inflater.eof:  # gzip files may be joined end to end
                    inflater = zlib.decompressobj(bits)
                try:
                    data = inflater.decompress(block)
                except zlib.error:
                    raise self._mismatch() from None
                parts.append(data[max(start - at, 0) : end - at])
                at += len(data)
                if at // spacing not in self._marks:
                    self._marks[at // spacing] = (at, file.tell(), inflater.copy())
        return b"".join(parts)
