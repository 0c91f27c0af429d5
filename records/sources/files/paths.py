"""A source's files behind the interface of `pathlib.Path`, for a user's reader."""

from __future__ import annotations

import bisect
import io
import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any

from .file import File
from .globs import composed, regex_of
from .tree import Tree


class SourcePath:
    """A file or folder of a tree, whether that lies on a disk, in an archive or in a bucket.

    `touched` gains each file that is listed, asked for or opened.
    """

    def __init__(self, tree: Tree, touched: set[File], path: str = "") -> None:
        self._tree, self._touched, self._path = tree, touched, path

    def __truediv__(self, part: object) -> SourcePath:
        path = posixpath.normpath(posixpath.join(self._path, str(part)))
        return SourcePath(self._tree, self._touched, "" if path == "." else path)

    def __str__(self) -> str:
        return self._path or "."

    def __repr__(self) -> str:
        return f"SourcePath({self._path!r})"

    def __hash__(self) -> int:
        return hash(self._path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SourcePath) and self._path == other._path

    def __lt__(self, other: SourcePath) -> bool:
        return self._path < other._path

    def __getattr__(self, name: str) -> Any:
        """`name`, `stem`, `suffix`, `parts`, `parent`, `with_suffix` and their kin."""
        if name.startswith("_"):
            raise AttributeError(name)

        def within(value: Any) -> Any:
            is_path = isinstance(value, PurePosixPath)
            return SourcePath(self._tree, self._touched) / value if is_path else value

        def call(*arguments: Any) -> Any:
            return within(found(*(str(a) if isinstance(a, SourcePath) else a for a in arguments)))

        found = getattr(PurePosixPath(self._path), name)
        return call if callable(found) else within(found)

    @property
    def file(self) -> File | None:
        """The file at this path, if there is one."""
        files = self._tree.files
        at = bisect.bisect_left(files, self._path, key=lambda file: file.path)
        if at == len(files) or files[at].path != self._path:
            return None
        self._touched.add(files[at])
        return files[at]

    def is_file(self) -> bool:
        return self.file is not None

    def is_dir(self) -> bool:
        return next(self._below(), None) is not None

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def glob(self, pattern: str) -> Iterator[SourcePath]:
        """The files and folders below it that match, in name order."""
        matches, start, found = (
            re.compile(regex_of(pattern)).fullmatch,
            len(self._path) + bool(self._path),
            set(),
        )
        for file in self._below():
            parts = file.path[start:].split("/")
            paths = ("/".join(parts[:stop]) for stop in range(1, len(parts) + 1))
            found |= {path for path in paths if matches(composed(path))}
            if "/".join(parts) in found:
                self._touched.add(file)
        return (self / path for path in sorted(found))

    def rglob(self, pattern: str) -> Iterator[SourcePath]:
        return self.glob(f"**/{pattern}")

    def iterdir(self) -> Iterator[SourcePath]:
        return self.glob("*")

    def read_bytes(self) -> bytes:
        if (file := self.file) is None:
            raise FileNotFoundError(f"{self} is not a file of the source")
        return self._tree.read(file, 2**30)

    def read_text(self, encoding: str | None = None, errors: str | None = None) -> str:
        return str(self.open(encoding=encoding, errors=errors).read())

    def open(self, mode: str = "r", encoding: str | None = None, **options: Any) -> IO[Any]:
        """A stream to read. Its text is UTF-8 unless said otherwise."""
        if mode not in ("r", "rt", "rb"):
            raise ValueError(f"{self} can only be read")
        stream = io.BytesIO(self.read_bytes())
        return (
            stream if mode == "rb" else io.TextIOWrapper(stream, encoding or "utf-8-sig", **options)
        )

    def _below(self) -> Iterator[File]:
        files, start = self._tree.files, f"{self._path}/".lstrip("/")
        for at in range(bisect.bisect_left(files, start, key=lambda file: file.path), len(files)):
            if not files[at].path.startswith(start):
                return
            yield files[at]
