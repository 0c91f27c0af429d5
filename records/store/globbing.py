"""What a glob matches. Unlike fsspec's, it fails at a folder that cannot be listed."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from glob import has_magic

from . import storage


def glob(pattern: storage.Uri) -> list[str]:
    """The sorted URIs of the files and folders that match. With `**`, of the files alone."""
    return sorted(_matches("", storage.absolute(pattern)))


def _matches(start: str, pattern: str) -> Iterator[str]:
    """Those of `start + pattern`, where `start` stands for itself whatever characters it has."""
    if not has_magic(pattern):
        yield from filter(storage.exists, [start + pattern])
        return
    fixed = re.split(r"[*?\[]", pattern)[0].rfind("/") + 1
    folder, (first, slash, rest) = start + pattern[:fixed], pattern[fixed:].partition("/")
    if "**" in first:
        from fsspec.utils import glob_translate

        matches = re.compile(glob_translate(pattern[fixed:])).match
        yield from (folder + path for path in filter(matches, storage.list_files(folder)))
        return
    for name in storage.list_folder(folder):
        if fnmatchcase(name, first):
            yield from _matches(folder + name, slash + rest) if slash else [folder + name]
