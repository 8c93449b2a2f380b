"""The rig's own motion, used for deskewing: moving each point of a scan to an image's time."""

from __future__ import annotations

import bisect
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from . import transforms

_KEPT_POSES = 4000
_MAX_GAP_NS = 600_000_000
_MAX_EXTRAPOLATION_NS = 250_000_000
VELOCITY_SPAN_S = 0.05
_VELOCITY_SPAN_NS = round(VELOCITY_SPAN_S * 1e9)


class Trajectory:
    """Recent poses of one frame, to be read at any time between or just beyond them."""

    def __init__(self) -> None:
        self._times_ns: deque[int] = deque(maxlen=_KEPT_POSES)
        self._poses: deque[np.ndarray] = deque(maxlen=_KEPT_POSES)

    def add(self, time_ns: int, fixed_from_frame: np.ndarray) -> None:
        """Take in a pose. One from well before the last starts a new timeline."""
        if self._times_ns and time_ns < self._times_ns[-1] - _MAX_EXTRAPOLATION_NS:
            self.clear()
        if not self._times_ns or time_ns > self._times_ns[-1]:
            self._times_ns.append(time_ns)
            self._poses.append(fixed_from_frame)

    def clear(self) -> None:
        """Forget all poses."""
        self._times_ns.clear()
        self._poses.clear()

    @property
    def latest_ns(self) -> int:
        """The time of the newest pose."""
        return self._times_ns[-1]

    def at(self, time_ns: int) -> np.ndarray | None:
        """The pose, or None where the poses are too far away to tell."""
        times = self._times_ns
        if len(times) < 2:
            return self._poses[0] if times and times[0] == time_ns else None
        if not times[0] - _MAX_EXTRAPOLATION_NS <= time_ns <= times[-1] + _MAX_EXTRAPOLATION_NS:
            return None
        after = min(max(bisect.bisect_left(times, time_ns), 1), len(times) - 1)
        before = after - 1
        if time_ns > times[-1]:  # Two poses close together would give a noisy velocity.
            before = max(bisect.bisect_right(times, times[-1] - _VELOCITY_SPAN_NS) - 1, 0)
        if times[after] - times[before] > _MAX_GAP_NS and time_ns != times[after]:
            return None
        share = (time_ns - times[before]) / (times[after] - times[before])
        step = transforms.inverse(self._poses[before]) @ self._poses[after]
        return self._poses[before] @ scaled(step, share)


def size_of(step: np.ndarray) -> tuple[float, float]:
    """A transform's translation in metres, and its rotation in radians."""
    x, y, z, _ = step.tolist()
    return math.hypot(x[3], y[3], z[3]), math.acos(min(max((x[0] + y[1] + z[2] - 1) / 2, -1), 1))


def scaled(step: np.ndarray, share: float) -> np.ndarray:
    """That share of a transform's rotation and of its translation."""
    (xx, xy, xz, x_m), (yx, yy, yz, y_m), (zx, zy, zz, z_m), _ = step.tolist()
    axis = zy - yz, xz - zx, yx - xy  # Its length is twice the angle's sine.
    length = math.hypot(*axis)
    half_rad = math.atan2(length, xx + yy + zz - 1) * share / 2
    if not length:  # No turn, or half a turn in one step, which is no motion to interpolate.
        axis, length = (0.0, 0.0, 1.0), 1.0
    factor = math.sin(half_rad) / length
    turn = axis[0] * factor, axis[1] * factor, axis[2] * factor, math.cos(half_rad)
    return transforms.from_unit_pose(x_m * share, y_m * share, z_m * share, *turn)


class Sweep(NamedTuple):
    """The LiDAR's pose at the start and the end of a sweep, in its frame at the image's time."""

    start_s: float
    end_s: float
    now_from_start: np.ndarray
    now_from_end: np.ndarray
    now_from_earlier: np.ndarray | None = None  # Its pose `VELOCITY_SPAN_S` before the image.

    def moved(
        self, target_from_lidar: np.ndarray, points_m: np.ndarray, offsets_s: np.ndarray | None
    ) -> np.ndarray:
        """Nx3 points, each fired at its offset, in the target frame at the image's time."""
        start, end = target_from_lidar @ self.now_from_start, target_from_lidar @ self.now_from_end
        moved_m = transforms.apply(start, points_m)
        if offsets_s is not None and self.end_s > self.start_s:
            drift_m = transforms.apply((end - start) / (self.end_s - self.start_s), points_m)
            elapsed_s = offsets_s - np.float32(self.start_s)
            with np.errstate(invalid="ignore", over="ignore"):
                for axis in range(3):
                    moved_m[:, axis] += drift_m[:, axis] * elapsed_s
        return moved_m


def sweep_at(
    trajectory: Trajectory,
    body_from_lidar: np.ndarray,
    scan_ns: int,
    span_s: tuple[float, float],
    image_ns: int,
) -> Sweep | None:
    """The motion between a scan and an image, or None if the trajectory does not cover both."""
    times_ns = (image_ns, *(scan_ns + round(offset_s * 1e9) for offset_s in span_s))
    poses = [pose @ body_from_lidar for pose in map(trajectory.at, times_ns) if pose is not None]
    if len(poses) < 3:
        return None
    now_from_fixed = transforms.inverse(poses[0])
    earlier = trajectory.at(image_ns - _VELOCITY_SPAN_NS)
    now_from_earlier = None if earlier is None else now_from_fixed @ earlier @ body_from_lidar
    return Sweep(*span_s, now_from_fixed @ poses[1], now_from_fixed @ poses[2], now_from_earlier)
