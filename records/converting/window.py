"""The latest spans of a dataset as one set of records, for which each span is converted once."""

from __future__ import annotations

import hashlib
import importlib.metadata
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace

from ..errors import ShardsmithError, option
from ..jobs.runner import Runner
from ..reading.discovery import find_records
from ..reading.source import check_size
from ..sources.dataset import Source, checked, planned_window
from ..sources.files.spans import find_spans, has_spans, latest_spans, span_name
from ..sources.options import SourceOptions, WindowOptions
from ..sources.plan import Plan
from ..store import storage
from ..store.joining import joined_manifest
from ..store.manifest import SPANS, Manifest, Shard
from ..store.shards import staged_offsets
from ..store.transaction import Transaction
from .conversion import write_records
from .reuse import Converted, find_input
from .sharding import Storing

_remembered: dict[tuple[str, str, object], Window] = {}
_WIDER = [bool, int, float, str]


@dataclass(frozen=True)
class Window:
    """The spans of the path `uri` that are to be converted, newest first."""

    uri: str
    parts: list[Source | Converted]

    @property
    def newest(self) -> Source | Converted:
        return self.parts[0]

    @property
    def plan(self) -> Plan | None:
        """That of the newest span, unless that is records."""
        return self.newest.plan if isinstance(self.newest, Source) else None

    def describe(self) -> list[str]:
        """Lines for the terminal."""
        if len(self.parts) == 1:
            return self.newest.describe()
        counts: Counter[str] = Counter()
        for part in self.parts:
            if isinstance(part, Source):
                counts.update(str(example.split) for example in part.examples)
            else:
                counts.update(
                    {part.split_names[k]: s.count for k, s in part.manifest.splits.items()}
                )
        order = sorted(counts, key=lambda split: (split != "train", split))
        layout, _, *remarks = self.newest.describe()
        which = f"{len(self.parts):,} spans, {span_name(self.uri, self.parts[-1].span)} to "
        which += span_name(self.uri, self.newest.span)
        return [
            layout,
            f"Splits of {which}: " + ", ".join(f"{s} {counts[s]:,}" for s in order),
            *remarks,
        ]

    def fingerprint(self) -> str:
        """Changes with any span's."""
        return hashlib.sha256(" ".join(p.fingerprint() for p in self.parts).encode()).hexdigest()


def find_window(uri: str, given: WindowOptions) -> Window:
    """The latest spans at `uri`. Unless `spans` are given, what `find_input` finds.

    Raises:
        ShardsmithError: as `find_input` does, or if `uri` has no spans to count.
    """
    options, spans = given.of_source(), given.spans
    if window := _remembered.get((uri, options.model_dump_json(), spans)):
        return window
    if spans is None:
        return Window(uri, [find_input(uri, options)])
    require_spans(uri)
    count, found = None if spans == "all" else spans, find_spans(storage.absolute(uri))
    wanted = latest_spans(uri, found, options.span, count)
    if any(Manifest.find(found[span]) for span in wanted):
        return Window(
            uri, [find_input(uri, options.model_copy(update={"span": n})) for n in wanted]
        )
    return Window(
        uri, [*_with_equal_columns(list(map(checked, planned_window(uri, options, count))))]
    )


def remember_listing(window: Window, options: SourceOptions, spans: object) -> None:
    """Until `forget_listing`, `find_window` gives `window` for these options, and lists nothing."""
    _remembered[window.uri, options.model_dump_json(), spans] = window


def forget_listing() -> None:
    """Frees what `remember_listing` holds."""
    _remembered.clear()


def require_spans(uri: str) -> None:
    """Raises ShardsmithError unless the path stands for several spans."""
    if not has_spans(uri):
        raise ShardsmithError(
            f"{option('spans')} needs a path with {{SPAN}} or {{YYYY}}{{MM}}{{DD}} in it, such as "
            f"data/week-{{SPAN}}, and {uri} has none."
        )


def write_window(
    window: Window, output: str, store: str, storing: Storing, runner: Runner
) -> Manifest:
    """Converts the spans that the folder `store` lacks into it, and joins all in `output`."""
    names = {}
    for part in window.parts:
        key = f"{part.fingerprint()} {importlib.metadata.version('shardsmith')} {storing}"
        names[part.span] = f"{part.span}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        folder = storage.join(store, names[part.span])
        if not _is_whole(folder):
            write_records(part, folder, storing, runner)
    folders = [storage.join(store, name) for name in names.values()]
    manifests = {p.uri: Manifest.load(f) for p, f in zip(window.parts, folders, strict=True)}
    joined_manifest(manifests)  # whose refusal names the spans as the user knows them
    listing, files = find_records(folders), defaultdict[str, bytes](bytes)
    assert listing.manifest
    for folder, manifest in zip(folders, manifests.values(), strict=True):
        for name in manifest.files:
            files[name] += storage.read_bytes(storage.join(folder, name))
    notes = listing.manifest.notes | {SPANS: {str(span): name for span, name in names.items()}}
    notes["conclusions"] = [f"In the latest span: {s}" for s in notes.get("conclusions", [])]
    with Transaction(output, overwrite=True) as transaction:
        staged = defaultdict[str, list[Shard]](list)
        for split, shards in listing.splits.items():
            for index, shard in enumerate(shards):
                assert shard.listed and shard.offsets_uri
                storage.link(shard.uri, uri := transaction.shard_uri(split, index))
                storage.link(shard.offsets_uri, staged_offsets(uri))
                staged[split].append(replace(shard.listed, path=uri))
        return transaction.commit(listing.manifest.features, staged, None, notes, files)


def _is_whole(folder: str) -> bool:
    with suppress(ShardsmithError):
        if Manifest.find(folder):
            return all(check_size(s) for each in find_records(folder).splits.values() for s in each)
    return False


def _with_equal_columns(sources: list[Source]) -> list[Source]:
    """A column of whole numbers in one week may have fractions or words in the next."""
    pairs = (pair for source in sources for pair in source.column_types.items())
    widest = dict(sorted(pairs, key=lambda pair: _WIDER.index(pair[1])))
    for source in sources:
        for name in (name for name, kind in source.column_types.items() if kind != widest[name]):
            source.column_types[name] = widest[name]
            for cells in (example.columns or {} for example in source.examples):
                if cells.get(name) is not None:
                    cells[name] = widest[name](cells[name])
    return sources
