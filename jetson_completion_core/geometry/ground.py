"""Telling obstacles from the ground in a dense cloud, on slopes and ramps too.

The plane under the robot gives the direction of up in each frame, so pitch and roll do no harm.
The ground is then the highest surface that stays under the points and is nowhere steeper than a
ramp. What stands above that surface is an obstacle.
"""

from __future__ import annotations

from typing import Sequence

import cv2
import numpy as np

_MAX_SLOPE = 0.27  # 15 degrees from the plane under the robot.
_MAX_TILT_COS = np.cos(np.radians(35))  # Between that plane's normal and a guess at it.
_PLANE_SAMPLES, _PLANE_TRIES, _MIN_PLANE_SHARE = 1000, 150, 0.05
_PLANE_RANGE_M = 25.0
# The least height of an obstacle. An error in depth lifts the ground by that share of the camera's
# height, and an error in angle by that share of the range.
_MIN_HEIGHT_M, _PER_CAMERA_HEIGHT, _PER_RANGE = 0.04, 0.03, 0.006
# A polar grid, whose square cells grow with the range as the spacing of the points does.
_SECTORS = 300
_CELL_RAD = 2 * np.pi / _SECTORS
_NEAREST_M, _FARTHEST_M = 0.2, 200.0
_NO_POINT_M = 1e4
_MAX_GRID_POINTS = 30_000


def find_ground(points_m: np.ndarray, guesses: Sequence[np.ndarray]) -> np.ndarray | None:
    """(a, b, c, d) with height = a x + b y + c z + d, for Nx3 points around the origin.

    `guesses` are unit vectors that may point up, the most trusted first. Where two are opposite,
    one sensor hangs upside down, and the nearer plane is taken for the floor.
    """
    found = None
    for up in guesses:
        if found is None or found[:3] @ up < -_MAX_TILT_COS:
            plane = _plane_facing(points_m, up)
            if plane is not None and (found is None or plane[3] < found[3]):
                found = plane
    return found


def above_ground(points_m: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """N bool, for Nx3 points in a camera's optical frame and the plane from `find_ground`."""
    right = (
        np.cross((0, 0, 1), ground[:3])
        if abs(ground[2]) < 0.9
        else np.cross((0, -1, 0), ground[:3])
    )
    right /= np.linalg.norm(right)
    axes = np.array([np.cross(ground[:3], right), right, ground[:3]], np.float32)
    ahead_m, aside_m, height_m = axes @ points_m.T
    height_m += np.float32(ground[3])
    range_m = np.clip(np.hypot(ahead_m, aside_m), _NEAREST_M, _FARTHEST_M)
    rings = (np.log(range_m / _NEAREST_M) / _CELL_RAD).astype(np.intp)
    sectors = ((np.arctan2(aside_m, ahead_m) + np.pi) / _CELL_RAD).astype(np.intp)
    if not len(rings):
        return np.zeros(0, bool)
    sectors -= sectors.min()
    shape = rings.max() + 1, sectors.max() + 1
    cells = rings * shape[1] + sectors
    lowest_m = _lowest(cells, height_m, shape)
    nearby_m = _lowest_nearby(lowest_m)
    surface_m = _within_slope(nearby_m)
    alone = nearby_m == _NO_POINT_M  # Such as a pole beyond the last ground in view.
    surface_m[alone] = np.minimum(surface_m, lowest_m)[alone]
    least_m = _MIN_HEIGHT_M + _PER_CAMERA_HEIGHT * ground[3] + _PER_RANGE * range_m
    # Lower ground, as in a ditch or under a dock, must not make an obstacle of the robot's own level.
    level = np.abs(height_m) < least_m
    return height_m - np.where(level, nearby_m.take(cells), surface_m.take(cells)) > least_m


def _plane_facing(points_m: np.ndarray, up: np.ndarray) -> np.ndarray | None:
    """By RANSAC, refined by least squares."""
    near_m = points_m[np.einsum("ij,ij->i", points_m, points_m) < _PLANE_RANGE_M**2]
    low_m = near_m[near_m @ up < 0]
    if len(low_m) < 30:
        return None
    rng = np.random.default_rng(0)
    sample_m = low_m[rng.integers(len(low_m), size=_PLANE_SAMPLES)].astype(float)
    first, second, third = sample_m[rng.integers(_PLANE_SAMPLES, size=(3, _PLANE_TRIES))]
    normals = np.cross(second - first, third - first)
    normals *= np.sign(normals @ up)[:, None] / (np.linalg.norm(normals, axis=1)[:, None] + 1e-12)
    planes = np.column_stack([normals, -(normals * first).sum(1)])
    planes = planes[(normals @ up > _MAX_TILT_COS) & (planes[:, 3] > 0)]
    heights_m = planes[:, :3] @ sample_m.T + planes[:, 3:]
    on_m = (_MIN_HEIGHT_M + _PER_CAMERA_HEIGHT * planes[:, 3:]) / 2
    # Little lies under the ground, but much under a table top, or a cut through walls and boxes.
    votes = (np.abs(heights_m) < on_m).sum(1) - (heights_m < -3 * on_m).sum(1) / 2
    if votes.max(initial=0) < _MIN_PLANE_SHARE * _PLANE_SAMPLES:
        return None
    best = votes.argmax()
    inliers_m = sample_m[np.abs(heights_m[best]) < on_m[best]]
    spreads, directions = np.linalg.eigh(np.cov(inliers_m.T))
    normal = directions[:, 0] * np.sign(directions[:, 0] @ up)
    # A line of points, such as one beam draws along a wall, lies in many planes.
    if normal @ up < _MAX_TILT_COS or spreads[1] < on_m[best, 0] ** 2:
        return None
    return np.append(normal, -normal @ inliers_m.mean(0))


def _lowest(cells: np.ndarray, height_m: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    step = len(cells) // _MAX_GRID_POINTS | 1
    falling = np.argsort(-height_m[::step]) * step  # np.minimum.at is slow before NumPy 1.25.
    lowest_m = np.full(shape, _NO_POINT_M, np.float32)
    lowest_m.ravel()[cells[falling]] = height_m[falling]
    return lowest_m


def _lowest_nearby(lowest_m: np.ndarray) -> np.ndarray:
    """The third lowest of each cell and its neighbours, so that a stray point digs no pit."""
    rows, columns = lowest_m.shape
    padded_m = cv2.copyMakeBorder(lowest_m, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(_NO_POINT_M,))
    first_m, second_m, third_m = np.full((3, rows, columns), _NO_POINT_M, np.float32)
    for row, column in np.ndindex(3, 3):
        other_m = padded_m[row : row + rows, column : column + columns]
        third_m = np.minimum(third_m, np.maximum(second_m, other_m))
        second_m = np.minimum(second_m, np.maximum(first_m, other_m))
        first_m = np.minimum(first_m, other_m)
    return third_m


def _within_slope(heights_m: np.ndarray) -> np.ndarray:
    """The highest surface under these heights that can be driven onto from under the robot."""
    range_m = _NEAREST_M * np.exp((np.arange(len(heights_m))[:, None] + 0.5) * _CELL_RAD)
    around_m = range_m * _CELL_RAD * np.arange(heights_m.shape[1])
    for axis, rise_m in (1, _MAX_SLOPE * around_m), (0, _MAX_SLOPE * range_m):
        forward_m = np.minimum.accumulate(heights_m - rise_m, axis) + rise_m
        backward_m = np.minimum.accumulate(np.flip(heights_m + rise_m, axis), axis)
        heights_m = np.minimum(forward_m, np.flip(backward_m, axis) - rise_m)
    return np.minimum(heights_m, _MAX_SLOPE * range_m)
