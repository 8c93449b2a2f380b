"""Which beam each point of a scan came from, so that whole beams can be held out as labels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .clouds import Scan

_MAX_BEAMS = 160
_TIME_SLICES = 64
_ELEVATION_GAP_RAD = np.radians(0.06)
_BEAM_THICKNESS_RAD = np.radians(0.6)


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
    for method, groups in (
        ("scan order", _by_order(azimuth)),
        ("elevation", _by_elevation(elevation)),
    ):
        thin = _thickness_rad(groups, elevation) < _BEAM_THICKNESS_RAD
        if thin and 3 <= groups.max() < _MAX_BEAMS:
            return Beams(_by_height(groups, elevation), method)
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


def _means(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(groups, values) / np.maximum(np.bincount(groups), 1)


def _thickness_rad(groups: np.ndarray, elevation: np.ndarray) -> float:
    return float(np.abs(elevation - _means(groups, elevation)[groups]).mean())


def _by_height(groups: np.ndarray, elevation: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-_means(groups, elevation)))[groups]
