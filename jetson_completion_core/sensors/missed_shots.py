"""Shots that hit nothing, which some drivers and simulators write at the maximum range.

They lie on a sphere around the sensor, beyond every return. No real surface does, but for the ring
that a beam draws on a level floor or ceiling, and that lies in a plane.
"""

from __future__ import annotations

import numpy as np

_SAMPLE_SIZE = 2000
_MIN_SHOTS = 20  # A noise-free, symmetric room has as many as 16 farthest corners.
_ROUNDING = 1e-5  # Of a float32 range, with room to spare.
_SETTING_STEP_M = 0.1  # A range limit is a round number, which a ring's range is not.
_NOISE = 0.01  # With noise on the ranges, the sphere is looked for in this outermost share of them.
# Walls that face the sensor fill at most this share of a scan for each unit of spread in range.
_SHARE_PER_SPREAD = 100


def missed_shots(points_m: np.ndarray) -> np.ndarray | None:
    """N bool for Nx3 points in the LiDAR's frame, or None if no shot is written in that way."""
    sample_m = points_m[:: len(points_m) // _SAMPLE_SIZE | 1]
    ranges_m = _ranges_m(sample_m)
    farthest_m = float(ranges_m.max(initial=0))
    if not farthest_m:
        return None
    if np.count_nonzero(ranges_m > farthest_m * (1 - _ROUNDING)) > 1:
        all_m = _ranges_m(points_m)
        missed = all_m > all_m.max() * (1 - _ROUNDING)
        if np.count_nonzero(missed) >= _MIN_SHOTS:
            steps = float(all_m.max()) / _SETTING_STEP_M
            is_round = abs(steps - round(steps)) < steps * _ROUNDING / 10
            if is_round or _bulge_m(points_m[missed]) > _ROUNDING * farthest_m:
                return missed
    outer_m = ranges_m[ranges_m > farthest_m * (1 - _NOISE)]
    if len(outer_m) >= _MIN_SHOTS:
        middle_m = np.median(outer_m)
        spread_m = 1.5 * np.median(np.abs(outer_m - middle_m)) + _ROUNDING * middle_m
        share, limit_m = len(outer_m) / np.count_nonzero(ranges_m), middle_m - 5 * spread_m
        if share > _SHARE_PER_SPREAD * spread_m / middle_m:
            if _bulge_m(sample_m[ranges_m > limit_m]) > 5 * spread_m:
                return _ranges_m(points_m) > limit_m
    return None


def _ranges_m(points_m: np.ndarray) -> np.ndarray:
    """0 for a shot without a return."""
    with np.errstate(invalid="ignore", over="ignore"):
        ranges_m = np.sqrt(np.einsum("ij,ij->i", points_m, points_m))
    return np.where(np.isfinite(ranges_m), ranges_m, 0)


def _bulge_m(points_m: np.ndarray) -> float:
    """The points' root mean square distance from the plane that fits them best."""
    return float(np.sqrt(abs(np.linalg.eigvalsh(np.cov(points_m.T.astype(float)))[0])))
