"""Values that are worked out when first asked for."""

from __future__ import annotations

import threading
from typing import Any, Callable, Generic, TypeVar

T = TypeVar("T")


class cached_property(Generic[T]):
    """That of functools, without its lock.

    Before Python 3.12 all instances of a class share that lock, so the threads of several cameras
    would take turns. Two threads that ask one instance at the same time both do the work.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:  # Asked of the class, as `help` does.
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value


class Later(Generic[T]):
    """Work that the first thread to ask for it does, while any other waits for the result."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute: Callable[[], T] | None = compute
        self._lock = threading.Lock()

    @property
    def is_done(self) -> bool:
        """Whether asking for it takes no time."""
        return self._compute is None

    def __call__(self) -> T:
        with self._lock:
            if self._compute is not None:
                self._value, self._compute = self._compute(), None
        return self._value
