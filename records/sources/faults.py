"""Bad files, and whether a conversion may go on without them."""

from __future__ import annotations

from typing import NamedTuple

from ..errors import ShardsmithError
from .options import SourceOptions

_MAX_LISTED = 100


class Fault(NamedTuple):
    file: str
    reason: str


def enforce_policy(faults: list[Fault], found: int, options: SourceOptions) -> None:
    """Raises with the bad files listed together, unless they may be skipped."""
    if not faults:
        return
    if options.on_error == "fail":
        remedy = "Fix them, or pass --on-error skip to leave them out."
    elif len(faults) == found:
        remedy = "Nothing is left to convert."
    elif len(faults) > options.max_skipped * found:
        remedy = f"That is over --max-skipped {options.max_skipped:g}. Fix them, or raise it."
    else:
        return
    lines = [f"  {file}: {reason}" for file, reason in sorted(faults)[:_MAX_LISTED]]
    if len(faults) > _MAX_LISTED:
        lines.append(f"  ... and {len(faults) - _MAX_LISTED:,} more")
    raise ShardsmithError("\n".join([f"Bad files, {len(faults):,} of {found:,}:", *lines, remedy]))
