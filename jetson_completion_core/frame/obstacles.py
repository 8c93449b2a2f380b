"""What a robot cannot drive over: all that stands above the ground that it can reach."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ..geometry.projection import Pinhole
from ..settings import Settings, setting
from . import _native
from .ground import Ground
from .planes import level_from_view
from .returns import Returns
from .table import Recall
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


class Footing(NamedTuple):
    """How a frame's returns lie on the ground. It can be found while the network runs."""

    ground: Ground
    level_from_view: np.ndarray
    low: Returns  # Those under the plane.
    low_places: tuple[np.ndarray, ...]  # As `located` gives them.
    # By cell of the grid: 1 near the robot, and at or beside a fresh return that is off the plane.
    hit: np.ndarray

    @classmethod
    def of(cls, ground: Ground, fresh: Returns, recall: Recall | None) -> Footing:
        """From the fresh returns, and the remembered ones that the frame uses."""
        sunk, level = ground.over(fresh), level_from_view(ground.plane)
        low = [fresh.only(sunk)]
        if recall:
            low.append(recall.returns.only(recall.used & ground.over(recall.returns)))
        hit: np.ndarray = np.zeros(_native.GROUND_GRID, np.uint8)
        hit.put(located(padded(fresh.points_m), level)[0][sunk | ground.under(fresh)], 1)
        hit = cv2.dilate(hit, np.ones((1, 3), np.uint8))
        hit[:_NEAR_RINGS] = 1
        joined = Returns.joined(low)
        return cls(ground, level, joined, located(padded(joined.points_m), level), hit)


class Terrain:
    """The ground that can be reached from under the robot, over a cloud's measured surface."""

    def __init__(
        self,
        cloud: np.ndarray,
        view_from_cloud: np.ndarray,
        footing: Footing,
        settings: GroundSettings,
    ) -> None:
        """`cloud` is Nx4 float32: x, y, z and a colour."""
        self.ground, self.level_from_view, self.low, self.low_places, self._hit = footing
        ground, low = self.ground, self.low
        self.level_from_cloud = self.level_from_view @ view_from_cloud
        self.step_m = settings.max_step_m + HEIGHT_ERROR_SHARE * float(ground.plane[3])
        self._cloud, self._view_from_cloud = cloud, view_from_cloud
        self._places = located(cloud, self.level_from_cloud)
        cells, heights_m, _ = self._places
        if low.size:
            cells, heights_m = map(np.concatenate, zip((cells, heights_m), self.low_places))
        # For each cell: the level of the last ground on the way to it, and the range of that ground.
        self.levels_m, self.reached_m = np.empty((2, *_native.GROUND_GRID), np.float32)
        limits = math.tan(math.radians(settings.max_slope_deg)), self.step_m, HEIGHT_ERROR_PER_M
        _native.walk_ground(cells, heights_m, *limits, SEEN_SHARE, self.levels_m, self.reached_m)

    def obstacles(
        self,
        remembered_m: np.ndarray | None,
        confidence: np.ndarray,
        camera: Pinhole,
    ) -> np.ndarray:
        """The rows of the cloud that stand out from the ground. The two maps are of `camera`'s size."""
        # A dip must not make an obstacle of the robot's own level, unless returns show a real descent.
        levels_m = np.maximum(self.levels_m, 0)
        if self.low.size:
            descends = sectors_around(self.low_places[0] % SECTORS)
            np.copyto(levels_m, self.levels_m, where=descends & (self.levels_m < -2 * self.step_m))

        # Beside an object's outline, a few pixels get a depth at which nothing stands. A costmap
        # adds them up, so a far point needs more confidence unless a return shows a thing there.
        remembered_m = np.zeros_like(confidence) if remembered_m is None else remembered_m
        cells, heights_m, ranges_m = self._places
        points = self._cloud, cells, heights_m, ranges_m
        grids = levels_m.ravel(), self._hit.ravel(), self.step_m, HEIGHT_ERROR_PER_M
        view = camera, self._view_from_cloud[:3, 3].astype(np.float32), confidence, remembered_m
        picked = np.empty_like(self._cloud)
        count = _native.pick_obstacles(*points, *grids, *view, LONE_OBSTACLE_CONFIDENCE, picked)
        return picked[:count]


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
