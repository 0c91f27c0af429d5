"""Lists a source as it would be with its archives unpacked."""

import copy
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...errors import ShardsmithError, option
from .archives import ENDING, Unpacker, is_archive, is_same, placed
from .file import MEBIBYTE, File
from .globs import escaped
from .walking import list_files

_PART = re.compile(r"(?<=[^/])([-_. ]part[-_]?\d+|[-_.]\d{3})" + ENDING.pattern, re.IGNORECASE)
_LONG_TAR_BYTES = 64 * MEBIBYTE


class Unpacked(NamedTuple):
    """A source's files in name order, and the archives among them that could not be opened."""

    files: list[File]
    unopened: dict[File, ShardsmithError]


def list_source(root: str, is_ignored: Callable[[str], bool] = lambda path: False) -> Unpacked:
    """The visible files of a folder, an archive or one other file.

    Each archive whose path `is_ignored` does not match is read as a folder of its own name, or is
    left out if it has been unpacked beside itself. Raises `ShardsmithError` if `root` is refused,
    if an archive is partly unpacked, or if two different files come to have one path.
    """
    found, unpacker, unopened = sorted(list_files(root, ".")), Unpacker(), {}
    if found and found[0].uri == root:
        found = [found[0]._replace(path=root.rpartition("/")[2])]
        found = unpacker.members(found[0]) if is_archive(root) else found
    files = {file.path: file for file in found}
    while archives := [f for f in found if is_archive(f.path) and not is_ignored(f.path)]:
        contents, found = {}, []
        for archive in archives:
            try:
                if archive.within and archive.within.whole.within:
                    raise ShardsmithError(f"{archive.path} lies in two other archives. Unpack one.")
                lacking = _not_unpacked(archive, files, copy.copy(unpacker))
                contents[archive] = unpacker.members(archive) if lacking is None else []
            except ShardsmithError as error:
                unopened[archive], lacking = error, None
            if lacking:
                raise ShardsmithError(
                    f"{archive.path} is partly unpacked: {lacking[0]} is missing ({len(lacking):,} "
                    f"in all). Unpack the rest, or pass {_ignoring(archive)}."
                )
        for archive, members in _in_folders(contents):
            del files[archive.path]
            for file in members:
                if (first := files.setdefault(file.path, file)) is file:
                    found.append(file)
                elif not is_same(first, file):
                    raise ShardsmithError(
                        f"{archive.path} and the rest of the source hold two different files as "
                        f"{file.path}. Rename it, or pass {_ignoring(archive)}."
                    )
    return Unpacked(sorted(files.values()), unopened)


def _ignoring(archive: File) -> str:
    return option("ignore", escaped(archive.path))


def _not_unpacked(archive: File, files: dict[str, File], unpacker: Unpacker) -> list[str] | None:
    """The paths that an unpacked copy beside the archive lacks, or None if there is no copy."""
    members = copy.copy(unpacker).members(archive, quick=True)
    kinds = Counter(file.extension for file in members).most_common(1)  # a README proves nothing
    telling = [file for file in members if file.size and file.extension == kinds[0][0]]
    for folder in (ENDING.sub("", archive.path), _PART.sub("", archive.path), archive.folder):
        prefix = posixpath.join(folder, "")
        twins = ((file, files.get(prefix + file.path)) for file in telling)
        if not any(is_same(file, twin, MEBIBYTE) for file, twin in twins if twin):
            continue
        if archive.extension != "zip":
            # A long tar is not read through if the files there, with headers, would fill it.
            there = (files[p] for p in files if p.startswith(prefix) and not is_archive(p))
            if _LONG_TAR_BYTES < archive.size < 1.1 * sum(f.size + 2048 for f in there):
                return []
            members = unpacker.members(archive)
        return [prefix + file.path for file in members if prefix + file.path not in files]
    return None


def _in_folders(contents: dict[File, list[File]]) -> Iterator[tuple[File, list[File]]]:
    """Each archive's members with their paths in the source. Numbered parts share one folder."""
    series = defaultdict(list)
    for archive in contents:
        series[_PART.sub("", archive.path)].append(archive)
    for name, parts in series.items():
        members, joined = [file for part in parts for file in contents[part]], dict[str, File]()
        # Archives without folders may each be a class or a shard, unless named as downloads are.
        is_download = re.search(r"-\d{3}\.zip$", parts[0].path) or any(f.folder for f in members)
        has_first = any(re.search(r"\D0*[01]\.\D+$", part.name) for part in parts)
        is_one = name != parts[0].path and is_download and has_first
        is_one = is_one and all(is_same(joined.setdefault(f.path, f), f) for f in members)
        for part in parts:
            yield part, placed(contents[part], name if is_one else ENDING.sub("", part.path))
