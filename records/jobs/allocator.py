"""Spares the page faults of memory that is freed and asked for again at every step."""

import ctypes
import functools
import platform

_MB = 1 << 20
# glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD. The last is at its maximum.
_SETTINGS = {-1: 256 * _MB, -2: 64 * _MB, -3: 32 * _MB}


@functools.cache
def keep_freed_memory() -> None:
    """Has glibc reuse freed tensors, for the rest of the process.

    It would hand each back to the kernel, which then takes as long to map and clear the next one
    as a small network takes to fill it.
    """
    if platform.libc_ver()[0] == "glibc":
        for setting, value in _SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)
