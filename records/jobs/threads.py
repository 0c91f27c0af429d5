"""Uses every core from one process. TensorFlow, Pillow and zlib release the interpreter."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread may hold a decoded photo, so this bounds memory on a large machine.
_MAX_THREADS = 16
_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container has a CPU quota."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such files, or the quota is "max"
            quota, period = " ".join((_CGROUP / name).read_text() for name in names).split()
            if int(quota) > 0:
                return min(_visible_cores(), math.ceil(int(quota) / int(period)))
    return _visible_cores()


def follow_cpu_quota() -> None:
    """Sizes TensorFlow's pools, which would count the host's cores. Call it before any op runs."""
    if (cores := usable_cores()) < _visible_cores():
        for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
            os.environ.setdefault(name, str(cores))


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    spare_cores: int = 0,
    at_most: int = _MAX_THREADS,
) -> Iterator[Result]:
    """An ordered map on every core that stays only a little ahead of its consumer."""
    threads = min(max(usable_cores() - spare_cores, 1), at_most)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
