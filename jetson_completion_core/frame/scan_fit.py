"""How well a motion explains two whole scans. They see all round, where a lorry may fill the image."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from ..geometry import transforms
from ..geometry.motion import scaled, size_of
from ..lazy import cached_property
from ..sensors.clouds import Scan
from . import _native
from .tuning import FLATNESS_SHARE, PLANE_ERROR_RAD, RANGE_NOISE_M

_GRID = 90, 360  # Cells of 2 degrees in elevation, as far apart as beams get, by 1 in azimuth.
_PATCH_CELLS = 4, 8  # A plane is fitted to each patch of 8 by 8 degrees.
_PATCH_GRID = -(-_GRID[0] // _PATCH_CELLS[0]), _GRID[1] // _PATCH_CELLS[1]
_PATCH_OF_CELL = np.add.outer(
    np.arange(_GRID[0]) // _PATCH_CELLS[0] * _PATCH_GRID[1], np.arange(_GRID[1]) // _PATCH_CELLS[1]
).astype(np.int32)
_FEWEST_IN_A_PATCH = 12
_LEAST_SPREAD_RAD = math.radians(0.8)  # One beam alone does not define a plane.
_MOST_SHOTS = 16_000


class _Polar(NamedTuple):
    """The shots that came back, by their direction."""

    points_m: np.ndarray  # 3xN
    range_m: np.ndarray  # Horizontal, so that it is the same all up a wall.
    cells: np.ndarray  # Flat, in the grid.

    @classmethod
    def of(cls, points_m: np.ndarray) -> _Polar:
        points_m = np.ascontiguousarray(points_m.T, np.float32)
        with np.errstate(invalid="ignore", over="ignore"):
            range_m = np.sqrt(points_m[0] ** 2 + points_m[1] ** 2)
            sound = (range_m > 0) & np.isfinite(range_m + points_m[2])
        points_m, range_m = points_m.compress(sound, axis=1), range_m[sound]
        if not len(range_m):
            return cls(points_m, range_m, np.zeros(0, np.intp))
        x_m, y_m, z_m = points_m
        azimuth = cv2.phase(x_m, y_m, angleInDegrees=True).ravel().astype(np.intp) % _GRID[1]
        from_zenith = cv2.phase(z_m, range_m, angleInDegrees=True).ravel().astype(np.intp) // 2
        return cls(points_m, range_m, np.minimum(from_zenith, _GRID[0] - 1) * _GRID[1] + azimuth)

    @property
    def patches(self) -> np.ndarray:
        return _PATCH_OF_CELL.take(self.cells)


class ScanPair:
    """Two scans of one LiDAR, `apart_s` from each other. It does no work until it is asked.

    `age_s` is the time from the later scan's stamp to its image's.
    """

    def __init__(
        self, before: Scan, now: Scan, apart_s: float, age_s: float, view_from_lidar: np.ndarray
    ) -> None:
        self._before, self._now, self._apart_s = before, now, apart_s
        self._age_s, self._view_from_lidar = age_s, view_from_lidar

    def shows(self, step: np.ndarray, step_before: np.ndarray, elapsed_s: float) -> bool:
        """Whether the rig has turned between the scans as it has between the images.

        It has not if its rate of turn changes quickly, and the scans were taken at another time.
        """
        change_rad = size_of(step @ transforms.inverse(step_before))[1]
        offset_s = abs(self._age_s - sum(self._now.span_s) / 2)
        return change_rad * offset_s / elapsed_s < PLANE_ERROR_RAD

    def misfit(self, now_from_before: np.ndarray, elapsed_s: float) -> float:
        """The share of the earlier returns that this motion of the view puts off every surface.

        A floor, or a wall along the way, fits any motion, and so favours none.
        """
        _, range_m, cells = self._carried(now_from_before, elapsed_s)
        nearest_m, farthest_m = (each.ravel()[cells] for each in self._limits_m)
        margin_m = RANGE_NOISE_M / 2
        off = (range_m < nearest_m - margin_m) | (range_m > farthest_m + margin_m)
        seen = farthest_m > 0
        # A wild motion puts the returns where the LiDAR does not look.
        return float(off[seen].mean()) if 4 * np.count_nonzero(seen) > len(seen) else 1.0

    def on_planes(self, now_from_before: np.ndarray, elapsed_s: float) -> np.ndarray:
        """7xM float32: earlier returns p, with the n and d of the plane n.p = d that each should meet.

        p is in the earlier view, the plane is in the present one, and n is a unit vector. The motion
        must be nearly right, since it decides which return belongs to which plane.
        """
        carried = self._carried(now_from_before, elapsed_s)
        planes = _planes(self._present)[carried.patches]
        lengths = np.linalg.norm(planes, axis=1)
        flat = lengths > 0
        carried_m, normals = carried.points_m.T[flat], planes[flat] / lengths[flat, None]
        # The scans may lie farther apart than the images, and then show the error of several steps.
        off_m = (1 / lengths[flat] - (normals * carried_m).sum(axis=1)) * elapsed_s / self._apart_s
        normals = transforms.apply(transforms.rigid(self._view_from_lidar[:3, :3]), normals)
        now_m = transforms.apply(self._view_from_lidar, carried_m)
        before_m = transforms.apply(transforms.inverse(now_from_before), now_m)
        offsets_m = (normals * now_m).sum(axis=1) + off_m
        return np.vstack([before_m.T, normals.T, offsets_m]).astype(np.float32, order="C")

    @cached_property
    def _present(self) -> _Polar:
        points_m = self._now.points_m
        return _Polar.of(points_m[:: len(points_m) // _MOST_SHOTS | 1])

    @cached_property
    def _limits_m(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest range of the present scan around each cell."""
        _, range_m, cells = self._present
        nearest_m, farthest_m = np.full(_GRID, np.inf, np.float32), np.zeros(_GRID, np.float32)
        nearest_m.ravel()[cells] = farthest_m.ravel()[cells] = range_m
        window = np.ones((3, 3), np.uint8)
        return cv2.erode(nearest_m, window), cv2.dilate(farthest_m, window)

    def _carried(self, now_from_before: np.ndarray, elapsed_s: float) -> _Polar:
        """Some of the earlier returns, where this motion of the view puts them for the present scan."""
        step = scaled(now_from_before, self._apart_s / elapsed_s)
        step = transforms.inverse(self._view_from_lidar) @ step @ self._view_from_lidar
        sample = self._before.sample
        return _Polar.of(transforms.apply(step, sample.points_m[sample.returned]))


def _planes(scan: _Polar) -> np.ndarray:
    """For each patch, the v of the plane v.p = 1 on which its returns lie, or 0 if there is none."""
    planes = np.empty((_PATCH_GRID[0] * _PATCH_GRID[1], 3))
    limits = _FEWEST_IN_A_PATCH, _LEAST_SPREAD_RAD, RANGE_NOISE_M / 2, FLATNESS_SHARE
    _native.fit_planes(scan.points_m, scan.patches, *limits, planes)
    return planes
