"""The visible files under a path, on a disk or in a bucket."""

import errno
import os
import stat
from collections import Counter
from collections.abc import Iterator

from ...errors import ShardsmithError
from ...store import storage
from .file import File

_CLUTTER = frozenset({"__MACOSX", "@eaDir", "__pycache__", "Thumbs.db", "thumbs.db", "desktop.ini"})
_VERSION_KEYS = ("ETag", "etag", "generation", "md5Hash", "blob_id", "mtime", "LastModified")
MAX_DEPTH, _MAX_WAYS_TO_A_FOLDER = 64, 64
_Identity = tuple[int, int]


def list_files(uri: str, path: str) -> Iterator[File]:
    """The file at `uri`, or those under it, in any order. `path` is what `uri` is called."""
    return _list_remote(uri, path) if "://" in uri else _list_local(uri, path, {}, Counter())


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or one that a system leaves everywhere."""
    return name.startswith(".") or name in _CLUTTER


def _list_local(
    uri: str, path: str, ancestors: dict[_Identity, str], visits: Counter[_Identity]
) -> Iterator[File]:
    try:
        status = os.stat(uri)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise ShardsmithError(f"{uri} cannot be listed ({error.strerror}).") from error
        if os.path.islink(uri):  # listed, so that a link to a lost photo is reported
            yield File(path, uri, 0, "dangling")
        return
    if stat.S_ISREG(status.st_mode):
        # The change time catches an edit by a tool that puts the modification time back.
        yield File(path, uri, status.st_size, f"{status.st_mtime_ns}/{status.st_ctime_ns}")
    elif stat.S_ISDIR(status.st_mode):
        identity = (status.st_dev, status.st_ino)
        visits[identity] += identity not in ancestors
        if len(ancestors) > MAX_DEPTH:
            raise ShardsmithError(f"{uri} lies over {MAX_DEPTH} folders deep. Flatten the source.")
        if visits[identity] > _MAX_WAYS_TO_A_FOLDER:
            ways = f"{os.path.realpath(uri)} in over {_MAX_WAYS_TO_A_FOLDER} ways, such as {uri}"
            raise ShardsmithError(f"Links lead to {ways}. Remove them.")
        if identity in ancestors:
            # A link back to the source, or to a folder that it lies in, adds nothing.
            depth = [*ancestors].index(identity)
            between = [*ancestors.values()][depth + 1 :] if depth else []
            if link := next(filter(os.path.islink, between), None):
                raise ShardsmithError(
                    f"{ancestors[identity]} and {os.path.realpath(link)} link to each other, so "
                    f"each seems to hold the other's files. Remove the links, such as {link}."
                )
            return
        try:
            names = os.listdir(uri)
        except PermissionError as error:
            raise ShardsmithError(f"{uri} cannot be listed. Check its permissions.") from error
        ancestors = ancestors | {identity: uri}
        prefix = "" if path == "." else path + "/"
        for name in names:
            if not is_clutter(name):
                yield from _list_local(f"{uri}/{name}", prefix + name, ancestors, visits)


def _list_remote(uri: str, path: str) -> Iterator[File]:
    base = storage.locate(uri)[1]
    for name, details in storage.find(uri).items():
        below = name.lstrip("/").removeprefix(base.strip("/"))
        if details["type"] != "file" or name.endswith("/") or below[:1] not in ("", "/"):
            continue
        if not any(map(is_clutter, below.split("/"))):
            version = "/".join(str(details[key]) for key in _VERSION_KEYS if key in details)
            yield File((path + below).removeprefix("./"), uri + below, details["size"], version)
