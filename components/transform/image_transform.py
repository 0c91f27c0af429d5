"""The component that turns a `Recipe` into a transform graph and transformed examples."""

from __future__ import annotations

import dataclasses
import os
import typing
from typing import Any, Literal

from tfx import types
from tfx.dsl.components.base import base_beam_component, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from ...records.errors import ShardsmithError
from ...records.features.schema import to_schema
from ...records.images.choices import TRIAL_SIZE
from ...records.reading.counting import class_counts
from ...records.reading.discovery import find_records
from ...records.reading.source import StoredSplit
from ...records.store import storage
from ...records.store.memo import memo_in
from .. import user_code
from ..executor import (
    Artifacts,
    BeamExecutor,
    ExamplesWindow,
    VersionedSpec,
    describe_examples,
    memo_folder,
    read_schema,
)
from .groups import save_column_groups
from .pixels import pixel_changer
from .preprocessing import Preprocessing
from .recipe import RECIPE_JSON, Recipe
from .source_images import check_source, with_rendering, with_size
from .transformation import Transformation

Store = Literal["uint8", "float32", "none"]


class Spec(VersionedSpec):
    PARAMETERS = {
        "recipe": ExecutionParameter(type=str),
        "store": ExecutionParameter(type=str),
        "preprocessing_fn": ExecutionParameter(type=str, optional=True),
        "memo": ExecutionParameter(type=str, optional=True),
        "source_hash": ExecutionParameter(type=str, optional=True),
    }
    INPUTS = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "schema": ChannelParameter(type=standard_artifacts.Schema),
    }
    OUTPUTS = {
        "transform_graph": ChannelParameter(type=standard_artifacts.TransformGraph),
        "transformed_examples": ChannelParameter(type=standard_artifacts.Examples, optional=True),
    }


class Executor(BeamExecutor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        examples = ExamplesWindow(input_dict["examples"])
        listing, graph_uri = find_records(examples.uris), output_dict["transform_graph"][0].uri
        recipe, manifest = RECIPE_JSON.validate_json(exec_properties["recipe"]), listing.manifest
        schema, counts = read_schema(input_dict["schema"][0]), []
        if manifest:
            check_source(manifest, recipe, listing.root)
            if "train" in manifest.splits:
                counts = class_counts(StoredSplit(listing, "train"), manifest.classes)
            if len(examples.uris) > 1:  # one span's schema may lack another's classes and gaps
                schema = to_schema(manifest.features)
        untrained = {"untrained": tuple(i for i, count in enumerate(counts) if not count)}
        declared = Preprocessing.of_schema(recipe, schema, manifest)
        found = {"class_counts": tuple(counts), "superseded": examples.superseded}
        declared = declared.model_copy(update=untrained | found)
        files = {split: listing.splits[listing.split_name(split)] for split in examples.splits}
        sized = with_size(declared, manifest, files)
        scratch = storage.join(graph_uri, ".scratch")
        with memo_in(exec_properties.get("memo")) as memo:
            transformation = Transformation(
                with_rendering(sized, manifest, files, self.runner, scratch),
                exec_properties.get("preprocessing_fn"),
                schema,
                files,
                graph_uri,
                self.runner,
                memo,
            )
            if exec_properties["store"] == "none":
                transformation.write_graph()
            else:
                (transformed,) = output_dict["transformed_examples"]
                splits = transformation.write_graph_and_examples(
                    transformed.uri, exec_properties["store"]
                )
                describe_examples(transformed, splits, examples.span)
        save_column_groups(sized, schema, files.get("train", []), graph_uri, self.runner)


class ImageTransform(base_beam_component.BaseBeamComponent):
    """Outputs: `transform_graph`, and unless `store="none"`, `transformed_examples`.

    Args:
        examples: records with an encoded `image`, and the keys of any task's annotation. Several
            artifacts, such as a window of spans, give one graph and one set of examples.
        schema: their schema, from their ExampleGen or from SchemaGen.
        recipe: how an image becomes the model's input.
        store: "float32" for a Trainer that reads by the post-transform schema, "uint8" for a
            quarter of the size, or "none" to transform while training.
        preprocessing_fn: a TFT function, or its dotted path, from the other features to new ones.
        memo: a local folder that keeps each image's resized pixels, for later runs to reuse.

    Raises:
        ShardsmithError: if `store` is unknown, a function cannot be imported by name, or the
            recipe's `pixel_fn` could not be served exactly as it is trained.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(
        self,
        examples: types.BaseChannel,
        schema: types.BaseChannel,
        recipe: Recipe,
        *,
        store: Store = "float32",
        preprocessing_fn: user_code.UserFunction | None = None,
        memo: str | os.PathLike[str] | None = None,
    ) -> None:
        if store not in typing.get_args(Store):
            raise ShardsmithError(f"store is {store!r}; use one of {typing.get_args(Store)}.")
        # This refuses an unfit pixel_fn before anything runs.
        pixel_changer(dataclasses.replace(recipe, size=recipe.size or TRIAL_SIZE))
        path = user_code.dotted_path(preprocessing_fn) if preprocessing_fn else None
        hashes = [user_code.source_hash(name) for name in (path, recipe.pixel_fn) if name]
        stored = None if store == "none" else types.Channel(type=standard_artifacts.Examples)
        spec = Spec(
            examples=examples,
            schema=schema,
            recipe=RECIPE_JSON.dump_json(recipe).decode(),
            store=store,
            preprocessing_fn=path,
            memo=memo_folder(memo),
            source_hash=" ".join(hashes) or None,
            transform_graph=types.Channel(type=standard_artifacts.TransformGraph),
            transformed_examples=stored,
        )
        super().__init__(spec=spec)
