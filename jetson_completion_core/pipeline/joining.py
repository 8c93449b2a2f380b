"""Whole scans from a cloud topic that carries parts of a turn, single heads or several LiDARs."""

from __future__ import annotations

import statistics
import zlib
from collections import deque
from functools import cached_property
from typing import Callable, NamedTuple

import numpy as np

from ..rig.settings import MAX_QUEUE
from ..sensors.clouds import MAX_POINTS, Scan
from ..sensors.messages import as_records

_AZIMUTH_BINS, _ELEVATION_BINS = 180, 60
_FEW_RETURNS = 30
_NEW_SHARE = 0.25  # A part has at least this share of its returns in directions not yet covered.
_SAME_STAMP_NS, _SAME_ARRIVAL_NS = 5_000_000, 30_000_000
_PART_GAP_NS, _LONGEST_SCAN_NS = 300_000_000, 1_000_000_000
_SILENT_SCANS, _SILENT_NS = 3, 350_000_000
_MAX_LIDARS = 16
# On a topic of whole scans, directions are compared for only a few messages out of many.
_COMPARED, _COMPARED_OUT_OF = 3, 32


class TimedScan(NamedTuple):
    """A scan, and the time on the camera's clock from which its point times count."""

    scan: Scan
    origin_ns: int
    arrival_ns: int
    fingerprint: int = 0  # Equal for scans with the same points; 0 for one without returns.
    topic: str = ""  # An extra LiDAR's topic; empty for the main one.


class _Part:
    def __init__(self, timed: TimedScan) -> None:
        sample = timed.scan.thinned()
        fingerprint = zlib.crc32(sample.points_m.tobytes()) if sample.returned.any() else 0
        self.timed = timed._replace(fingerprint=fingerprint)

    @cached_property
    def directions(self) -> np.ndarray:
        """Histograms of a sample's azimuth and elevation, one in each row."""
        sample = self.timed.scan.sample
        x_m, y_m, z_m = sample.points_m[sample.returned].T.astype(float)
        azimuth = (np.arctan2(y_m, x_m) / (2 * np.pi) + 0.5) * (_AZIMUTH_BINS - 1e-6)
        elevation = (np.arctan2(z_m, np.hypot(x_m, y_m)) / np.pi + 0.5) * (_ELEVATION_BINS - 1e-6)
        return np.array(
            [np.bincount(bins.astype(int), None, _AZIMUTH_BINS) for bins in (azimuth, elevation)]
        )


def _share_outside(counts: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """The share of each histogram in bins that `covered` lacks, less what chance would put there."""
    by_chance = (covered == 1).sum(axis=1) / covered[0].sum()  # Good and Turing's estimate.
    return (counts * (covered == 0)).sum(axis=1) / counts[0].sum() - by_chance


class _PartJoiner:
    """Learns how many messages make one scan of one LiDAR. Whole scans are never delayed."""

    def __init__(self, dropped: Callable[[str, str], None]) -> None:
        self._dropped = dropped
        self._parts: list[_Part] = []
        self._messages = 0
        self._delivered = False
        self.sizes: deque[int] = deque(maxlen=3)

    @property
    def usual(self) -> int:
        """How many messages the last scans had."""
        return statistics.median_high(self.sizes or [1])

    def add(self, timed: TimedScan) -> list[TimedScan]:
        part, whole = _Part(timed), []
        self._messages += 1
        if self._parts and not self._continues(part):
            if self._delivered or self._follows(timed):
                self.sizes.append(len(self._parts))
            if not self._delivered and self._follows(timed):  # A part was lost on the way.
                whole.append(_joined(self._parts))
            elif not self._delivered:
                self._dropped("partial_scan", "the rest of a scan that comes in parts never came")
            self.restart()
        self._parts.append(part)
        if len(self._parts) >= self.usual:
            self._delivered = True
            # One odd message among whole scans is no reason to mix two of them.
            alone = self.usual == 1 and len(self.sizes) > 1
            whole.append(part.timed if alone else _joined(self._parts))
        return whole

    def restart(self) -> None:
        self._parts, self._delivered = [], False

    def _follows(self, timed: TimedScan) -> bool:
        return abs(timed.origin_ns - self._parts[-1].timed.origin_ns) < _PART_GAP_NS

    def _continues(self, part: _Part) -> bool:
        first, new = self._parts[0].timed, part.timed
        shots = sum(len(each.timed.scan) for each in (*self._parts, part))
        if (
            not self._follows(new)
            or abs(new.origin_ns - first.origin_ns) > _LONGEST_SCAN_NS
            or len(self._parts) == MAX_QUEUE
            or shots > MAX_POINTS
        ):
            return False
        if (
            abs(new.scan.stamp_ns - first.scan.stamp_ns) < _SAME_STAMP_NS
            and abs(new.arrival_ns - first.arrival_ns) < _SAME_ARRIVAL_NS
            and len(self._parts) < 8  # More than that is a stream of packets, not of heads.
            and all(new.fingerprint != each.timed.fingerprint for each in self._parts)
        ):
            return True
        if abs(len(new.scan) - len(first.scan)) > len(first.scan) / 5:
            self._messages = 0  # The driver's settings may have changed.
        all_whole = list(self.sizes) == [1, 1, 1] and len(self._parts) == 1
        if all_whole and self._messages % _COMPARED_OUT_OF >= _COMPARED:
            return False
        covered = np.sum([each.directions for each in self._parts], axis=0)
        if min(part.directions[0].sum(), covered[0].sum()) < _FEW_RETURNS:
            return len(self._parts) < self.usual
        # Both ways, since a scan that lost some packets is only a subset of a whole one.
        adds = _share_outside(part.directions, covered)
        lacks = _share_outside(covered, part.directions)
        return bool((np.minimum(adds, lacks) > _NEW_SHARE).any())


def _joined(parts: list[_Part]) -> TimedScan:
    first, last = parts[0].timed, parts[-1].timed
    if len(parts) == 1:
        return first
    scans, times_s = [part.timed.scan for part in parts], []
    for scan, part in zip(scans, parts):
        offsets_s = np.zeros(len(scan), np.float32) if scan.offsets_s is None else scan.offsets_s
        times_s.append(offsets_s + np.float32((part.timed.origin_ns - first.origin_ns) / 1e9))
    columns = {"time": np.concatenate(times_s)}
    rings = [scan.rings for scan in scans if scan.rings is not None]
    if len(rings) == len(scans):
        columns["ring"] = np.concatenate(rings)
    records = as_records(np.concatenate([scan.points_m for scan in scans]), **columns)
    whole = Scan(records, first.scan.stamp_ns, first.scan.frame_id)
    fingerprint = sum(part.timed.fingerprint for part in parts)
    return TimedScan(whole, first.origin_ns, last.arrival_ns, fingerprint, first.topic)


class _Lidar:
    def __init__(self, dropped: Callable[[str, str], None]) -> None:
        self.joiner = _PartJoiner(dropped)
        self.fresh: TimedScan | None = None
        self.missed = 0  # The other LiDARs' scans since this one's last message.
        self.heard_ns: int | None = None
        self.interval_ns = _SILENT_NS  # Between messages.
        self.period_ns = self._origin_ns = 0  # Between whole scans.

    def deliver(self, whole: TimedScan) -> None:
        self.period_ns = whole.origin_ns - self._origin_ns if self._origin_ns else 0
        self.fresh, self._origin_ns = whole, whole.origin_ns

    def hear(self, now_ns: int) -> None:
        if self.heard_ns is not None:
            self.interval_ns = min(now_ns - self.heard_ns, _SILENT_NS)
        self.missed, self.heard_ns = 0, now_ns

    def is_due(self, now_ns: int) -> bool:
        return self.heard_ns is None or now_ns - self.heard_ns > 0.8 * self.interval_ns


class ScanJoiner:
    """Gives rounds: one whole scan from each LiDAR that is publishing, told apart by topic and frame."""

    def __init__(self, dropped: Callable[[str, str], None]) -> None:
        self._dropped = dropped
        self._lidars: dict[tuple[str, str], _Lidar] = {}
        self._held = False

    @property
    def settled(self) -> bool:
        """Whether enough messages have come to know how the topic is organised."""
        return any(len(lidar.joiner.sizes) > 1 for lidar in self._lidars.values())

    def add(self, timed: TimedScan) -> list[list[TimedScan]]:
        """Take in one message's points, and return the rounds that are now complete."""
        key = timed.topic, timed.scan.frame_id.lstrip("/")
        if key not in self._lidars:
            # A new frame_id in place of an old one's next message is the same LiDAR, renamed.
            kept = [
                (other, lidar)
                for other, lidar in self._lidars.items()
                if other[0] != timed.topic or not lidar.is_due(timed.arrival_ns)
            ]
            self._lidars = dict(kept[1 - _MAX_LIDARS :])
            self._lidars[key] = _Lidar(self._dropped)
        lidar, rounds = self._lidars[key], []
        lidar.hear(timed.arrival_ns)
        for whole in lidar.joiner.add(timed):
            lidar.deliver(whole)
            self._forget_silent(key, timed.arrival_ns)
            scans = [each.fresh for each in self._lidars.values() if each.fresh]
            if len(scans) == len(self._lidars) and not self._holds_for_nearer(lidar, whole):
                rounds.append(scans)
                for each in self._lidars.values():
                    each.fresh = None
        return rounds

    def restart(self) -> None:
        """Forget the waiting scans, but not what was learnt about the topic."""
        for lidar in self._lidars.values():
            lidar.joiner.restart()
            lidar.fresh, lidar.missed, lidar.heard_ns = None, 0, None

    def _holds_for_nearer(self, lidar: _Lidar, newest: TimedScan) -> bool:
        """Whether to wait, once, because another LiDAR's next scan will be nearer in time."""
        self._held = not self._held and any(
            0.6
            < (newest.origin_ns - each.fresh.origin_ns) / (each.period_ns or lidar.period_ns)
            < 2.4
            for each in self._lidars.values()
            if each.fresh and (each.period_ns or lidar.period_ns)
        )
        return self._held

    def _forget_silent(self, heard: tuple[str, str], now_ns: int) -> None:
        others = {key: lidar for key, lidar in self._lidars.items() if key != heard}
        for key, lidar in others.items():
            # A scan that shares a round with this LiDAR's is no sign that it has stopped.
            if key[0] == heard[0] or not lidar.fresh:
                lidar.missed += 1
            lidar.heard_ns = now_ns if lidar.heard_ns is None else lidar.heard_ns
            scans, silent_ns = _SILENT_SCANS * len(others), _SILENT_NS
            if key[0] != heard[0] and not lidar.fresh:
                # On a topic of its own, a LiDAR is given up as soon as it is overdue.
                # One late message shortens the next interval, but not the period of the stamps.
                usual_ns = max(lidar.interval_ns, min(lidar.period_ns, _SILENT_NS))
                scans, silent_ns = 2, usual_ns * 3 // 2
            if lidar.missed >= scans and now_ns - lidar.heard_ns > silent_ns:
                del self._lidars[key]
