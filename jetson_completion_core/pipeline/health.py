"""What has arrived, what was published, and what was dropped and why."""

from __future__ import annotations

import logging
import threading
from collections import Counter, deque
from typing import Iterator

from ..sensors.pairing import JUMP_NS
from .findings import BLOCKER, OK, STALE, WARNING, Finding
from .settings import PipelineSettings

log = logging.getLogger(__name__)

_RECENT_NS = 3 * 10**9
_SILENCE_NS = 10**9
_REPEAT_NS = 10 * 10**9
_ROUTINE = ("superseded", "surplus_scan")
_UNPAIRED = ("no_image", "no_scan")
_CLOCK_GAP_S = 0.5


class Traffic:
    """The messages of one topic."""

    def __init__(self) -> None:
        self.count = 0
        self.stamp_ns = 0
        self.longest_gap_s = 0.0  # Between stamps.
        self.jumps_back = 0
        self._arrivals_ns: deque[int] = deque(maxlen=60)

    def add(self, arrival_ns: int, stamp_ns: int = 0) -> None:
        """Count a message."""
        self._arrivals_ns.append(arrival_ns)
        if self.count:
            self.longest_gap_s = max(self.longest_gap_s, (stamp_ns - self.stamp_ns) / 1e9)
            self.jumps_back += stamp_ns < self.stamp_ns - JUMP_NS
        self.count += 1
        self.stamp_ns = stamp_ns

    @property
    def arrival_ns(self) -> int:
        """When the last one came."""
        return self._arrivals_ns[-1]

    def rate_hz(self, now_ns: int) -> float:
        """Over the last few seconds."""
        recent = [time_ns for time_ns in self._arrivals_ns.copy() if now_ns - time_ns < _RECENT_NS]
        return (len(recent) - 1) * 1e9 / max(recent[-1] - recent[0], 1) if recent else 0.0

    def silent(self, now_ns: int) -> bool:
        """Whether there were messages, and the next is long overdue."""
        arrivals = self._arrivals_ns.copy()
        usual_ns = (arrivals[-1] - arrivals[0]) / max(len(arrivals) - 1, 1) if arrivals else 0
        return bool(arrivals) and now_ns - arrivals[-1] > max(_SILENCE_NS, 2.5 * usual_ns)


class Health:
    """Counts in constant memory. Any thread may report to it. Times are arrival times."""

    def __init__(self) -> None:
        self.images, self.scans, self.outputs = Traffic(), Traffic(), Traffic()
        self.now_ns = 0
        self._drops: Counter[str] = Counter()
        self._troubles: dict[str, tuple[int, str]] = {}
        self._logged_ns: dict[str, int] = {}
        self._lock = threading.Lock()

    @property
    def drops(self) -> dict[str, int]:
        """How many frames each cause has cost."""
        with self._lock:
            return dict(self._drops)

    def published(self, has_returns: bool) -> None:
        """Count a frame of depth."""
        self.outputs.add(self.now_ns)
        if not has_returns:
            self.warn(
                "no_points", "a scan had no points in the camera's view, so its depth is all NaN"
            )

    def dropped(self, cause: str, message: str) -> None:
        """Count a lost frame."""
        with self._lock:
            self._drops[cause] += 1
            count = self._drops[cause]
        self.warn(cause, f"{message} ({count} dropped as {cause})")

    def warn(self, subject: str, message: str) -> None:
        """Note a problem, and log it unless that was done a moment ago."""
        if subject in _ROUTINE:
            return
        with self._lock:
            self._troubles[subject] = self.now_ns, message
            if abs(self.now_ns - self._logged_ns.get(subject, -_REPEAT_NS)) < _REPEAT_NS:
                return
            self._logged_ns[subject] = self.now_ns
        log.warning("%s", message)

    def findings(self, settings: PipelineSettings, ever: bool = False) -> list[Finding]:
        """What is wrong now or, with `ever`, has been at any time."""
        findings = [*self._silences(), *self._clocks(settings)]
        flowing = self.outputs.count > 0 and (ever or not self.outputs.silent(self.now_ns))
        with self._lock:
            troubles = sorted(self._troubles.items(), key=lambda item: -item[1][0])  # Newest first.
        for subject, (time_ns, message) in troubles:
            explained = subject in _UNPAIRED and any(found.level >= BLOCKER for found in findings)
            if (ever or self.now_ns - time_ns < _RECENT_NS) and not explained:
                costs_frames = subject in self._drops
                findings.append(
                    Finding(BLOCKER if costs_frames and not flowing else WARNING, subject, message)
                )
        if not flowing and all(found.level < BLOCKER for found in findings):
            findings.append(
                Finding(
                    WARNING, "output", "images and scans arrive, but no depth has come of them yet"
                )
            )
        return findings

    def _silences(self) -> Iterator[Finding]:
        for name, traffic, topic in ("image", self.images, "image"), ("scan", self.scans, "points"):
            if not traffic.count:
                message = f"no {name} has arrived; is the `{topic}` topic remapped to the driver's?"
                yield Finding(STALE, f"{name}s", message)
            elif traffic.silent(self.now_ns):
                seconds = (self.now_ns - traffic.arrival_ns) / 1e9
                yield Finding(STALE, f"{name}s", f"no {name} has arrived for {seconds:.1f} s")
            else:
                yield Finding(
                    OK, f"{name}s", f"{name}s arrive at {traffic.rate_hz(self.now_ns):.1f} Hz"
                )

    def _clocks(self, settings: PipelineSettings) -> Iterator[Finding]:
        images, scans = self.images, self.scans
        if settings.sync.clock == "arrival" or not (images.stamp_ns and scans.stamp_ns):
            return
        offset_s = (
            (images.stamp_ns - images.arrival_ns) - (scans.stamp_ns - scans.arrival_ns)
        ) / 1e9
        gap_s = abs(offset_s - settings.sync.lidar_offset_s)
        pairing = self.outputs.count and not self.outputs.silent(self.now_ns)
        if (
            gap_s > _CLOCK_GAP_S
            and not pairing
            and abs(images.arrival_ns - scans.arrival_ns) < _SILENCE_NS
        ):
            yield Finding(
                BLOCKER,
                "clocks",
                f"The clocks differ by {gap_s:.1f} s: the last image is stamped "
                f"{images.stamp_ns / 1e9:.1f} s "
                f"and the last scan {scans.stamp_ns / 1e9:.1f} s. Put both drivers on one clock, or set "
                f"sync.clock to arrival, or sync.lidar_offset_s to about {offset_s:.3f}",
            )
