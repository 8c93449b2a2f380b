"""What has arrived, what was published, and what was dropped and why."""

from __future__ import annotations

import contextlib
import logging
import threading
import traceback
from collections import Counter
from typing import Iterator, Sequence

import cv2

from ..errors import FrameError
from ..rig.settings import PipelineSettings
from .causes import (
    BLOCKER,
    CAUSES,
    OK,
    ROOT,
    SYMPTOM,
    WARNING,
    Finding,
    finding,
    stops_depth,
    worst_first,
)
from .stream import RECENT_NS, Stream

log = logging.getLogger(__name__)

# What NumPy and OpenCV raise for values that no check foresaw. That costs a frame, not the node.
UNEXPECTED = (ValueError, ArithmeticError, LookupError, TypeError, MemoryError, cv2.error)

_REPEAT_NS = 10 * 10**9


class Health:
    """Counts in constant memory. Any thread may report to it. Times are arrival times."""

    def __init__(self, name: str = "", lidars: int = 1) -> None:
        self.name = name  # Of the camera, if there are several. It starts each line of the log.
        self.images, self.outputs = Stream(), Stream()
        self.lidars = [Stream() for _ in range(lidars)]  # The messages on each LiDAR's topic.
        self.calibration: Sequence[Finding] = ()  # These hold until the next verdict.
        self.motion = ""  # Says what the scans are deskewed by, or why not.
        self.logs = True
        self.now_ns = 0
        self.captures = 0
        self.withheld = 0  # Frames that a wrong calibration has cost.
        self.rejected_returns = 0  # As rain, dust or snow.
        self._drops: Counter[str] = Counter()
        self._affected: Counter[tuple[str, str]] = Counter()
        self._problems: dict[tuple[str, str], tuple[int, str]] = {}  # When, and what was seen.
        self._logged_ns: dict[tuple[str, str], int] = {}
        self._traced: set[tuple[str, int | None]] = set()  # The files and lines that have raised.
        self._lock = threading.Lock()

    @property
    def scans(self) -> Stream:
        """The messages of the first LiDAR that still sends any. One is enough for depth."""
        return next((each for each in self.lidars if each.live(self.now_ns)), self.lidars[0])

    @property
    def drops(self) -> dict[str, int]:
        """How many frames each cause has cost."""
        with self._lock:
            return dict(self._drops)

    @property
    def affected_frames(self) -> dict[str, int]:
        """How many frames were used in spite of each cause, at the sensor that had it most."""
        with self._lock:
            return {cause: count for (cause, _), count in self._affected.most_common()[::-1]}

    def published(self, has_returns: bool, now_ns: int = 0) -> None:
        """Count a frame of depth. Another thread gives its own `now_ns`, since ours may be old."""
        self.outputs.add(now_ns or self.now_ns)
        if not has_returns:
            said = "a scan had no points in the camera's view, so its depth is all NaN"
            self.affected("no_points", said)

    def withholds(self, settings: PipelineSettings) -> bool:
        """Whether a wrong calibration forbids this frame's depth. If so, the frame is counted."""
        for found in self.calibration if settings.output.when_far_off == "stop" else ():
            if stops_depth(found):
                with self._lock:
                    self._drops[found.subject] += 1
                    self.withheld += 1
                return True
        return False

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """A bad message or frame in this block is counted as a drop, and ends only the block."""
        try:
            yield
        except FrameError as error:
            self.dropped(error.cause, str(error))
        except UNEXPECTED as error:
            detail = " ".join(str(error).split())
            said = f"a bug in this package raised {type(error).__name__} ({detail})"
            self.dropped("unexpected", f"{said}, and the log has its traceback")
            self.log_traceback(error)

    def log_traceback(self, error: BaseException) -> None:
        """Log where an error of our own came from, once for each line of code."""
        last = traceback.extract_tb(error.__traceback__)[-1]
        if (last.filename, last.lineno) not in self._traced:
            self._traced.add((last.filename, last.lineno))
            lines = traceback.format_exception(type(error), error, error.__traceback__)
            self.log("".join(lines).rstrip(), logging.ERROR)

    def dropped(self, cause: str, said: str) -> None:
        """Count a lost frame."""
        with self._lock:
            self._drops[cause] += 1
        self.warn(cause, said)

    def affected(self, cause: str, said: str, sensor: str = "") -> None:
        """Count a frame that is used in spite of a problem. The finding says how many were."""
        with self._lock:
            self._affected[cause, sensor] += 1
        self.warn(cause, said, sensor)

    def rejected(self, returns: int, total: int) -> None:
        """Count the returns of one frame that were taken for rain, dust or snow."""
        self.rejected_returns += returns
        said = f"{returns} of a scan's {total} returns in view were rejected as rain, dust or snow"
        self.warn("weather", said)

    def warn(self, cause: str, said: str, sensor: str = "") -> None:
        """Note a problem, and log it unless that was done a moment ago. Each `sensor` has its own."""
        if CAUSES[cause].level == OK:
            return
        with self._lock:
            self._problems[cause, sensor] = self.now_ns, said
            explained = CAUSES[cause].rank == SYMPTOM and any(
                CAUSES[other].rank == ROOT and abs(self.now_ns - time_ns) < _REPEAT_NS + RECENT_NS
                for (other, _), (time_ns, _) in self._problems.items()
            )
            logged_ns = self._logged_ns.get((cause, sensor))
            if explained or (logged_ns is not None and abs(self.now_ns - logged_ns) < _REPEAT_NS):
                return
            self._logged_ns[cause, sensor] = self.now_ns
        self.log(self._finding(cause, sensor, said, False).message, logging.WARNING)

    def forget(self, *causes: str) -> None:
        """Take back warnings that have turned out to be premature."""
        with self._lock:
            self._problems = {
                key: seen for key, seen in self._problems.items() if key[0] not in causes
            }

    def log(self, line: str, level: int = logging.INFO) -> None:
        """Write to the log, in the camera's name."""
        if self.logs:
            log.log(level, "%s", f"{self.name}: {line}" if self.name else line)

    def findings(self, ever: bool = False) -> list[Finding]:
        """What is wrong now or, with `ever`, has been at any time. The worst is first."""
        with self._lock:
            problems = sorted(self._problems.items(), key=lambda item: -item[1][0])
        flowing = bool(self.outputs.count) if ever else self.outputs.live(self.now_ns)
        findings = list(self._arrivals(ever))
        for (cause, sensor), (time_ns, said) in problems:
            if ever or abs(self.now_ns - time_ns) < RECENT_NS:
                dropped, outputs = self._drops[cause], self.outputs
                ends_it = dropped > 2 and time_ns > outputs.arrival_ns
                lasts = ever and CAUSES[cause].rank == ROOT and (dropped > outputs.count or ends_it)
                findings.append(self._finding(cause, sensor, said, lasts or not flowing))
        findings += self.calibration
        if self.motion:
            findings.append(Finding(OK, "motion", self.motion))
        if not flowing and all(found.level < BLOCKER for found in findings):
            lack = "the depth is overdue" if self.outputs.count else "there is no depth yet"
            findings.append(finding("output", f"images and scans arrive, but {lack}"))
        findings = worst_first(findings)
        if findings[0].level >= BLOCKER:
            findings[1:] = [
                f for f in findings[1:] if not f.level or CAUSES[f.subject].rank < SYMPTOM
            ]
        return findings

    def _finding(self, cause: str, sensor: str, said: str, blocks: bool) -> Finding:
        affected, dropped = self._affected[cause, sensor], self._drops[cause]
        if affected:
            said = f"in {affected} of {max(self.captures, affected)} frames, {said}"
        found = finding(cause, said, BLOCKER if blocks and CAUSES[cause].stops else None)
        counted = f" ({dropped} dropped as {cause})" if dropped else ""
        return found._replace(message=found.message + counted)

    def _arrivals(self, ever: bool) -> Iterator[Finding]:
        for name, stream in ("image", self.images), ("scan", self.scans):
            if stream.live(self.now_ns):
                rate_hz = stream.rate_hz(self.now_ns)
                yield Finding(OK, f"{name}s", f"{name}s arrive at {rate_hz:.1f} Hz")
                continue
            # A recording that has given depth is not stale, though one sensor ends first.
            level = (WARNING if self.outputs.count else BLOCKER) if ever else None
            found = finding(f"{name}s", f"no {name} has arrived", level)
            if stream.count:
                seconds = (self.now_ns - stream.arrival_ns) / 1e9
                found = found._replace(message=f"no {name} has arrived for {seconds:.1f} s")
                if stream.lost_share:  # Then this is one more gap, and `lost_messages` says why.
                    found = found._replace(level=WARNING)
            yield found
