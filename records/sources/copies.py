"""Finds exact copies among image files, so that our own cut of `eval` does not part them."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import TypeVar

import xxhash

from ..errors import ShardsmithError
from ..store import storage
from ..targets.example import Blob, Example, read_blob
from .files.file import File

Key = TypeVar("Key")
# With more, reading them would hold up every listing of a bucket. Judge still finds them.
MOST_COMPARED = 20_000
_GLANCE_BYTES = 256


def groups_with_copies(groups: Mapping[Key, list[Example]], chosen: set[Key]) -> set[Key]:
    """Those of the `chosen` groups that have an image file with an exact copy in another group.

    Only files of equal size are opened. The answer is empty if there are over `MOST_COMPARED` of
    them, or if half of the chosen groups have copies, which is a fault of the dataset.
    """
    owner = {e.image: key for key in groups for e in groups[key] if isinstance(e.image, File)}

    def alike(files: list[File], trait: Callable[[File], Hashable]) -> list[list[File]]:
        """The sets of files with equal traits that lie in several groups, and in a chosen one."""
        sets: dict[Hashable, list[File]] = {}
        for file, value in zip(files, storage.for_each(files[0].uri, trait, files), strict=True):
            sets.setdefault((file.size, value), []).append(file)
        owners = ((each, {owner[file] for file in each}) for each in sets.values())
        return [each for each, keys in owners if len(keys) > 1 and keys & chosen]

    sizes, wanted = Counter(f.size for f in owner), {f.size for f in owner if owner[f] in chosen}
    sets = [[file for file in owner if sizes[file.size] > 1 and file.size in wanted]]
    for trait in (_ending, _digest):
        # An archive is quickest to read from its start to its end.
        files = sorted(
            (f for each in sets for f in each), key=lambda f: f.within[1] if f.within else 0
        )
        if not 0 < len(files) <= MOST_COMPARED:
            return set()
        sets = alike(files, trait)
        if 2 * len(chosen.intersection(owner[f] for each in sets for f in each)) >= len(chosen):
            return set()
    return chosen.intersection(owner[file] for each in sets for file in each)


def are_copies(one: Blob, other: Blob) -> bool:
    """Whether both can be read, and have the same bytes."""
    return _digest(one) == _digest(other)


def _ending(file: File) -> Hashable:
    with suppress(ShardsmithError):  # a bad file is reported when it is converted
        return file.read_range(max(file.size - _GLANCE_BYTES, 0), _GLANCE_BYTES)
    return file.path


def _digest(file: Blob) -> Hashable:
    with suppress(ShardsmithError):
        return xxhash.xxh3_128_digest(read_blob(file))
    return file.path
