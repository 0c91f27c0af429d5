"""The component that turns a function's datasets into `Examples` and their `Schema`."""

from __future__ import annotations

import functools
import inspect
import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf
from tfx import types
from tfx.dsl.components.base import base_beam_component, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from ...records.converting.reuse import tfx_split_names
from ...records.errors import ShardsmithError, check_positive
from ...records.features import Feature, Image, Mask, feature_from_json, feature_to_json
from ...records.features.base import class_names
from ...records.jobs.mapping import map_shards
from ...records.store import storage
from ...records.store.manifest import Shard
from ...records.store.shards import STAGED, write_shards
from ...records.store.split_names import USUAL_SPLITS
from ...records.store.transaction import Transaction, check_split_name
from ...records.writing.batches import declared_features
from ...records.writing.from_columns import is_table
from ...records.writing.inputs import encode_input
from .. import user_code
from ..executor import Artifacts, BeamExecutor, VersionedSpec, publish_records
from .dataset_classes import IdsInUse, renumber_masks, with_classes
from .image_datasets import with_image_features

_DEFAULT_SHARDS = 4


@dataclass(frozen=True)
class _Part:
    """What one call of the function gave for one split."""

    split: str
    shards: list[Shard]
    features: dict[str, Feature]
    structure: Any
    used: IdsInUse


def _write_parts(path: str, options: dict[str, Any], staging: str, index: int) -> list[_Part]:
    arguments = (index, options["num_shards"]) if options["num_shards"] else ()
    splits = _as_splits(user_code.load(path)(*arguments))
    declared = {name: feature_from_json(value) for name, value in options["features"].items()}
    parts = []
    for name, split in tfx_split_names(list(splits)).items():
        check_split_name(split)
        # A second run of this job must not mix its files with the first's: the rows may differ.
        prefix = storage.join(staging, f"{split}-{index}-{uuid.uuid4().hex}")
        try:
            data, suggested = with_image_features(splits[name], tuple(options["classes"]))
            encoded = encode_input(data, suggested | declared or None)
            shards = write_shards(encoded.records, functools.partial(_shard_uri, prefix))
        except ShardsmithError as error:
            raise ShardsmithError(f"{path}{arguments or '()'}, split {name!r}: {error}") from error
        used = IdsInUse()
        for shard in shards:
            used += IdsInUse.of_shard(storage.join(staging, shard.path), encoded.features)
        parts.append(_Part(split, shards, encoded.features, encoded.structure, used))
    return parts


def _shard_uri(prefix: str, number: int) -> str:
    return f"{prefix}-{number}{STAGED}"


def _as_splits(returned: Any) -> Mapping[str, Any]:
    """A dict of arrays is one table; a dict of datasets, tables or rows is several splits."""

    def is_rows(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return all(isinstance(row, Mapping | tuple | tf.train.Example) for row in value[:1])
        return isinstance(value, tf.data.Dataset | Iterator) or is_table(value)

    by_split = isinstance(returned, Mapping) and (
        returned.keys() <= USUAL_SPLITS.keys() or all(map(is_rows, returned.values()))
    )
    return returned if by_split else {"train": returned}


def _shared_features(path: str, parts: list[_Part]) -> dict[str, Feature]:
    features = dict(parts[0].features)
    for part in parts[1:]:
        for name in sorted(features.keys() | part.features.keys()):
            one, other = features.get(name), part.features.get(name)
            if one == other:
                continue
            if type(one) is not type(other) or not isinstance(one, Image | Mask):
                raise ShardsmithError(
                    f"{path} gives {name!r} as {one or 'missing'} in {parts[0].split} and as "
                    f"{other or 'missing'} in {part.split}; make them agree, or declare it in "
                    "features=."
                )
            # Pictures are stored as files, so their sizes may differ.
            features[name] = (
                replace(one, shape=None)
                if isinstance(one, Image)
                else Mask(one.names, one.ignore_id)
            )
    return features


class Spec(VersionedSpec):
    PARAMETERS = {
        "dataset_fn": ExecutionParameter(type=str),
        "options": ExecutionParameter(type=str),
        "source_hash": ExecutionParameter(type=str),
    }
    INPUTS: dict[str, ChannelParameter] = {}
    OUTPUTS = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "schema": ChannelParameter(type=standard_artifacts.Schema),
    }


class Executor(BeamExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        path, options = exec_properties["dataset_fn"], json.loads(exec_properties["options"])
        with Transaction(output_dict["examples"][0].uri, overwrite=True) as transaction:
            staging, calls = transaction.staging, {"calls": range(options["num_shards"] or 1)}
            write = functools.partial(_write_parts, path, options, staging)
            written: list[_Part] = map_shards(write, calls, self.runner, scratch=staging).total()
            parts = [part for part in written if part.shards[0].records]
            if not parts:
                raise ShardsmithError(f"{path} gave no rows.")
            shards: dict[str, list[Shard]] = {}
            used, unnamed = IdsInUse(), _shared_features(path, parts)
            for part in parts:
                shards.setdefault(part.split, []).extend(part.shards)
                used += part.used
            names, ignore_id = tuple(options["classes"]), options["ignore_id"]
            features, rules = with_classes(unnamed, used, names, ignore_id)
            if rules:
                staged = {k: [storage.join(staging, s.path) for s in v] for k, v in shards.items()}
                renumber = functools.partial(renumber_masks, unnamed, rules)
                shards = map_shards(renumber, staged, self.runner, into=transaction).shards
            manifest = transaction.commit(features, shards, structure=parts[0].structure)
        publish_records(output_dict, manifest, exec_properties["dataset_fn"])


class DatasetExampleGen(base_beam_component.BaseBeamComponent):
    """Writes what a function returns. Outputs: `examples`, `schema`.

    Args:
        dataset_fn: a function, or its dotted path. It returns anything that `records.write` takes,
            which becomes `train`, or a dict of those by split.
        num_shards: calls `dataset_fn(index, num_shards)` once for each index, in parallel on Beam.
            A function that requires arguments gets four shards unless told otherwise.
        features: as in `records.write`.
        classes: the names of the ids in `label` or `mask`; "0", "1" and so on if left out.
        ignore_id: the mask value to leave out. Masks are read as `convert` reads them: 255 is
            left out unless they hold only 0 and 255 or greys far apart, which are classes.

    Raises:
        ShardsmithError: the function cannot be imported, or takes the wrong arguments.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(
        self,
        dataset_fn: user_code.UserFunction,
        *,
        num_shards: int | None = None,
        features: Mapping[str, Any] | None = None,
        classes: Sequence[str] = (),
        ignore_id: int | None = None,
    ) -> None:
        path = user_code.dotted_path(dataset_fn)
        check_positive(num_shards=num_shards)
        signature = inspect.signature(user_code.load(path))
        if num_shards is None and not _accepts(signature):
            num_shards = _DEFAULT_SHARDS
        if num_shards and not _accepts(signature, 0, num_shards):
            raise ShardsmithError(
                f"{path} must take a shard's index and the number of shards, or with no "
                "num_shards, nothing."
            )
        options = {
            "num_shards": num_shards,
            "features": {k: feature_to_json(f) for k, f in declared_features(features).items()},
            "classes": class_names(classes),
            "ignore_id": ignore_id,
        }
        spec = Spec(
            dataset_fn=path,
            options=json.dumps(options),
            source_hash=user_code.source_hash(path),
            examples=types.Channel(type=standard_artifacts.Examples),
            schema=types.Channel(type=standard_artifacts.Schema),
        )
        super().__init__(spec=spec)


def _accepts(signature: inspect.Signature, *arguments: int) -> bool:
    try:
        signature.bind(*arguments)
    except TypeError:
        return False
    return True
