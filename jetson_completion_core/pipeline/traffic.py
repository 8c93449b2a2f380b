"""Counting the messages of one topic, and watching their stamps."""

from __future__ import annotations

import statistics
from collections import deque

from .pairing import JUMP_NS

RECENT_NS = 3 * 10**9
SILENCE_NS = 10**9
_STILL_MESSAGES, _STILL_NS = 3, 250_000_000
_STEP_S = 30.0


class Traffic:
    """The messages of one topic."""

    def __init__(self) -> None:
        self.count = 0
        self.stamp_ns = 0
        self.longest_gap_s = 0.0  # Between stamps.
        self.jumps_back = 0
        self.step_s = 0.0  # How far the last stamp's clock was set, if it was.
        self._arrivals_ns: deque[int] = deque(maxlen=60)
        self._same_stamps = self._stamp_since_ns = 0

    def add(self, arrival_ns: int, stamp_ns: int = 0) -> None:
        """Count a message."""
        self.step_s = 0.0
        if self.count and stamp_ns and self.stamp_ns:
            gap_s = (stamp_ns - self.stamp_ns) / 1e9
            step_s = gap_s - (arrival_ns - self.arrival_ns) / 1e9
            if min(abs(gap_s), abs(step_s)) > _STEP_S:
                self.step_s = step_s
            else:
                self.longest_gap_s = max(self.longest_gap_s, gap_s)
            self.jumps_back += stamp_ns < self.stamp_ns - JUMP_NS
        if stamp_ns != self.stamp_ns:
            self._same_stamps, self._stamp_since_ns = 0, arrival_ns
        self._same_stamps += 1
        self._arrivals_ns.append(arrival_ns)
        self.count += 1
        self.stamp_ns = stamp_ns

    @property
    def arrival_ns(self) -> int:
        """When the last one came."""
        return self._arrivals_ns[-1]

    @property
    def stands_still(self) -> bool:
        """Whether the stamp has stayed the same for longer than a coarse clock's tick."""
        return (
            self._same_stamps >= _STILL_MESSAGES
            and self.arrival_ns - self._stamp_since_ns > _STILL_NS
        )

    def rate_hz(self, now_ns: int) -> float:
        """Over the last few seconds."""
        recent = [time_ns for time_ns in self._arrivals_ns.copy() if now_ns - time_ns < RECENT_NS]
        return (len(recent) - 1) * 1e9 / max(recent[-1] - recent[0], 1) if recent else 0.0

    def silent(self, now_ns: int) -> bool:
        """Whether there were messages, and the next is long overdue."""
        arrivals = list(self._arrivals_ns.copy())
        usual_ns = statistics.median_high([b - a for a, b in zip(arrivals, arrivals[1:])] or [0])
        return bool(arrivals) and now_ns - arrivals[-1] > max(SILENCE_NS, 2.5 * usual_ns)
