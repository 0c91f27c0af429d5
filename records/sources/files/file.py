"""References to bytes, small enough to send to a worker in place of the bytes."""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import struct
import zlib
from typing import Any, Literal, NamedTuple

from ...errors import ShardsmithError
from ...store import storage
from .inflating import DEFLATE, GZIP, Inflater

MEBIBYTE = 2**20
_DAMAGED = "is damaged in {}; fetch that again"
_BAD_FILE = (errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.ELOOP)
_ZIP_HEADER, _ZIPPED = struct.Struct("<4s22xHH"), ("stored", "deflated")


class Within(NamedTuple):
    """Where bytes lie in a file. `start` leads to a zip member's header, or to unpacked bytes."""

    whole: File
    start: int
    packing: Literal["plain", "gzip", "stored", "deflated"]
    packed_size: int = 0
    crc: int = 0


class File(NamedTuple):
    """A file, or a member of the archive at `uri`. `path` is relative to the source, with slashes.

    Reading raises `ShardsmithError`, without the path, if the file is at fault. A failure of the
    storage says nothing about the file, and stays an `OSError` so that nothing skips over it.
    """

    path: str
    uri: str
    size: int
    version: str
    within: Within | None = None

    @property
    def block(self) -> str:
        """A key shared by files that lie close together in a compressed stream, to read in turn."""
        if self.within is None:
            return ""
        whole, start, packing = self.within[:3]
        top, _, outer = whole.within[:3] if whole.within else (whole, 0, packing)
        if packing != "gzip" and (top is whole or outer in ("plain", "stored")):
            return ""
        is_long = top.size > 1024 * MEBIBYTE
        return f"{whole.path}#{start // (16 * MEBIBYTE)}" if is_long else f"{top.path}#0"

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def folders(self) -> list[str]:
        return self.path.split("/")[:-1]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def stem(self) -> str:
        name = self.path.rpartition("/")[2]
        return name.rpartition(".")[0] or name

    @property
    def extension(self) -> str:
        """In lower case, without the dot."""
        _, dot, extension = self.path.rpartition(".")
        return extension.lower() if dot and "/" not in extension else ""

    def part(self, path: str, start: int, size: int, gzipped: bool = False) -> File:
        """A range of this file, or if `gzipped` of what it unpacks to, as a file of its own."""
        within = Within(self, start, "gzip" if gzipped else "plain")
        return File(path, self.uri, size, self.version, within)

    def read(self) -> bytes:
        """All of the bytes."""
        if self.within is None:
            return self._read_stored(0, None)
        if self.within.packing not in _ZIPPED:
            if len(data := self.read_range(0, self.size)) == self.size:
                return data
            raise ShardsmithError(f"is cut short in {self.within.whole.path}; fetch that again")
        data = _zip_data(self.within).read()
        with contextlib.suppress(zlib.error):
            if self.within.packing == "deflated":
                data = zlib.decompressobj(DEFLATE).decompress(data, self.size + 1)
            if (len(data), zlib.crc32(data)) == (self.size, self.within.crc):
                return data
        raise ShardsmithError(_DAMAGED.format(self.within.whole.path))

    def read_range(self, start: int, size: int) -> bytes:
        """`size` bytes from `start`, or fewer at the end."""
        size = min(size, self.size - start)
        if size <= 0:
            return b""
        if self.within is None:
            return self._read_stored(start, size)
        whole, offset, packing = self.within[:3]
        packed = _zip_data(self.within) if packing in _ZIPPED else whole
        start += offset if packed is whole else 0
        if packing in ("plain", "stored"):
            return packed.read_range(start, size)
        # A look at a small member, or at a start, must not push a long stream's marks out.
        is_kept = packing == "gzip" or (start and self.size > MEBIBYTE)
        return (_inflater if is_kept else _inflater.__wrapped__)(packed, packing).read(start, size)

    def open(self, *, ahead: bool = True) -> io.BufferedReader:
        """A seekable stream. It checks a zip member's CRC first. `ahead` suits reading in order."""
        if self.within and self.within.packing in _ZIPPED and _crc(self) != self.within.crc:
            raise ShardsmithError(_DAMAGED.format(self.within.whole.path))
        return io.BufferedReader(_Stream(self, ahead), io.DEFAULT_BUFFER_SIZE if ahead else 1)

    def _read_stored(self, start: int, size: int | None) -> bytes:
        is_remote = "://" in self.uri
        try:
            if is_remote:
                return storage.read_bytes(self.uri, *((start, start + size) if size else ()))
            with open(self.uri, "rb", buffering=0) as stream:  # fsspec would triple the cost
                if start:  # a pipe cannot seek
                    stream.seek(start)
                return stream.read(size) if size else stream.readall()
        except OSError as error:
            if isinstance(error, FileNotFoundError) or (error.errno in _BAD_FILE and not is_remote):
                reason = error.strerror or "not found"
                raise ShardsmithError(f"cannot be read ({reason})") from error
            place = "" if self.uri in str(error) else f"The storage failed to read {self.uri}: "
            raise OSError(f"{place}{error}") from error


class _Stream(io.RawIOBase):
    """A file as a stream. Requests are slow, so it reads ahead, and further while read in order."""

    def __init__(self, file: File, ahead: bool) -> None:
        self._file, self._position, self._ahead, self._ahead_start = file, 0, b"", 0
        far = 8 * MEBIBYTE if "://" in file.uri else MEBIBYTE // 16
        self._most = far if ahead else MEBIBYTE // 256

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._file.size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        offset = self._position - self._ahead_start
        if not 0 <= offset < len(self._ahead):
            goes_on = 0 <= offset <= len(self._ahead) + self._most // 8
            size = min(max(2 * len(self._ahead) * goes_on, MEBIBYTE // 16), self._most)
            self._ahead = self._file.read_range(self._position, max(size, len(buffer)))
            self._ahead_start, offset = self._position, 0
        data = self._ahead[offset : offset + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@functools.lru_cache(maxsize=4096)
def _crc(file: File) -> int:
    parts = (file.read_range(at, 8 * MEBIBYTE) for at in range(0, file.size, 8 * MEBIBYTE))
    return functools.reduce(lambda crc, part: zlib.crc32(part, crc), parts, 0)


@functools.lru_cache(maxsize=256)
def _inflater(packed: File, packing: str) -> Inflater:
    form = GZIP if packing == "gzip" else DEFLATE
    return Inflater(lambda: io.BufferedReader(_Stream(packed, ahead=True)), form)


@functools.lru_cache(maxsize=256)
def _zip_data(within: Within) -> File:
    """The packed bytes of a zip member, which follow its header."""
    header = within.whole.read_range(within.start, _ZIP_HEADER.size)
    signature, name_size, extra_size = _ZIP_HEADER.unpack(header.ljust(_ZIP_HEADER.size))
    if signature != b"PK\3\4":
        raise ShardsmithError(_DAMAGED.format(within.whole.path))
    start = within.start + _ZIP_HEADER.size + name_size + extra_size
    return within.whole.part(within.whole.path, start, within.packed_size)
