"""Keeping a pass's memory for the next one."""

import ctypes
import os
import platform
from functools import cache

KEPT_IN_TRAINING, KEPT_OTHERWISE = 512 * 2**20, 64 * 2**20  # the second is the most that glibc keeps by itself
_LARGEST_IN_THE_HEAP = 32 * 2**20  # what glibc's own threshold rises to
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def keep_freed_memory(size: int) -> None:
    """Have glibc keep up to `size` freed bytes, unless the user has tuned it.

    By default it returns what a step frees to the system, and the page faults that follow take a tenth of the next
    step.
    """
    is_tuned = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_IN_THE_HEAP)  # which stops rising once the other is set
        mallopt(_M_TRIM_THRESHOLD, size)
