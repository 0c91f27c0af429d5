"""What there is to convert: a dataset's files, or records that need only be copied."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import ShardsmithError, option
from ..sources.dataset import Source, discover, planned
from ..sources.files.spans import find_spans
from ..sources.options import SourceOptions
from ..store import storage
from ..store.manifest import Manifest
from ..store.split_names import EVAL_ALIASES
from ..targets.registry import target_of


@dataclass(frozen=True)
class Converted:
    """Records of ours. `split_names` gives the name that each split is to have in a copy."""

    uri: str
    span: int
    manifest: Manifest
    split_names: dict[str, str]

    @property
    def task(self) -> str | None:
        target = target_of(self.manifest.features)
        return target.task if target else None

    def describe(self) -> list[str]:
        """Lines for the terminal."""
        counts = (f"{name} {split.count:,}" for name, split in self.manifest.splits.items())
        return ["Layout: Shardsmith records, used as they are", "Splits: " + ", ".join(counts)]

    def fingerprint(self) -> str:
        """Changes with the content of any shard."""
        return hashlib.sha256(json.dumps(self.manifest.to_json()).encode()).hexdigest()


def find_input(uri: str, options: SourceOptions, *, as_named: bool = False) -> Source | Converted:
    """The records at `uri`, or else the dataset there.

    Records are for a pipeline, which wants a split called `eval`. With `as_named` they keep their
    splits' names.

    Raises:
        ShardsmithError: for records, if an option asks for anything but what they already are.
    """
    spans = find_spans(storage.absolute(uri))
    span = max(spans) if options.span is None else options.span
    manifest = Manifest.find(spans[span]) if span in spans else None
    if manifest is None:
        return discover(uri, options)
    names = (
        {name: name for name in manifest.splits} if as_named else tfx_split_names(manifest.splits)
    )
    found = Converted(spans[span], span, manifest, names)
    facts = {"span": span, "task": found.task, "ignore_id": manifest.ignore_id}
    for name, value in options.model_dump(exclude_defaults=True).items():
        if value != facts.get(name):
            fact = f", made with {option(name, facts[name])}" if facts.get(name) is not None else ""
            raise ShardsmithError(
                f"{uri} holds records already{fact}, which {option(name, value)} cannot change. "
                "Leave it out, or give the dataset that they were made from."
            )
    return found


def find_plan(uri: str, options: SourceOptions) -> Source:
    """The dataset at `uri` with its plan, even if it has bad files. Raises for records."""
    if Manifest.find(storage.absolute(uri)):
        raise ShardsmithError(
            f"{uri} holds records, which need no plan. The one that made them is in the notes of "
            "their manifest."
        )
    return planned(uri, options)


def tfx_split_names(names: Iterable[str]) -> dict[str, str]:
    """A split called val, valid or validation becomes `eval`, unless there is one."""
    names = list(names)
    usual = (name for name in names if name.lower() in EVAL_ALIASES)
    renamed = None if "eval" in names else next(usual, None)
    return {name: "eval" if name == renamed else name for name in names}
