"""Writes a few globs for many files."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Hashable, Iterable
from os.path import commonprefix
from typing import TypeVar

from ..files.file import File
from ..files.globs import beginnings, compiled, composed, escaped, ignoring
from ..pairing.stems import whole_stem

Item = TypeVar("Item")
_LISTED_ONE_BY_ONE = 3


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items that share a key, in the order in which they came."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def unwrapper(sizes: Counter[str], share: float) -> Callable[[str], list[str]]:
    """Gives the names in a folder's path, less the wrappers that hold over `share` of the files."""
    counts, total = Counter[str](), sizes.total()
    for folder, size in sizes.items():
        counts.update(dict.fromkeys(beginnings(folder), size))

    def own_names(folder: str) -> list[str]:
        wrappers = sum(counts[start] > share * total for start in beginnings(folder))
        return folder.split("/")[wrappers:]

    return own_names


def path_globs(folders: Iterable[str], splits: Collection[str] = (), name: str = "") -> list[str]:
    """Globs for these folders, or with `name` for what has such a name in them."""
    alike = grouped(sorted({*folders}), lambda f: (f.count("/"), f[:3] == "../", f[:1] in "/"))
    return sorted({posixpath.join(_merged(e, splits), name).rstrip("/") or "*" for e in alike})


def folder_globs(files: Iterable[File], splits: Collection[str] = (), name: str = "") -> list[str]:
    """As `path_globs`, for the folders of these files."""
    return path_globs((file.folder for file in files), splits, name)


def file_globs(
    files: list[File], splits: Collection[str] = (), stems: Container[str] = ()
) -> list[str]:
    """A few annotation files by their paths; many, or those with images' `stems`, by folder."""
    own = {file.name for file in files[:_LISTED_ONE_BY_ONE] if whole_stem(file) not in stems}
    if len(own) == len(files):
        return [escaped(file.path) for file in files]
    found = []
    for alike in grouped(files, lambda file: posixpath.splitext(file.name)[1]):
        names = {file.name for file in alike}
        name = escaped(alike[0].name) if len(names) == 1 and own else "*" + _extension(alike[0])
        found += folder_globs(alike, splits, name)
    return found


def mask_globs(
    masks: list[File], images: list[File], stem: str, splits: Collection[str]
) -> list[str]:
    """Globs for masks whose stems fit the glob `stem`, which match none of the images."""

    def matches_an_image(globs: list[str]) -> bool:
        patterns = [compiled(glob, tuple(splits)) for glob in globs] if len(globs) < 100 else []
        return any(pattern.match(composed(f.path)) for pattern in patterns for f in images)

    def globs_of(groups: list[list[File]]) -> list[str]:
        return [g for e in groups for g in folder_globs(e, splits, stem + _extension(e[0]))]

    globs = folder_globs(masks, splits, "" if stem == "*" else f"{stem}.*")
    if matches_an_image(globs) and matches_an_image(globs := globs_of(grouped(masks, _extension))):
        return globs_of(grouped(masks, lambda file: (file.folder, _extension(file))))
    return globs


def ignore_globs(files: list[File], kept: list[File]) -> list[str]:
    """Globs for `ignore` that match these files and none of `kept`."""
    if not files:
        return []
    taken = {start for folder in {file.folder for file in kept} for start in beginnings(folder)}
    folders, loose = set(), []
    for file in files:
        if free := [start for start in beginnings(file.folder) if start not in taken]:
            folders.add(free[-1])
        else:
            loose.append(file.path)

    extensions = {file.extension for file in kept}

    def kind(path: str) -> Hashable:
        """Its depth and extension, and an ending such as `_color` if `kept` has that extension."""
        stem, extension = posixpath.splitext(posixpath.basename(path))
        is_needed = not extension or extension[1:].lower() in extensions
        ending = re.search(r"[\W_][^\W\d_]+$", stem) if is_needed else None
        return path.count("/"), extension, ending and ending[0]

    paths = [file.path for file in kept]
    globs = [f"{g}/**" for each in grouped(sorted(folders), kind) for g in _avoiding(each, paths)]
    globs += [glob for each in grouped(loose, kind) for glob in _avoiding(each, paths)]
    # A bare name would match in every folder.
    bare = ignoring(glob for glob in globs if "/" not in glob)
    is_safe = all("/" in g for g in globs) or not any(bare.match(composed(p)) for p in paths)
    return sorted(glob if is_safe or "/" in glob else f"./{glob}" for glob in globs)


def _avoiding(paths: list[str], others: list[str]) -> list[str]:
    """Globs for paths of the same depth, as wide as they can be and match none of `others`."""
    if len(paths) <= _LISTED_ONE_BY_ONE:
        return [*map(escaped, paths)]
    pattern = compiled(glob := _merged(paths))
    if not (others := [other for other in others if pattern.match(composed(other))]):
        return [glob]
    names = zip(glob.split("/"), paths[0].split("/"), strict=True)
    at = [part == escaped(name) for part, name in names].index(False)  # the first wildcard
    near = {each[0].split("/")[at]: each for each in grouped(others, lambda p: p.split("/")[at])}
    groups = grouped(paths, lambda path: path.split("/")[at])
    return [g for each in groups for g in _avoiding(each, near.get(each[0].split("/")[at], []))]


def _merged(paths: Iterable[str], splits: Collection[str] = ()) -> str:
    """One glob for paths of the same depth. Names that are all among `splits` become `{split}`."""
    columns = zip(*(path.split("/") for path in paths), strict=True)
    return "/".join(_merged_name({*names}, splits) for names in columns)


def _merged_name(names: set[str], splits: Collection[str]) -> str:
    if len(names) == 1:
        return escaped(min(names))
    if all(escaped(name) in splits for name in names):
        return "{split}"
    # Whole words only, so that the next file of the series fits too.
    start = re.sub(r"[^\W_]+$", "", commonprefix([*names]))  # noqa: RUF071
    rests = [name[len(start) :][::-1] for name in names]
    end = re.sub(r"[^\W_]+$", "", commonprefix(rests))[::-1]  # noqa: RUF071
    return f"{escaped(start)}*{escaped(end)}"


def _extension(file: File) -> str:
    return escaped(posixpath.splitext(file.name)[1])
