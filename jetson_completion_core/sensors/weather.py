"""Returns from rain, dust and snow: near, in front of the scene, and without neighbours."""

from __future__ import annotations

import numpy as np

# Lengths in this file are in units of the mean spacing between returns.
_BACKGROUND_CELL = 5.0
IN_FRONT, _FAR_IN_FRONT = 0.85, 0.6
# A search covers 3 x 3 cells. The long side spans a few beams, and the short side about one shot.
_LONG, _SHORT, _ALONG_BEAM = 7.0, 0.4, 3.0
_LINE_NEIGHBOURS, _PATCH_NEIGHBOURS = 2, 6
_RANGE_NOISE_M = 0.06
_FEWEST_DROPS = 5
_KEY_STEP_M, _KEY_COLUMNS = 256.0, 1 << 20


def against_background(
    pixels: np.ndarray, depth_m: np.ndarray, width: int
) -> tuple[np.ndarray, float]:
    """Each return's depth as a share of the mean around it, and the mean spacing in pixels.

    The share is 0 where too few returns lie around it, as against the sky.
    """
    rows = pixels.astype(np.int32) // width  # np.divmod is several times slower.
    columns = pixels.astype(np.int32) - rows * width
    area_px = (int(np.ptp(rows)) + 1) * (int(np.ptp(columns)) + 1)
    spacing_px = max(float(np.sqrt(area_px / len(pixels))), 0.5)
    side_px = round(_BACKGROUND_CELL * spacing_px)
    cells = (rows // side_px * (width // side_px + 1) + columns // side_px).astype(np.intp)
    counts = np.bincount(cells)
    mean_m = np.bincount(cells, depth_m) / np.maximum(counts, 1)
    mean_m[counts < _BACKGROUND_CELL**2 / 4] = np.inf
    return depth_m / mean_m.astype(np.float32)[cells], spacing_px


def isolated(views_m: list[np.ndarray], shares: np.ndarray, spacing_rad: float) -> np.ndarray:
    """N bool: the suspects that belong to no pole, wire, fence or bush.

    Each of `views_m` holds the same Nx3 suspects as seen from the LiDAR, with another idea of
    which way is up (z). `shares` are theirs from `against_background`. A return stays if two more
    at its range lie on a vertical or horizontal line through it, or if several lie anywhere near
    it. All stay unless the scan shows weather: a number of returns that have no neighbour at all,
    far in front of a background.
    """
    result = np.zeros(len(views_m[0]), bool)
    evidence = np.flatnonzero((shares > 0) & (shares < _FAR_IN_FRONT))
    if len(evidence) < _FEWEST_DROPS:
        return result
    polar = _polar(views_m[0], spacing_rad)
    if (_neighbours(polar, evidence, _LONG, _LONG) == 0).sum() < _FEWEST_DROPS:
        return result
    around = _neighbours(polar, np.arange(len(result)), _LONG, _LONG)
    left = np.flatnonzero(around < _PATCH_NEIGHBOURS)
    left = left[_neighbours(polar, left, _ALONG_BEAM, _SHORT) < _LINE_NEIGHBOURS]
    for view in (polar, *(_polar(view_m, spacing_rad) for view_m in views_m[1:])):
        left = left[_neighbours(view, left, _SHORT, _LONG) < _LINE_NEIGHBOURS]
    result[left] = True
    return result


def _polar(points_m: np.ndarray, spacing_rad: float) -> np.ndarray:
    """3xN: azimuth, elevation and horizontal range, which is constant along a pole."""
    x_m, y_m, z_m = points_m.T.astype(float)
    range_m = np.hypot(x_m, y_m)
    # The azimuth wraps round behind the points, wherever the camera looks.
    azimuth = (np.arctan2(y_m, x_m) - np.arctan2(y_m.sum(), x_m.sum()) + np.pi) % (2 * np.pi)
    elevation = np.arctan2(z_m, range_m) + np.pi
    return np.array([azimuth / spacing_rad, elevation / spacing_rad, range_m])


def _neighbours(polar: np.ndarray, asked: np.ndarray, across: float, up: float) -> np.ndarray:
    """For the points `asked`, how many others have their range in the 3 x 3 cells around them."""
    cells = np.floor(polar[1] / up) * _KEY_COLUMNS + np.floor(polar[0] / across)
    keys = cells * _KEY_STEP_M + polar[2]
    steps = np.add.outer(np.arange(-1, 2) * _KEY_COLUMNS, np.arange(-1, 2)).reshape(9, 1)
    ordered, wanted = np.sort(keys), keys[asked] + steps * _KEY_STEP_M
    ends = np.searchsorted(ordered, wanted + _RANGE_NOISE_M)
    return (ends - np.searchsorted(ordered, wanted - _RANGE_NOISE_M)).sum(axis=0) - 1
