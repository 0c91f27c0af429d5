"""Bad files, and whether a conversion may go on without them."""

from typing import NamedTuple

from ..errors import ShardsmithError, option
from .options import SourceOptions

_MAX_LISTED = 100


class Fault(NamedTuple):
    file: str
    reason: str


def may_skip(faults: list[Fault], found: int, options: SourceOptions) -> bool:
    """Whether the options let a conversion go on without these of the `found` examples."""
    is_few = len(faults) < found and len(faults) <= options.max_skipped * found
    return not faults or (options.on_error == "skip" and is_few)


def enforce_policy(
    faults: list[Fault], found: int, options: SourceOptions, unopened: int = 0
) -> None:
    """Raises with the bad files listed together, unless they may be skipped."""
    if may_skip(faults, found, options):
        return
    if options.on_error == "fail":
        remedy = f"Fix them, or pass {option('on_error', 'skip')} to leave them out."
    elif len(faults) == found:
        remedy = "Nothing is left to convert."
    else:
        limit = option("max_skipped", options.max_skipped)
        remedy = f"That is over {limit}. Fix them, or raise it."
    lines = [f"  {file}: {reason}" for file, reason in sorted(faults)[:_MAX_LISTED]]
    if len(faults) > _MAX_LISTED:
        lines.append(f"  ... and {len(faults) - _MAX_LISTED:,} more")
    if unopened:
        lines.append(f"To stop early, {unopened:,} other images were not opened.")
    raise ShardsmithError("\n".join([f"Bad files, {len(faults):,} of {found:,}:", *lines, remedy]))
