"""Files on a local disk or in a bucket, through fsspec.

Only fsspec's single-file calls are used: `rm`, `mv` and `cat` would expand glob characters.
Reading a local disk needs none of fsspec, whose import is a fifth of a command's start.
"""

from __future__ import annotations

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar

from ..errors import ShardsmithError

Uri = str | os.PathLike[str]
Item = TypeVar("Item")
Result = TypeVar("Result")

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "hf": "hf"}
_CREDENTIALS = {
    **dict.fromkeys(
        ["s3", "s3a"], "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, give"
    ),
    **dict.fromkeys(["gs", "gcs"], "GOOGLE_APPLICATION_CREDENTIALS or gcloud's login gives"),
}
_REQUESTS_AT_ONCE = 32
_reached: set[str] = set()


def locate(uri: Uri) -> tuple[Any, str]:
    """The fsspec file system that holds `uri`, and the path within it.

    Raises ShardsmithError for an unknown protocol, and OSError for a bucket that refuses us.
    """
    import fsspec

    text = os.fspath(uri)
    if is_local(text):
        return fsspec.filesystem("file"), absolute(text)
    protocol = text.partition("://")[0]
    # Other processes write here too, so a remembered listing would be wrong.
    options: dict[str, Any] = {"use_listings_cache": False}
    if protocol in ("s3", "s3a"):
        # By default s3fs asks for a file's size before each read, and keeps only 10 connections.
        own = fsspec.config.conf.get("s3", {})
        options["max_concurrency"] = own.get("max_concurrency", 1)
        options["config_kwargs"] = {"max_pool_connections": 64} | own.get("config_kwargs", {})
    try:
        # A "::" is part of a name, and is hidden from fsspec, which would take it for a chain.
        fs, path = fsspec.url_to_fs(text.replace("::", "\0"), **options)
    except (ImportError, ValueError) as error:
        remedy = f"install shardsmith[{_EXTRAS[protocol]}]" if protocol in _EXTRAS else error
        raise ShardsmithError(f"{text}: cannot open {protocol}:// locations; {remedy}") from error
    path, bucket = path.replace("\0", "::"), "/".join(text.split("/")[:3])
    if protocol in _CREDENTIALS and bucket not in _reached:
        # fsspec's questions, such as `isfile`, would answer a refusal with a plain no.
        with explained(text), suppress(FileNotFoundError):
            fs.info(path)
        _reached.add(bucket)
    return fs, path


@contextmanager
def explained(uri: Uri, *, writing: bool = False) -> Iterator[None]:
    """Adds the place and the remedy to a bucket's failure. As an OSError it is no fault of data."""
    try:
        yield
    except FileNotFoundError as error:
        if writing and _is_bucket(uri):
            raise OSError(f"Cannot write {uri}: there is no such bucket. Create it.") from error
        raise
    except Exception as error:  # each cloud's client has errors of its own
        if (remedy := _CREDENTIALS.get(os.fspath(uri).partition("://")[0])) is None:
            raise
        raise OSError(
            f"Cannot use {uri}: {str(error).rstrip('.')}. Check the connection, and that {remedy} "
            "credentials with access to it."
        ) from error


def _is_bucket(uri: Uri) -> bool:
    return os.fspath(uri).partition("://")[0] in _CREDENTIALS


def is_local(uri: Uri) -> bool:
    """Whether `uri` is on this machine's disks."""
    text = os.fspath(uri)
    return "://" not in text or text.startswith("file://")


def absolute(uri: Uri) -> str:
    """`uri` in a form that means the same in any working directory."""
    text = os.fspath(uri)
    if is_local(text):
        return os.path.abspath(os.path.expanduser(text.removeprefix("file://")))
    return text.rstrip("/")


def join(uri: Uri, *parts: str) -> str:
    """`parts` under `uri`."""
    return "/".join([os.fspath(uri).rstrip("/"), *parts]) if parts else os.fspath(uri)


def exists(uri: Uri) -> bool:
    """Whether a file or a folder is there."""
    return os.path.exists(absolute(uri)) if is_local(uri) else _ask(uri, "exists")


def is_file(uri: Uri) -> bool:
    """Whether a file, or a link to one, is there."""
    return os.path.isfile(absolute(uri)) if is_local(uri) else _ask(uri, "isfile")


def file_size(uri: Uri) -> int:
    """A file's bytes. Raises FileNotFoundError."""
    return os.path.getsize(absolute(uri)) if is_local(uri) else _ask(uri, "size")


def _ask(uri: Uri, method: str, *arguments: Any, **options: Any) -> Any:
    """Calls a method of `uri`'s file system on its path."""
    fs, path = locate(uri)
    with explained(uri, writing=method == "pipe_file"):
        return getattr(fs, method)(path, *arguments, **options)


def list_files(uri: Uri) -> list[str]:
    """The sorted, relative paths of all files under a folder; none if it does not exist."""
    path = absolute(uri) if is_local(uri) else locate(uri)[1]
    prefix = path.rstrip("/") + "/"
    names = _walk(path) if is_local(uri) else _ask(uri, "find")
    found = (name for name in names if name.startswith(prefix) and not name.endswith("/"))
    return sorted(name.removeprefix(prefix) for name in found)


def _walk(root: str) -> Iterator[str]:
    """Local files. Unlike fsspec it follows links to folders, entering each folder once."""
    seen = set()
    for folder, folders, names in os.walk(root, onerror=_raise_if_denied, followlinks=True):
        if os.path.realpath(folder) in seen:
            folders.clear()
            continue
        seen.add(os.path.realpath(folder))
        folders.sort()
        yield from (os.path.join(folder, name) for name in names)


def _raise_if_denied(error: OSError) -> None:
    if isinstance(error, PermissionError):
        raise ShardsmithError(f"{error.filename} cannot be listed; grant access to it") from error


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
    if _is_bucket(uri):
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
