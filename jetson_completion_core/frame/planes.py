"""Fitting the ground's plane to one frame's returns.

A plane is (a, b, c, d) in the view's frame, and a point's height above it is a x + b y + c z + d.
"""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import cv2
import numpy as np

from .tuning import (
    FEWEST_GROUND_RETURNS,
    FLATTEST_GROUND_RAY,
    HEIGHT_ERROR_PER_M,
    HEIGHT_ERROR_SHARE,
    MOST_MOUNT_TILT_DEG,
    RANGE_NOISE_M,
    USUAL_MOUNT_TILT_DEG,
)

_TRIES, _REFITS = 200, 6
_HALF_LANE_M = 0.4
_INDEPENDENT_RETURNS = 30  # Those of one beam share their errors, so all count as only so many.


class Sample(NamedTuple):
    """Some of a frame's returns, in the view's frame."""

    points_m: np.ndarray  # 3xN.
    lidar_m: np.ndarray


class Fit(NamedTuple):
    """A plane that returns lie on. Steep rays count most, since they end nearest to the robot."""

    plane: np.ndarray
    support: float  # The weight of the returns that lie on it.
    below: float  # The weight of those well under it.
    ahead: bool  # Some lie on it in the lane ahead of the camera,
    behind: bool  # and some in the lane behind.


def level_from_view(plane: np.ndarray) -> np.ndarray:
    """Into a frame with its origin on the plane under the camera, z up and x ahead."""
    a, b, c, height_m = plane.tolist()
    x, y, z = (-a * c, -b * c, 1 - c * c) if abs(c) < 0.9 else (a * b, b * b - 1, c * b)
    length = math.hypot(x, y, z)
    x, y, z = x / length, y / length, z / length
    left = b * z - c * y, c * x - a * z, a * y - b * x
    return np.array([[x, y, z, 0], [*left, 0], [a, b, c, height_m], [0, 0, 0, 1]])


def refitted(guess: np.ndarray, sample: Sample) -> Fit | None:
    """The plane through the returns that lie close to a guess, if they show one."""
    level, lidar_height_m = level_from_view(guess), float(guess[:3] @ sample.lidar_m + guess[3])
    if min(lidar_height_m, guess[3]) <= 0:
        return None
    rows = level[:3].astype(np.float32)
    places_m = np.einsum("ij,jk->ik", rows[:, :3], sample.points_m) + rows[:, 3:]
    range_m = np.sqrt(places_m[0] ** 2 + places_m[1] ** 2)
    near = (FLATTEST_GROUND_RAY * range_m < lidar_height_m) & (places_m[2] < lidar_height_m)
    (ahead_m, left_m, height_m), range_m = places_m.compress(near, axis=1), range_m[near]
    slab_m = (
        RANGE_NOISE_M + HEIGHT_ERROR_SHARE * float(guess[3]) + HEIGHT_ERROR_PER_M * range_m
    ) / 2
    weights = (lidar_height_m - height_m) ** 2
    weights /= weights + range_m**2
    lying = ~_upright(ahead_m, left_m, range_m, height_m / slab_m)
    weights *= lying
    terms = np.stack([ahead_m, left_m, np.ones_like(left_m), height_m]) / slab_m

    # What the returns leave open, such as the tilt about a line of them, stays as guessed.
    stiffness = np.diag([1 / 0.03**2, 1 / 0.03**2, 1 / (0.02 + 0.02 * guess[3]) ** 2])
    slabs = terms[3]
    for width in 2, 1, 0.5:  # A wide slab alone would settle between a floor and a ramp.
        shares = weights * np.maximum(1 - (slabs / width) ** 2, 0) ** 2
        if np.count_nonzero(shares) < FEWEST_GROUND_RETURNS:
            return None
        normal = np.einsum("ik,jk->ij", terms * shares, terms).astype(float)
        normal *= _INDEPENDENT_RETURNS / (width**2 * shares.sum())
        change = cv2.solve(normal[:3, :3] + stiffness, normal[:3, 3:])[1].ravel()
        a, b, c = change.tolist()
        slabs = terms[3] - (a * terms[0] + b * terms[1] + c * terms[2])

    on, below = np.flatnonzero(lying & (np.abs(slabs) < 1)), slabs < -3
    # A cut through walls has as many returns just above and below it. So has a floor before a low
    # stage, but that floor stands out sharply in thinner slabs, and just where it was guessed.
    as_guessed = math.hypot(a, b) < HEIGHT_ERROR_PER_M / 2 and abs(c) < RANGE_NOISE_M / 3
    if not (_stands_out(slabs[lying], 2) or (as_guessed and _stands_out(3 * slabs[lying], 6))):
        return None
    ahead_m, left_m = ahead_m[on], left_m[on]
    spread_m = np.stack([ahead_m - ahead_m.mean(), left_m - left_m.mean()])
    if cv2.eigen(cv2.mulTransposed(spread_m, False))[1][1, 0] < len(on) * RANGE_NOISE_M**2:
        return None  # One beam draws a line along a wall, and a line lies in many planes.
    if np.count_nonzero(range_m[below] < range_m[on].min()) >= FEWEST_GROUND_RETURNS:
        return None  # Something lower is nearer to the robot, as the floor is before a stage.
    plane = level[2] - a * level[0] - b * level[1] - c * level[3]
    lane_m = ahead_m[np.abs(left_m) < _HALF_LANE_M + 0.1 * range_m[on]]
    return Fit(
        plane / math.hypot(*plane[:3].tolist()),
        float((weights[on] / (1 + (4 * slabs[on]) ** 2)).sum()),
        float(weights[below].sum()),
        bool((lane_m > 0).sum() > 1),
        bool((lane_m < 0).sum() > 1),
    )


def _stands_out(slabs: np.ndarray, factor: float) -> bool:
    """Whether the middle slab has `factor` times the returns of the one above it and the one below."""
    below, on, above = (int(np.count_nonzero(np.abs(slabs - side) < 1)) for side in (-2, 0, 2))
    beside = max(below, above)
    return on >= max(beside + FEWEST_GROUND_RETURNS, factor * beside)


def _upright(
    ahead_m: np.ndarray, left_m: np.ndarray, range_m: np.ndarray, slabs: np.ndarray
) -> np.ndarray:
    """N bool: the returns on walls, which share a cell of a polar grid with others above or below."""
    sectors = (np.arctan2(left_m, ahead_m) * 10 + 32).astype(np.intp)
    cells = sectors + 64 * (10 * np.log2(range_m + 1)).astype(np.intp)
    one_of_each = np.zeros(cells.max(initial=0) + 1, np.float32)
    one_of_each[cells] = slabs
    mixed = np.zeros(len(one_of_each), bool)
    mixed[cells[np.abs(slabs - one_of_each[cells]) > 3]] = True
    return mixed[cells]


def searched(sample: Sample, upwards: Sequence[np.ndarray]) -> Fit | None:
    """By RANSAC. If two guesses at up are opposite, the nearer plane is taken for the floor."""
    found = None
    for up in upwards:
        if found is None or found.plane[:3] @ up < -0.5:
            fit = _plane_facing(sample, up)
            if fit and (found is None or fit.plane[3] < found.plane[3]):
                found = fit
    return found


def _plane_facing(sample: Sample, up: np.ndarray) -> Fit | None:
    points_m, level = sample.points_m, level_from_view(np.append(up, 0))[:3, :3]
    ahead_m, left_m, height_m = np.einsum("ij,jk->ik", level, points_m)
    # Planes are tried through the lowest returns of a polar grid, of which few are on walls.
    sectors = (np.arctan2(left_m, ahead_m) * 4 + 13).astype(int)
    cells = sectors + 32 * (3 * np.log2(np.hypot(ahead_m, left_m) + 1)).astype(int)
    rising = np.argsort(height_m)[: np.count_nonzero(height_m < 0)]
    lowest_m = points_m.T[rising[np.unique(cells[rising], return_index=True)[1]]].astype(float)
    if len(lowest_m) < 3:
        return None
    first, second, third = lowest_m[
        np.random.default_rng(0).integers(len(lowest_m), size=(3, _TRIES))
    ]
    normals = np.cross(second - first, third - first)
    normals[::2] = up  # Most rigs are level, and then one return is enough.
    normals *= np.sign(normals @ up)[:, None] / (np.linalg.norm(normals, axis=1)[:, None] + 1e-12)
    planes = np.column_stack([normals, -(normals * first).sum(1)])
    planes = planes[
        (normals @ up > math.cos(math.radians(MOST_MOUNT_TILT_DEG))) & (planes[:, 3] > 0)
    ].astype(np.float32)
    points_m = points_m[:, rising]
    slabs = np.abs(np.einsum("ij,jk->ik", planes[:, :3], points_m) + planes[:, 3:])
    slabs /= (RANGE_NOISE_M + HEIGHT_ERROR_SHARE * planes[:, 3:]) / 2
    weights = height_m[rising] ** 2 / (points_m**2).sum(axis=0)
    votes = 3 / (1 + 16 * slabs**2) - (slabs < 3) * np.float32(0.5)
    tried: list[np.ndarray] = []
    ranked = planes[np.argsort(-np.einsum("ij,j->i", votes, weights.astype(np.float32)))]
    # Few returns leave a plane's tilt open, so the best of the exactly level ones is tried first.
    for plane in [*ranked[np.abs(ranked[:, :3] - up).max(axis=1) < 1e-5][:1], *ranked]:
        if len(tried) < _REFITS and all(np.abs(plane - each).max() > 0.06 for each in tried):
            tried.append(plane.astype(float))
    fits = [fit for fit in (refitted(each, sample) for each in tried) if fit]
    # The robot stands on what surrounds it. Otherwise: little lies under a floor, but much under a table.
    around = [each for each in fits if each.ahead and each.behind and each.plane[:3] @ up > 0.99]
    if around:
        return min(around, key=lambda each: each.plane[3])
    # A ramp ahead takes more beams than the floor before it, and so does a plane that leans from
    # the floor onto a low stage. So the more a plane is tilted, the more support it needs.
    scores = [each.support * _levelness(each.plane, up) - each.below for each in fits]
    return fits[np.argmax(scores)] if fits else None


def _levelness(plane: np.ndarray, up: np.ndarray) -> float:
    """1 for a level plane, and a quarter for a plainly tilted one."""
    tilt_deg = math.degrees(math.acos(min(float(plane[:3] @ up), 1)))
    return max(1 / (1 + (tilt_deg / USUAL_MOUNT_TILT_DEG) ** 2), 0.25)
