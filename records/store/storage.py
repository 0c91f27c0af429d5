"""Files on a local disk or in a bucket, through fsspec.

Only "not found" means that a file is absent. fsspec's `exists`, `isfile`, `isdir`, `walk` and
`glob`, like those of `os`, take any failure for that, so none of them is used. Nor are `rm`, `mv`
and `cat`, which would expand glob characters.
"""

from __future__ import annotations

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar

from ..errors import ShardsmithError
from .places import Uri, absolute, explained, is_bucket, is_local, join, locate

Item = TypeVar("Item")
Result = TypeVar("Result")

_REQUESTS_AT_ONCE = 32
# No file has, or could have, such a path.
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)


def exists(uri: Uri) -> bool:
    """Whether a file or a folder is there."""
    return _kind(uri) is not None


def is_file(uri: Uri) -> bool:
    """Whether a file, or a link to one, is there."""
    return _kind(uri) == "file"


def is_folder(uri: Uri) -> bool:
    """Whether a folder, or a link to one, is there."""
    return _kind(uri) == "directory"


def _kind(uri: Uri) -> str | None:
    """As fsspec calls it: "file", "directory" or another word. None if nothing is there."""
    with _unless_absent():
        if not is_local(uri):
            return _ask(uri, "info")["type"]
        if "\0" not in os.fspath(uri):
            mode = os.stat(absolute(uri)).st_mode
            return "file" if stat.S_ISREG(mode) else "directory" if stat.S_ISDIR(mode) else "other"
    return None


@contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not isinstance(error, FileNotFoundError) and error.errno not in _ABSENT:
            raise


def file_size(uri: Uri) -> int:
    """A file's bytes. Raises FileNotFoundError."""
    return os.path.getsize(absolute(uri)) if is_local(uri) else _ask(uri, "size")


def _ask(uri: Uri, method: str, *arguments: Any, **options: Any) -> Any:
    """Calls a method of `uri`'s file system on its path."""
    fs, path = locate(uri)
    with explained(uri, writing=method == "pipe_file"):
        return getattr(fs, method)(path, *arguments, **options)


def list_folder(uri: Uri) -> list[str]:
    """The sorted names of the files and folders that lie directly in a folder, if there is one."""
    with _unless_absent():
        if is_local(uri):
            return sorted(os.listdir(absolute(uri)))
        paths = (path.rstrip("/") for path in _ask(uri, "ls", detail=False))
        return sorted(set(_below(locate(uri)[1], paths)))
    return []


def list_files(uri: Uri) -> list[str]:
    """The sorted, relative paths of all files under a folder; none if it does not exist."""
    if is_local(uri):
        return sorted(_below(absolute(uri), _walk(absolute(uri))))
    return sorted(_below(locate(uri)[1], find(uri)))


def find(uri: Uri) -> dict[str, dict[str, Any]]:
    """fsspec's details of the remote file at `uri`, or of those under it, by their paths."""
    fs, path = locate(uri)
    fs.invalidate_cache()  # the Hub's file system keeps its listings, whatever it is told
    with _unless_absent(), explained(uri):
        # These three list a whole tree at once, and report a failure.
        at_once = is_bucket(uri) or fs.protocol == "hf"
        return fs.find(path, detail=True) if at_once else dict(_descend(fs, path))
    return {}


def _descend(fs: Any, folder: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for entry in fs.ls(folder, detail=True):
        if entry["type"] != "directory":
            yield entry["name"], entry
        elif entry["name"].rstrip("/") != folder.rstrip("/"):
            with _unless_absent():
                yield from _descend(fs, entry["name"])


def _below(folder: str, paths: Iterable[str]) -> Iterator[str]:
    prefix = folder.rstrip("/") + "/"
    return (p.removeprefix(prefix) for p in paths if p.startswith(prefix) and not p.endswith("/"))


def _walk(root: str) -> Iterator[str]:
    """Local files. Unlike fsspec it follows links to folders, entering each folder once."""
    seen = set()
    for folder, folders, names in os.walk(root, onerror=_unlisted, followlinks=True):
        if os.path.realpath(folder) in seen:
            folders.clear()
            continue
        seen.add(os.path.realpath(folder))
        folders.sort()
        yield from (os.path.join(folder, name) for name in names)


def _unlisted(error: OSError) -> None:
    if isinstance(error, PermissionError):
        raise ShardsmithError(f"{error.filename} cannot be listed; grant access to it") from error
    with _unless_absent():
        raise error


def open_file(uri: Uri, block_size: int | None = None) -> IO[bytes]:
    """A file to read. From a bucket it fetches `block_size` bytes at a time."""
    if is_local(uri):
        return open(absolute(uri), "rb")
    file = _ask(uri, "open", "rb", block_size=block_size)
    file.read = explained(uri)(file.read)
    return file


def read_bytes(uri: Uri, start: int | None = None, end: int | None = None) -> bytes:
    """A whole file, or its bytes from `start` up to `end`."""
    if not is_local(uri):
        return _ask(uri, "cat_file", start=start, end=end)
    with open_file(uri) as file:
        start = file.seek(start or 0)
        return file.read(-1 if end is None else end - start)


def no_room(uri: Uri, reason: str | None = None) -> ShardsmithError:
    """The error for a full disk under `uri`."""
    return ShardsmithError(
        f"{uri}: {reason or os.strerror(errno.ENOSPC)}. Make room and run the same command again; "
        "a conversion goes on from the shards that are finished."
    )


@contextmanager
def needing_room(uri: Uri) -> Iterator[None]:
    """Within it, a full disk, a spent quota or too large a file raises `no_room`."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise no_room(error.filename or uri, error.strerror) from error


@contextmanager
def create(uri: Uri) -> Iterator[IO[bytes]]:
    """A file to write, which appears under its name only once it is whole."""
    if is_bucket(uri):
        # A bucket shows an upload only once it is closed, and would rename it by copying.
        upload = _ask(uri, "open", "wb")
        upload.write = explained(uri, writing=True)(upload.write)  # it sends each full block
        try:
            yield upload
        except BaseException:
            with suppress(Exception):  # the first failure is the one to report
                upload.discard()
            upload.closed = True
            raise
        with explained(uri, writing=True):
            upload.close()
        return
    folder, _, name = absolute(uri).rpartition("/")
    partial = f"{folder}/.{name[:100]}.{uuid.uuid4().hex}.partial"
    _make_parent(partial)
    try:
        with _ask(partial, "open", "wb") as file:
            yield file
        move(partial, uri)
    except BaseException:
        remove(partial)
        raise


def write_bytes(uri: Uri, data: bytes) -> None:
    """Writes a whole file or none, making its folder."""
    if is_local(uri):
        with create(uri) as file:
            file.write(data)
    else:
        _ask(uri, "pipe_file", data)


def move(source: Uri, target: Uri) -> None:
    """Renames a file within one file system, replacing any `target`."""
    (fs, old), (_, new) = locate(source), locate(target)
    if is_local(source):
        _make_parent(target)
        os.replace(old, new)
    else:
        with explained(target):
            fs.cp_file(old, new)
            fs.rm_file(old)


def copy(source: Uri, target: Uri) -> None:
    """Copies a file, between any two file systems."""
    with open_file(source) as original, create(target) as new:
        shutil.copyfileobj(original, new)


def link(source: Uri, target: Uri) -> None:
    """As `copy`, but on one disk the two share their bytes. Neither may be changed in place."""
    if is_local(source) and is_local(target):
        _make_parent(target)
        with suppress(OSError):  # another disk, or one without hard links
            return os.link(absolute(source), absolute(target))
    copy(source, target)


def remove(uri: Uri) -> None:
    """Removes a file, if it is there."""
    with suppress(FileNotFoundError):
        _ask(uri, "rm_file")


def remove_tree(uri: Uri) -> None:
    """Removes a folder and all in it, if it is there."""
    if is_local(uri):
        with suppress(FileNotFoundError):
            shutil.rmtree(absolute(uri))
    else:
        for_each(uri, lambda name: remove(join(uri, name)), list_files(uri))


def for_each(place: Uri, action: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Each item's result. The work goes in order on a disk, and several at once in a bucket."""
    if is_local(place):
        return list(map(action, items))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(action, items))


def remove_if_empty(uri: Uri) -> None:
    """Removes an empty local folder. Buckets have no folders to remove."""
    if is_local(uri):
        with suppress(OSError):
            os.rmdir(absolute(uri))


def _make_parent(uri: Uri) -> None:
    if is_local(uri):
        os.makedirs(os.path.dirname(absolute(uri)), exist_ok=True)
