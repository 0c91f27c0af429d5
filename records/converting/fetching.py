"""Reads a batch's files from a bucket all at once, where each read is mostly waiting."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from ..sources.files.file import File
from ..store import storage
from ..targets.example import Blob, Example, read_blob

_READS_AT_ONCE = 32


class _Fetched(NamedTuple):
    path: str
    size: int
    version: str
    block: str
    content: Future[bytes]

    def read(self) -> bytes:
        return self.content.result()


def fetched(examples: list[Example]) -> list[Example]:
    """The same examples, with their images and masks in a bucket on their way."""
    if not _is_remote(examples[0].image):
        return examples
    pool = ThreadPoolExecutor(_READS_AT_ONCE)

    def started(blob: Blob | None) -> Blob | None:
        if blob is None or not _is_remote(blob):
            return blob
        return _Fetched(blob.path, blob.size, blob.version, "", pool.submit(read_blob, blob))

    examples = [
        replace(each, image=started(each.image), mask=started(each.mask)) for each in examples
    ]
    pool.shutdown(wait=False)
    return examples


def _is_remote(blob: Blob | None) -> bool:
    """Blobs that share a block are read in order, by one request."""
    return isinstance(blob, File) and not blob.block and not storage.is_local(blob.uri)
