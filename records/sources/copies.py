"""Finds exact copies among image files, so that our own cut of `eval` does not part them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import TypeVar

import xxhash

from ..errors import ShardsmithError
from ..store import storage
from ..targets.example import Blob, Example, read_blob
from .files.file import File

Key = TypeVar("Key")
# With more, reading them would hold up every listing of a bucket. Judge still finds them.
MOST_COMPARED = 20_000
_GLANCE_BYTES, _SAMPLE = 256, 8


def groups_with_copies(groups: Mapping[Key, list[Example]], chosen: set[Key]) -> set[Key]:
    """Those of the `chosen` groups that have an image file with an exact copy in another group.

    Only files of equal size are opened. The answer is empty if there are over `MOST_COMPARED` of
    them, or if half of the chosen groups have copies, which is a fault of the dataset.
    """
    owner = {e.image: key for key in groups for e in groups[key] if isinstance(e.image, File)}

    def alike(files: list[File], values: Iterable[Hashable]) -> list[list[File]]:
        """The sets of files with equal values that lie in several groups, and in a chosen one."""
        sets = defaultdict(list)
        for file, value in zip(files, values, strict=True):
            sets[file.size, value].append(file)
        owners = ((each, {owner[file] for file in each}) for each in sets.values() if each[1:])
        return [each for each, keys in owners if len(keys) > 1 and keys & chosen]

    def chosen_in(sets: list[list[File]]) -> set[Key]:
        return chosen & {owner[file] for file in chain(*sets)}

    def are_half(sets: list[list[File]]) -> bool:
        return 2 * len(chosen_in(sets)) >= len(chosen)

    sets = alike([*owner], (None for _ in owner))
    if not sets or sum(map(len, sets)) > MOST_COMPARED:
        return set()
    # Where a few photos are repeated throughout, a sample spares opening them all.
    sample = sets[:: len(sets) // _SAMPLE + 1]
    if are_half(sets) and all(are_copies(each[0], each[-1]) for each in sample):
        return set()
    for trait in (_ending, _digest):
        # An archive is quickest to read from its start to its end.
        files = sorted(chain(*sets), key=lambda file: file.within.start if file.within else 0)
        sets = alike(files, storage.for_each(sample[0][0].uri, trait, files))
        if are_half(sets):
            return set()
    return chosen_in(sets)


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
