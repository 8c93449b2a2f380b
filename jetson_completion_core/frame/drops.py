"""Drops: where the floor ends, because rays that should have met it have gone on."""

from __future__ import annotations

import math

import cv2
import numpy as np

from ..geometry import transforms
from ..geometry.projection import Pinhole
from .obstacles import SECTORS, Terrain, located, padded, sectors_around
from .returns import Returns
from .tuning import (
    BLIND_ZONE_MARGIN,
    DROP_MARGIN_M,
    DROP_RAY_SLOPES,
    HEIGHT_ERROR_PER_M,
    OTHER_SURFACE,
    RANGE_NOISE_M,
    UNSEEN_EDGE_SHARE,
)

_MOST_POINTS = 500  # Of each kind, in a frame.
_CELLS = 40  # Along the radius of the blind zone. Each cell remembers one point of an edge.
_COLOUR = np.array(0xFF00FF, np.uint32).view(np.float32)


def edges_of_drops(
    terrain: Terrain, fresh: Returns, depth_m: np.ndarray, camera: Pinhole
) -> np.ndarray:
    """Nx4, like the cloud, at the floor's own level. `depth_m` is the published map.

    Call this once for each frame, in their order: it remembers what enters the LiDAR's blind zone.
    """
    ground = terrain.ground
    if not (ground.measured and (terrain.low.size or ground.edges)):
        return np.zeros((0, 4), np.float32)
    some = fresh.sample(300)
    steepest = float(_falls(terrain, some).max(initial=DROP_RAY_SLOPES[0]))
    height_m = float(ground.heights_m(some.lidar_m).max(initial=ground.plane[3]))
    blind_m = height_m * math.sqrt(max(1 - steepest**2, 0)) / steepest
    blind_m = max(BLIND_ZONE_MARGIN * blind_m, DROP_MARGIN_M)

    start_from_level = ground.start_from_view @ transforms.inverse(terrain.level_from_view)
    kept_m, last_m = ground.edges.recall(start_from_level)
    flattest = float(np.clip(0.8 * steepest, *DROP_RAY_SLOPES))
    crossings_m, beyond_m = _misses(terrain, flattest, depth_m, camera)
    edges_m = _edges_before(crossings_m, terrain, explained=sectors_around(_sectors(kept_m)))
    # The opening is marked too. With only its near edge, a planner would cut its far corners.
    thinned = slice(None, None, len(crossings_m) // _MOST_POINTS + 1)
    visible_m = np.concatenate([edges_m, crossings_m[thinned], beyond_m[thinned]])
    visible_m[:, 2] += terrain.step_m + RANGE_NOISE_M

    # An edge is kept once two frames in a row have shown it, and until it proves to be a ramp.
    kept_m = np.concatenate([kept_m, last_m[sectors_around(_sectors(visible_m))[_sectors(last_m)]]])
    kept_m = kept_m[np.hypot(kept_m[:, 0], kept_m[:, 1]) < blind_m]
    if len(kept_m):
        kept_m = kept_m[~_ramps(terrain)[_sectors(kept_m)]]
        cells = np.floor(kept_m[:, :2] * np.float32(_CELLS / blind_m)) @ (1, 4 * _CELLS)
        kept_m = kept_m[np.sort(np.unique(cells, return_index=True)[1])]
    ground.edges.store(kept_m, visible_m, start_from_level)

    cloud_from_level = transforms.inverse(terrain.level_from_cloud)
    edges = padded(transforms.apply(cloud_from_level, np.concatenate([visible_m, kept_m])).T)
    edges[:, 3] = _COLOUR
    return edges


def _misses(
    terrain: Terrain, flattest: float, depth_m: np.ndarray, camera: Pinhole
) -> tuple[np.ndarray, np.ndarray]:
    """Nx3 each, in the level frame: where rays have passed through the floor's level, and places
    at that level under which they have gone on.
    """
    ground, low, (cells, heights_m, ranges_m) = terrain.ground, terrain.low, terrain.low_places
    sunk_m, falls = terrain.levels_m.ravel()[cells] - heights_m, _falls(terrain, low)
    # Seen from a ramp that leads up, the level floor beyond its crest falls away too.
    tilt = ground.up - ground.plane[:3] * (ground.up @ ground.plane[:3])
    climb = np.einsum("i,ij->j", tilt, low.points_m) / np.maximum(ranges_m, RANGE_NOISE_M)
    crest_m = np.maximum(climb, 0) * (ranges_m - terrain.reached_m.ravel()[cells])
    error_m = RANGE_NOISE_M * falls + 2 * HEIGHT_ERROR_PER_M * ranges_m
    fall_m = ground.heights_m(low.lidar_m) - heights_m
    missed = (sunk_m - crest_m > terrain.step_m + error_m) & (falls > flattest) & (fall_m > sunk_m)
    if not missed.any():
        return np.zeros((0, 3), np.float32), np.zeros((0, 3), np.float32)
    low, cells, sunk_m = low.only(missed), cells[missed], sunk_m[missed]
    crossings_m = low.points_m - (low.points_m - low.lidar_m) * (sunk_m / fall_m[missed])
    crossings_m = transforms.apply(terrain.level_from_view, crossings_m.T)

    # A puddle or a polished floor mirrors the scene. Other shots then show the floor close to the
    # place where the ray met it, and the return's mirror image lies on something.
    reached_m = cv2.dilate(terrain.reached_m, np.ones((1, 9), np.uint8)).ravel()
    floor_m = reached_m[np.maximum(cells - 2 * SECTORS, 0)]
    solid = floor_m > 0.97 * np.hypot(crossings_m[:, 0], crossings_m[:, 1])
    low.points_m += ground.plane[:3, None] * (2 * sunk_m)
    onward_m = transforms.apply(terrain.level_from_view, low.points_m.T) - crossings_m
    onward_m[:, 2] = 0
    low.move(np.eye(4), camera)
    with np.errstate(invalid="ignore"):
        in_the_air = low.look_up(depth_m, 1) > OTHER_SURFACE * low.depth_m

    # A stray return digs no pit: several must agree, in neighbouring directions.
    real, sectors = in_the_air | ~solid, _sectors(crossings_m)
    real &= (
        np.convolve(np.bincount(sectors[real], minlength=SECTORS), np.ones(3), "same")[sectors] > 3
    )
    crossings_m, onward_m = crossings_m[real], onward_m[real]
    lengths_m = np.hypot(onward_m[:, :1], onward_m[:, 1:2])
    return crossings_m, crossings_m + onward_m / np.maximum(lengths_m / DROP_MARGIN_M, 1)


def _edges_before(crossings_m: np.ndarray, terrain: Terrain, explained: np.ndarray) -> np.ndarray:
    """Nx3: points between the last floor that was seen and the first ray that missed it.

    `explained` marks the sectors in which an edge is remembered.
    """
    cells, _, ranges_m = located(padded(crossings_m.T), np.eye(4))
    sectors = cells % SECTORS
    chosen = np.flatnonzero(ranges_m > 0)
    chosen = chosen[np.argsort(-ranges_m[chosen])]
    first_m = np.full(SECTORS, np.inf, np.float32)
    first_m[sectors[chosen]] = ranges_m[chosen]  # The nearest is written last.
    chosen = chosen[ranges_m[chosen] < first_m[sectors[chosen]] + DROP_MARGIN_M]
    chosen = chosen[-_MOST_POINTS:]
    miss_m, floor_m = first_m[sectors[chosen]], terrain.reached_m.ravel()[cells[chosen]]
    edges_m = crossings_m[chosen]
    # A robot that turns towards a drop may find its edge deep in the blind zone already. But on a
    # walkway, the floor is as wide beside the robot as it is ahead.
    unseen, nearest_m = floor_m < miss_m / 2, miss_m - DROP_MARGIN_M
    aside_m = np.abs(edges_m[:, 1]) + 1e-3
    # No guess is needed where a neighbouring sector shows the floor all the way up to the edge.
    explained = explained | sectors_around(sectors[chosen][~unseen])
    for side in unseen & (edges_m[:, 1] > 0), unseen & (edges_m[:, 1] <= 0):
        guessed = side & ~explained[sectors[chosen]]
        border_m = ranges_m[chosen] * (aside_m[side].min(initial=np.inf) / aside_m)
        nearest_m[guessed] = np.minimum(nearest_m, border_m)[guessed]
    nearest_m = np.maximum(nearest_m, UNSEEN_EDGE_SHARE * miss_m)
    edges_m[:, :2] *= (floor_m.clip(nearest_m, miss_m) / ranges_m[chosen])[:, None]
    return edges_m


def _ramps(terrain: Terrain) -> np.ndarray:
    """Bool, by sector: the returns under the plane lie on ground that goes on falling."""
    cells, heights_m, _ = terrain.low_places
    on = np.abs(heights_m - terrain.levels_m.ravel()[cells]) < terrain.step_m / 2
    rising = np.flatnonzero(on)[np.argsort(heights_m[on])]
    sectors, heights_m = cells[rising] % SECTORS, heights_m[rising]
    highest_m, lowest_m = np.zeros((2, SECTORS), np.float32)
    highest_m[sectors], lowest_m[sectors[::-1]] = heights_m, heights_m[::-1]  # The last one stays.
    return sectors_around(np.flatnonzero(highest_m - lowest_m > 2 * terrain.step_m))


def _falls(terrain: Terrain, returns: Returns) -> np.ndarray:
    """N: by what share of its length each ray falls."""
    x, y, z = returns.lidar_m - returns.points_m
    a, b, c, _ = terrain.ground.plane.tolist()
    return (a * x + b * y + c * z) / np.maximum(np.sqrt(x * x + y * y + z * z), RANGE_NOISE_M)


def _sectors(places_m: np.ndarray) -> np.ndarray:
    """Those of Nx3 points in the level frame."""
    return located(padded(places_m.T), np.eye(4))[0] % SECTORS
