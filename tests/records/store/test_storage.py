import os
import subprocess
import sys

import pytest

from shardsmith import records
from shardsmith.records.converting import from_source
from shardsmith.records.store import storage

from ...buckets import signed_in
from ..sources.helpers import photo


@pytest.mark.parametrize(
    "bucket", [pytest.param("s3_bucket", marks=pytest.mark.slow), "gcs_bucket"]
)
def test_an_upload_appears_whole_or_not_at_all_and_is_not_copied(bucket, request, monkeypatch):
    root = request.getfixturevalue(bucket)
    monkeypatch.delattr(storage, "move")
    with storage.create(f"{root}/a::b") as file:
        file.write(b"whole")
    with pytest.raises(KeyError), storage.create(f"{root}/a::b") as file:
        file.write(b"ha")
        raise KeyError
    del file
    assert storage.list_files(root) == ["a::b"]
    assert storage.read_bytes(f"{root}/a::b") == b"whole"


@pytest.mark.parametrize(
    ("key", "reason"), [(None, "Unable to locate credentials"), ("mistyped", "Forbidden")]
)
def test_bad_credentials_name_the_place_and_the_remedy(s3_bucket, tmp_path, key, reason):
    environment = {k: v for k, v in os.environ.items() if "ACCESS_KEY" not in k}
    environment |= dict.fromkeys(
        ["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"], str(tmp_path / "x")
    )
    if key:
        environment |= {
            "AWS_ACCESS_KEY_ID": os.environ["AWS_ACCESS_KEY_ID"],
            "AWS_SECRET_ACCESS_KEY": key,
        }
    command = [sys.executable, "-m", "shardsmith.cli", "inspect", f"{s3_bucket}/out"]
    error = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    assert error.startswith(f"Error: Cannot use {s3_bucket}/out/manifest.json: {reason}")
    assert "AWS_SECRET_ACCESS_KEY" in error


def test_a_refused_file_is_never_skipped_as_a_bad_one(seaweedfs, s3_bucket, tmp_path, monkeypatch):
    storage.write_bytes(f"{s3_bucket}/set/1.jpg", photo(1))
    convert_shard = from_source.convert_shard

    def without_the_right_to_read(*arguments):
        with signed_in(seaweedfs, "lister"):
            return convert_shard(*arguments)

    monkeypatch.setattr(from_source, "convert_shard", without_the_right_to_read)
    with pytest.raises(records.ShardsmithError, match=f"{s3_bucket}/set/1.jpg: .*AWS_SECRET"):
        records.convert(f"{s3_bucket}/set", tmp_path / "out", on_error="skip")
    assert not (tmp_path / "out/manifest.json").exists()


def test_a_refusal_in_the_midst_of_a_file_names_the_place_and_the_remedy(seaweedfs, s3_bucket):
    storage.write_bytes(f"{s3_bucket}/a", b"old")
    with signed_in(seaweedfs, "reader"):
        refusal = f"Cannot use {s3_bucket}/b: Access Denied"
        with pytest.raises(OSError, match=refusal), storage.create(f"{s3_bucket}/b") as file:
            file.write(bytes(file.blocksize))
        with pytest.raises(OSError, match=refusal):
            storage.move(f"{s3_bucket}/a", f"{s3_bucket}/b")
    with storage.open_file(f"{s3_bucket}/a") as file:
        storage.write_bytes(f"{s3_bucket}/a", b"new")
        with pytest.raises(OSError, match=f"Cannot use {s3_bucket}/a"):
            file.read()
