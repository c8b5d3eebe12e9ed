"""Tuning the C allocator. It affects the whole process, so the command line does it and the library does not."""

import ctypes
import platform

# The parameter numbers of mallopt(3), from glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3

# A smaller block comes from the heap, and not from a mapping of its own. This is the largest value that mallopt takes.
MMAP_THRESHOLD_BYTES = 32 * 2**20
# This much may lie free at the top of the heap before any of it is given back.
TRIM_THRESHOLD_BYTES = 256 * 2**20


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the kernel, only to fault them in again in the next."""
    libc_name, _ = platform.libc_ver()
    if libc_name == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
        mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)
