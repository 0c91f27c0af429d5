"""Lists a source once, and remembers which annotation files were read from it."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Callable
from typing import TypeVar

from ...errors import ShardsmithError, option
from ...store import storage
from .archives import Unpacker, is_archive
from .file import MEBIBYTE, File
from .unpacking import list_source
from .walking import list_files
from .words import split_named, word_set

_IMAGE_EXTENSIONS = word_set(
    "apng avif bmp dcm dib gif heic heif jfif jp2 jpe jpeg jpg jxl mpo pbm pgm png pnm ppm tga "
    "tif tiff webp"
)
# Annotations come by the hundred thousand, so these are not opened to see whether they are images.
_OTHER_EXTENSIONS = word_set(
    "cache csv gz html json jsonl mat md npy npz parquet py tar tfrecord tsv txt xml yaml yml zip"
)
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|BM....\0\0\0\0|II\*\0|MM\0\*|RIFF....WEBP", re.S
)
_PEEK_BYTES = 65536
_LFS_POINTER = re.compile(rb"version \S+/spec/v1\s+oid sha256:")

Item = TypeVar("Item")
Result = TypeVar("Result")

Located = tuple[File, str | None]
"""A file, and its split if a `{split}` pattern gave one."""


class Tree:
    """Every visible file under `root`, in name order.

    `root` is a folder, an archive or one other file. Archives are listed as `list_source` says.

    Raises:
        ShardsmithError: for a source that is damaged, or past a limit.
    """

    def __init__(self, root: str) -> None:
        self.root = root
        self.consulted: dict[str, File] = {}
        self.remarks: list[str] = []
        self._start_of = functools.lru_cache(maxsize=256)(_start_of)  # every layout takes a look
        files, unopened = list_source(root)
        self.files = _without_records(files)
        self.damaged_archive = next(iter(unopened.values()), None)
        """What is wrong with an archive that the source may not need."""
        if self.damaged_archive and any(file.within and file.uri != root for file in self.images):
            raise self.damaged_archive  # beside archives of images, it is likely one of them

    @functools.cached_property
    def images(self) -> list[File]:
        """The files that are images, by their extension or else by their first bytes."""
        return [file for file in self.files if is_image(file)]

    @functools.cached_property
    def _by_extension(self) -> dict[str, list[File]]:
        groups: dict[str, list[File]] = {}
        for file in self.files:
            groups.setdefault(file.extension, []).append(file)
        return groups

    def with_extension(self, *extensions: str) -> list[File]:
        """The files of these extensions, which are given in lower case and without a dot."""
        return [file for each in extensions for file in self._by_extension.get(each, [])]

    def read(self, file: File, limit: int = 256 * MEBIBYTE) -> bytes:
        """An annotation file's bytes. From here on the file counts towards the fingerprint."""
        if file.size > limit:
            raise ShardsmithError(
                f"{file.path} has {file.size:,} bytes, over the limit of {limit // MEBIBYTE:,} MiB "
                "for such a file. Split it, or move it out of the source."
            )
        self.consulted[file.path] = file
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
        """The start of a file, to tell what kind it is."""
        return self._start_of(file, _PEEK_BYTES).decode("utf-8-sig", errors="ignore")

    def for_each(self, read: Callable[[Item], Result], items: list[Item]) -> list[Result]:
        """The results of work that reads many small files. In a bucket that is mostly waiting."""
        return storage.for_each(self.root, read, items)

    def select(self, pattern: str, name: str) -> list[Located]:
        """The files at or under a path that may hold `{split}` and `*`, or in an archive there.

        `name` is the option that gave the path, for the error if nothing is found.
        """
        pattern = pattern if "://" in pattern else posixpath.normpath(pattern)
        found = [] if _is_absolute(pattern) else self._matching(pattern)
        if not found and is_archive(self.root):  # most archives wrap their content in one folder
            found = self._matching(f"{self._top_folder}/{pattern}")
        if not found:
            parts = storage.absolute(pattern).split("/")
            fixed = next((i for i, p in enumerate(parts) if "*" in p or "{split}" in p), len(parts))
            bases = ["/".join(parts[:fixed])]
            if pattern.startswith("../") and "://" not in self.root:
                beside = posixpath.normpath(f"{self.root}/{pattern}").split("/")
                bases.insert(0, "/".join(beside[: len(beside) - len(parts) + fixed]))
            for base in bases:
                rest = "/".join([self._relative(base), *parts[fixed:]]).removeprefix("./")
                found = found or _matching(self._list(base), rest)
        if not found:
            raise ShardsmithError(
                f"{option(name, pattern)}: no such file or folder under {self.root} "
                "or in the working directory, or it is empty."
            )
        if all(is_archive(file.name) for file, _ in found):
            unpacker = Unpacker()
            return [(each, split) for file, split in found for each in unpacker.unpacked(file)]
        return found

    def select_images(self, pattern: str | None, name: str = "images") -> list[Located]:
        """The images at the path that the option `name` gives; without one, all of them."""
        if pattern is None:
            return [(file, None) for file in self.images]
        found = [located for located in self.select(pattern, name) if is_image(located[0])]
        if not found:
            raise ShardsmithError(f"{option(name, pattern)} holds no images. Check the path.")
        return found

    def outside(self, reference: str) -> File | None:
        """The one file at an absolute path, or at one that climbs out of the source."""
        uri = reference if _is_absolute(reference) else f"{self.root}/{reference}"
        if "://" in uri and uri.partition("://")[0] != self.root.partition("://")[0]:
            return None  # a table must not send us to other hosts
        uri = storage.absolute(uri)
        try:
            return self._list(uri)[0] if storage.is_file(uri) else None
        except PermissionError:  # such as the annotator's home; the file is then sought by name
            return None

    @property
    def _top_folder(self) -> str:
        return posixpath.commonpath([file.folder for file in self.files] or [""])

    def _matching(self, pattern: str) -> list[Located]:
        """A path that names an opened archive stands for its members."""
        if (found := _matching(self.files, pattern)) or not is_archive(pattern):
            return found
        members = [(file, file.within.whole) for file in self.files if file.within]
        splits = dict(_matching(list({archive for _, archive in members}), pattern))
        return [(file, splits[archive]) for file, archive in members if archive in splits]

    def _relative(self, uri: str) -> str:
        if uri == self.root or uri.startswith(self.root + "/"):
            return uri[len(self.root) + 1 :] or "."
        return uri if "://" in uri + self.root else posixpath.relpath(uri, self.root)

    def _list(self, uri: str) -> list[File]:
        return sorted(list_files(uri, self._relative(uri)))


def has_image_extension(name: str) -> bool:
    """Whether a file's name ends as an image's does, in any letter case."""
    return "." in name and name.rpartition(".")[2].lower() in _IMAGE_EXTENSIONS


def is_image(file: File) -> bool:
    """A known extension is enough, so that a damaged photo is reported rather than passed over."""
    extension = file.extension
    if extension in _IMAGE_EXTENSIONS or extension in _OTHER_EXTENSIONS or not file.size:
        return extension in _IMAGE_EXTENSIONS
    return bool(_SIGNATURE.match(_start_of(file, 16)))


def is_lfs_pointer(file: File) -> bool:
    """Whether this is the short note that Git leaves in place of a file that it did not fetch."""
    return 100 < file.size < 200 and bool(_LFS_POINTER.match(_start_of(file, 200)))


def lfs_advice(file: File) -> str:
    """What to tell the user about a pointer."""
    return f"{file.path} is a Git LFS pointer, not the file itself. Run `git lfs pull` to fetch it."


def _start_of(file: File, size: int) -> bytes:
    """Nothing for a file that cannot be read, which is reported if anything needs it."""
    try:
        return file.read_range(0, size)
    except ShardsmithError:
        return b""


def _without_records(files: list[File]) -> list[File]:
    """People convert into a folder inside the source, which must not change what it is."""
    shards = (
        file.path.rpartition("/Split-")[0]
        for file in files
        if "/Split-" in file.path and ".tfrecord" in file.path
    )
    outputs = tuple({f"{folder}/" for folder in shards})
    return [file for file in files if not file.path.startswith(outputs)] if outputs else files


def _is_absolute(path: str) -> bool:
    return path.startswith(("/", "~")) or "://" in path


def _matching(files: list[File], pattern: str) -> list[Located]:
    if pattern == ".":
        return [(file, None) for file in files]
    literal = [f for f in files if f.path == pattern or f.path.startswith(pattern + "/")]
    if literal:
        return [(file, None) for file in literal]
    head, *tail = (re.escape(part).replace(r"\*", "[^/]*") for part in pattern.split("{split}"))
    if tail:
        head += "(?P<split>[^/]+)" + "(?P=split)".join(tail)
    regex = re.compile(head + "(?:/|$)")
    matches = ((file, match) for file in files if (match := regex.match(file.path)))
    if not tail:
        return [(file, None) for file, _ in matches]
    return [(file, split) for file, match in matches if (split := split_named(match["split"]))]
