"""Chooses the model that a local run's candidate is compared with."""

from __future__ import annotations

import os
from typing import Any

from ml_metadata.proto import metadata_store_pb2
from tfx import types
from tfx import v1 as tfx

from ..components.preprocessing import Preprocessing


class LastPushedModelStrategy(tfx.dsl.experimental.ResolverStrategy):
    """The latest pushed model that predicts the same classes, other than the candidate itself.

    The stock strategy picks the latest blessed model. That may have been refused for skew, and on
    a repeated run it is the candidate, which would defeat the cache.
    """

    def resolve_artifacts(
        self, store: Any, input_dict: dict[str, list[types.Artifact]]
    ) -> dict[str, list[types.Artifact]]:
        (candidate,) = input_dict["candidate"]
        models = {model.id: model for model in input_dict["model"] if os.path.exists(model.uri)}
        purpose = _purpose(store, candidate)
        pushes = [push for push in input_dict["pushed"] if push.get_int_custom_property("pushed")]
        for push in sorted(pushes, key=lambda push: push.id, reverse=True):
            model = models.get(_made_from(store, push, "model").id)
            if model and model.id != candidate.id and _purpose(store, model) == purpose:
                return {**input_dict, "model": [model]}
        return {**input_dict, "model": []}


def _purpose(store: Any, model: types.Artifact) -> object:
    graph = _made_from(store, model, "transform_graph").uri
    if not os.path.exists(graph):
        return None
    preprocessing = Preprocessing.load(graph)
    return preprocessing.task, preprocessing.classes


def _made_from(store: Any, artifact: types.Artifact, key: str) -> metadata_store_pb2.Artifact:
    """The input called `key` of the step that wrote `artifact`."""
    event_types = metadata_store_pb2.Event
    events = store.get_events_by_artifact_ids([artifact.id])
    step = min(event.execution_id for event in events if event.type == event_types.OUTPUT)
    (input_id,) = (
        event.artifact_id
        for event in store.get_events_by_execution_ids([step])
        if event.type == event_types.INPUT and event.path.steps[0].key == key
    )
    return store.get_artifacts_by_id([input_id])[0]
