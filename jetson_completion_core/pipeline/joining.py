"""Whole scans from a LiDAR that sends parts of a turn, or single heads, as messages of their own."""

from __future__ import annotations

import statistics
import zlib
from collections import deque
from functools import cached_property
from typing import Callable, NamedTuple

import numpy as np

from ..errors import FrameError
from ..sensors.clouds import MAX_POINTS, Scan
from ..sensors.messages import as_records

_MAX_PARTS = 4000
_AZIMUTH_BINS, _ELEVATION_BINS = 180, 60
_FEW_RETURNS = 30
_NEW_SHARE = 0.25  # A part has at least this share of its returns in directions not yet covered.
_PACKET_RAD = np.radians(
    10
)  # A narrower part is too small for histograms, and goes by its azimuth.
_SAME_STAMP_NS, _SAME_ARRIVAL_NS = 5_000_000, 30_000_000
_PART_GAP_NS, _LONGEST_SCAN_NS, _PACKET_GAP_NS = 300_000_000, 1_000_000_000, 10_000_000
# On a topic of whole scans, directions are compared for only a few messages out of many.
_COMPARED, _COMPARED_OUT_OF = 3, 32


class TimedScan(NamedTuple):
    """A scan, and the time on the camera's clock from which its point times count."""

    scan: Scan
    origin_ns: int
    arrival_ns: int
    fingerprint: int = 0  # Equal for scans with the same points; 0 for one without returns.


def fingerprint(scan: Scan) -> int:
    """For `TimedScan`."""
    sample = scan.thinned()
    return zlib.crc32(sample.points_m.tobytes()) if sample.returned.any() else 0


class _Part:
    def __init__(self, timed: TimedScan) -> None:
        self.timed = timed

    @cached_property
    def packet_azimuth_rad(self) -> float | None:
        """Where it points, if it is a narrow slice of a turn."""
        sample = self.timed.scan.sample
        x_m, y_m, _ = sample.points_m[sample.returned].T.astype(float)
        mean = np.exp(1j * np.arctan2(y_m, x_m)).mean() if len(x_m) else 0j
        return float(np.angle(mean)) if abs(mean) > np.sinc(_PACKET_RAD / 2 / np.pi) else None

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


class PartJoiner:
    """Learns how many messages make one scan of one LiDAR. Whole scans are never delayed."""

    def __init__(self, dropped: Callable[[str, str], None]) -> None:
        self._dropped = dropped
        self._messages = 0
        self._sizes: deque[int] = deque(maxlen=3)
        self._parts: list[_Part] = []
        self._delivered, self._shots = False, 0
        self._turned_rad = 0.0  # By the packets so far.
        self._azimuth_rad: float | None = None  # Of the last packet.

    @property
    def settled(self) -> bool:
        """Whether enough messages have come to know how the scans are sent."""
        return len(self._sizes) > 1

    def add(self, timed: TimedScan) -> list[TimedScan]:
        """Take in one message's points, and return the scans that are now whole."""
        part, whole = _Part(timed), []
        self._messages += 1
        if self._parts and not self._continues(part):
            if self._delivered or self._follows(timed):
                self._sizes.append(len(self._parts))
            if not self._delivered and self._follows(timed):  # A part was lost on the way.
                whole.append(_joined(self._parts))
            elif not self._delivered:
                self._dropped("partial_scan", "the rest of a scan that comes in parts never came")
            self.restart()
        self._append(part)
        if len(self._parts) > _MAX_PARTS:
            self.restart()
            raise FrameError("too_large", f"a turn comes in over {_MAX_PARTS} messages, the limit")
        if self._turned_rad and not self._sizes:  # The first turn of packets shows how many it has.
            self._delivered = False
        elif len(self._parts) >= self._usual and not (self._turned_rad and self._delivered):
            self._delivered = True
            # One odd message among whole scans is no reason to mix two of them.
            whole.append(part.timed if self._usual == 1 and self.settled else _joined(self._parts))
        return whole

    def restart(self) -> None:
        """Forget the waiting parts, but not what was learnt."""
        self._parts, self._delivered, self._shots = [], False, 0
        self._turned_rad, self._azimuth_rad = 0.0, None

    def keep_seam_from(self, seen_s: np.ndarray) -> None:
        """If the last scan began and ended in the view, let the next begin opposite the view.

        Otherwise part of each image would get returns that are a whole turn old. `seen_s` are the
        sorted times of that scan's points in view.
        """
        parts = self._parts
        if len(parts) < 2 or len(seen_s) < 2 or not self._delivered:
            return
        starts_s = (
            np.array([part.timed.origin_ns - parts[0].timed.origin_ns for part in parts]) / 1e9
        )
        turn_s, widest = starts_s[-1] * len(parts) / (len(parts) - 1), np.diff(seen_s).argmax()
        before_s, after_s = seen_s[widest : widest + 2]
        if turn_s > 0 and after_s - before_s > 1.2 * turn_s - (seen_s[-1] - seen_s[0]):
            first = int(np.abs(starts_s - (before_s + after_s) / 2).argmin())
            self.restart()
            for part in parts[max(first, 1) :]:
                self._append(part)

    @property
    def _usual(self) -> int:
        return statistics.median_high(self._sizes or [1])

    def _append(self, part: _Part) -> None:
        self._turned_rad += self._advance_rad(part)
        if self._parts and part.packet_azimuth_rad is not None:
            self._azimuth_rad = part.packet_azimuth_rad
        self._parts.append(part)
        self._shots += len(part.timed.scan)

    def _advance_rad(self, part: _Part) -> float:
        """How far a packet lies beyond the one before it, or 0 if this is no stream of packets."""
        if not self._parts:
            return 0.0
        if (
            not self._turned_rad
            and abs(part.timed.origin_ns - self._parts[-1].timed.origin_ns) > _PACKET_GAP_NS
        ):
            return 0.0
        last_rad = (
            self._parts[0].packet_azimuth_rad if self._azimuth_rad is None else self._azimuth_rad
        )
        if last_rad is None or part.packet_azimuth_rad is None:
            return 0.0
        step_rad = (part.packet_azimuth_rad - last_rad + np.pi) % (2 * np.pi) - np.pi
        backwards = step_rad * self._turned_rad < 0 and abs(step_rad) > _PACKET_RAD
        return step_rad + backwards * np.sign(self._turned_rad) * 2 * np.pi

    def _follows(self, timed: TimedScan) -> bool:
        return abs(timed.origin_ns - self._parts[-1].timed.origin_ns) < _PART_GAP_NS

    def _continues(self, part: _Part) -> bool:
        first, new = self._parts[0].timed, part.timed
        if (
            not self._follows(new)
            or abs(new.origin_ns - first.origin_ns) > _LONGEST_SCAN_NS
            or self._shots + len(new.scan) > MAX_POINTS
        ):
            return False
        turned_rad = abs(self._turned_rad + self._advance_rad(part))
        if turned_rad:
            return turned_rad < 2 * np.pi - turned_rad / len(self._parts) / 2
        if (
            abs(new.scan.stamp_ns - first.scan.stamp_ns) < _SAME_STAMP_NS
            and abs(new.arrival_ns - first.arrival_ns) < _SAME_ARRIVAL_NS
            and len(self._parts) < 8  # More than that is a stream of packets, not of heads.
            and all(new.fingerprint != each.timed.fingerprint for each in self._parts)
        ):
            return True
        if abs(len(new.scan) - len(first.scan)) > len(first.scan) / 5:
            self._messages = 0  # The driver's settings may have changed.
        all_whole = list(self._sizes) == [1, 1, 1] and len(self._parts) == 1
        if all_whole and self._messages % _COMPARED_OUT_OF >= _COMPARED:
            return False
        covered = np.sum([each.directions for each in self._parts], axis=0)
        if min(part.directions[0].sum(), covered[0].sum()) < _FEW_RETURNS:
            return len(self._parts) < self._usual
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
    for name, own in ("ring", [s.rings for s in scans]), ("tag", [s.tags for s in scans]):
        present = [column for column in own if column is not None]
        if len(present) == len(scans):
            columns[name] = np.concatenate(present)
    records = as_records(np.concatenate([scan.points_m for scan in scans]), **columns)
    whole = Scan(records, first.scan.stamp_ns, first.scan.frame_id)
    return TimedScan(
        whole, first.origin_ns, last.arrival_ns, sum(part.timed.fingerprint for part in parts)
    )
