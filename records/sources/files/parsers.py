"""Loads annotation files in JSON and XML, within limits."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from ...errors import ShardsmithError
from .file import MEBIBYTE, File
from .tree import Tree

_MAX_JSON_BYTES = 1024 * MEBIBYTE
_MALFORMED = (ArithmeticError, AttributeError, LookupError, ParseError, TypeError, ValueError)


@contextlib.contextmanager
def parsing(file: File) -> Iterator[None]:
    """Turns what an unexpected structure in `file` raises into a `ShardsmithError` naming it."""
    try:
        yield
    except ShardsmithError:
        raise
    except RecursionError as error:
        raise ShardsmithError(f"{file.path} is nested too deeply. Export it again.") from error
    except _MALFORMED as error:
        problem = f"an entry lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise ShardsmithError(
            f"{file.path} is malformed ({problem}). Correct it, or export it again."
        ) from error


def load_json(tree: Tree, file: File, hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """A file's content, with `hook` applied to each object. Raises `ShardsmithError`."""
    with parsing(file):
        return json.loads(tree.read(file, _MAX_JSON_BYTES), object_hook=hook)


def load_xml(tree: Tree, file: File, limit: int = 256 * MEBIBYTE) -> Element:
    """The root of a file of at most `limit` bytes and no entities. Raises `ShardsmithError`."""
    with parsing(file):
        root: Element = ElementTree.fromstring(tree.read(file, limit).lstrip())
    return root


def frame_of(height: Any, width: Any) -> tuple[int, int] | None:
    """The size that an annotation states, in numbers or in text. Blank or 0 states none."""
    height, width = (round(float(str(side or "").strip() or 0)) for side in (height, width))
    return (height, width) if height and width else None
