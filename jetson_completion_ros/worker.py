"""A thread that always works on the newest item of each source, so that nothing queues."""

from __future__ import annotations

import threading
import time
from typing import Callable, Generic, Hashable, TypeVar

from .threads import set_up_this_thread

T = TypeVar("T")


class Worker(Generic[T]):
    """Sources take turns. An error ends the thread, and `check` raises it in the one that asks."""

    def __init__(self, work: Callable[[T], None], name: str) -> None:
        self._work = work
        self._waiting: dict[Hashable, T] = {}
        self._changed = threading.Condition()
        self._stopping = False
        self._error: Exception | None = None
        self._since_s: float | None = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def offer(self, item: T, source: Hashable = None) -> bool:
        """Returns whether this displaced an item of the same source that was still waiting."""
        with self._changed:
            displaced = source in self._waiting
            self._waiting[source] = item  # A source that was waiting keeps its place in the line.
            self._changed.notify()
        return displaced

    @property
    def busy_s(self) -> float:
        """How long the present item has taken."""
        since_s = self._since_s
        return 0.0 if since_s is None else time.monotonic() - since_s

    @property
    def is_idle(self) -> bool:
        """Whether it has finished all that was offered."""
        with self._changed:
            return not self._waiting and self._since_s is None

    @property
    def has_backlog(self) -> bool:
        """Whether an item is waiting for its turn."""
        return bool(self._waiting)

    def check(self) -> None:
        """Raise the error that ended the thread, if one has."""
        if self._error:
            raise self._error

    def stop(self, timeout_s: float) -> bool:
        """Returns whether the thread ended in time."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def _run(self) -> None:
        set_up_this_thread(self._thread.name)
        while not self._error:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._stopping)
                if self._stopping:
                    return
                item = self._waiting.pop(next(iter(self._waiting)))
                self._since_s = time.monotonic()
            try:
                self._work(item)
            except Exception as error:
                self._error = error
            self._since_s = None
            del item  # Or a whole frame would stay in memory while the thread waits.
