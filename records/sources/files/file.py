"""References to bytes, small enough to send to a worker in place of the bytes."""

from __future__ import annotations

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

_BAD_FILE = (errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.ELOOP)
_ZIP_HEADER = struct.Struct("<4s22xHH")


class Within(NamedTuple):
    """Where in another file the bytes lie.

    `start` counts unpacked bytes for `gzip`. For the two kinds of zip member it leads to the
    member's header, and the archive's index gives `packed_size` and `crc`.
    """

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
        """Members of a gzip stream are read together, and those of a long one by their place."""
        if self.within is None or self.within.packing != "gzip":
            return ""
        whole, start = self.within[:2]
        return f"{whole.path}#{start // (16 * MEBIBYTE) if whole.size > 1024 * MEBIBYTE else 0}"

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
        if self.within.packing in ("plain", "gzip"):
            data = self.read_range(0, self.size)
        else:
            data = self._unzipped(self.within)
        if len(data) != self.size:
            raise ShardsmithError(f"is cut short in {self.within.whole.path}; fetch that again")
        return data

    def read_range(self, start: int, size: int) -> bytes:
        """`size` bytes from `start`, or fewer at the end."""
        size = min(size, self.size - start)
        if size <= 0:
            return b""
        if self.within is None:
            return self._read_stored(start, size)
        whole, offset, packing = self.within[:3]
        if packing == "plain":
            return whole.read_range(offset + start, size)
        if packing == "gzip":
            return _inflater(whole, GZIP).read(offset + start, size)
        packed = _zip_data(self.within)
        if packing == "stored":
            return packed.read_range(start, size)
        return _inflater(packed, DEFLATE).read(start, size)

    def open(self, *, ahead: bool = True) -> io.BufferedReader:
        """A seekable stream, which holds nothing open between reads.

        Without `ahead` it fetches hardly more than is asked for, to suit a reader with an index.
        """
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
                raise ShardsmithError(
                    f"cannot be read ({error.strerror or 'not found'})"
                ) from error
            place = "" if self.uri in str(error) else f"The storage failed to read {self.uri}: "
            raise OSError(f"{place}{error}") from error

    def _unzipped(self, within: Within) -> bytes:
        data = _zip_data(within).read()
        try:
            if within.packing == "deflated":
                data = zlib.decompressobj(DEFLATE).decompress(data, self.size + 1)
            if zlib.crc32(data) != within.crc:
                raise zlib.error("its checksum differs")
        except zlib.error as error:
            raise ShardsmithError(
                f"is damaged in {within.whole.path} ({error}); fetch that again"
            ) from error
        return data


class _Stream(io.RawIOBase):
    """Looks further ahead the longer the reading goes forward, since requests are slow."""

    def __init__(self, file: File, ahead: bool) -> None:
        self._file, self._position = file, 0
        self._ahead, self._ahead_start = b"", 0
        far = 8 * MEBIBYTE if "://" in file.uri else MEBIBYTE // 16
        self._most = far if ahead else MEBIBYTE // 256

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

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


@functools.lru_cache(maxsize=4)
def _inflater(packed: File, form: int) -> Inflater:
    return Inflater(packed.open(), form)


@functools.lru_cache(maxsize=4)
def _zip_data(within: Within) -> File:
    """A zip member as it is packed, behind a header whose length only the header tells."""
    header = within.whole.read_range(within.start, _ZIP_HEADER.size)
    signature, name_size, extra_size = _ZIP_HEADER.unpack(header.ljust(_ZIP_HEADER.size))
    if signature != b"PK\3\4":
        raise ShardsmithError(f"is damaged in {within.whole.path}; fetch that again")
    start = within.start + _ZIP_HEADER.size + name_size + extra_size
    return within.whole.part(within.whole.path, start, within.packed_size)
