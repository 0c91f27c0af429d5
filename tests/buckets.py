"""Fixtures that yield the uri of an empty bucket, on a real protocol server on loopback.

They are configured through the environment, so child processes reach the same servers.
"""

import os
import uuid
from contextlib import contextmanager

import fsspec
import pytest

from .engines import free_ports

# gcsfs reads these on import. Its experimental client would open a channel to Google.
os.environ.update(GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false", GCSFS_NO_TELEMETRY="true")


@contextmanager
def _configured(protocol, **variables):
    filesystem = fsspec.get_filesystem_class(protocol)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        settings = {}
        fsspec.config.set_conf_env(settings)
        for key, value in settings.items():
            patch.setitem(fsspec.config.conf, key, value)
        filesystem.clear_instance_cache()
        yield
        filesystem.clear_instance_cache()


def signed_in(server, identity="writer"):
    return _configured("s3", **server.environment(identity))


@pytest.fixture
def s3_bucket(seaweedfs):
    with signed_in(seaweedfs):
        name = f"bucket-{uuid.uuid4().hex[:8]}"
        fsspec.filesystem("s3").mkdir(name)
        yield f"s3://{name}"
        fsspec.filesystem("s3").rm(name, recursive=True)  # each bucket takes volumes of its own


@pytest.fixture
def gcs_bucket():
    from gcp_storage_emulator.server import create_server

    assert fsspec.get_filesystem_class("gs").__name__ == "GCSFileSystem", (
        "gcsfs was imported before this module, and would reach past loopback"
    )
    (port,) = free_ports(1)
    name = f"bucket-{uuid.uuid4().hex[:8]}"
    with (
        create_server("127.0.0.1", port, in_memory=True, default_bucket=name),
        _configured(
            "gs",
            STORAGE_EMULATOR_HOST=f"http://127.0.0.1:{port}",
            FSSPEC_GCS_TOKEN="anon",
            NO_GCE_CHECK="true",
        ),
    ):
        yield f"gs://{name}"
