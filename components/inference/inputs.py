"""Turns the paths that a user gives to `predict` into jobs, in order."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, groupby
from pathlib import PurePath
from typing import Any, NamedTuple

from ...records.converting.sharding import runs_of
from ...records.errors import ShardsmithError, option
from ...records.images.checking import check_pages
from ...records.images.orientation import JPEG, PNG
from ...records.images.tiff import is_tiff
from ...records.reading.discovery import ShardFile
from ...records.sources.files.archives import is_archive
from ...records.sources.files.file import File
from ...records.sources.files.tree import Tree, has_image_extension
from ...records.sources.options import SourceOptions
from ...records.sources.suggest.tables import unlabelled_rows
from ...records.store import ownership, storage
from ...records.targets.example import Blob, Scalar
from ...records.targets.pages import page_id
from .examples import FAULT, Fields, examples_in, records_at
from .model import Model
from .tables import extension_of

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_JOB_BYTES, _JOB_FILES = 256 << 20, 256
# The names that `picture_name` gives, and the key of what tells an example's apart from others'.
_PICTURE = re.compile(r"_(?P<kind>overlay|mask)(_\d+|_(?P<job>\d+)-\d+)?(_page\d+)?\.png$")
_SUFFIX = "\0suffix"


class Query(NamedTuple):
    """An image to read, or in its place the reason why there is none.

    `suffix` keeps its pictures apart from those of an earlier image of the same name.
    """

    path: str
    image: Blob | str
    columns: dict[str, Scalar] | None = None
    suffix: str = ""

    def read(self, bands: tuple[int, ...] | None) -> list[Fields]:
        """An example for each page, or one with a `FAULT` if the image cannot be read."""
        example = {**(self.columns or {}), "id": self.path, "image": b"", _SUFFIX: self.suffix}
        if isinstance(self.image, str):
            return [example | {FAULT: self.image}]
        try:
            pages = as_in_training(self.image.read(), bands)
        except ShardsmithError as error:
            return [example | {FAULT: getattr(error.__cause__, "strerror", None) or str(error)}]
        if len(pages) == 1:
            return [example | {"image": pages[0]}]
        return [
            example
            | {"id": page_id(self.path, n), "image": page, _SUFFIX: f"{self.suffix}_page{n}"}
            for n, page in enumerate(pages, 1)
        ]


@dataclass(frozen=True)
class Job:
    """Some entries, or a shard of records. `number` counts from 1."""

    number: int
    images: list[Query] | ShardFile

    @property
    def queries(self) -> list[Query]:
        """Its entries; none for a shard."""
        return self.images if isinstance(self.images, list) else []

    @property
    def count(self) -> int | None:
        """How many examples it has, if that is known."""
        return len(self.images) if isinstance(self.images, list) else self.images.records

    def examples(self, bands: tuple[int, ...] | None) -> Iterator[Fields]:
        """Reads its examples one by one. `bands` are as for `convert`."""
        if isinstance(self.images, list):
            return (example for entry in self.images for example in entry.read(bands))
        numbered = enumerate(examples_in(self.images), 1)
        return (example | {_SUFFIX: f"_{self.number}-{n}"} for n, example in numbered)


def picture_name(example: Fields, kind: str) -> str:
    """A file name for the `kind` of picture, "overlay" or "mask", that no other example has."""
    return f"{_stem(as_text(example['id']))}_{kind}{example[_SUFFIX]}.png"


def plan_jobs(
    model: Model,
    paths: Sequence[str],
    image_column: str | None,
    say: Callable[[str], None],
) -> list[Job]:
    """Jobs for all images at `paths`, but for the pictures that `predict` wrote in a folder.

    A path that cannot be read becomes an entry with the reason.

    Raises:
        ShardsmithError: if the model needs columns that a path does not offer.
    """
    if image_column and not any(extension_of(path) in _TABLES for path in paths):
        raise ShardsmithError(f"{option('image_column')} is for tables, and no path is one.")
    found: list[Query | ShardFile] = []
    for given in paths:
        path = given.rstrip("/") if "://" in given else str(PurePath(given))
        try:
            images = _images_at(path, image_column, say)
        except ShardsmithError as error:
            found.append(Query(path, str(error)))
            continue
        if model.columns:
            first = images[0]
            known = first.columns if isinstance(first, Query) else next(examples_in(first), None)
            model.require_columns(known or (), path)
        found += images
    parts: list[list[Query] | ShardFile] = []
    for kind, group in groupby(_with_suffixes(found), type):
        alike: list[Any] = list(group)
        parts += runs_of(alike, _weight, _JOB_BYTES) if kind is Query else alike
    return [Job(number, part) for number, part in enumerate(parts, 1)]


def pictures_replaced(jobs: Sequence[Job], kinds: Sequence[str], folder: str) -> list[str]:
    """The files in `folder` that have the name of one of the jobs' pictures of these kinds."""
    listed = {
        picture_name({"id": query.path, _SUFFIX: query.suffix}, kind).casefold()
        for job in jobs
        for query in job.queries
        for kind in kinds
    }
    # The ids in a shard are not known yet, so any name that its numbers would fit counts.
    of_shards = {(kind, str(job.number)) for job in jobs if not job.queries for kind in kinds}
    return [
        storage.join(folder, name)
        for name in storage.list_folder(folder)
        if re.sub(r"_page\d+(?=\.png$)", "", name.casefold()) in listed
        or ((match := _PICTURE.search(name)) and match.group("kind", "job") in of_shards)
    ]


def files_read(jobs: Sequence[Job]) -> Iterator[str]:
    """Where those of the jobs' images lie that are files of their own."""
    return (q.image.uri for job in jobs for q in job.queries if isinstance(q.image, File))


def as_text(text: str) -> str:
    """A file's name may hold bytes that are no UTF-8, which a table cannot."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _images_at(
    path: str, image_column: str | None, say: Callable[[str], None]
) -> Sequence[Query | ShardFile]:
    uri = storage.absolute(path)
    holds_files = is_archive(uri) or storage.is_folder(uri)
    if holds_files and (images := _images_in(Tree(uri), path, say)):
        return images
    if extension_of(uri) in _TABLES and not holds_files:
        rows = unlabelled_rows(uri, SourceOptions(image_column=image_column))
        if not rows:
            raise ShardsmithError("It holds no rows.")
        return [Query(row.id, row.fault or row.image or "", row.columns) for row in rows]
    if not has_image_extension(uri) and (listing := records_at(uri)):
        shards = [shard for shards in listing.splits.values() for shard in shards]
        if holds_files or storage.file_size(shards[0].uri):  # any empty file passes as records
            return shards
    if holds_files:
        raise ShardsmithError("It holds neither images nor records.")
    return [Query(path, File(path, uri, 0, ""))]


def _images_in(tree: Tree, path: str, say: Callable[[str], None]) -> list[Query]:
    named = [file.uri for file in tree.images if _PICTURE.search(file.name)]
    ours = set(compress(named, storage.for_each(path, ownership.is_ours, named)))
    files = [file for file in tree.images if file.uri not in ours] or tree.images
    images = [Query(f"{path}/{file.path}".removeprefix("./"), file) for file in files]
    if images and (others := len(tree.files) - len(tree.images)):
        say(f"Note: {others:,} of {len(tree.files):,} files in {path} are no images; passed over.")
    return images


def as_in_training(data: bytes, bands: tuple[int, ...] | None) -> list[bytes]:
    """Each page of a file as `convert` would store it, so that a model can decode it."""
    if data.startswith((JPEG, PNG)) and not bands:
        return [data]
    try:
        return [page.data for page in check_pages(data, decode=False, bands=bands)]
    except ShardsmithError:
        if is_tiff(data):
            raise
        return [data]  # the model says what is wrong


def _with_suffixes(found: list[Query | ShardFile]) -> Iterator[Query | ShardFile]:
    taken = set()
    for position, each in enumerate(found, 1):
        if isinstance(each, Query):
            stem = _stem(each.path).casefold()
            each = each._replace(suffix=f"_{position}" if stem in taken else "")
            taken.add(stem)
        yield each


def _stem(path: str) -> str:
    """Short enough for a file's name, whatever a record gives as its id."""
    return os.fsdecode(os.fsencode(PurePath(path.replace("\0", "")).stem)[:200])


def _weight(entry: Query) -> int:
    return max(getattr(entry.image, "size", 0), _JOB_BYTES // _JOB_FILES)
