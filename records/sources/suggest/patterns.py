"""Writes a few globs for many files."""

import posixpath
import re
from collections import defaultdict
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


def merged(paths: Iterable[str], splits: Collection[str] = ()) -> str:
    """One glob for paths of the same depth. Names that are all among `splits` become `{split}`."""
    columns = zip(*(path.split("/") for path in paths), strict=True)
    return "/".join(_merged_name({*names}, splits) for names in columns)


def folder_globs(files: Iterable[File], splits: Collection[str] = (), name: str = "") -> list[str]:
    """Globs for the folders of these files, or with `name` for such files in those folders."""
    folders = sorted({file.folder for file in files})
    alike = grouped(folders, lambda f: (f.count("/"), f[:3] == "../", f[:1] == "/", not f))
    return sorted({posixpath.join(merged(e, splits), name).rstrip("/") or "*" for e in alike})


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
    by_extension = grouped(masks, _extension)
    for groups, ending in [
        ([masks], lambda _: "" if stem == "*" else f"{stem}.*"),
        (by_extension, lambda file: stem + _extension(file)),
        (grouped(masks, lambda f: (f.folder, _extension(f))), lambda f: stem + _extension(f)),
    ]:
        globs = [glob for each in groups for glob in folder_globs(each, splits, ending(each[0]))]
        patterns = [compiled(glob, tuple(splits)) for glob in globs] if len(globs) < 100 else []
        if not any(pattern.match(composed(f.path)) for pattern in patterns for f in images):
            break
    return globs


def ignore_globs(files: list[File], kept: list[File]) -> list[str]:
    """Globs for `ignore` that match these files and none of `kept`."""
    taken = {start for folder in {file.folder for file in kept} for start in beginnings(folder)}
    folders, loose = set(), []
    for file in files:
        if free := [start for start in beginnings(file.folder) if start not in taken]:
            folders.add(free[-1])
        else:
            loose.append(file.path)

    def kind(path: str) -> Hashable:
        ending = re.search(r"([\W_][^\W\d_]+)?(\.\w+)?$", posixpath.basename(path))
        return path.count("/"), ending and ending[0]

    paths = [file.path for file in kept]
    globs = [f"{g}/**" for each in grouped(sorted(folders), kind) for g in _avoiding(each, paths)]
    globs += [glob for each in grouped(loose, kind) for glob in _avoiding(each, paths)]
    # A bare name would match in every folder.
    bare = ignoring(glob for glob in globs if "/" not in glob)
    is_safe = all("/" in g for g in globs) or not any(bare.match(composed(p)) for p in paths)
    return sorted(glob if is_safe or "/" in glob else f"./{glob}" for glob in globs)


def _avoiding(paths: list[str], others: list[str]) -> list[str]:
    """Globs for paths of the same depth, as wide as `others` allow."""
    if len(paths) <= _LISTED_ONE_BY_ONE:
        return [*map(escaped, paths)]
    pattern = compiled(glob := merged(paths))
    if not (others := [other for other in others if pattern.match(composed(other))]):
        return [glob]
    at = next(
        n for n, part in enumerate(glob.split("/")) if part != escaped(paths[0].split("/")[n])
    )
    near = {each[0].split("/")[at]: each for each in grouped(others, lambda p: p.split("/")[at])}
    groups = grouped(paths, lambda path: path.split("/")[at])
    return [g for each in groups for g in _avoiding(each, near.get(each[0].split("/")[at], []))]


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
