"""One sensor's messages: how often they come, whether they still do, and the last few."""

from __future__ import annotations

import statistics
from collections import deque
from typing import Any, NamedTuple

JUMP_NS = 250_000_000  # A stamp this far behind its forerunner is on another timeline.
OVERDUE_NS = 250_000_000  # No frame waits longer than this for a sensor that has stopped.
SILENCE_NS = 10**9  # From here, the user is told.
RECENT_NS = 3 * 10**9

_STILL_MESSAGES = 3
_STEP_S = 30.0
_SHORTEST_PERIOD_NS = 5_000_000


class Timed(NamedTuple):
    """An image or a scan, with the time that it is paired by."""

    time_ns: int
    arrival_ns: int
    content: Any


class Stream:
    """Times are on the sensor's clock, and arrivals on ours. Another thread may read it."""

    def __init__(self) -> None:
        self.count = self.time_ns = self.arrival_ns = 0  # The last two are the newest message's.
        self.longest_gap_s = 0.0
        self.jumps_back = 0
        self.step_s = 0.0  # How far the clock was set before the newest message, if it was.
        self.kept: deque[Timed] = deque()
        self._evicted: Timed | None = None
        self._arrivals_ns: deque[int] = deque(maxlen=60)
        self._intervals_ns: deque[int] = deque(maxlen=8)
        self._waits_ns: deque[int] = deque(maxlen=8)
        self._same_times = self._time_since_ns = 0

    def add(self, arrival_ns: int, time_ns: int = 0) -> None:
        """Count a message."""
        interval_ns, wait_ns = time_ns - self.time_ns, arrival_ns - self.arrival_ns
        self.step_s = 0.0
        if self.count:
            self._waits_ns.append(wait_ns)
        if self.count and interval_ns:
            self._intervals_ns.append(abs(interval_ns))
        if time_ns and self.time_ns:
            if min(abs(interval_ns), abs(interval_ns - wait_ns)) > _STEP_S * 1e9:
                self.step_s = (interval_ns - wait_ns) / 1e9
            else:
                self.longest_gap_s = max(self.longest_gap_s, interval_ns / 1e9)
            self.jumps_back += interval_ns < -JUMP_NS
        if interval_ns:
            self._same_times, self._time_since_ns = 0, arrival_ns
        self._same_times += 1
        self._arrivals_ns.append(arrival_ns)
        self.count, self.time_ns, self.arrival_ns = self.count + 1, time_ns, arrival_ns

    def keep(self, item: Timed) -> None:
        """Count a message, and hold it."""
        self.add(item.arrival_ns, item.time_ns)
        self.kept.append(item)

    @property
    def period_ns(self) -> int:
        """The usual time between messages, or 0 before there is one."""
        return statistics.median_low(self._intervals_ns.copy() or [0])

    @property
    def stands_still(self) -> bool:
        """Whether the time has stayed the same for longer than a coarse clock's tick."""
        since_ns = self.arrival_ns - self._time_since_ns
        return self._same_times >= _STILL_MESSAGES and since_ns > OVERDUE_NS

    @property
    def lost_share(self) -> float:
        """Of the last messages. Only gaps that are whole numbers of one period show a loss."""
        intervals_ns = self._intervals_ns.copy()
        period_ns = max(min(intervals_ns, default=0), _SHORTEST_PERIOD_NS)
        periods = [interval_ns / period_ns for interval_ns in intervals_ns]
        gaps = [count for count in periods if count > 1.5]
        if len(gaps) < 3 or any(abs(count - round(count)) > 0.05 * count**0.5 for count in periods):
            return 0.0
        return 1 - len(periods) / sum(periods) if period_ns > _SHORTEST_PERIOD_NS else 0.0

    def rate_hz(self, now_ns: int) -> float:
        """Over the last few seconds."""
        recent = [time_ns for time_ns in self._arrivals_ns.copy() if now_ns - time_ns < RECENT_NS]
        return (len(recent) - 1) * 1e9 / max(recent[-1] - recent[0], 1) if recent else 0.0

    def live(self, now_ns: int, least_ns: int = SILENCE_NS) -> bool:
        """Whether messages have come, and the next is not overdue by `least_ns` and two periods."""
        usual_ns = statistics.median_high(self._waits_ns.copy() or [0])
        return bool(self.count) and now_ns - self.arrival_ns <= max(least_ns, 2.5 * usual_ns)

    def nearest(self, time_ns: int) -> Timed | None:
        """Of those that are held, or None if a nearer one had to go."""
        item = min(self.kept, key=lambda i: (abs(i.time_ns - time_ns), i.time_ns), default=None)
        if (
            item
            and self._evicted
            and abs(self._evicted.time_ns - time_ns) < abs(item.time_ns - time_ns)
        ):
            return None
        return item

    def evict(self) -> Timed:
        """Let go of the oldest, for lack of room."""
        oldest = self.kept.popleft()
        self._evicted = oldest._replace(content=None)
        return oldest

    def clear(self) -> None:
        """Let go of all, since time has jumped."""
        self.kept.clear()
        self._evicted = None

    def settled(self, time_ns: int, now_ns: int) -> bool:
        """Whether no message that is still to come could be the `nearest`."""
        return time_ns - self.time_ns <= 0.4 * self.period_ns or not self.live(now_ns, OVERDUE_NS)

    def release(self, time_ns: int) -> None:
        """Let go of those that cannot be the `nearest` to this time or a later one."""
        while len(self.kept) > 1 and self.kept[1].time_ns <= time_ns:
            self.kept.popleft()
