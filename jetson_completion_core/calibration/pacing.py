"""Letting frames go first while a calibration is judged in another thread.

A low priority is not enough: both threads need Python's interpreter lock many times a millisecond,
and a frame would wait for it each time.
"""

from __future__ import annotations

import contextlib
import threading
import time
from typing import Callable, Iterator

_POLL_S, _LONGEST_WAIT_S = 0.004, 0.06
_LEAST_TURN_S = 0.01  # After the longest wait, so that a busy node still gets its verdict.

_own = threading.local()


@contextlib.contextmanager
def yielding_to(is_busy: Callable[[], bool]) -> Iterator[None]:
    """In this thread and block, `pause` waits while `is_busy` is true."""
    _own.is_busy, _own.turn_ends_s = is_busy, 0.0
    try:
        yield
    finally:
        _own.is_busy = None


def pause() -> None:
    """Call it between short pieces of work. Outside `yielding_to` it does nothing."""
    is_busy, start_s = getattr(_own, "is_busy", None), time.monotonic()
    while is_busy and start_s > _own.turn_ends_s and is_busy():
        time.sleep(_POLL_S)
        if time.monotonic() - start_s > _LONGEST_WAIT_S:
            _own.turn_ends_s = time.monotonic() + _LEAST_TURN_S
