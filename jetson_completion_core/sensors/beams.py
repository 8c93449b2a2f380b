"""Which beam each point of a scan came from, so that whole beams can be held out as labels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .clouds import Scan

_MAX_BEAMS = 160
_TIME_SLICES = 64
_ELEVATION_GAP_RAD = np.radians(0.06)
_BEAM_THICKNESS_RAD = np.radians(0.6)
_SHARP_BEAM_RAD = np.radians(0.1)
_LONGEST_TRAVEL_M = 3.5  # During one sweep.
_SEARCH_POINTS = 1500


class Beams(NamedTuple):
    """A beam number per point, with neighbours numbered consecutively, and how it was found."""

    numbers: np.ndarray
    method: str  # "ring", "scan order", "elevation", or "time" for a LiDAR without beams.

    @property
    def total(self) -> int:
        """How many beams there are."""
        return int(self.numbers.max(initial=-1)) + 1


def find_beams(points_m: np.ndarray, rings: np.ndarray | None = None) -> Beams:
    """Number the beams of Nx3 points in the LiDAR's frame, given in the driver's order."""
    if not len(points_m):
        return Beams(np.zeros(0, np.intp), "time")
    elevation = np.arctan2(points_m[:, 2], np.hypot(points_m[:, 0], points_m[:, 1]))
    if rings is not None and rings.min() != rings.max():
        groups = np.unique(rings, return_inverse=True)[1]
        if _thickness_rad(groups, elevation) < 5 * _BEAM_THICKNESS_RAD:
            return Beams(_by_height(groups, elevation), "ring")
    azimuth = np.arctan2(points_m[:, 1], points_m[:, 0])
    groups = _by_order(azimuth)
    if _are_beams(groups, elevation, _BEAM_THICKNESS_RAD):
        return Beams(_by_height(groups, elevation), "scan order")
    groups = _by_elevation(elevation)
    if not _are_beams(groups, elevation, _SHARP_BEAM_RAD):
        as_fired = _elevation_before_deskewing(points_m)
        sharper = _by_elevation(as_fired)
        if _are_beams(sharper, as_fired, _SHARP_BEAM_RAD):
            return Beams(_by_height(sharper, as_fired), "elevation")
    if _are_beams(groups, elevation, _BEAM_THICKNESS_RAD):
        return Beams(_by_height(groups, elevation), "elevation")
    return Beams(np.arange(len(points_m)) * _TIME_SLICES // len(points_m), "time")


def scan_beams(scan: Scan) -> Beams:
    """As `find_beams`, with a number for every shot: -1 for one without a return."""
    returned, numbers = scan.returned, np.full(len(scan.points_m), -1)
    beams = find_beams(
        scan.points_m[returned], None if scan.rings is None else scan.rings[returned]
    )
    numbers[returned] = beams.numbers
    return Beams(numbers, beams.method)


def _by_order(azimuth: np.ndarray) -> np.ndarray:
    """For scans stored beam after beam: count the turns since the azimuth at which beams start."""
    step = np.diff(azimuth)
    if np.median(step if len(step) else 0) < 0:
        azimuth, step = -azimuth, -step
    # KITTI's beams start straight ahead; others start behind, or at the edge of a cropped view.
    crossings = (azimuth[:-1] < 0) & (azimuth[1:] >= 0) & (step < np.pi)
    starts_ahead = 0 <= azimuth[0] < azimuth.max() / 2 and azimuth[-1] < 0
    starts = crossings if starts_ahead else step < -0.1
    return np.concatenate([[0], np.cumsum(starts)])


def _by_elevation(elevation: np.ndarray) -> np.ndarray:
    # Only a sample is searched for gaps, so that a few strays do not bridge two beams.
    ordered = np.sort(elevation)[:: max(1, len(elevation) // 4000)]
    clusters = np.split(ordered, np.flatnonzero(np.diff(ordered) > _ELEVATION_GAP_RAD) + 1)
    typical = np.median([len(cluster) for cluster in clusters for _ in cluster])
    centres = np.array([cluster.mean() for cluster in clusters if len(cluster) > typical / 12])
    return np.searchsorted((centres[:-1] + centres[1:]) / 2, elevation)


def _elevation_before_deskewing(points_m: np.ndarray) -> np.ndarray:
    """Deskewing smears the beams. This finds the LiDAR's straight path that sharpens them again."""
    phases = np.linspace(0, 1, len(points_m), dtype=np.float32)
    chosen = np.random.default_rng(0).integers(len(points_m), size=_SEARCH_POINTS)
    sample_m, sample_phases = points_m[chosen].T.astype(np.float32), phases[chosen]

    def sharpest(paths_m: np.ndarray, bin_rad: float) -> np.ndarray:
        bins = (_elevations(sample_m, sample_phases, paths_m) + np.pi / 2) / bin_rad
        return paths_m[np.argmax([np.square(np.bincount(row)).sum() for row in bins.astype(int)])]

    # A path is x, y and z at the start of the sweep, and the travel in x and y during it.
    # Drivers deskew to the start, the middle or the end.
    guesses = np.array([[-at, 0, 0, 1, 0] for at in (0, 0.5, 1)])
    guesses = np.vstack([guesses, guesses[:, [1, 0, 2, 4, 3]]])
    travels_m = np.linspace(-_LONGEST_TRAVEL_M, _LONGEST_TRAVEL_M, 29)
    path_m = sharpest(np.multiply.outer(travels_m, guesses).reshape(-1, 5), np.radians(0.4))
    moves = np.vstack([np.eye(5), guesses[[1, 2, 4, 5]]])
    moves = np.vstack([np.zeros(5), moves, -moves])
    for step_m in np.geomspace(0.12, 0.004, 14):
        path_m = sharpest(path_m + step_m * moves, np.radians(max(2 * step_m, 0.04)))
    return _elevations(points_m.T, phases, path_m[None])[0]


def _elevations(points_m: np.ndarray, phases: np.ndarray, paths_m: np.ndarray) -> np.ndarray:
    """PxN, for 3xN points seen from each of P paths."""
    x_m, y_m, z_m, travel_x_m, travel_y_m = paths_m.T[..., None].astype(np.float32)
    across_m = points_m[0] - x_m - travel_x_m * phases, points_m[1] - y_m - travel_y_m * phases
    return np.arctan2(points_m[2] - z_m, np.hypot(*across_m)).clip(-1.57, 1.57)


def _are_beams(groups: np.ndarray, elevation: np.ndarray, thickness_rad: float) -> bool:
    return 3 <= groups.max() < _MAX_BEAMS and _thickness_rad(groups, elevation) < thickness_rad


def _means(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(groups, values) / np.maximum(np.bincount(groups), 1)


def _thickness_rad(groups: np.ndarray, elevation: np.ndarray) -> float:
    return float(np.abs(elevation - _means(groups, elevation)[groups]).mean())


def _by_height(groups: np.ndarray, elevation: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-_means(groups, elevation)))[groups]
