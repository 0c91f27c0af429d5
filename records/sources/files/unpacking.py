"""Lists a source as it would be with its archives unpacked."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ...errors import ShardsmithError
from .archives import Unpacker, is_archive
from .file import File
from .walking import list_files


class Listing(NamedTuple):
    """A source's files in name order, and the archives among them that could not be opened."""

    files: list[File]
    unopened: dict[File, ShardsmithError]


def list_source(root: str, is_ignored: Callable[[str], bool] = lambda path: False) -> Listing:
    """The visible files of a folder, an archive or one other file.

    Each archive in the source is read as a folder of its own name, unless `is_ignored` matches
    its path. One that has been unpacked beside itself is left out.

    Raises:
        ShardsmithError: if `root` itself is damaged, or past a limit.
    """
    files, unpacker = sorted(list_files(root, ".")), Unpacker()
    if files and files[0].uri == root:
        files = [files[0]._replace(path=root.rpartition("/")[2])]
        files = unpacker.members(files[0]) if is_archive(root) else files
    listed, unopened = {file.path: file for file in files}, {}
    for archive in (file for file in files if is_archive(file.name) and not is_ignored(file.path)):
        try:
            members = unpacker.unpacked(archive)
        except ShardsmithError as error:
            unopened[archive] = error
            continue
        del listed[archive.path]
        if all(member.path.partition("/")[2] in listed for member in members):
            continue
        for member in members:
            listed.setdefault(member.path, member)
    return Listing(sorted(listed.values()), unopened)
