"""A source's files, listed once. A `Tree` never changes; narrowing it gives another."""

from __future__ import annotations

import copy
import functools
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from ...errors import ShardsmithError, option
from ...store import storage
from ..options import SourceOptions
from .archives import ENDING, is_archive
from .file import MEBIBYTE, File
from .globs import compiled, composed, escaped, ignoring
from .unpacking import list_source
from .walking import list_files

_IMAGE_NAMES = "apng avif bmp dcm dib gif heic heif jfif jp2 jpe jpeg jpg jxl mpo pbm pgm png pnm"
_IMAGE_EXTENSIONS = frozenset(f"{_IMAGE_NAMES} ppm tga tif tiff webp".split())
# Annotations come by the hundred thousand, so these are not opened to see whether they are images.
_OTHER_EXTENSION = re.compile(
    "cache|cls|csv|gz|html|jsonl?|mat|md|np[yz]|parquet|py|tar|tfrecord|tsv|txt|xml|ya?ml|zip"
)
_SIGNATURE = re.compile(rb"(?s)\xff\xd8\xff|\x89PNG|GIF8|BM.{4}\0{4}|II\*\0|MM\0\*|RIFF....WEBP")
_PEEK_BYTES = 65536
_LFS_POINTER = re.compile(rb"version \S+/spec/v1\s+oid sha256:")
_PATH_OPTIONS = ("images", "masks", "annotations", "classes", "class_map", "split_lists")

Item = TypeVar("Item")
Result = TypeVar("Result")


class Tree:
    """The visible files of a folder, an archive or one other file, in name order.

    What `options` ignore is not in it, and what they name outside `root` is.

    Attributes:
        images: The files that are images, by their extension or else by their first bytes.
        unopened: The archives that could not be opened, each with its error.

    Raises:
        ShardsmithError: if the source is damaged or past a limit, or an option names nothing.
    """

    def __init__(self, root: str, options: SourceOptions | None = None) -> None:
        self.root, options = root, options or SourceOptions()
        self._start_of = functools.lru_cache(maxsize=256)(_start_of)  # every guess takes a look
        self._aliases: dict[str, str] = {}
        ignored = ignoring(options.ignore or ())
        files, self.unopened = list_source(root, lambda path: bool(ignored.match(composed(path))))
        self.files = _without_records([f for f in files if not ignored.match(composed(f.path))])
        for name in _PATH_OPTIONS:
            given = getattr(options, name) or ()
            globs = [given] if isinstance(given, str) else [*given]
            missing = [glob for glob in globs if not self._locate(glob)]
            # Among several globs, one may be for files that only some spans have.
            if missing and len(globs) == 1:
                raise ShardsmithError(
                    f"{option(name, globs[0])}: no such file or folder under {root} or in the "
                    "working directory, or it is empty."
                )
        self.images = [file for file in self.files if is_image(file)]

    def only(self, files: Iterable[File]) -> Tree:
        """A tree of just these among its files."""
        paths, tree = {file.path for file in files}, copy.copy(self)
        tree.files = [file for file in self.files if file.path in paths]
        tree.images = [file for file in self.images if file.path in paths]
        return tree

    def glob_of(self, given: str) -> str:
        """A path that an option gave, as a glob from the root."""
        return self._aliases.get(given, given)

    def select(
        self, globs: Sequence[str], among: list[File] | None = None, splits: Iterable[str] = ("*",)
    ) -> list[File]:
        """The files at or under the globs, in which `{split}` stands for `splits`."""
        files = self.files if among is None else among
        patterns = [compiled(self.glob_of(glob), tuple(splits)) for glob in globs]
        found = [[f for f in files if pattern.match(composed(f.path))] for pattern in patterns]
        return found[0] if len(found) == 1 else sorted({f for each in found for f in each})

    def one(self, path: str, name: str) -> File:
        """The one file that the option `name` gives."""
        found = self.select([path])
        if len(found) != 1:
            raise ShardsmithError(f"{option(name, path)} must be one file.")
        return found[0]

    def read(self, file: File, limit: int = 256 * MEBIBYTE) -> bytes:
        """An annotation file's bytes. Raises `ShardsmithError` that names it."""
        if file.size > limit:
            raise ShardsmithError(
                f"{file.path} has {file.size:,} bytes, over the limit of {limit // MEBIBYTE:,} MiB "
                "for such a file. Split it, or move it out of the source."
            )
        try:
            data = file.read()
        except ShardsmithError as error:
            raise ShardsmithError(f"{file.path} {error}.") from error
        if _LFS_POINTER.match(data):
            raise ShardsmithError(lfs_advice(file))
        return data

    def text(self, file: File, limit: int = 256 * MEBIBYTE) -> str:
        """As `read`, for UTF-8 text."""
        try:
            return self.read(file, limit).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise ShardsmithError(
                f"{file.path} is not UTF-8 text (byte {error.start}). Save it as UTF-8."
            ) from error

    def peek(self, file: File) -> str:
        """The legible part of the start of a file, to tell what kind it is."""
        return self._start_of(file, _PEEK_BYTES).decode("utf-8-sig", "ignore").replace("\0", "")

    def for_each(self, read: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """The results of work that reads many small files. In a bucket that is mostly waiting."""
        return storage.for_each(self.root, read, items)

    def outside(self, reference: str) -> File | None:
        """The one file at an absolute path, or at one that climbs out of the source."""
        uri = reference if _is_absolute(reference) else f"{self.root}/{reference}"
        if "://" in uri and uri.partition("://")[0] != self.root.partition("://")[0]:
            return None  # a table must not send us to other hosts
        uri = storage.absolute(uri)
        try:
            return next(list_files(uri, self._relative(uri))) if storage.is_file(uri) else None
        except PermissionError:  # such as the annotator's home; the file is then sought by name
            return None

    def _locate(self, given: str) -> bool:
        """Whether a glob matches any file. Those that it names outside the root join the tree."""
        glob = given.rstrip("/") if "://" in given else posixpath.normpath(given)
        if not _is_absolute(glob) and self._finds(given, glob, self.files):
            return True
        # Only the folder before the first wildcard is listed, and never the working directory.
        if not (parts := re.fullmatch(r"([^*{]+)(/.*|)", glob)):
            return False
        folder, rest = parts.groups()
        is_beside = glob.startswith("../") and "://" not in self.root
        for uri in map(storage.absolute, [f"{self.root}/{folder}"] * is_beside + [folder]):
            place, known = self._relative(uri), {file.path: file for file in self.files}
            for file in list_source(uri).files if storage.exists(uri) else ():
                is_itself = file.uri == uri and not file.within
                path = place if is_itself else f"{place}/{file.path}".removeprefix("./")
                known.setdefault(path, file._replace(path=path))
            if self._finds(given, (escaped(place) + rest).removeprefix("./"), [*known.values()]):
                self.files = sorted({*self.files, *self.select([given], [*known.values()])})
                return True
        return False

    def _finds(self, given: str, glob: str, files: list[File]) -> bool:
        """Remembers the first spelling of `glob` that matches a file, and says whether one does."""
        # A folder may be called `set [v2]`, and an archive is listed as a folder.
        spellings = [re.sub(r"[\[?]", r"[\g<0>]", glob), glob, ENDING.sub("", glob)]
        if is_archive(self.root):  # most archives wrap their content in one folder
            top = posixpath.commonpath([file.folder for file in files] or [""])
            spellings += [f"{escaped(top)}/{each}" for each in spellings]
        for spelling in dict.fromkeys(spellings):
            if any(compiled(spelling).match(composed(file.path)) for file in files):
                self._aliases[given] = spelling
                return True
        return False

    def _relative(self, uri: str) -> str:
        if uri == self.root or uri.startswith(self.root + "/"):
            return uri[len(self.root) + 1 :] or "."
        return uri if "://" in uri + self.root else posixpath.relpath(uri, self.root)


def has_image_extension(name: str) -> bool:
    """Whether a file's name ends as an image's does, in any letter case."""
    return "." in name and name.rpartition(".")[2].lower() in _IMAGE_EXTENSIONS


def is_image(file: File) -> bool:
    """Whether it starts as an image does, or is named as one, so a damaged photo is reported."""
    extension = file.extension
    if extension in _IMAGE_EXTENSIONS or _OTHER_EXTENSION.fullmatch(extension) or not file.size:
        return extension in _IMAGE_EXTENSIONS
    return bool(_SIGNATURE.match(_start_of(file, 16)))


def is_lfs_pointer(file: File) -> bool:
    """Whether this is the short note that Git leaves in place of a file that it did not fetch."""
    return 100 < file.size < 200 and bool(_LFS_POINTER.match(_start_of(file, 200)))


def lfs_advice(file: File) -> str:
    """What to tell the user about a pointer."""
    return f"{file.path} is a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch it."


def _start_of(file: File, size: int) -> bytes:
    """A file's first bytes, or none if it cannot be read. That is reported if the file is used."""
    try:
        return file.read_range(0, size)
    except ShardsmithError:
        return b""


def _without_records(files: list[File]) -> list[File]:
    """The files outside any folder of our own records, which people write into the source."""
    shards = (file.path for file in files if "/Split-" in file.path and ".tfrecord" in file.path)
    outputs = tuple({path.rpartition("/Split-")[0] + "/" for path in shards})
    return [file for file in files if not file.path.startswith(outputs)]


def _is_absolute(path: str) -> bool:
    return path.startswith(("/", "~")) or "://" in path
