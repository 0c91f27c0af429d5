"""Settings for a whole process. Only the command and the image's entry point make them."""

import atexit
import ctypes
import gc
import os
import platform

from .threads import follow_cpu_quota, usable_cores

_MB = 1 << 20
# glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD. The last is at its maximum.
_ALLOCATOR = {-1: 256 * _MB, -2: 64 * _MB, -3: 32 * _MB}
_ARENAS = -8  # M_ARENA_MAX


def tune_process(*, trains: bool) -> None:
    """Call it before TensorFlow is imported. The environment's own settings stay."""
    follow_cpu_quota()
    # On AMD's processors TensorFlow leaves it off, and a batch then takes a third longer.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # Listing files, importing TFX, and leaving would each spend seconds on finding no cycles.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    # The kernel takes as long to clear a tensor's pages as a small network takes to fill them.
    is_set = any(name.startswith("MALLOC_") for name in os.environ)
    if trains and not is_set and platform.libc_ver()[0] == "glibc":
        # Each arena keeps what was freed in it, and glibc would make eight for each core.
        for setting, value in (_ALLOCATOR | {_ARENAS: usable_cores()}).items():
            ctypes.CDLL(None).mallopt(setting, value)
