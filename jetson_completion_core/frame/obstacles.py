"""What a robot cannot drive over: all that stands above the ground that it can reach."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..settings import Settings, setting
from . import _native
from .ground import Ground
from .planes import level_from_view
from .returns import Returns
from .tuning import HEIGHT_ERROR_PER_M, HEIGHT_ERROR_SHARE, SEEN_SHARE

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
        self.ground, self.level_from_view, self.low = ground, level_from_view(ground.plane), low
        self.level_from_cloud = self.level_from_view @ view_from_cloud
        self.step_m = settings.max_step_m + HEIGHT_ERROR_SHARE * float(ground.plane[3])
        cells, heights_m, ranges_m = located(cloud, self.level_from_cloud)
        self.low_places = located(padded(low.points_m), self.level_from_view)
        surface = map(np.concatenate, zip((cells, heights_m), self.low_places))
        self.levels_m, self.reached_m = np.empty((2, *_native.GROUND_GRID), np.float32)
        limits = math.tan(math.radians(settings.max_slope_deg)), self.step_m, HEIGHT_ERROR_PER_M
        _native.walk_ground(*surface, *limits, SEEN_SHARE, self.levels_m, self.reached_m)
        levels_m = self.levels_m.ravel()[cells]
        heights_m -= self.step_m + np.float32(HEIGHT_ERROR_PER_M) * ranges_m
        # A few points in a dip must not make an obstacle of the robot's own level around them.
        self.stands_out = (heights_m > levels_m) & (
            (heights_m > 0) | (levels_m < -2 * self.step_m)
        )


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
