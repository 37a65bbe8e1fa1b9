"""Two settings of glibc's allocator that matter for tensors on a CPU. Elsewhere they do nothing."""

import ctypes
import sys

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h


def reuse_freed_memory() -> None:
    """Have glibc keep freed blocks. By default it returns each large tensor's pages and faults them anew."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
        libc.mallopt(_M_MMAP_MAX, 0)


def release_freed_memory() -> None:
    """Return the free pages to the system, after work whose many shapes have fragmented the heap."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
