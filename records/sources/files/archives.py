"""The members of zip, tar and tar.gz files. They are read where they lie, and never unpacked."""

import contextlib
import io
import math
import posixpath
import re
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from typing import Any

from ...errors import ShardsmithError
from .file import MEBIBYTE, File, Within
from .walking import MAX_DEPTH, is_clutter

ENDING = re.compile(r"\.(zip|tar|tar\.gz|tgz)$", re.IGNORECASE)
_MAX_MEMBERS, _MAX_GROWTH, _FREE_GROWTH_BYTES = 5_000_000, 200, 1024 * MEBIBYTE
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800  # flags of a zip member


def is_archive(name: str) -> bool:
    """Whether a name ends as those of the archives that can be read."""
    return bool(ENDING.search(name))


def is_same(one: File, other: File, limit: int = sys.maxsize) -> bool:
    """Whether two files can be read and are equal in size and in their first `limit` bytes."""
    with contextlib.suppress(ShardsmithError):
        parts = ((at, MEBIBYTE) for at in range(0, min(one.size, limit), MEBIBYTE))
        is_equal = (one.read_range(*part) == other.read_range(*part) for part in parts)
        return one is other or (one.size == other.size and all(is_equal))
    return False


def placed(members: list[File], folder: str) -> list[File]:
    """Members as if unpacked into `folder`. A top folder of that same name is not doubled."""
    if all(file.path.startswith(posixpath.basename(folder) + "/") for file in members):
        folder = posixpath.dirname(folder)
    return [file._replace(path=posixpath.join(folder, file.path)) for file in members]


class Unpacker:
    """Lists the archives of one source, which share the limits on members and on growth."""

    def __init__(self) -> None:
        self._members, self._room = 0, _FREE_GROWTH_BYTES

    def members(self, archive: File, *, quick: bool = False) -> list[File]:
        """An archive's visible files in name order. Raises `ShardsmithError` if it is refused.

        With `quick`, a zip's index is taken on trust, and only the start of a tar is listed.
        """
        self._room += 0 if archive.within else _MAX_GROWTH * archive.size
        files: dict[str, File] = {}
        try:
            is_zip = archive.extension == "zip" and archive.read_range(0, 2) == b"PK"
            for file in (self._of_zip if is_zip else self._of_tar)(archive, quick):
                if not file.path or any(map(is_clutter, file.path.split("/"))):
                    continue
                if file.path.count("/") > MAX_DEPTH:
                    raise ShardsmithError(f"has files over {MAX_DEPTH} folders deep; flatten it")
                if re.search("[\udc80-\udcff]", file.path):
                    raise ShardsmithError(
                        f"has names that are not UTF-8, such as {file.path!a}; unpack it on the "
                        "kind of system that made it, or convert the names with `convmv`"
                    )
                if not is_same(files.setdefault(file.path, file), file):
                    raise ShardsmithError(f"holds two different files as {file.path}; rename one")
        except ShardsmithError as error:
            raise ShardsmithError(f"{archive.path} {error}.") from error
        except (zipfile.BadZipFile, tarfile.TarError, ValueError, RuntimeError) as error:
            advice = f"is not a whole archive ({error!s:.200}). Fetch it again, or unpack it."
            raise ShardsmithError(f"{archive.path} {advice}") from error
        return sorted(files.values())

    def _count(self, members: int, size: int) -> None:
        if self._members + members > _MAX_MEMBERS:
            raise ShardsmithError(f"passes the limit of {_MAX_MEMBERS:,} members; unpack it")
        if size > self._room:
            raise ShardsmithError(f"unpacks to over {_MAX_GROWTH} times its size; unpack it first")
        self._members, self._room = self._members + members, self._room - size

    def _of_zip(self, archive: File, quick: bool) -> Iterator[File]:
        # `zipfile` ignores the number of members that the end record, or its zip64 form, declares.
        tail = archive.read_range(max(archive.size - 2**17, 0), 2**17)
        before, _, end = tail.rpartition(b"PK\5\6")
        is_zip64 = before[-20:-16] == b"PK\6\7"
        declared = int.from_bytes(before[-44:-36] if is_zip64 else end[6:8], "little")
        self._count(declared, 0)
        with zipfile.ZipFile(archive.open(ahead="://" in archive.uri)) as index:
            entries = sorted(index.infolist(), key=lambda entry: entry.header_offset)
            if (len(entries) - declared) % 2**16:  # some writers let the number overflow
                raise zipfile.BadZipFile(f"its index lists {len(entries)} of {declared} members")
            self._count(len(entries) - declared, sum(entry.file_size for entry in entries))
            for entry in entries:
                name, size, packed_size = entry.filename, entry.file_size, entry.compress_size
                if not entry.flag_bits & _UTF8_NAME and name == entry.orig_filename:
                    # macOS and Linux write UTF-8 without saying so.
                    name = name.encode("cp437").decode(errors="surrogateescape")
                if entry.flag_bits & _ENCRYPTED:
                    raise ShardsmithError("is encrypted; unpack it with its password")
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ShardsmithError("uses another method than deflate; unpack it")
                is_inside = 0 <= entry.header_offset < archive.size
                if not is_inside or packed_size > size * 2 + MEBIBYTE or (entry.CRC and not size):
                    raise zipfile.BadZipFile(f"its index is wrong about {name!a}")
                if not quick:  # this compares the index with the member's own header
                    index.open(entry).close()
                packing: Any = "deflated" if entry.compress_type else "stored"
                place = Within(archive, entry.header_offset, packing, packed_size, entry.CRC)
                if not name.endswith(("/", "\\")):
                    yield File(_inside(name), archive.uri, size, archive.version, place)

    def _of_tar(self, archive: File, quick: bool) -> Iterator[File]:
        is_gzipped = archive.read_range(0, 2) == b"\x1f\x8b"  # browsers unpack it and keep the name
        content = archive.part("", 0, sys.maxsize, gzipped=True) if is_gzipped else archive
        files, links, end = {}, {}, 0
        with tarfile.open(fileobj=_Headers(content.open()), mode="r:", encoding="utf-8") as tar:
            while entry := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]  # or it would keep them all
                self._count(1, entry.offset_data - entry.offset + entry.size)
                path, end = _inside(entry.name), tar.offset
                if entry.issparse() or entry.size < 0:
                    raise ShardsmithError(f"holds {path!a} as a sparse file; unpack it")
                if entry.isreg():
                    files[path] = archive.part(path, entry.offset_data, entry.size, is_gzipped)
                    yield files[path]
                else:
                    beside = posixpath.dirname(path) if entry.issym() else ""
                    links[path] = entry.linkname and posixpath.join(beside, entry.linkname)
                if quick and end > 2 * MEBIBYTE:
                    return
        # `tarfile` takes a damaged header or a hole for the end. The real end is two blocks of
        # zeros, and more to fill a record. Reading it also checks the CRC of a gzip stream.
        tail = content.read_range(end, 2 * MEBIBYTE)
        record = max(math.gcd(end + len(tail), MEBIBYTE), tarfile.RECORDSIZE)
        if not 0 < len(tail) <= 1024 + record or tail.strip(b"\0"):
            raise tarfile.ReadError(f"it breaks off after {end:,} bytes")
        for path, target in ((p, posixpath.normpath(to)) for p, to in links.items() if to):
            if target in links and target not in files:
                raise ShardsmithError(f"links {path!a} to a folder or to another link; unpack it")
            # A link that leads to no member becomes an empty file, which is reported.
            yield files.get(target, archive.part("", 0, 0))._replace(path=path)


class _Headers(io.BufferedReader):
    """Refuses long reads: `tarfile` would read a header whole, whatever size it declares."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= MEBIBYTE:
            raise tarfile.ReadError("a header is over the limit of 1 MiB")
        return super().read(size)


def _inside(name: str) -> str:
    """A member's name as unpacking tools take it, without the parts that would lead elsewhere."""
    parts = re.sub(r"^[A-Za-z]:(?=[/\\])", "", name).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))
