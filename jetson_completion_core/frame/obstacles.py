"""What a robot cannot drive over: all that stands above the ground, and the edges of drops."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry import transforms
from ..geometry.projection import Pinhole
from ..settings import Settings, setting
from . import _native
from .ground import Ground
from .planes import level_from_view
from .returns import Returns
from .tuning import (
    BLIND_ZONE_MARGIN,
    DROP_MARGIN_M,
    DROP_RAY_SLOPE,
    HEIGHT_ERROR_PER_M,
    HEIGHT_ERROR_SHARE,
    OTHER_SURFACE,
    RANGE_NOISE_M,
    SEEN_SHARE,
)

_SECTORS = _native.GROUND_GRID[1]
_MOST_EDGE_POINTS = 1000
_EDGE_CELLS = 40  # Along the radius of the blind zone. Each cell remembers one point of an edge.
_EDGE_COLOUR = np.array(0xFF00FF, np.uint32).view(np.float32)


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
        self._ground, self._level_from_view, self._low = ground, level_from_view(ground.plane), low
        self._level_from_cloud = self._level_from_view @ view_from_cloud
        self._step_m = settings.max_step_m + HEIGHT_ERROR_SHARE * float(ground.plane[3])
        cells, heights_m, ranges_m = _located(cloud, self._level_from_cloud)
        self._low_places = _located(_padded(low.points_m), self._level_from_view)
        surface = map(np.concatenate, zip((cells, heights_m), self._low_places))
        self._levels_m, self._reached_m = np.empty((2, *_native.GROUND_GRID), np.float32)
        limits = math.tan(math.radians(settings.max_slope_deg)), self._step_m, HEIGHT_ERROR_PER_M
        _native.walk_ground(*surface, *limits, SEEN_SHARE, self._levels_m, self._reached_m)
        levels_m = self._levels_m.ravel()[cells]
        heights_m -= self._step_m + np.float32(HEIGHT_ERROR_PER_M) * ranges_m
        # A few points in a dip must not make an obstacle of the robot's own level around them.
        self.stands_out = (heights_m > levels_m) & (
            (heights_m > 0) | (levels_m < -2 * self._step_m)
        )

    def edges_of_drops(self, fresh: Returns, depth_m: np.ndarray, camera: Pinhole) -> np.ndarray:
        """Nx4, like the cloud: points where the floor ends, because rays have gone on through it.

        `depth_m` is the published map. Call this once for each frame, in their order.
        """
        ground, places_m = self._ground, np.zeros((0, 3), np.float32)
        if self._low.size and ground.measured:
            places_m = self._visible_edges(depth_m, camera)
        if len(places_m) or ground.edges:
            places_m = np.concatenate([places_m, self._hidden_edges(places_m, fresh)])
        edges = _padded(transforms.apply(transforms.inverse(self._level_from_cloud), places_m).T)
        edges[:, 3] = _EDGE_COLOUR
        return edges

    def _hidden_edges(self, visible_m: np.ndarray, fresh: Returns) -> np.ndarray:
        """Nx3 in the level frame: those of earlier frames that now lie in the LiDAR's blind zone."""
        ground = self._ground
        start_from_level = ground.start_from_view @ transforms.inverse(self._level_from_view)
        kept_m, last_m = ground.edges.recall(start_from_level)
        # An edge is kept once two frames in a row have shown it.
        shown = _beside(_sectors(visible_m))
        kept_m = np.concatenate([kept_m, last_m[shown[_sectors(last_m)]]])
        blind_m = BLIND_ZONE_MARGIN * _blind_zone_m(fresh, ground)
        near = np.hypot(kept_m[:, 0], kept_m[:, 1]) < blind_m
        kept_m = kept_m[near & ~self._leads_down()[_sectors(kept_m)]]
        cells = np.floor(kept_m[:, :2] / np.float32(blind_m / _EDGE_CELLS)) @ (1, 4 * _EDGE_CELLS)
        kept_m = kept_m[np.sort(np.unique(cells, return_index=True)[1])]
        ground.edges.store(kept_m, visible_m, start_from_level)
        return kept_m

    def _leads_down(self) -> np.ndarray:
        """Bool, by sector: the ground has turned out to be a ramp, since it goes on falling."""
        cells, heights_m, _ = self._low_places
        on = np.abs(heights_m - self._levels_m.ravel()[cells]) < self._step_m / 2
        order = np.flatnonzero(on)[np.argsort(heights_m[on])]
        highest_m, lowest_m = np.zeros((2, _SECTORS), np.float32)
        highest_m[cells[order] % _SECTORS] = heights_m[order]  # The last one written stays.
        lowest_m[cells[order[::-1]] % _SECTORS] = heights_m[order[::-1]]
        return _beside(np.flatnonzero(highest_m - lowest_m > 2 * self._step_m))

    def _visible_edges(self, depth_m: np.ndarray, camera: Pinhole) -> np.ndarray:
        """Nx3 in the level frame."""
        ground, low = self._ground, self._low
        cells, heights_m, ranges_m = self._low_places
        level_m, lidar_height_m = self._levels_m.ravel()[cells], ground.heights_m(low.lidar_m)
        ray_m, fall_m = low.points_m - low.lidar_m, lidar_height_m - heights_m
        with np.errstate(divide="ignore", invalid="ignore"):
            crossing = _padded(low.lidar_m + ray_m * ((lidar_height_m - level_m) / fall_m))
        crossed, _, crossing_m = _located(crossing, self._level_from_view)
        sine = fall_m / np.sqrt((ray_m**2).sum(axis=0))
        # Seen from a ramp that leads up, the level floor beyond its crest falls away too.
        tilt = ground.up - ground.plane[:3] * (ground.up @ ground.plane[:3])
        climb = np.einsum("i,ij->j", tilt, low.points_m) / np.maximum(ranges_m, RANGE_NOISE_M)
        unseen_m = ranges_m - self._reached_m.ravel()[cells]
        depth_of_drop_m = level_m - heights_m - np.maximum(climb, 0) * unseen_m
        error_m = RANGE_NOISE_M * sine + 2 * HEIGHT_ERROR_PER_M * ranges_m
        missed = depth_of_drop_m > self._step_m + error_m
        missed &= (lidar_height_m > level_m) & (sine > DROP_RAY_SLOPE)
        # A puddle mirrors the scene. The floor then goes on beyond the place where the ray met it,
        # and the return's mirror image lies on something.
        floor_goes_on = (
            self._reached_m.ravel()[np.maximum(cells - 2 * _SECTORS, 0)] > 1.03 * crossing_m
        )
        mirrored = Returns(low.table.copy())
        mirrored.points_m -= ground.plane[:3, None] * (2 * (heights_m - level_m))
        mirrored.move(np.eye(4), camera)
        with np.errstate(invalid="ignore"):
            in_the_air = mirrored.look_up(depth_m, 1) > OTHER_SURFACE * mirrored.depth_m
        missed &= ~floor_goes_on | in_the_air

        # A stray return digs no pit: several must agree, in neighbouring directions.
        sectors = crossed % _SECTORS
        counts = np.bincount(sectors[missed], minlength=_SECTORS).astype(np.float32)
        missed &= cv2.blur(counts[None], (3, 1))[0, sectors] > 1
        chosen = np.flatnonzero(missed)
        chosen = chosen[np.argsort(-crossing_m[chosen])]
        first_m = np.full(_SECTORS, np.inf, np.float32)
        first_m[sectors[chosen]] = crossing_m[chosen]  # The nearest is written last.
        chosen = chosen[crossing_m[chosen] < first_m[sectors[chosen]] + DROP_MARGIN_M][
            -_MOST_EDGE_POINTS:
        ]
        # The edge lies between the last floor that was seen and the first ray that missed it.
        miss_m = first_m[sectors[chosen]]
        edge_m = self._reached_m.ravel()[crossed[chosen]].clip(miss_m - DROP_MARGIN_M, miss_m)
        places_m = transforms.apply(self._level_from_view, crossing[chosen, :3])
        places_m[:, :2] *= (np.maximum(edge_m, miss_m / 2) / crossing_m[chosen])[:, None]
        places_m[:, 2] = level_m[chosen] + self._step_m + RANGE_NOISE_M
        return places_m


def _blind_zone_m(fresh: Returns, ground: Ground) -> float:
    """The range at which the steepest ray in view meets the ground."""
    some = fresh.sample(300)
    lidar_height_m = ground.heights_m(some.lidar_m)
    ray_m = np.linalg.norm(some.points_m - some.lidar_m, axis=0)
    sine = ((lidar_height_m - ground.heights_m(some.points_m)) / ray_m).max(initial=DROP_RAY_SLOPE)
    height_m = float(lidar_height_m.max(initial=ground.plane[3]))
    return max(height_m * math.sqrt(max(1 - sine**2, 0)) / sine, DROP_MARGIN_M)


def _sectors(places_m: np.ndarray) -> np.ndarray:
    """Those of Nx3 points in the level frame."""
    return _located(_padded(places_m.T), np.eye(4))[0] % _SECTORS


def _beside(sectors: np.ndarray) -> np.ndarray:
    """Bool, by sector: it is one of these, or next to one."""
    return np.convolve(np.bincount(sectors, minlength=_SECTORS), np.ones(3), "same") > 0


def _padded(points_m: np.ndarray) -> np.ndarray:
    """From 3xN to Nx4."""
    padded = np.zeros((points_m.shape[1], 4), np.float32)
    padded[:, :3] = points_m.T
    return padded


def _located(points: np.ndarray, level_from_points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each point's flat cell in the polar grid, its height, and its horizontal range."""
    found = (np.empty(len(points), np.int32), *np.empty((2, len(points)), np.float32))
    _native.locate_on_ground(points, level_from_points, *found)
    return found
