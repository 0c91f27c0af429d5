"""Converting from S3 to S3, on SeaweedFS, with and without a delay on every request."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from shardsmith.records import convert as convert_records
from shardsmith.records.store import storage
from tests.engines import delayed, s3_server

from .harness import Figures, timed


def convert(work: Path, milliseconds: int) -> Figures:
    """Both contestants go through the proxy, so that only the delay differs."""
    folder = Path(tempfile.mkdtemp(dir=work))
    with s3_server(folder) as server, delayed(server, milliseconds / 1000) as slow:
        os.environ.update(slow.environment())
        file_system, _ = storage.locate("s3://bench")
        file_system.put(str(work / "photos"), "bench/photos", recursive=True)
        with timed() as figures:
            manifest = convert_records("s3://bench/photos", "s3://bench/records")
    assert manifest.notes["read"] == len(storage.list_files(work / "photos"))
    return figures
