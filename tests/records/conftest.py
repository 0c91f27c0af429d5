import pytest

from ..buckets import gcs_bucket, s3_bucket  # noqa: F401


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
