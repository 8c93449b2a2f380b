"""Shots that hit nothing, which some drivers and simulators write at a limit of the range, or as -1.

They lie on a sphere around the sensor. No real surface does, but for the ring that a beam draws on a
level floor or ceiling, and that lies in a plane.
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
_NOISY_SHELL_M = (
    0.25  # With more noise, a sphere is looked for in this much of the range, at its ends.
)
_MAX_NOISE_M, _MAX_NOISE_SHARE = 0.05, 0.04
_LONGEST_MINIMUM_M = 2.5  # No LiDAR is blind for farther.
_CROWDING = 4  # A shell holds this many times the points of the ranges beside it.
_ROW_RAD = np.radians(1)
_NARROW_RAD = 0.15  # Over less, the end of a corridor is as round as a sphere.
_SIGNIFICANCE = 4  # Standard errors.
_DRAWS = np.random.default_rng(0).random((64, 4))
_NUDGE = np.random.default_rng(0).random((4, 4)) * 1e-6


def missed_shots(points_m: np.ndarray) -> np.ndarray | None:
    """N bool for Nx3 points in a frame on the rig, or None if no shot is written in that way."""
    sample_m = points_m[:: len(points_m) // _SAMPLE_SIZE | 1]
    ranges_m = _ranges_m(sample_m)
    if not ranges_m.any():
        return None
    finders = _at_the_maximum, _in_noisy_shells, _as_minus_one
    found = [
        each for each in (f(points_m, sample_m, ranges_m) for f in finders) if each is not None
    ]
    return np.any(found, axis=0) if found else None


def _as_minus_one(
    points_m: np.ndarray, sample_m: np.ndarray, ranges_m: np.ndarray
) -> np.ndarray | None:
    """A range of -1 puts a point a metre behind the sensor. Others write -1 for x, y and z."""
    if np.count_nonzero(np.abs(ranges_m - np.sqrt(3)) < _ROUNDING) > 1:
        marked = (points_m == -1).all(axis=1)
        if marked.any():
            return marked
    apart_m = np.abs(ranges_m - 1)
    exact = apart_m < _ROUNDING
    count = np.count_nonzero(exact)
    # A real surface at that range has more returns just beside it.
    if count < _MIN_SHOTS or 2 * count < np.count_nonzero(apart_m < 0.005):
        return None
    is_ring = _bulge_m(sample_m[exact]) < _ROUNDING
    return None if is_ring else np.abs(_ranges_m(points_m) - 1) < _ROUNDING


def _in_noisy_shells(
    points_m: np.ndarray, sample_m: np.ndarray, ranges_m: np.ndarray
) -> np.ndarray | None:
    """The nearest or the farthest points, if they crowd at one range in many directions."""
    ordered_m = np.sort(ranges_m[ranges_m > 0])
    fewest = max(_MIN_SHOTS, int(_OFFSET_SHARE * len(ordered_m)))
    if len(ordered_m) < 2 * fewest:
        return None
    missed = None
    for ends_m in ordered_m, ordered_m[::-1]:
        if ends_m is ordered_m and ends_m[0] > _LONGEST_MINIMUM_M:
            continue
        shell_m = _crowded_end_m(ends_m, fewest)
        if shell_m and _is_sphere(sample_m[np.abs(ranges_m - shell_m[0]) < shell_m[1]], 0):
            on_it = np.abs(_ranges_m(points_m) - shell_m[0]) < shell_m[1]
            if _is_sphere(points_m[on_it], _SIGNIFICANCE):
                missed = on_it if missed is None else missed | on_it
    return missed


def _crowded_end_m(ordered_m: np.ndarray, fewest: int) -> tuple[float, float] | None:
    """The middle and the half width of a narrow peak at the start of these sorted ranges."""
    depths_m = np.abs(ordered_m - ordered_m[0])
    for width_m in _ROUNDING * ordered_m[0], _NOISY_SHELL_M, _NOISY_SHELL_M / 3:
        count = int(np.searchsorted(depths_m, width_m))
        if not fewest <= count < len(depths_m):
            continue
        middle_m = float(ordered_m[count // 2])
        noise_m = 0.74 * (depths_m[3 * count // 4] - depths_m[count // 4]) + _ROUNDING * middle_m
        inside, past = np.searchsorted(depths_m, depths_m[count // 2] + np.array([3, 9]) * noise_m)
        is_narrow = noise_m < min(_MAX_NOISE_M, _MAX_NOISE_SHARE * middle_m)
        if is_narrow and inside > _CROWDING * (past - inside) and inside < len(depths_m):
            return middle_m, 5 * float(noise_m)
    return None


def _is_sphere(shell_m: np.ndarray, significance: float) -> bool:
    """Whether one range fits these points, and neither a ring, a plane nor upright surfaces do."""
    ranges_m = _ranges_m(shell_m).astype(float)
    rays = shell_m / ranges_m[:, None]
    rows = np.rint(np.abs(rays[:, 2]) / _ROW_RAD).astype(int)
    if 2 * np.bincount(rows).max() > len(rows) or np.linalg.norm(rays.std(axis=0)) < _NARROW_RAD:
        return False
    plane = np.linalg.lstsq(rays, 1 / ranges_m, rcond=None)[0]
    off_plane_m = (rays @ plane - 1 / ranges_m) * ranges_m**2
    if off_plane_m.std() < 1.1 * ranges_m.std():
        return False
    # A wall or a post is farther away for a steeper beam, by this much.
    upright_m = ranges_m.mean() / np.sqrt(np.maximum(1 - rays[:, 2] ** 2, 0.1))
    upright_m -= upright_m.mean()
    slope = upright_m @ (ranges_m - ranges_m.mean()) / (upright_m @ upright_m)
    return bool(slope + significance * ranges_m.std() / np.linalg.norm(upright_m) < 0.5)


def _at_the_maximum(
    points_m: np.ndarray, sample_m: np.ndarray, ranges_m: np.ndarray
) -> np.ndarray | None:
    """A sphere beyond every return that is exact or nearly so, wherever on the rig its centre is."""
    farthest_m = float(ranges_m.max())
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
    design = np.ones((len(points_m), 4))
    design[:, :3] = 2 * points_m
    squares = (points_m * points_m).sum(axis=1)
    fours = (_DRAWS * len(points_m)).astype(np.intp)
    # Four points in one plane lie on no sphere. The slight nudge gives them a huge one, not an error.
    spheres = np.linalg.solve(design[fours] + _NUDGE, squares[fours, None])[..., 0]
    spheres = spheres[(spheres[:, :3] ** 2).sum(axis=1) < _MAX_OFFSET_M**2]
    on_them = np.abs(spheres @ design.T - squares) < 2 * _MISFIT * squares
    counts = on_them.sum(axis=1)
    if counts.max(initial=0) < max(_MIN_SHOTS, len(points_m) / 3):
        return None
    on_it = on_them[counts.argmax()]
    centre_m = np.linalg.lstsq(design[on_it], squares[on_it], rcond=None)[0][:3]
    # A ring on the floor lies on spheres of any size, and the floor itself on a huge one.
    return centre_m if np.linalg.norm(centre_m) < _MAX_OFFSET_M else None


def _ranges_m(points_m: np.ndarray) -> np.ndarray:
    """0 for a shot without a return."""
    with np.errstate(invalid="ignore", over="ignore"):
        x_m, y_m, z_m = points_m.T
        ranges_m = np.sqrt(x_m * x_m + y_m * y_m + z_m * z_m)
    return np.where(np.isfinite(ranges_m), ranges_m, 0)


def _bulge_m(points_m: np.ndarray) -> float:
    """The points' root mean square distance from the plane that fits them best."""
    return float(np.sqrt(abs(np.linalg.eigvalsh(np.cov(points_m.T.astype(float)))[0])))
