"""Reads any part of a gzip or deflate stream, without unpacking it to a disk or starting over."""

import bisect
import functools
import threading
import weakref
import zlib
from collections import OrderedDict
from collections.abc import Callable
from typing import IO, Any

from ...errors import ShardsmithError

GZIP, DEFLATE = 16 + zlib.MAX_WBITS, -zlib.MAX_WBITS
_CHUNK_BYTES, _FEED_BYTES = 256 * 1024, 16 * 1024
_MAX_CHUNKS, _MAX_MARKS = 256, 4096  # of all streams together; a mark takes about 50 KiB

_chunks: OrderedDict[tuple["Inflater", int], bytes] = OrderedDict()
_marked: weakref.WeakSet["Inflater"] = weakref.WeakSet()
_marking = threading.Lock()
_opened = functools.lru_cache(maxsize=8)(lambda opener: opener())  # each holds a large buffer


class Inflater:
    """The unpacked bytes of a stream whose `form` is `GZIP` or `DEFLATE`. Threads may share it.

    It keeps copies of the decompressor as marks to go on from, and thins them to bound memory.
    """

    def __init__(self, opener: Callable[[], IO[bytes]], form: int) -> None:
        self._opener, self._form, self._lock = opener, form, threading.Lock()
        # A mark has a chunk's number, its offset in the packed stream and the decompressor there.
        self._marks: list[tuple[int, int, Any]] = [(0, 0, zlib.decompressobj(form))]
        self._latest, self._stride = self._marks[0], 1

    def read(self, start: int, size: int) -> bytes:
        """Fewer than `size` bytes only at the end. Raises `ShardsmithError` for damage."""
        parts = []
        with self._lock:
            for offset in range(start - start % _CHUNK_BYTES, start + size, _CHUNK_BYTES):
                key = self, offset // _CHUNK_BYTES
                _chunks[key] = chunk = _chunks.pop(key, None) or self._inflate_up_to(key[1])
                parts.append(chunk[max(start - offset, 0) : start + size - offset])
                if len(chunk) < _CHUNK_BYTES:
                    break
        return b"".join(parts)

    def _inflate_up_to(self, wanted: int) -> bytes:
        marks, packed = self._marks, _opened(self._opener)
        mark = marks[bisect.bisect(marks, wanted, key=lambda mark: mark[0]) - 1]
        first, offset, state = self._latest if mark[0] <= self._latest[0] <= wanted else mark
        packed.seek(offset)
        for index in range(first, wanted + 1):
            chunk, state = self._inflate_chunk(packed, state.copy())
            _chunks[self, index], self._latest = chunk, (index + 1, packed.tell(), state)
            with _marking:
                if len(_chunks) > _MAX_CHUNKS:
                    _chunks.popitem(last=False)
                if index + 1 >= self._marks[-1][0] + self._stride:
                    self._marks.append(self._latest)
                    _marked.add(self)
                    if sum(len(each._marks) for each in _marked) > _MAX_MARKS:
                        most = max(_marked, key=lambda each: len(each._marks))
                        most._marks, most._stride = most._marks[::2], most._stride * 2
        return chunk

    def _inflate_chunk(self, packed: IO[bytes], state: Any) -> tuple[bytes, Any]:
        chunk = b""
        while len(chunk) < _CHUNK_BYTES:
            data = packed.read(_FEED_BYTES)
            if state.eof:
                if self._form == DEFLATE or not data.strip(b"\0"):
                    break
                state = zlib.decompressobj(GZIP)  # gzip files may be joined
            try:
                inflated = state.decompress(data, _CHUNK_BYTES - len(chunk))
            except zlib.error as error:
                raise ShardsmithError(f"is damaged ({error}); fetch it again") from error
            if not (data or inflated or state.eof):
                raise ShardsmithError("is cut short; fetch it again")
            packed.seek(-len(state.unused_data if state.eof else state.unconsumed_tail), 1)
            chunk += inflated
        return chunk, state
