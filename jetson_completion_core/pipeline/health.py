"""What has arrived, what was published, and what was dropped and why."""

from __future__ import annotations

import logging
import threading
from collections import Counter
from typing import Iterator, NamedTuple

import cv2

from ..rig.settings import PipelineSettings
from .findings import BLOCKER, OK, STALE, WARNING, Finding
from .traffic import RECENT_NS, SILENCE_NS, Traffic

log = logging.getLogger(__name__)

# What NumPy and OpenCV raise for values that no check foresaw. That costs a frame, not the node.
UNEXPECTED = (ValueError, ArithmeticError, LookupError, TypeError, MemoryError, cv2.error)

_REPEAT_NS = 10 * 10**9
_ROUTINE = ("superseded", "surplus_scan", "partial_scan")
# These follow from almost any other fault, so they come after it, or not at all.
_UNPAIRED = ("no_image", "no_scan")
_BAD_STAMPS = ("zero_stamp", "still_stamp")
_CLOCKS = ("clock_step", "recorder_clock")
_CLOCK_GAP_S = 0.5
_IDENTICAL = 5
_MAX_SOURCES = 32


class _Problem(NamedTuple):
    time_ns: int
    message: str
    level: int


class Health:
    """Counts in constant memory. Any thread may report to it. Times are arrival times."""

    def __init__(self) -> None:
        self.images, self.scans, self.outputs = Traffic(), Traffic(), Traffic()
        self.extra_scans: dict[str, Traffic] = {}  # By topic. `scans` is the main LiDAR's.
        self.name = ""  # Of the camera, if there are several. It starts each line of the log.
        self.now_ns = 0
        self.captures = 0
        self.rejected_returns = 0  # As rain, dust or snow.
        self._drops: Counter[str] = Counter()
        self._affected: Counter[str] = Counter()
        self._problems: dict[str, _Problem] = {}
        self._contents: dict[tuple[str, str], tuple[int, int]] = {}
        self._logged_ns: dict[str, int] = {}
        self._lock = threading.Lock()

    @property
    def drops(self) -> dict[str, int]:
        """How many frames each cause has cost."""
        with self._lock:
            return dict(self._drops)

    def scans_of(self, topic: str) -> Traffic:
        """Those of an extra LiDAR's topic, or for "" of the main one."""
        return self.extra_scans.setdefault(topic, Traffic()) if topic else self.scans

    def published(self, has_returns: bool) -> None:
        """Count a frame of depth."""
        self.outputs.add(self.now_ns)
        if not has_returns:
            self.affected(
                "no_points", "a scan had no points in the camera's view, so its depth is all NaN"
            )

    def dropped(self, cause: str, message: str) -> None:
        """Count a lost frame."""
        with self._lock:
            self._drops[cause] += 1
            count = self._drops[cause]
        self.warn(cause, f"{message} ({count} dropped as {cause})")

    def crashed(self, error: BaseException) -> None:
        """Count a frame that was lost to one of the `UNEXPECTED` errors."""
        detail = " ".join(str(error).split())
        self.dropped("unexpected", f"a message caused a {type(error).__name__}: {detail}")

    def affected(self, subject: str, message: str) -> None:
        """Count a frame that is used in spite of a problem. The finding says how many were."""
        with self._lock:
            self._affected[subject] += 1
        self.warn(subject, message)

    def rejected(self, returns: int, total: int) -> None:
        """Count the returns of one frame that were taken for rain, dust or snow."""
        self.rejected_returns += returns
        self.warn(
            "weather",
            f"{returns} of a scan's {total} returns in view were rejected as rain, dust or snow; "
            "lidar.weather_range_m 0 keeps them",
        )

    def content(self, kind: str, source: str, fingerprint: int, name: str = "") -> None:
        """Note what an "image" or a "scan" holds, to find a frozen sensor. Several have a `name`."""
        before, count = self._contents.pop((kind, source), (0, 0))
        count = count + 1 if fingerprint and fingerprint == before else 1
        if len(self._contents) == _MAX_SOURCES:
            del self._contents[next(iter(self._contents))]
        self._contents[kind, source] = fingerprint, count
        if count >= _IDENTICAL:
            sensor = "camera" if kind == "image" else "LiDAR"
            sensor += f" '{name}'" if name else ""
            self.warn(
                f"repeated_{kind}s",
                f"the {sensor} has sent the same {kind} {count} times in a row; unless this is "
                "a simulated rig at rest, the sensor or its driver is frozen",
            )

    def warn(self, subject: str, message: str, level: int = WARNING) -> None:
        """Note a problem, and log it unless that was done a moment ago."""
        if subject in _ROUTINE:
            return
        with self._lock:
            self._problems[subject] = _Problem(self.now_ns, message, level)
            if subject in _UNPAIRED and self._has_recent_cause():
                return
            if abs(self.now_ns - self._logged_ns.get(subject, -_REPEAT_NS)) < _REPEAT_NS:
                return
            self._logged_ns[subject] = self.now_ns
        log.warning("%s", f"{self.name}: {message}" if self.name else message)

    def findings(self, settings: PipelineSettings, ever: bool = False) -> list[Finding]:
        """What is wrong now or, with `ever`, has been at any time. Causes precede their effects."""
        with self._lock:
            problems = {
                subject: problem
                for subject, problem in self._problems.items()
                if ever or abs(self.now_ns - problem.time_ns) < RECENT_NS
            }
        findings = list(self._silences())
        if not any(subject in problems for subject in _BAD_STAMPS):
            findings += self._clocks(settings)
        flowing = self.outputs.count > 0 and (ever or not self.outputs.silent(self.now_ns))
        for subject in sorted(problems, key=lambda each: self._rank(each, problems[each])):
            _, message, level = problems[subject]
            if subject in _UNPAIRED and any(found.level >= BLOCKER for found in findings):
                continue
            if subject in self._affected:
                count = self._affected[subject]
                message = f"in {count} of {max(self.captures, count)} frames, {message}"
            if self._blocks(subject, flowing, ever):
                level = BLOCKER
            findings.append(Finding(level, subject, message))
        if not flowing and all(found.level < BLOCKER for found in findings):
            message = "images and scans arrive, but they have produced no depth yet"
            findings.append(Finding(WARNING, "output", message))
        return findings

    def _rank(self, subject: str, problem: _Problem) -> tuple[bool, bool, int]:
        explains = subject in self._drops or subject in _CLOCKS
        return subject in _UNPAIRED, not explains, -problem.time_ns

    def _blocks(self, subject: str, flowing: bool, ever: bool) -> bool:
        lost = self._drops[subject]
        # Stamps that stand still let the first frames through, and so do two LiDARs or cameras.
        lasting = subject in ("still_stamp", "several_lidars", "several_cameras", "tf_conflict")
        return lost > 0 and (not flowing or (ever and lasting and lost > self.outputs.count))

    def _has_recent_cause(self) -> bool:
        return any(
            self._rank(subject, problem)[:2] == (False, False)
            and abs(self.now_ns - problem.time_ns) < _REPEAT_NS + RECENT_NS
            for subject, problem in self._problems.items()
        )

    def _silences(self) -> Iterator[Finding]:
        # One LiDAR is enough for depth. The intake reports those that are missing.
        lidars = self.scans, *self.extra_scans.values()
        live = (each for each in lidars if each.count and not each.silent(self.now_ns))
        scans = next(live, self.scans)
        for name, traffic, topic in ("image", self.images, "image"), ("scan", scans, "points"):
            if not traffic.count:
                message = f"no {name} has arrived; is the `{topic}` topic remapped to the driver's?"
                yield Finding(STALE, f"{name}s", message)
            elif traffic.silent(self.now_ns):
                seconds = (self.now_ns - traffic.arrival_ns) / 1e9
                yield Finding(STALE, f"{name}s", f"no {name} has arrived for {seconds:.1f} s")
            else:
                rate_hz = traffic.rate_hz(self.now_ns)
                yield Finding(OK, f"{name}s", f"{name}s arrive at {rate_hz:.1f} Hz")

    def _clocks(self, settings: PipelineSettings) -> Iterator[Finding]:
        images, scans = self.images, self.scans
        if settings.sync.clock == "arrival" or not (images.stamp_ns and scans.stamp_ns):
            return
        offset_ns = (images.stamp_ns - images.arrival_ns) - (scans.stamp_ns - scans.arrival_ns)
        gap_s = abs(offset_ns / 1e9 - settings.sync.lidar_offset_s)
        pairing = self.outputs.count and not self.outputs.silent(self.now_ns)
        both_arrive = abs(images.arrival_ns - scans.arrival_ns) < SILENCE_NS
        if gap_s > _CLOCK_GAP_S and both_arrive and not pairing:
            yield Finding(
                BLOCKER,
                "clocks",
                f"The clocks differ by {gap_s:.1f} s: the last image is stamped "
                f"{images.stamp_ns / 1e9:.1f} s and the last scan {scans.stamp_ns / 1e9:.1f} s. "
                "Put both drivers on one clock, or set sync.clock to arrival, or "
                f"sync.lidar_offset_s to about {offset_ns / 1e9:.3f}",
            )
