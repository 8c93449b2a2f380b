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
# A cloud in the robot's frame has the sphere's centre up to this far from its origin.
_MAX_OFFSET_M, _OFFSET_SHARE = 3.0, 0.03
_FITTED, _MISFIT = (
    128,
    0.001,
)  # Points, and how far from a sphere one may be, as a share of its range.
_DRAWS = np.random.default_rng(0).random((64, 4))


def missed_shots(points_m: np.ndarray) -> np.ndarray | None:
    """N bool for Nx3 points in a frame on the rig, or None if no shot is written in that way."""
    sample_m = points_m[:: len(points_m) // _SAMPLE_SIZE | 1]
    ranges_m = _ranges_m(sample_m)
    farthest_m = float(ranges_m.max(initial=0))
    if not farthest_m:
        return None
    limit_m = _shell_m(sample_m, ranges_m, farthest_m)
    if limit_m:
        return _ranges_m(points_m) > limit_m
    if np.count_nonzero(ranges_m > farthest_m * (1 - _ROUNDING)) > 1:
        all_m = _ranges_m(points_m)
        missed = all_m > all_m.max() * (1 - _ROUNDING)
        if np.count_nonzero(missed) >= _MIN_SHOTS:
            steps = float(all_m.max()) / _SETTING_STEP_M
            is_round = abs(steps - round(steps)) < steps * _ROUNDING / 10
            if is_round or _bulge_m(points_m[missed]) > _ROUNDING * farthest_m:
                return missed
    outer = ranges_m > max(farthest_m - 2 * _MAX_OFFSET_M, 0.75 * farthest_m)
    if np.count_nonzero(outer) < max(_MIN_SHOTS, _OFFSET_SHARE * len(sample_m)):
        return None
    centre_m = _centre_m(sample_m[outer])
    if centre_m is None:
        return None
    ranges_m = _ranges_m(sample_m - centre_m) * (ranges_m > 0)
    limit_m = _shell_m(sample_m, ranges_m, float(ranges_m.max()))
    return _ranges_m(points_m - centre_m) > limit_m if limit_m else None


def _shell_m(points_m: np.ndarray, ranges_m: np.ndarray, farthest_m: float) -> float:
    """The range at which a thin shell of the farthest points begins, or 0 if they form none."""
    outer_m = ranges_m[ranges_m > farthest_m * (1 - _NOISE)]
    if len(outer_m) < _MIN_SHOTS:
        return 0
    middle_m = np.median(outer_m)
    spread_m = 1.5 * np.median(np.abs(outer_m - middle_m)) + _ROUNDING * middle_m
    share, limit_m = len(outer_m) / np.count_nonzero(ranges_m), middle_m - 5 * spread_m
    thin = share > _SHARE_PER_SPREAD * spread_m / middle_m
    return float(limit_m) if thin and _bulge_m(points_m[ranges_m > limit_m]) > 5 * spread_m else 0


def _centre_m(points_m: np.ndarray) -> np.ndarray | None:
    """Where the LiDAR is, if many of these points lie on a sphere around a place near the origin.

    Real surfaces are among them, so it starts from the best of the spheres through four points.
    """
    points_m = points_m[:: len(points_m) // _FITTED + 1].astype(float)
    design = np.column_stack([2 * points_m, np.ones(len(points_m))])
    squares = np.einsum("ij,ij->i", points_m, points_m)
    fours = (_DRAWS * len(points_m)).astype(np.intp)
    fours = fours[np.abs(np.linalg.det(design[fours])) > 1e-6]
    spheres = np.linalg.solve(design[fours], squares[fours, None])[..., 0]
    spheres = spheres[np.linalg.norm(spheres[:, :3], axis=1) < _MAX_OFFSET_M]
    on_them = np.abs(spheres @ design.T - squares) < 2 * _MISFIT * squares
    counts = on_them.sum(axis=1)
    if counts.max(initial=0) < max(_MIN_SHOTS, len(points_m) / 3):
        return None
    on_it = on_them[counts.argmax()]
    return np.linalg.lstsq(design[on_it], squares[on_it], rcond=None)[0][:3]


def _ranges_m(points_m: np.ndarray) -> np.ndarray:
    """0 for a shot without a return."""
    with np.errstate(invalid="ignore", over="ignore"):
        ranges_m = np.sqrt(np.einsum("ij,ij->i", points_m, points_m))
    return np.where(np.isfinite(ranges_m), ranges_m, 0)


def _bulge_m(points_m: np.ndarray) -> float:
    """The points' root mean square distance from the plane that fits them best."""
    return float(np.sqrt(abs(np.linalg.eigvalsh(np.cov(points_m.T.astype(float)))[0])))
