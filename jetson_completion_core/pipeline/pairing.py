"""Deciding which image goes with which scan."""

from __future__ import annotations

import statistics
from collections import deque
from typing import Any, Callable, NamedTuple

from ..rig.settings import SyncSettings

JUMP_NS = 250_000_000  # A stamp this far behind its forerunner is on another timeline.
_SILENCE_NS = 250_000_000
_PATIENCE_NS = 2_000_000_000


class Timed(NamedTuple):
    """An image or a scan, with the time that it is paired by."""

    time_ns: int
    arrival_ns: int
    content: Any


class Pair(NamedTuple):
    """An image and the scan to complete it from."""

    image: Timed
    scan: Timed


class _Stream:
    def __init__(self, size: int) -> None:
        self.waiting: deque[Timed] = deque(maxlen=size)
        self.latest: Timed | None = None
        self._intervals_ns: deque[int] = deque(maxlen=8)

    def add(self, item: Timed) -> None:
        if self.latest and item.time_ns != self.latest.time_ns:
            self._intervals_ns.append(abs(item.time_ns - self.latest.time_ns))
        self.latest = item
        self.waiting.append(item)

    @property
    def interval_ns(self) -> int:
        """The usual recent interval, or 0 before there is one."""
        return statistics.median_low(self._intervals_ns or [0])


class Pairing:
    """What every policy shares: two queues, emptied when time jumps back."""

    def __init__(self, settings: SyncSettings, dropped: Callable[[str, str], None]) -> None:
        self.settings = settings
        self._dropped = dropped
        self._images, self._scans = _Stream(settings.queue_size), _Stream(settings.queue_size)

    def add_image(self, image: Timed) -> list[Pair]:
        """The pairs that this image settles."""
        self._add(image, self._images, self._scans)
        return self.poll(image.arrival_ns)

    def add_scan(self, scan: Timed) -> list[Pair]:
        """The pairs that this scan settles."""
        if len(self._scans.waiting) == self.settings.queue_size and self.settings.rate == "lidar":
            self._give_up()
        self._add(scan, self._scans, self._images)
        return self.poll(scan.arrival_ns)

    def poll(self, now_ns: int) -> list[Pair]:
        """The pairs that are settled by now, on the clock of the arrivals."""
        raise NotImplementedError

    def _added(self, item: Timed, is_image: bool) -> None:
        """An image or a scan has joined its queue."""

    def _jumped(self) -> None:
        """Time has gone back, and the queues hold only what is on the new timeline."""

    def _add(self, item: Timed, stream: _Stream, other: _Stream) -> None:
        before_ns = stream.latest.time_ns if stream.latest else item.time_ns
        if item.time_ns < before_ns - JUMP_NS:
            stream.waiting.clear()
            if other.latest and other.latest.time_ns > (before_ns + item.time_ns) // 2:
                other.waiting.clear()
            self._jumped()
        stream.add(item)
        self._added(item, stream is self._images)

    def _retire(self, scan: Timed) -> None:
        """A scan has found its image, so those that came before it will not."""
        if any(waiting is scan for waiting in self._scans.waiting):
            while self._scans.waiting[0] is not scan:
                self._give_up()
            self._scans.waiting.popleft()

    def _expire(self, now_ns: int) -> None:
        while self._scans.waiting and now_ns - self._scans.waiting[0].arrival_ns > _PATIENCE_NS:
            self._give_up()

    def _give_up(self) -> None:
        self._scans.waiting.popleft()
        within_s = 0 if self.settings.policy == "exact" else self.settings.tolerance_s
        self._dropped("no_image", f"no image came within {within_s:g} s of a scan")

    def _nearest(self, stream: _Stream, time_ns: int) -> Timed | None:
        return min(
            stream.waiting, key=lambda i: (abs(i.time_ns - time_ns), i.time_ns), default=None
        )


class NearestPairing(Pairing):
    """Each scan with its nearest image, as soon as no later image could be nearer."""

    _used_ns: int | None = None

    def poll(self, now_ns: int) -> list[Pair]:
        pairs = []
        for scan in list(self._scans.waiting):
            image = self._settled(scan, now_ns)
            if image is None:
                continue
            self._retire(scan)
            next_is_nearer = 0 < self._scans.interval_ns < 2 * (image.time_ns - scan.time_ns)
            if image.time_ns == self._used_ns or next_is_nearer:
                self._dropped("surplus_scan", "the LiDAR is faster than the camera")
            else:
                self._used_ns = image.time_ns
                pairs.append(Pair(image, scan))
                # No later scan can pair with a much earlier image, and images are large.
                while image.time_ns - self._images.waiting[0].time_ns > JUMP_NS:
                    self._images.waiting.popleft()
        self._expire(now_ns)
        return pairs

    def _settled(self, scan: Timed, now_ns: int) -> Timed | None:
        image, latest = self._nearest(self._images, scan.time_ns), self._images.latest
        if image is None or latest is None:
            return None
        gap_ns = abs(image.time_ns - scan.time_ns)
        unbeatable = latest.time_ns >= scan.time_ns or gap_ns < 0.4 * self._images.interval_ns
        silent = now_ns - latest.arrival_ns > _SILENCE_NS
        return (
            image if (unbeatable or silent) and gap_ns <= self.settings.tolerance_s * 1e9 else None
        )

    def _jumped(self) -> None:
        self._used_ns = None


class CameraRatePairing(Pairing):
    """Each image at once, with the nearest of the scans that have come so far."""

    def poll(self, now_ns: int) -> list[Pair]:
        pairs, limit_s = [], self.settings.max_scan_age_s
        while self._images.waiting:
            image = self._images.waiting.popleft()
            scan = self._nearest(self._scans, image.time_ns)
            if scan and abs(image.time_ns - scan.time_ns) <= limit_s * 1e9:
                pairs.append(Pair(image, scan))
            else:
                self._dropped("no_scan", f"no scan was within {limit_s:g} s of an image")
        return pairs


def core_pairing(settings: SyncSettings, dropped: Callable[[str, str], None]) -> Pairing:
    """The core's own pairing at the rate that the settings ask for."""
    return (CameraRatePairing if settings.rate == "camera" else NearestPairing)(settings, dropped)
