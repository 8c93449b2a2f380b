"""Returns that lie on no surface: weather, mixed returns behind an edge, and reflections."""

from __future__ import annotations

from typing import NamedTuple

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
    COMPANY_SHOTS,
    DOUBTFUL_SHARE,
    ENOUGH_COMPANY,
    FEWEST_DROPS,
    LEVEL_BACKGROUND,
    LEVEL_OBJECT,
    MIXED_GAP_M,
    MIXED_RANGE_M,
    MIXED_REACH_PX,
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
    # Where the shots are dense, as in the middle of a Livox's view, drops have neighbours by chance.
    radii_px = returns.look_up(side_px * np.sqrt(COMPANY_SHOTS / np.pi / (counts + 1)), side_px)

    def search(asked: np.ndarray) -> None:
        _native.find_company(returns.table, asked * radii_px, camera, *limits, company, on_a_line)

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
    # A few lone returns may be on twigs or wires that the image does not show, so they become NaN.
    are_few = np.count_nonzero(rejected) < DOUBTFUL_SHARE * len(rejected)
    in_doubt = rejected & ((signs > 0) | are_few)
    return Weather(repeated, rejected, in_doubt, on_a_line & (signs < 2))


def mixed_returns(scan: Neighbours) -> tuple[np.ndarray, np.ndarray]:
    """Shots that grazed an edge, and came back from between it and its background.

    Returns their indices, and the depth of the edge that each has grazed.
    """
    returns, edges_m = scan.returns, np.zeros(scan.returns.size, np.float32)
    if returns.size:
        from_lidar = returns.copy()  # Only from there does a beam run along a row.
        from_lidar.move(rigid(None, -returns.lidar_m[:, returns.size // 2]), scan.camera)
        from_lidar.depth_m[:] = returns.depth_m
        index = scan.nearest_m, scan.above, scan.below, CELL_PX, scan.camera
        limits = MIXED_REACH_PX, MIXED_RANGE_M, RANGE_NOISE_M, MIXED_GAP_M
        levels = LEVEL_BACKGROUND, LEVEL_OBJECT
        _native.find_mixed(returns.table, from_lidar.table, *index, *limits, *levels, edges_m)
    mixed = np.flatnonzero(edges_m)
    return mixed, edges_m[mixed]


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
