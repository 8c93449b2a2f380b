"""A round is one whole scan from each LiDAR. This finds when the camera saw each, and their order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..sensors.clouds import Scan
from .health import Health
from .joining import TimedScan

_OTHER_CLOCK_NS = 10**9
_LEADING_SHARE = 0.25


class WaitingScan(NamedTuple):
    """A whole scan that waits for its image."""

    scan: Scan
    origin_ns: int
    span_s: tuple[float, float]  # Its first and last point time.
    time_ns: int  # When its beam crossed the view.
    in_view: float  # About how many of its returns the camera sees.
    topic: str  # An extra LiDAR's; empty for the main one.


def span_s(scan: Scan) -> tuple[float, float]:
    """The first and the last point time."""
    offsets_s = scan.offsets_s
    return (0.0, 0.0) if offsets_s is None else (float(offsets_s.min()), float(offsets_s.max()))


def waiting_scan(timed: TimedScan, in_view: np.ndarray, by_stamp: bool) -> WaitingScan:
    """`in_view` has a value for each shot of the thinned scan."""
    scan, sample, time_ns = timed.scan, timed.scan.thinned(), timed.origin_ns
    # Until the rig is known, the middle of the sweep stands for the crossing.
    seen = in_view if in_view.any() else sample.returned
    if sample.offsets_s is not None and seen.any() and not by_stamp:
        time_ns += round(float(np.sort(sample.offsets_s[seen])[seen.sum() // 2]) * 1e9)
    returns = in_view.sum() / max(len(sample), 1) * len(scan)
    return WaitingScan(scan, timed.origin_ns, span_s(sample), time_ns, returns, timed.topic)


def ranked(scans: list[WaitingScan], image_ns: int) -> list[WaitingScan]:
    """The first is paired with an image, and the calibration is judged on it.

    That is the main LiDAR, unless the camera sees little of it or it is on another clock.
    """
    most = max(each.in_view for each in scans)

    def rank(each: WaitingScan) -> tuple[bool, bool, float]:
        leads = not each.topic and each.in_view >= _LEADING_SHARE * most
        return abs(each.time_ns - image_ns) > _OTHER_CLOCK_NS, not leads, -each.in_view

    return sorted(scans, key=rank)


class Attendance:
    """Reports the LiDAR topics that rounds go without."""

    def __init__(self, extra_topics: tuple[str, ...], health: Health) -> None:
        self._health = health
        self._missed = dict.fromkeys(("", *extra_topics), 0)

    def add(self, scans: list[TimedScan]) -> None:
        """Take in a round."""
        heard = {timed.topic for timed in scans}
        for topic, missed in self._missed.items():
            self._missed[topic] = 0 if topic in heard else missed + 1
            # The very first round cannot wait for a LiDAR that it has not heard yet.
            if topic not in heard and (missed or self._health.scans_of(topic).count):
                name = f"the LiDAR on '{topic}'" if topic else "the main LiDAR"
                self._health.affected(
                    f"silent_lidar {topic}".strip(),
                    f"{name} sent no scan; depth goes on from the other LiDARs",
                )
