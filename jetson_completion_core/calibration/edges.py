"""Depth edges: the places in a scan where a surface ends in front of something farther away.

They are found from the LiDAR's own position, so they do not depend on the calibration. Neighbours
are found by direction and not by beam, so any scan pattern works.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from .pacing import pause

_CELLS_PER_RAD = 500.0
_REACHES = (2, 3, 5, 8, 12, 18, 26)  # How many cells away to look for a neighbour.
_LONGEST_STEPS = (8, 40)  # Cells between returns on one surface: along a beam, and across beams.
_MISSING_STEPS = (3.5, 2.2)  # A gap of this many steps means that returns are missing.
_SAME_SURFACE = 0.05
_JUMP_RATIO = 1.12
_MIN_JUMP_M = 0.3
_CLEAR_CELLS = 10  # About a degree.


class Edges(NamedTuple):
    """Each edge lies between a surface's last return and the next shot's ray."""

    indices: np.ndarray  # N: which of the points is the last return.
    gaps_m: np.ndarray  # Nx3: from that return to the next ray, at the same range.
    across_beams: np.ndarray  # N bool: the next ray is above or below, not beside.


def upright(points_m: np.ndarray) -> np.ndarray:
    """The 3x3 rotation after which the scan spreads around z, as a spinning LiDAR's does."""
    sample = points_m[:: len(points_m) // 500 + 1]
    looks_along_z = (sample[:, 2] ** 2 / (sample**2).sum(axis=1)).mean() > 0.6
    return np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]) if looks_along_z else np.eye(3)


def bearings_rad(points_m: np.ndarray) -> np.ndarray:
    """Nx2 azimuth and elevation of points whose z is up."""
    x_m, y_m, z_m = points_m.T
    return np.stack([np.arctan2(y_m, x_m), np.arctan2(z_m, np.hypot(x_m, y_m))], axis=1)


def find_edges(points_m: np.ndarray, level_from_lidar: np.ndarray) -> Edges:
    """The edges among Nx3 returns in the LiDAR's frame. `level_from_lidar` is from `upright`."""
    if len(points_m) < 4:
        return Edges(np.zeros(0, np.intp), np.zeros((0, 3), np.float32), np.zeros(0, bool))
    raster = _Raster(points_m @ level_from_lidar.T.astype(np.float32))
    points_m = points_m[raster.indices]
    range_m = np.linalg.norm(points_m, axis=1)
    rays, found = points_m / range_m[:, None], []
    for axis in (0, 1):
        sides = {sign: raster.neighbours(axis, sign) for sign in (1, -1)}
        for sign in sides:
            jumps, ends = _surface_ends(raster, range_m, axis, sign, sides[sign], sides[-sign])
            next_rays = rays[sides[sign][jumps]], 2 * rays[ends] - rays[sides[-sign][ends]]
            last = np.concatenate([jumps, ends])
            gaps_m = (np.concatenate(next_rays) - rays[last]) * range_m[last, None]
            found.append((raster.indices[last], gaps_m, np.full(len(last), axis == 1)))
    return Edges(*map(np.concatenate, zip(*found)))


class _Raster:
    """The returns on a grid of azimuth and elevation, with at most one in each cell."""

    def __init__(self, points_m: np.ndarray) -> None:
        bearings = bearings_rad(points_m)
        # The seam goes behind the returns' mean direction, which keeps a sector in one piece.
        middle = np.arctan2(np.sin(bearings[:, 0]).sum(), np.cos(bearings[:, 0]).sum())
        bearings[:, 0] = (bearings[:, 0] - middle + np.pi) % (2 * np.pi)
        places = (bearings - bearings.min(axis=0)) * _CELLS_PER_RAD
        cells = np.rint(places).astype(np.int32)
        self.size = cells.max(axis=0) + 1
        owners = np.full(self.size[::-1], -1, np.int32)
        owners[cells[:, 1], cells[:, 0]] = np.arange(len(cells))
        self.indices = owners[owners >= 0]
        self.places, self._cells = places[self.indices], cells[self.indices]
        self.returns_below_row = np.concatenate([[0], np.cumsum((owners >= 0).sum(axis=1))])
        # OpenCV numbers the occupied cells from 1, in the same order as `indices`.
        self._nearest = cv2.distanceTransformWithLabels(
            (owners < 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )[1]

    def neighbours(self, axis: int, sign: int) -> np.ndarray:
        """For each return, the next one in this direction, or -1."""
        result, open_ = np.full(len(self.indices), -1), np.arange(len(self.indices))
        along, across = np.ascontiguousarray(self.places.T[[axis, 1 - axis]])
        cells, strides = np.ascontiguousarray(self._cells.T), (1, self.size[0])
        line_starts = cells[1 - axis] * strides[1 - axis]
        for reach in _REACHES:
            pause()
            reached = (cells[axis].take(open_) + sign * reach).clip(0, self.size[axis] - 1)
            nearest = self._nearest.take(line_starts.take(open_) + reached * strides[axis]) - 1
            ahead = sign * (along.take(nearest) - along.take(open_))
            found = (ahead > 1.2) & (np.abs(across.take(nearest) - across.take(open_)) < ahead / 2)
            result[open_[found]] = nearest[found]
            open_ = open_[~found]
        return result

    def have_company(self, returns: np.ndarray) -> np.ndarray:
        """For each of these returns, whether another of them is within half a degree."""
        columns, rows = self._cells[returns].T
        marked = np.zeros(self.size[::-1], np.uint8)
        marked[rows, columns] = 1
        return cv2.boxFilter(marked, -1, (11, 7), normalize=False)[rows, columns] > 1


def _surface_ends(
    raster: _Raster,
    range_m: np.ndarray,
    axis: int,
    sign: int,
    after: np.ndarray,
    before: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The returns that are followed by a much farther one, and those that are followed by none."""
    pause()
    place, inverse = raster.places[:, axis], 1 / range_m
    gap, step = (np.where(n >= 0, np.abs(place[n] - place), np.inf) for n in (after, before))
    smooth = (step < _LONGEST_STEPS[axis]) & (np.abs(inverse[before] / inverse - 1) < _SAME_SURFACE)
    at = np.flatnonzero(smooth)
    gap, step, following = gap[at], step[at], after[at]

    # A plane is linear in inverse range, so the ground between two beams is not a jump.
    slope = np.minimum(inverse[at] - inverse[before[at]], 0)
    limit = (inverse[at] + slope * np.minimum(gap / step, 3)) / _JUMP_RATIO
    jumps = (gap < 2.2 * step + 1) & (inverse[following] < limit)
    jumps &= range_m[following] - range_m[at] > _MIN_JUMP_M
    jumps &= (after[following] < 0) | (inverse[after[following]] < limit)

    # The sky, glass and black paint return nothing, and their outlines show in the image too.
    shot = place[at] + sign * step
    ends = (gap > _MISSING_STEPS[axis] * step + axis) & (shot > 4) & (shot < raster.size[axis] - 4)
    if axis == 1:  # Only upwards, and only where the LiDAR has a beam.
        rows = np.clip([shot - step / 3, shot + step / 3 + 1], 0, raster.size[1]).astype(int)
        ends &= (sign > 0) & (np.diff(raster.returns_below_row[rows], axis=0)[0] > 10)
        ends &= shot < raster.size[1] - _CLEAR_CELLS / 2
        ends &= place[at] < raster.size[1] - 1.2 * _CLEAR_CELLS

    # If the surface resumes at once, this was a hole in it and not its outline.
    outline = jumps | ends
    at, following, limit, jumps, ends = (
        each[outline] for each in (at, following, limit, jumps, ends)
    )
    kept = np.ones(len(at), bool)
    for _ in range(_CLEAR_CELLS // 2):
        close = (following >= 0) & (np.abs(place[following] - place[at]) < _CLEAR_CELLS)
        kept &= ~(close & (inverse[following] > limit))
        following = np.where(following >= 0, after[following], -1)
    if axis == 1:  # An outline that runs along a beam shows in several returns.
        kept[kept] = raster.have_company(at[kept])
    return at[jumps & kept], at[ends & kept]
