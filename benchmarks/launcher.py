"""What the launcher of a conversion holds for each file, which a cluster cannot take from it."""

from __future__ import annotations

import io
import time
from pathlib import Path

import PIL.Image
import psutil

from shardsmith.records.converting.conversion import write_records
from shardsmith.records.converting.sharding import Storing
from shardsmith.records.jobs.runner import Runner
from shardsmith.records.sources.dataset import discover
from shardsmith.records.sources.options import SourceOptions

from .harness import Figures

# A shard of these tiny files then has about as many examples as one of 100 kB photos.
_SHARD_BYTES = 1_200_000


def make_files(work: Path, count: int) -> None:
    """No two are the same, since copies would be listed in a report."""
    PIL.Image.new("RGB", (8, 8)).save(photo := io.BytesIO(), "JPEG")
    for number in range(100):
        (work / f"files/class{number}").mkdir(parents=True)
    for index in range(count):
        path = work / f"files/class{index % 100}/IMG_{index:08d}.jpg"
        path.write_bytes(photo.getvalue() + b"%d" % index)


def convert(work: Path) -> Figures:
    """The jobs run in this process, but one at a time, so they add nothing that grows."""
    before, started = psutil.Process().memory_info().rss, time.process_time()
    source = discover(str(work / "files"), SourceOptions(check="headers"))
    listing = time.process_time() - started
    storing = Storing(shard_bytes=_SHARD_BYTES, overwrite=True)
    write_records(source, str(work / "records"), storing, Runner())
    peak = 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return {"listing seconds": listing, "bytes": peak - before}
