"""The stock Pusher, with a destination on any of our file systems."""

from __future__ import annotations

import json
import tempfile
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
    """Lets the stock executor decide and push to a scratch folder, and publishes from there."""

    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        destination = tfx.proto.PushDestination()
        proto_utils.json_to_proto(exec_properties["push_destination"], destination)
        (push,) = output_dict["pushed_model"]
        with tempfile.TemporaryDirectory() as staging:
            local = json.dumps({"filesystem": {"base_directory": staging}})
            super().Do(input_dict, output_dict, {**exec_properties, "push_destination": local})
            if not push.get_int_custom_property("pushed"):
                return
            uri = push.uri
            if serving_dir := destination.filesystem.base_directory:
                version = push.get_string_custom_property("pushed_version")
                try:
                    uri = publish(storage.join(staging, version), serving_dir, int(version))
                except OSError as error:
                    raise ShardsmithError(
                        f"Cannot push to {serving_dir} ({error}); check that it can be written."
                    ) from error
                push.set_string_custom_property("pushed_version", uri.rpartition("/")[2])
            push.set_string_custom_property("pushed_destination", uri)


class Pusher(tfx.components.Pusher):
    """With an empty `base_directory`, the `pushed_model` artifact is the only copy."""

    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)
