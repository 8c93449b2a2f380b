"""Keeping the process's resident memory near what it uses. Only glibc needs this, and has it."""

from __future__ import annotations

import ctypes
import platform

_GLIBC = platform.libc_ver()[0] == "glibc"
_M_ARENA_MAX = -8  # From malloc.h.


def share_one_heap() -> None:
    """By default each thread gets its own heap, and keeps there the most that it ever needed."""
    if _GLIBC:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_free_memory() -> None:
    """Give back what a peak has left free, such as that of loading a model or judging a calibration.

    The next frame pays for new pages, so call it seldom.
    """
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
