"""Paths within a source, and the globs of a plan that match them."""

import fnmatch
import functools
import re
import unicodedata
from collections.abc import Iterable

_TOKEN = re.compile(r"(\*\*/|\*+|\?|\{split\}|\{class\}|\[[^/][^]/]*\])")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def composed(text: str) -> str:
    """The text in Unicode's composed form, since macOS writes names in the other."""
    return unicodedata.normalize("NFC", text)


def escaped(name: str) -> str:
    """A glob for just this name. A byte that is not UTF-8 becomes `?`, which TOML can hold."""
    return re.sub("[\ud800-\udfff]", "?", re.sub(r"[*?\[{]", r"[\g<0>]", name))


def regex_of(glob: str, splits: Iterable[str] | None = None) -> str:
    """A regular expression for a glob, in which `{split}` and `{class}` are named groups.

    `*` stays within a folder and `**` does not. `{split}` matches `splits`, or else any name.
    """
    parts = _TOKEN.split(composed(glob))
    for index, part in enumerate(parts):
        if index % 2 == 0:
            parts[index] = re.escape(part)
        elif part.startswith("["):
            parts[index] = fnmatch.translate(part).removesuffix(r"\Z")
        elif part.startswith("{"):
            group, is_repeated = part[1:-1], part in _TOKEN.findall(glob)[: index // 2]
            names = splits if group == "split" and splits is not None else ["?*"]
            choices = "|".join(map(regex_of, names))
            parts[index] = f"(?P={group})" if is_repeated else f"(?P<{group}>{choices})"
        else:
            parts[index] = _WILDCARDS.get(part, ".*")
    return "".join(parts)


@functools.lru_cache(maxsize=256)
def compiled(glob: str, splits: tuple[str, ...] | None = None) -> re.Pattern[str]:
    """Matches the start of a composed path, if the glob names that file or a folder above it."""
    return re.compile("" if glob == "." else regex_of(glob, splits) + "(?:/|$)", re.DOTALL)


def ignoring(globs: Iterable[str]) -> re.Pattern[str]:
    """As `compiled`, for `ignore`: a glob without a slash matches a name in any folder."""
    rooted = (g.removeprefix("./") if "/" in g.rstrip("/") else f"**/{g}" for g in globs if g)
    plain = (glob.rstrip("/").replace("{split}", "*").replace("{class}", "*") for glob in rooted)
    return re.compile(f"(?:{'|'.join(map(regex_of, plain)) or '(?!)'})(?:/|$)", re.DOTALL)


def beginnings(path: str) -> list[str]:
    """`a/b/c`, `a/b` and `a`."""
    parts = path.split("/") if path else []
    return ["/".join(parts[:stop]) for stop in range(len(parts), 0, -1)]


def endings(path: str) -> list[str]:
    """`a/b/c`, `b/c` and `c`."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
