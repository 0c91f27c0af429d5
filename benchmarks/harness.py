"""Runs each contestant in a process of its own, and watches its memory."""

from __future__ import annotations

import contextlib
import json
import pkgutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from shardsmith.records.jobs.process import tune_process

Figures = dict[str, float]


@dataclass(frozen=True)
class Bench:
    work: Path
    repeats: int

    def call(self, function: str, *arguments: Any) -> Figures:
        """What `benchmarks.<function>(work, *arguments)` returns, with "GB" of peak memory."""
        result, log = self.work / "result.json", self.work / "log.txt"
        command = [sys.executable, "-m", __name__, function, str(self.work), json.dumps(arguments)]
        peak = 0
        with log.open("w") as output:
            process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
            while process.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                time.sleep(0.1)
        if process.returncode:
            sys.exit(f"{function} failed:\n{log.read_text()[-3000:]}")
        return {**(json.loads(result.read_text()) or {}), "GB": peak / 1e9}

    def race(self, *calls: tuple[Any, ...]) -> list[Figures]:
        """Each call's medians. They take turns, so that a slow spell of the machine hits all."""
        rounds = [[self.call(*call) for call in calls] for _ in range(self.repeats)]
        return [
            {key: statistics.median(run[key] for run in runs) for key in runs[0]}
            for runs in zip(*rounds, strict=True)
        ]


@contextlib.contextmanager
def timed() -> Iterator[Figures]:
    """Wall time, which starts after the imports for every contestant."""
    figures: Figures = {}
    started = time.perf_counter()
    yield figures
    figures["seconds"] = time.perf_counter() - started


if __name__ == "__main__":
    tune_process(trains=True)  # as the command does, and for every contestant alike
    work = Path(sys.argv[2])
    returned = pkgutil.resolve_name(f"benchmarks.{sys.argv[1]}")(work, *json.loads(sys.argv[3]))
    (work / "result.json").write_text(json.dumps(returned))
