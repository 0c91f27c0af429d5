"""`{SPAN}`, `{VERSION}` and `{YYYY}{MM}{DD}` in a source's path, with stock TFX's meanings."""

import datetime
import glob
import re
from collections.abc import Collection

from ...errors import ShardsmithError
from ...store import globbing

_SPEC = re.compile(r"\{(SPAN|VERSION|YYYY|MM|DD)(?::([^}]*))?\}")
_DATE = ["DD", "MM", "YYYY"]
_EPOCH = datetime.date(1970, 1, 1)


def find_spans(uri: str) -> dict[int, str]:
    """The latest version of each span, oldest span first. A plain path is span 0."""
    specs = _SPEC.findall(uri)
    if not specs:
        return {0: uri}
    _check(uri, specs)
    literals = _SPEC.split(uri)[::3]
    regex = re.escape(literals[0])
    for (name, width), literal in zip(specs, literals[1:], strict=True):
        digits = f"{{{len(name)}}}" if name in _DATE else f"{{{width}}}" if width else "+"
        regex += f"(?P<{name}>[0-9]{digits}){re.escape(literal)}"
    found = []
    for path in globbing.glob("[0-9]*".join(map(glob.escape, literals))):
        if match := re.fullmatch(regex, path):
            numbers = {name: int(digits) for name, digits in match.groupdict().items()}
            found.append((_span(numbers, path), numbers.get("VERSION", 0), path))
    if not found:
        raise ShardsmithError(
            f"Nothing matches {uri}. Check the path and the width of its numbers."
        )
    return {span: path for span, _, path in sorted(found)}


def latest_spans(
    uri: str, spans: Collection[int], last: int | None, count: int | None
) -> list[int]:
    """`count` of the `spans` at `uri`, or all, from `last` or the latest one backwards."""
    if last is not None and last not in spans:
        raise ShardsmithError(f"{uri} has no span {last}; its spans are {sorted(spans)}.")
    return sorted((span for span in spans if last is None or span <= last), reverse=True)[:count]


def span_name(uri: str, span: int) -> str:
    """A span's number, or its date if the path has dates."""
    return str(_EPOCH + datetime.timedelta(span) if "{YYYY" in uri else span)


def has_spans(uri: str) -> bool:
    """Whether a path stands for several spans."""
    return bool(_SPEC.search(uri))


def _check(uri: str, specs: list[tuple[str, str]]) -> None:
    names = sorted(name for name, _ in specs)
    if "VERSION" in names:
        names.remove("VERSION")
    if names not in (["SPAN"], _DATE):
        raise ShardsmithError(
            f"{uri}: give either one {{SPAN}} or one each of {{YYYY}}, {{MM}} and {{DD}}, "
            "and at most one {VERSION}."
        )
    if not all(re.fullmatch(r"([1-9][0-9]?)?", width) for _, width in specs):
        raise ShardsmithError(f"{uri}: a width must be a positive number, as in {{SPAN:3}}.")


def _span(numbers: dict[str, int], path: str) -> int:
    if "SPAN" in numbers:
        return numbers["SPAN"]
    try:
        return (datetime.date(numbers["YYYY"], numbers["MM"], numbers["DD"]) - _EPOCH).days
    except ValueError as error:
        raise ShardsmithError(f"{path} is not named for a real date. Rename it.") from error
