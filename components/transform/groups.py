"""Which training examples belong together, so that a slice that is held out does not leak."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from tensorflow_metadata.proto.v0 import schema_pb2

from ...records.errors import ShardsmithError
from ...records.features.stored import Stored
from ...records.jobs.mapping import map_shards
from ...records.jobs.runner import Runner
from ...records.reading.discovery import ShardFile
from ...records.reading.source import numbered_records
from ...records.sources.splits import group_keys
from ...records.sources.suggest.groups import names_a_group, suggest_group
from ...records.store import storage
from ...records.targets.classes import Name
from ...records.targets.example import Example
from ...records.targets.pages import file_id
from .preprocessing import Preprocessing

_FILE_NAME = "groups.json"
_DTYPES = {schema_pb2.BYTES: "string", schema_pb2.INT: "int64", schema_pb2.FLOAT: "float32"}


def save_column_groups(
    preprocessing: Preprocessing,
    schema: schema_pb2.Schema,
    train: Sequence[ShardFile],
    graph_uri: str,
    runner: Runner,
) -> None:
    """Numbers the groups that a column gives, since transformed examples have no columns."""
    given = json.loads(preprocessing.plan).get("group")
    columns = {
        feature.name: _DTYPES[feature.type]
        for feature in schema.feature
        if feature.type in _DTYPES and names_a_group(feature.name, given)
    }
    if columns:
        read, scratch = functools.partial(_cells, columns), storage.join(graph_uri, ".scratch")
        rows: list[Any] = map_shards(read, {"train": train}, runner, scratch=scratch).total()
        numbers = _numbered([Example(str(n), columns=row) for n, row in enumerate(rows)], given)
        if len(set(numbers)) < len(numbers):
            storage.write_bytes(storage.join(graph_uri, _FILE_NAME), json.dumps(numbers).encode())


def groups_of(
    ids: Sequence[str], classes: Iterable[int], preprocessing: Preprocessing, graph_uri: str
) -> list[int]:
    """A number for the group of each training example, given their ids and a class of each."""
    path = storage.join(graph_uri, _FILE_NAME)
    if storage.exists(path) and len(saved := json.loads(storage.read_bytes(path))) == len(ids):
        return saved
    names = {number: Name(name) for number, name in enumerate(preprocessing.classes)}
    examples = [
        Example(file_id(name) or str(position), label=names.get(class_id))
        for position, (name, class_id) in enumerate(zip(ids, classes, strict=True))
    ]
    return _numbered(examples, json.loads(preprocessing.plan).get("group"))


def _cells(columns: Mapping[str, str], shard: ShardFile) -> list[dict[str, Any]]:
    records = (Stored(record) for *_, record in numbered_records(shard))
    return [
        {name: next(iter(record.values(name, dtype)), None) for name, dtype in columns.items()}
        for record in records
    ]


def _numbered(examples: list[Example], given: str | None) -> list[int]:
    """By the plan's `group`, or else by what `convert` would guess, or else by their ids."""
    keys = [example.id for example in examples]
    if given != "none" and examples:
        group = given or next(iter(suggest_group(examples) or ()), None)
        with suppress(ShardsmithError):  # it may name a column whose groups hold one example each
            keys = group_keys(examples, group) if group else keys
    numbers: dict[str, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]
