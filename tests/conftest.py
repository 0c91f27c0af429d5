import os
from pathlib import Path

import pytest

from shardsmith.records.jobs.process import tune_process

from .buckets import gcs_bucket, s3_bucket  # noqa: F401
from .engines import seaweedfs  # noqa: F401

# Cloud clients must not look for credentials on the network.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
tune_process(trains=False)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SHARDSMITH_TEST_DATA")
    if not folder:
        pytest.skip("SHARDSMITH_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` needs no server, so whatever uses the S3 one is slow."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if "seaweedfs" in item.fixturenames or "s3_bucket" in [
            p for p in parameters if isinstance(p, str)
        ]:
            item.add_marker(pytest.mark.slow)
