"""How well a motion explains two whole scans. They see all round, where a lorry may fill the image."""

from __future__ import annotations

import cv2
import numpy as np

from ..geometry import transforms
from ..geometry.motion import scaled
from ..sensors.clouds import Scan
from .tuning import RANGE_NOISE_M

_GRID = 90, 360  # Cells of 2 degrees in elevation, as far apart as beams get, by 1 in azimuth.
_MOST_SHOTS = 16_000


class ScanPair:
    """Two scans of one LiDAR, `apart_s` from each other. It does no work until it is asked."""

    def __init__(
        self, before: Scan, now: Scan, apart_s: float, view_from_lidar: np.ndarray
    ) -> None:
        self._before, self._now, self._apart_s = before, now, apart_s
        self._view_from_lidar = view_from_lidar
        self._limits_m: tuple[np.ndarray, np.ndarray] | None = None

    def misfit(self, now_from_before: np.ndarray, elapsed_s: float) -> float:
        """The share of the earlier returns that this motion of the view puts off every surface.

        A floor, or a wall along the way, fits any motion, and so favours none.
        """
        if self._limits_m is None:
            points_m = self._now.points_m
            cells, range_m = _polar(points_m[:: len(points_m) // _MOST_SHOTS | 1])
            nearest_m, farthest_m = np.full(_GRID, np.inf, np.float32), np.zeros(_GRID, np.float32)
            nearest_m.ravel()[cells] = farthest_m.ravel()[cells] = range_m
            window = np.ones((3, 3), np.uint8)
            self._limits_m = cv2.erode(nearest_m, window), cv2.dilate(farthest_m, window)
        step = scaled(now_from_before, self._apart_s / elapsed_s)
        step = transforms.inverse(self._view_from_lidar) @ step @ self._view_from_lidar
        sample = self._before.sample
        cells, range_m = _polar(transforms.apply(step, sample.points_m[sample.returned]))
        nearest_m, farthest_m = (each.ravel()[cells] for each in self._limits_m)
        margin_m = RANGE_NOISE_M / 2
        off = (range_m < nearest_m - margin_m) | (range_m > farthest_m + margin_m)
        seen = farthest_m > 0
        # A wild motion puts the returns where the LiDAR does not look.
        return float(off[seen].mean()) if 4 * np.count_nonzero(seen) > len(seen) else 1.0


def _polar(points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each return's flat cell, and its horizontal range, which is the same all up a wall."""
    x_m, y_m, z_m = np.ascontiguousarray(points_m.T, np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        range_m = np.sqrt(x_m * x_m + y_m * y_m)
        sound = (range_m > 0) & np.isfinite(range_m + z_m)
    x_m, y_m, z_m, range_m = x_m[sound], y_m[sound], z_m[sound], range_m[sound]
    if not len(x_m):
        return np.zeros(0, np.intp), range_m
    azimuth = cv2.phase(x_m, y_m, angleInDegrees=True).ravel().astype(np.intp) % _GRID[1]
    from_zenith = cv2.phase(z_m, range_m, angleInDegrees=True).ravel().astype(np.intp) // 2
    return np.minimum(from_zenith, _GRID[0] - 1) * _GRID[1] + azimuth, range_m
