"""The floor under a rig, and from that the size of the things that can stop it.

The floor is fitted to the LiDAR's returns here, not taken from the pipeline, whose result is judged.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import SettingsError
from ..geometry.projection import Pinhole
from ..pipeline.capture import Capture
from ..rig.settings import PipelineSettings
from ..settings import Settings, setting
from .obstacles import ROAD, Scale, back_projected, flat_ground_plane
from .series import Series

# A car, which `ROAD` suits. A rig that is lower, or sees less far, is judged as a smaller one.
_CAR_HEIGHT_M, _CAR_MEDIAN_DEPTH_M = 1.6, 10.0
_SMALLEST_SHARE = 0.2
# Below these, the figures would be those of the LiDAR's noise and of the poses.
_LOWEST_M, _SMALLEST_VOXEL_M = 0.05, 0.1
_LEAST_HEADROOM_M = 0.5  # Above the camera.
_SAME_FLOOR_SHARE = 0.25  # A plane whose height differs by more from the last few is a table's.
_ON_PLANE_M = 0.03
_CAMERA_UP = np.array([0.0, -1, 0])


@dataclass(frozen=True)
class ScaleOptions(Settings):
    """What the user knows better. 0 leaves a figure to be found from the bag."""

    lowest_m: float = setting(
        0.0, "The lowest thing that the robot cannot drive over", within=(0, 10)
    )
    highest_m: float = setting(0.0, "The robot fits under anything higher", within=(0, 1000))
    range_m: float = setting(0.0, "How far ahead obstacles matter", within=(0, 200))

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.highest_m <= self.lowest_m:
            raise SettingsError("'obstacles.highest_m' must be above 'obstacles.lowest_m'")


class Floor(NamedTuple):
    """One frame's floor in the camera's frame, and what counts as an obstacle on it."""

    plane: np.ndarray | None  # As `ground_plane` gives it. None until a floor has been seen.
    up: np.ndarray
    scale: Scale
    max_slope: float  # The rise per metre that the robot can drive up.


def level_axes(up: np.ndarray) -> np.ndarray:
    """3x3: the directions right, down and ahead in its columns, as a level camera has them."""
    forward = (0, 0, 1) if abs(up[2]) < 0.99 else _CAMERA_UP  # For a camera that looks down.
    right = np.cross(forward, up)
    right /= np.linalg.norm(right)
    return np.stack([right, -up, np.cross(up, right)], axis=1)


def upward(capture: Capture) -> np.ndarray:
    """Roughly up, in the camera's frame: the odometry's up if either sensor agrees with that."""
    if capture.world_from_camera is not None:
        up, lidar_up = capture.world_from_camera[2, :3], capture.scans[0].camera_from_lidar[:3, 2]
        if max(up @ lidar_up, up @ _CAMERA_UP) > 0.5:
            return up
    return _CAMERA_UP


class RigScale:
    """Follows a recording. What the node's `settings` leave out on purpose is no obstacle."""

    def __init__(self, options: ScaleOptions, settings: PipelineSettings) -> None:
        self._options, self._max_depth_m = options, settings.output.max_depth_m or np.inf
        self._max_step_m = settings.ground.max_step_m
        self._max_slope = float(np.tan(np.radians(settings.ground.max_slope_deg)))
        self._sizes = Series(128)
        self._plane: np.ndarray | None = None
        self._recent_heights_m: deque[float] = deque(maxlen=9)

    def add(self, sparse_m: np.ndarray, camera: Pinhole, up: np.ndarray) -> Floor:
        """Take in a frame's returns. A frame that does not show the floor keeps the last one."""
        points_m = back_projected(sparse_m, camera)
        plane = _fitted_floor(points_m, up)
        if plane is not None:
            self._recent_heights_m.append(plane[3])
            if abs(plane[3] / np.median(self._recent_heights_m) - 1) < _SAME_FLOOR_SHARE:
                self._plane = plane
                self._sizes.add({"height_m": plane[3], "depth_m": np.median(points_m[:, 2])})
        up = up if self._plane is None else self._plane[:3]
        return Floor(self._plane, up, self._scale(), self._max_slope)

    def summary(self) -> dict[str, float | None]:
        """For metrics.json. The camera's height is None if no floor was found."""
        height_m = self._sizes.spread("height_m").get("median")
        return {"camera_height_m": height_m, **self._scale()._asdict()}

    def _scale(self) -> Scale:
        height_m = self._sizes.spread("height_m").get("median", _CAR_HEIGHT_M)
        depth_m = self._sizes.spread("depth_m").get("median", _CAR_MEDIAN_DEPTH_M)
        share = min(height_m / _CAR_HEIGHT_M, depth_m / _CAR_MEDIAN_DEPTH_M)
        share, given = min(max(share, _SMALLEST_SHARE), 1), self._options
        headroom_m = max(share * (ROAD.highest_m - _CAR_HEIGHT_M), _LEAST_HEADROOM_M)
        return Scale(
            given.lowest_m or max(ROAD.lowest_m * share**2, _LOWEST_M, self._max_step_m),
            given.highest_m or height_m + headroom_m,
            given.range_m or min(ROAD.range_m * share, self._max_depth_m),
            max(ROAD.voxel_m * share, _SMALLEST_VOXEL_M),
        )


def _fitted_floor(points_m: np.ndarray, up: np.ndarray) -> np.ndarray | None:
    axes = level_axes(up)
    level_m = points_m @ axes
    plane = flat_ground_plane(level_m)
    if plane is None:
        return None
    on_plane_m = level_m[np.abs(level_m @ plane[:3] + plane[3]) < _ON_PLANE_M]
    across_and_ahead_m = np.column_stack([on_plane_m[:, ::2], np.ones(len(on_plane_m))])
    a, c, d = np.linalg.lstsq(across_and_ahead_m, on_plane_m[:, 1], rcond=None)[0]
    return np.append(axes @ (a, -1, c), d) / np.linalg.norm((a, 1, c)) if d > 0 else None
