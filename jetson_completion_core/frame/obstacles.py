"""What a robot cannot drive over: all that stands above the ground that it can reach."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.projection import Pinhole
from ..settings import Settings, setting
from . import _native
from .ground import Ground
from .planes import level_from_view
from .returns import Returns
from .tuning import (
    HEIGHT_ERROR_PER_M,
    HEIGHT_ERROR_SHARE,
    LONE_OBSTACLE_CONFIDENCE,
    LONE_OBSTACLE_RANGE_M,
    SEEN_SHARE,
)

SECTORS = _native.GROUND_GRID[1]


@dataclass(frozen=True)
class GroundSettings(Settings):
    """What the robot can drive over. It decides what `depth/obstacles` holds."""

    max_slope_deg: float = setting(
        15.0, "A steeper slope is an obstacle", within=(0, 60), live=True
    )
    max_step_m: float = setting(
        0.04, "A higher step is an obstacle, and a deeper one is a drop", within=(0, 2), live=True
    )


class Terrain:
    """The ground that can be reached from under the robot, over a cloud's measured surface."""

    def __init__(
        self,
        cloud: np.ndarray,
        view_from_cloud: np.ndarray,
        low: Returns,
        ground: Ground,
        settings: GroundSettings,
    ) -> None:
        """`cloud` is Nx4 float32: x, y, z and a colour. `low` are the returns under the plane."""
        self.ground, self.low, self.level_from_view = ground, low, level_from_view(ground.plane)
        self.level_from_cloud = self.level_from_view @ view_from_cloud
        self.step_m = settings.max_step_m + HEIGHT_ERROR_SHARE * float(ground.plane[3])
        self._cloud, self._view_from_cloud = cloud, view_from_cloud
        self._places = located(cloud, self.level_from_cloud)
        self.low_places = located(padded(low.points_m), self.level_from_view)
        cells, heights_m, _ = self._places
        if low.size:
            cells, heights_m = map(np.concatenate, zip((cells, heights_m), self.low_places))
        # For each cell: the level of the last ground on the way to it, and the range of that ground.
        self.levels_m, self.reached_m = np.empty((2, *_native.GROUND_GRID), np.float32)
        limits = math.tan(math.radians(settings.max_slope_deg)), self.step_m, HEIGHT_ERROR_PER_M
        _native.walk_ground(cells, heights_m, *limits, SEEN_SHARE, self.levels_m, self.reached_m)

    def obstacles(
        self,
        fresh: Returns,
        remembered_m: np.ndarray | None,
        confidence: np.ndarray,
        camera: Pinhole,
    ) -> np.ndarray:
        """The rows of the cloud that stand out from the ground. The two maps are of `camera`'s size."""
        cells, heights_m, ranges_m = self._places
        # A dip must not make an obstacle of the robot's own level, unless returns show a real descent.
        levels_m = np.maximum(self.levels_m, 0)
        if self.low.size:
            descends = sectors_around(self.low_places[0] % SECTORS)
            np.copyto(levels_m, self.levels_m, where=descends & (self.levels_m < -2 * self.step_m))
        cells = cells.astype(np.intp)
        limits_m = levels_m.take(cells)
        limits_m += HEIGHT_ERROR_PER_M * ranges_m
        limits_m += self.step_m
        standing = np.flatnonzero(heights_m > limits_m)

        # Beside an object's outline, a few pixels get a depth at which nothing stands. A costmap
        # adds them up, so a far point with no return above or below it needs more confidence.
        hit = np.zeros(_native.GROUND_GRID, np.uint8)
        hit.put(located(padded(fresh.points_m), self.level_from_view)[0], 1)
        hit = cv2.dilate(hit, np.ones((1, 3), np.uint8)).view(bool)
        hit[:_NEAR_RINGS] = True
        kept = hit.take(cells.take(standing))
        alone = np.flatnonzero(~kept)
        asked = Returns.blank(len(alone))
        asked.points_m[:] = self._cloud.take(standing[alone], axis=0)[:, :3].T
        asked.move(self._view_from_cloud, camera)
        kept[alone] = asked.look_up(confidence, 1) >= LONE_OBSTACLE_CONFIDENCE
        if remembered_m is not None:
            kept[alone] |= asked.look_up(remembered_m, 1) > 0
        return self._cloud.take(standing[kept], axis=0)


def sectors_around(sectors: np.ndarray) -> np.ndarray:
    """Bool, by sector: it is one of these, or near one."""
    return np.convolve(np.bincount(sectors, minlength=SECTORS), np.ones(5), "same") > 0


def padded(points_m: np.ndarray) -> np.ndarray:
    """From 3xN to Nx4."""
    padded = np.zeros((points_m.shape[1], 4), np.float32)
    padded[:, :3] = points_m.T
    return padded


def located(points: np.ndarray, level_from_points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each point's flat cell in the polar grid, its height, and its horizontal range."""
    found = (np.empty(len(points), np.int32), *np.empty((2, len(points)), np.float32))
    _native.locate_on_ground(points, level_from_points, *found)
    return found


_NEAR_RINGS = located(padded(np.c_[[LONE_OBSTACLE_RANGE_M, 0, 0]]), np.eye(4))[0][0] // SECTORS
