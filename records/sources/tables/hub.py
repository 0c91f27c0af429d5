"""The class names and configurations that Hugging Face's metadata declares for a file."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from ...errors import ShardsmithError
from ..class_files.yaml_files import load_yaml
from ..files.file import MEBIBYTE, File
from ..files.globs import beginnings
from ..files.tree import Tree
from .cells import as_list

ClassNames = dict[tuple[str, str], list[str]]  # by a column, and a key inside it or its name again
_FRONT_MATTER = re.compile(r"---\s*[\r\n](.*?)[\r\n]---", re.DOTALL)
_WRAPPERS = ("feature", "dtype", "sequence", "list", "large_list", "struct", "class_label")


def carded_places(tree: Tree, file: File) -> list[tuple[str, str]]:
    """Each configuration and split under which the card's `configs` list the file."""
    folder, card = _card_above(tree, file)
    return [
        (str(config.get("config_name")), str(entry.get("split")))
        for config in _mappings(card.get("configs"))
        for entry in _mappings(config.get("data_files"))
        for pattern in as_list(entry.get("path"))
        if fnmatchcase(file.path.removeprefix(f"{folder}/"), str(pattern).removeprefix("./"))
    ]


def class_names(tree: Tree, file: File, metadata: dict[bytes, bytes]) -> ClassNames:
    """The names in a file's own Parquet `metadata`, and for other fields those in its card."""
    infos = _mappings(_card_above(tree, file)[1].get("dataset_info"))
    configs = [*file.folders, *(config for config, _ in carded_places(tree, file))]
    infos = [info for info in infos if info.get("config_name") in configs] or infos
    carded = [dict(_names_in(info.get("features"))) for info in infos]
    names = carded[0] if carded and all(each == carded[0] for each in carded) else {}
    with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
        own = json.loads(metadata[b"huggingface"])["info"]["features"]
        names |= _names_in([{"name": name, "dtype": own[name]} for name in own])
    return names


@functools.lru_cache(maxsize=1)
def cards_in(tree: Tree) -> dict[File, dict[str, Any]]:
    """The front matter of the README files that describe a dataset, and are well formed."""
    cards = {}
    for file in (file for file in tree.files if file.name == "README.md"):
        with contextlib.suppress(ShardsmithError):
            found = _FRONT_MATTER.match(tree.text(file, 4 * MEBIBYTE))
            card = found and load_yaml(found[1], file.path)
            if isinstance(card, dict) and card.keys() & {"dataset_info", "configs"}:
                cards[file] = card
    return cards


def _card_above(tree: Tree, file: File) -> tuple[str, dict[str, Any]]:
    cards = {readme.folder: card for readme, card in cards_in(tree).items()}
    return next(((f, cards[f]) for f in [*beginnings(file.folder), ""] if f in cards), ("", {}))


def _names_in(node: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, str], list[str]]]:
    """Walks the features as a card lists them, or as the `datasets` library nests them."""
    for each in _mappings(node):
        name, names = each.get("name"), each.get("names")
        here = (*keys, name) if isinstance(name, str) else keys
        if isinstance(names, dict) and "0" in names:
            names = [names.get(str(i), i) for i in range(len(names))]
        if here and names and isinstance(names, list):
            yield (here[0], here[-1]), [*map(str, names)]
        else:
            for key, inner in each.items():
                yield from _names_in(inner, here if key in _WRAPPERS else (*here, key))


def _mappings(value: Any) -> list[dict[str, Any]]:
    return [each for each in as_list(value) if isinstance(each, dict)]
