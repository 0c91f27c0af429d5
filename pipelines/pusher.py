"""The stock Pusher, with a destination on any of our file systems."""

from __future__ import annotations

import time
from typing import Any

from tfx import v1 as tfx
from tfx.components.pusher import executor
from tfx.dsl.components.base import executor_spec
from tfx.utils import proto_utils

from ..components.executor import Artifacts
from ..records.errors import ShardsmithError
from ..records.store import storage
from .publishing import publish


class Executor(executor.Executor):
    """Decides as the stock executor does, and pushes the model with what Judge has added to it."""

    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        (push,) = output_dict["pushed_model"]
        push.set_int_custom_property("pushed", 0)
        if not self.CheckBlessing(input_dict):
            return
        model, destination = self.GetModelPath(input_dict), tfx.proto.PushDestination()
        extras = [each.uri for each in input_dict.get("model_blessing") or ()]
        for folder, part in [(model, ""), *((uri, "assets.extra/") for uri in extras)]:
            for name in (name for name in storage.list_files(folder) if name.startswith(part)):
                storage.link(storage.join(folder, name), storage.join(push.uri, name))
        proto_utils.json_to_proto(exec_properties["push_destination"], destination)
        uri, version = push.uri, str(int(time.time()))
        if serving_dir := destination.filesystem.base_directory:
            try:
                uri = publish(push.uri, serving_dir, int(version))
            except OSError as error:
                raise ShardsmithError(
                    f"Cannot push to {serving_dir} ({error}); check that it can be written."
                ) from error
            version = uri.rpartition("/")[2]
        push.set_int_custom_property("pushed", 1)
        push.set_string_custom_property("pushed_version", version)
        push.set_string_custom_property("pushed_destination", uri)


class Pusher(tfx.components.Pusher):
    """With an empty `base_directory`, the `pushed_model` artifact is the only copy."""

    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)
