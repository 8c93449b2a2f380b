"""Returns that lie on no surface: weather, mixed returns behind an edge, and reflections."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from ..geometry.projection import Pinhole
from ..geometry.transforms import rigid
from . import _native
from .neighbours import Neighbours
from .picture import Picture
from .returns import Returns, cell_shape
from .tuning import (
    CELL_PX,
    COMPANY_GAPS,
    ENOUGH_COMPANY,
    FEWEST_DROPS,
    LEVEL_BACKGROUND,
    LEVEL_OBJECT,
    MIXED_GAP_M,
    MIXED_RANGE_M,
    OTHER_SURFACE,
    RANGE_NOISE_M,
    REFLECTION_M,
    SAME_SURFACE,
)


class Suspects(NamedTuple):
    """N bool each, for a scan's returns."""

    lone: np.ndarray  # It has little company in its own scan, as a drop has.
    on_a_line: np.ndarray  # It is lone, but in line with two others, as on a wire or by chance.


class Weather(NamedTuple):
    """N bool each, for a scan's returns."""

    repeated: np.ndarray  # A lone return of the scan before was in the same place.
    rejected: np.ndarray
    in_doubt: np.ndarray  # It is rejected, but something speaks for it, so its pixel is unknown.
    unproven: np.ndarray  # It is kept, but only its line speaks for it.


def lone_returns(scan: Neighbours, reach_m: float, flagged: np.ndarray) -> Suspects:
    """Near returns in front of the scene that belong to no fence, bush or larger thing.

    None is lone unless the scan shows weather, or the LiDAR itself has `flagged` it as noise.
    """
    returns, camera = scan.returns, scan.camera
    near = returns.depth_m - returns.lidar_m[2] < reach_m
    flagged = flagged & bool(reach_m)
    none = Suspects(*np.zeros((2, returns.size), bool))
    if not (reach_m and near.any() or flagged.any()):
        return none
    gap_px = CELL_PX * (scan.gap_cells + 0.5)
    side_px = round(gap_px * 1.5)
    shape = cell_shape(camera.height, camera.width, side_px)
    counts = returns.summed(np.ones_like(near), shape, side_px)
    mean_m = returns.summed(returns.depth_m, shape, side_px) / np.maximum(counts, 1)
    # Parallax puts near drops past the outermost beam, where they are not each other's background.
    filled = counts > max(3, counts.sum() / max(np.count_nonzero(counts), 1) / 3)
    background_m = returns.look_up(mean_m * filled, side_px)  # 0 against the sky.
    suspects = near & ((SAME_SURFACE * returns.depth_m < background_m) | (background_m == 0))
    clear = near & (OTHER_SURFACE**2 * returns.depth_m < background_m)
    if np.count_nonzero(clear) < FEWEST_DROPS and not flagged.any():
        return none
    company, on_a_line = np.empty(returns.size, np.int32), np.empty_like(near)
    limits = COMPANY_GAPS * gap_px, 0.7, 0.8 * RANGE_NOISE_M, ENOUGH_COMPANY

    def search(asked: np.ndarray) -> None:
        _native.find_company(returns.table, asked, camera, *limits, company, on_a_line)

    search(clear)
    if np.count_nonzero(clear & (company == 0)) < FEWEST_DROPS:
        suspects[:] = False
    ray_m = (returns.points_m - returns.lidar_m)[:, suspects]
    suspects[suspects] = (ray_m * ray_m).sum(axis=0) < reach_m**2
    suspects |= flagged
    if not suspects.any():
        return none
    search(suspects)
    lone = suspects & (company < ENOUGH_COMPANY)
    return Suspects(lone, lone & on_a_line)


def weather(
    scan: Neighbours, suspects: Suspects, picture: Picture, before: tuple[Returns, Returns]
) -> Weather:
    """Rain does not show in the image, and does not come back to the same place.

    Any one sign of a real thing can come by chance, so it takes two to be sure.
    `before` holds the last scan's lone returns, and those of them that were `repeated`.
    """
    lone, on_a_line = suspects
    repeated, signs = np.zeros_like(lone), on_a_line.astype(np.uint8)
    if lone.any():
        returns = scan.returns.only(lone)
        once, twice = (
            np.abs(returns.passed_by_m(each, scan.camera, spread=2)) < RANGE_NOISE_M
            for each in before
        )
        repeated[lone] = once
        signs[lone] += np.sum([once, once & twice, picture.shows_something(returns)], 0, np.uint8)
    rejected = lone & (signs < 2) & ~on_a_line
    return Weather(repeated, rejected, rejected & (signs > 0), on_a_line & (signs < 2))


def mixed_returns(scan: Neighbours) -> tuple[np.ndarray, np.ndarray]:
    """Shots that grazed an edge, and came back from between it and its background.

    Returns their indices, and the depth of the edge that each has grazed.
    """
    returns, asked = scan.returns, scan.returns.depth_m < MIXED_RANGE_M
    # Nearly every return has another of its own depth in the cell to its left or to its right.
    padded_m = cv2.copyMakeBorder(scan.nearest_m, 0, 0, 1, 0, cv2.BORDER_CONSTANT)
    for shifted_m in padded_m, scan.nearest_m[:, 1:]:
        asked &= np.abs(returns.look_up(shifted_m) - returns.depth_m) > RANGE_NOISE_M
    if not asked.any():
        return np.zeros(0, np.intp), np.zeros(0, np.float32)
    # Along its beam, a mixed return stands apart from both of its neighbours.
    steps = np.empty((4, returns.size), np.float32)
    from_lidar = returns.copy()  # Only from there does a beam run along a row.
    from_lidar.move(rigid(None, -returns.lidar_m[:, returns.size // 2]), scan.camera)
    from_lidar.depth_m[:] = returns.depth_m
    _native.beside(from_lidar.table, asked, scan.camera, 2 * CELL_PX, steps)
    numbers = np.flatnonzero(asked)
    inner_m = steps[1:3, numbers]
    apart = (inner_m > 0) & (np.abs(inner_m - returns.depth_m[numbers]) > 2 * RANGE_NOISE_M)
    numbers = numbers[apart[0] & apart[1]]
    if not len(numbers):
        return numbers, np.zeros(0, np.float32)
    own, (far_left_m, left_m, right_m, far_right_m) = returns.at(numbers), steps[:, numbers]

    def lies_between(first_m: np.ndarray, second_m: np.ndarray) -> np.ndarray:
        near_m, far_m = np.minimum(first_m, second_m), np.maximum(first_m, second_m)
        inside = (own.depth_m > near_m + RANGE_NOISE_M) & (own.depth_m < far_m - RANGE_NOISE_M)
        return inside & (far_m < near_m + MIXED_GAP_M)

    # At an upright edge, the background is level, and the step from the object is a sudden one.
    # A wall at a grazing angle has even steps instead.
    left, right = (
        np.abs(outer_m - inner_m) / np.abs(own.depth_m - inner_m)
        for outer_m, inner_m in ((far_left_m, left_m), (far_right_m, right_m))
    )
    behind, in_front = np.where(left_m > right_m, (left, right), (right, left))
    level = (behind < LEVEL_BACKGROUND) & (in_front < LEVEL_OBJECT)
    # At a level edge, the beams above and below show the two sides.
    ragged = np.abs(left_m + right_m - 2 * own.depth_m) > 4 * RANGE_NOISE_M
    sides_m = scan.next_beams_m(own)
    upright = level & lies_between(left_m, right_m)
    # In foliage the depths fall in any order, but no two shots of a beam have the background's.
    background_m = np.where(upright, np.maximum(left_m, right_m), sides_m.max(axis=0))
    clean = np.abs(steps[:, numbers] - background_m) < RANGE_NOISE_M + 0.002 * own.depth_m
    mixed = (upright & (clean.sum(axis=0) > 1)) | (
        ragged & lies_between(*sides_m) & clean.any(axis=0)
    )
    edge_m = np.where(upright, np.minimum(left_m, right_m), sides_m.min(axis=0))
    return numbers[mixed], edge_m[mixed]


def mirrored_returns(
    returns: Returns, heights_m: np.ndarray, up: np.ndarray, camera: Pinhole
) -> np.ndarray:
    """N bool: shots that a puddle or a polished floor has reflected, so that they lie under it.

    Such a return lies under floor that other returns show, and its mirror image is on a surface.
    """
    mirrored = heights_m < -REFLECTION_M
    if mirrored.any():
        low, floor = (
            returns.only(mirrored),
            Neighbours(returns, camera, np.abs(heights_m) < RANGE_NOISE_M),
        )
        beyond_m = low.look_up(np.append(returns.depth_m, np.float32(np.inf))[floor.above])
        under_floor = SAME_SURFACE * beyond_m < low.depth_m
        low.points_m -= up[:, None] * (2 * heights_m[mirrored])
        low.move(np.eye(4), camera)
        surfaces_m = np.array(Neighbours(returns, camera).between(low)[:3])
        mirrored[mirrored] = under_floor & (np.abs(surfaces_m / low.depth_m - 1) < 0.03).any(axis=0)
    return mirrored
