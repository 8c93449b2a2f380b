"""Keeping the process's resident memory near what it uses. Only glibc needs this, and has it."""

from __future__ import annotations

import ctypes
import mmap
import platform

_GLIBC = platform.libc_ver()[0] == "glibc"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # From malloc.h.
_LARGEST_REUSED_BYTES = 32 * 2**20  # The most that glibc allows.


def share_one_heap() -> None:
    """By default each thread gets its own heap, and keeps there the most that it ever needed.

    The one heap keeps what a frame has freed for the next, which would otherwise pay for new pages.
    """
    if _GLIBC:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED_BYTES)


def touch_free_memory(block_bytes: int, blocks: int) -> None:
    """Have the system provide the pages for so many blocks now, and leave them free in the heap.

    Otherwise, whenever the heap grows, the next frame pays for the new pages in its latency.
    """
    import numpy as np  # Not before `keep_libraries_from_spinning`.

    for block in [np.empty(block_bytes, np.uint8) for _ in range(blocks)]:
        block[:: mmap.PAGESIZE] = 0


def release_free_memory() -> None:
    """Give back what a peak has left free, such as that of loading a model or judging a calibration.

    The next frame pays for new pages, so call it seldom.
    """
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
