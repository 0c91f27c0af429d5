"""We replace or delete only what we can tell that we wrote, and otherwise refuse before any work.

A command calls `check` on its outputs first, and then writes them with `write`. That leaves a
receipt with each file's digest in a hidden folder beside it, so a file that someone has edited
since is theirs. Each file has a receipt of its own, because many workers may write into one folder.
Datasets need none of this: their manifest lists their files.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import xxhash

from ..errors import ShardsmithError, option
from . import storage
from .storage import Uri

RECEIPTS, FOLDER_MARK = ".shardsmith-written", ".shardsmith-folder"
_ANY_CONTENT = "*"
_BLOCK_BYTES = 1 << 20


def check(outputs: Iterable[Uri], *, chosen_by: str, inputs: Iterable[Uri] = ()) -> None:
    """Raises ShardsmithError unless each file of `outputs` is absent or ours, and is no input.

    `chosen_by` is the option that moves them elsewhere.
    """
    if not (uris := list(outputs)):
        return
    remedy, read = f"choose another {option(chosen_by)}", set(map(_resolved, inputs))

    def check_one(uri: Uri) -> None:
        if _resolved(uri) in read:
            raise ShardsmithError(f"{uri} is also an input; {remedy}.")
        _replaceable(uri, f"Move it away, or {remedy}.")
        if storage.is_local(uri):
            folder = next(filter(storage.exists, Path(storage.absolute(uri)).parents))
            if not (storage.is_folder(folder) and os.access(folder, os.W_OK)):
                raise ShardsmithError(f"{folder} is no folder that can be written in; {remedy}.")

    storage.for_each(uris[0], check_one, uris)


def write(files: Mapping[Uri, bytes | Iterable[bytes]]) -> None:
    """Writes files from their bytes or blocks. None appears until all have been written out.

    Raises:
        ShardsmithError: if a file that is not ours is in the way, or the disk is full.
    """
    with ExitStack() as stack:
        for uri, content in files.items():
            old, new = _replaceable(uri), xxhash.xxh3_128()
            stack.enter_context(storage.needing_room(uri))
            file = stack.enter_context(storage.create(uri))
            for block in [content] if isinstance(content, bytes) else content:
                file.write(block)
                new.update(block)
            file.flush()
            # The receipt covers both contents, so a kill at any moment leaves the file ours.
            _sign(uri, old, new.hexdigest())


@contextmanager
def growing(uri: Uri) -> Iterator[None]:
    """Within it the caller writes `uri` by itself, as a log. After a kill the file is ours too."""
    _replaceable(uri)
    _sign(uri, _ANY_CONTENT)
    try:
        yield
    finally:
        with suppress(OSError):  # on a full disk the first failure is the one to report
            _sign(uri, _replaceable(uri))


def is_ours(uri: Uri) -> bool:
    """Whether a file is there, as we wrote it."""
    return storage.exists(_receipt(uri)) and storage.is_file(uri) and _covers(uri, _digest(uri))


def claim_folder(uri: Uri, *, chosen_by: str, is_ours: bool = False) -> None:
    """Marks a folder as ours with all that will be in it.

    It refuses one that holds files, unless the caller knows by other signs that it `is_ours`.
    """
    mark = storage.join(uri, FOLDER_MARK)
    if not storage.exists(mark):
        if storage.is_file(uri) or (not is_ours and storage.list_files(uri)):
            raise _not_ours(uri, f"Move it away, or choose another {option(chosen_by)}.")
        storage.write_bytes(mark, b"")


def adopt(uri: Uri, sign: bytes) -> bool:
    """Takes for ours a file that has `sign` in it and no receipt, as earlier releases left them.

    Returns whether it did.
    """
    is_unsigned = storage.is_file(uri) and not storage.exists(_receipt(uri))
    if is_adopted := is_unsigned and sign in storage.read_bytes(uri):
        _sign(uri, _digest(uri))
    return is_adopted


def _replaceable(uri: Uri, remedy: str = "Move it away.") -> str:
    """The digest of the file at `uri`, or "" if there is nothing to lose. Refuses others' files."""
    if not storage.exists(uri):
        return ""
    if storage.is_file(uri):
        if not storage.file_size(uri):  # as `mktemp` leaves it
            return ""
        if _covers(uri, digest := _digest(uri)):
            return digest
    raise _not_ours(uri, remedy)


def _not_ours(uri: Uri, remedy: str) -> ShardsmithError:
    why = "has changed since" if storage.exists(_receipt(uri)) else "exists, and nothing shows that"
    return ShardsmithError(f"{uri} {why} Shardsmith wrote it, so it is not replaced. {remedy}")


def _receipt(uri: Uri) -> str:
    """It does not bear the file's name, which a search for `*.png` would find."""
    folder, _, name = storage.absolute(uri).rpartition("/")
    return f"{folder}/{RECEIPTS}/{xxhash.xxh3_128_hexdigest(os.fsencode(name))}"


def _sign(uri: Uri, *digests: str) -> None:
    storage.write_bytes(_receipt(uri), " ".join(digests).encode())


def _covers(uri: Uri, digest: str) -> bool:
    with suppress(FileNotFoundError):
        signed = storage.read_bytes(_receipt(uri)).split()
        return digest.encode() in signed or _ANY_CONTENT.encode() in signed
    return False


def _digest(uri: Uri) -> str:
    digest = xxhash.xxh3_128()
    with storage.open_file(uri) as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _resolved(uri: Uri) -> str:
    path = storage.absolute(uri)
    return os.path.realpath(path) if storage.is_local(uri) else path
