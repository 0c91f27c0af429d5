"""One class as a file gives it, and the classes in JSON, YAML and `label_map.pbtxt` files."""

import json
import re
from typing import Any, NamedTuple

from google.protobuf import text_encoding

from ...errors import ShardsmithError
from ...targets.classes import MAX_ID
from .yaml_files import load_yaml

GAP = r"""[\s,;:|=()\[\]"']"""
"""A character that may stand between the names and numbers of a line."""

_HEX = re.compile(r"#([0-9a-fA-F]{2})([0-9a-fA-F]{2})([0-9a-fA-F]{2})\b")
_IGNORED = ("ignore_label", "", "null", "~", None)
_PBTXT_TOKEN = re.compile(
    r"""#.*|([{}])|(\w+)\s*:\s*(?:(["'])((?:(?!\3)[^\\]|\\.)*+)\3|([-\w]+))|\w+"""
)


class Entry(NamedTuple):
    """Without an `id`, its position is its id. `is_top_line` marks what might be a title."""

    name: str
    id: int | None = None
    color: tuple[int, ...] | None = None
    is_top_line: bool = False


def color_of(text: str) -> tuple[int, ...]:
    """The levels in `#FAAA1E`, `rgb(250, 170, 30)` or `250 170 30`. Raises `ValueError`."""
    text = "#" + text if re.fullmatch(r"[0-9a-fA-F]{6}", text) else text
    levels = re.split(f"{GAP}+", spell_out_hex(text).lower().removeprefix("rgb"))
    return tuple(int(level) for level in levels if level)


def spell_out_hex(text: str) -> str:
    """The text with each `#FAAA1E` written as `250 170 30`."""
    return _HEX.sub(lambda match: " ".join(str(int(pair, 16)) for pair in match.groups()), text)


def from_document(text: str, path: str, extension: str) -> tuple[list[Entry], dict[int, int]]:
    """The classes of a `json`, `yaml` or `pbtxt` file, and Ultralytics' `label_mapping` in it."""
    content: Any = load_yaml(text, path) if extension in ("yaml", "yml") else None
    try:
        if extension in ("json", "pbtxt"):
            content = json.loads(text) if extension == "json" else _pbtxt_items(text)
        is_yolo = isinstance(content, dict) and "names" in content
        pairs = (content.get("label_mapping") or {}).items() if is_yolo else ()
        ids = {int(old): 255 if new in _IGNORED else int(new) for old, new in pairs}
        return _entries(content), ids
    except (ValueError, TypeError, AttributeError, KeyError, OverflowError, RecursionError) as why:
        problem = "is not a list of class names, or a mapping of ids to names"
        raise ShardsmithError(f"{path} {problem} ({why}).") from why


def _entries(content: Any) -> list[Entry]:
    for key in ("names", "id2label", "classes", "labels", "categories"):
        if isinstance(content, dict) and isinstance(content.get(key), dict | list) and content[key]:
            content = content[key]
    if isinstance(content, list):
        return [_entry(item) for item in content]
    if isinstance(content.get("nc"), str) and not content.get("names"):  # YOLO's count, in YAML
        return [Entry("")] * min(int(content["nc"]), MAX_ID + 2)
    if all(re.fullmatch(r"-?\d+", key) for key in content):
        return [_entry(item)._replace(id=int(key)) for key, item in content.items()]
    return [
        Entry(name, int(value)) if str(value).isdigit() else Entry(name, None, _color(value))
        for name, value in content.items()
    ]


def _entry(item: Any) -> Entry:
    if not isinstance(item, dict):
        return Entry(_text(item))
    number = None if item.get("id") is None else int(item["id"])
    color = None if item.get("color") is None else _color(item["color"])
    return Entry(_text(item["name" if "name" in item else "title"]), number, color)


def _text(value: Any) -> str:
    if not isinstance(value, str | int):
        raise TypeError("a name must be text")
    return str(value)


def _color(value: Any) -> tuple[int, ...]:
    return tuple(map(int, value)) if isinstance(value, list) else color_of(_text(value))


def _pbtxt_items(text: str) -> list[dict[str, str]]:
    """The fields of each `item { ... }`, without those of the blocks inside it."""
    items: list[dict[str, str]] = []
    depth = 0
    for brace, field, quote, quoted, bare in _PBTXT_TOKEN.findall(text.replace("\r", "\n")):
        depth += {"{": 1, "}": -1}.get(brace, 0)
        if depth == 1 and brace == "{":
            items.append({})
        elif depth == 1 and field:
            items[-1][field] = text_encoding.CUnescape(quoted).decode() if quote else bare
    return [{**item, "name": item.get("display_name") or item["name"]} for item in items]
