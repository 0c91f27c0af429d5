"""A source's files behind the interface of `pathlib.Path`, for a user's reader."""

import bisect
import io
import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any, ClassVar, Self

from .file import File
from .globs import beginnings, composed, regex_of
from .tree import Tree


class SourcePath(PurePosixPath):
    """A file or folder of a tree, whether that lies on a disk, in an archive or in a bucket.

    `touched` gains each file that is listed, asked for or opened.
    """

    tree: ClassVar[Tree]
    touched: ClassVar[set[File]]

    @classmethod
    def root_of(cls, tree: Tree) -> "SourcePath":
        """The top of a tree. A subclass holds the tree, since derived paths keep only the class."""
        return type(cls.__name__, (cls,), {"tree": tree, "touched": set()})()

    def __fspath__(self) -> str:
        raise TypeError(f"{self} may lie in an archive or a bucket, so use its own `open`")

    @property
    def file(self) -> File | None:
        """The file at this path, if there is one."""
        path = posixpath.normpath(str(self))
        if (file := next(self._starting_with(path), None)) and file.path == path:
            self.touched.add(file)
            return file
        return None

    def is_file(self) -> bool:
        return self.file is not None

    def is_dir(self) -> bool:
        return any(self._below())

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def glob(self, pattern: str) -> Iterator[Self]:
        """The files and folders below it that match, in name order."""
        matches, found = re.compile(regex_of(pattern)).fullmatch, set()
        for path, file in self._below():
            found |= {start for start in beginnings(path) if matches(composed(start))}
            self.touched.update([file] if path in found else [])
        return (self / path for path in sorted(found))

    def rglob(self, pattern: str) -> Iterator[Self]:
        return self.glob(f"**/{pattern}")

    def iterdir(self) -> Iterator[Self]:
        return self.glob("*")

    def read_bytes(self) -> bytes:
        if (file := self.file) is None:
            raise FileNotFoundError(f"{self} is not a file of the source")
        return self.tree.read(file, 2**30)

    def read_text(self, encoding: str | None = None, errors: str | None = None) -> str:
        return str(self.open(encoding=encoding, errors=errors).read())

    def open(self, mode: str = "r", encoding: str | None = None, **options: Any) -> IO[Any]:
        """A stream to read. Its text is UTF-8 unless said otherwise."""
        if mode not in ("r", "rt", "rb"):
            raise ValueError(f"{self} can only be read")
        data = io.BytesIO(self.read_bytes())
        return data if mode == "rb" else io.TextIOWrapper(data, encoding or "utf-8-sig", **options)

    def _below(self) -> Iterator[tuple[str, File]]:
        """The files under this folder, each after its path from there."""
        start = f"{posixpath.normpath(str(self))}/".removeprefix("./")
        return ((file.path[len(start) :], file) for file in self._starting_with(start))

    def _starting_with(self, text: str) -> Iterator[File]:
        files = self.tree.files
        first, stop = (bisect.bisect(files, (each,)) for each in (text, f"{text}\U0010ffff"))
        return (files[at] for at in range(first, stop))
