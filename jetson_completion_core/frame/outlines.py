"""Telling an object's own pattern from one on the lens, by its outline in the scan.

A van that keeps pace alongside keeps its pattern in the image while the rig moves. A cover does
the same, but it does not end where an object ends.
"""

from __future__ import annotations

import cv2
import numpy as np

from .neighbours import Neighbours
from .returns import Returns, grown
from .tuning import BLIND_SHARE, DEPTH_ERROR_SHARE, PATTERN_BLOCK_PX, RANGE_NOISE_M, SAME_SURFACE

_PROBES = 2000
_FEWEST_RETURNS = 12  # Fewer may lie on a plane, or pass it, by chance.
_FEWEST_GONE = 4  # Fewer may be shots that graze the outline.


def keeps_pace(blocks: np.ndarray, scan: Neighbours, earlier: Returns) -> bool:
    """Whether these blocks hold one flat surface that ends where they end, and did so before.

    `earlier` has some returns of an earlier scan, in their own view.
    """
    returns = scan.returns.sample(_PROBES)
    inside, near = (
        returns.look_up(each, PATTERN_BLOCK_PX) > 0 for each in (blocks, grown(blocks, 1))
    )
    if np.count_nonzero(inside) < _FEWEST_RETURNS:
        return False
    plane = _plane_through(returns.only(inside))
    on_it = _lie_on(plane, returns)
    passing = int(np.count_nonzero(near & (_ratios(plane, returns) > SAME_SURFACE)))
    goes_on = int(np.count_nonzero(on_it & ~near))
    if on_it[inside].mean() <= 1 - BLIND_SHARE or passing <= max(goes_on, _FEWEST_RETURNS):
        return False
    # The end of a wall comes nearer, so that shots now pass where it was.
    before = earlier.only(_lie_on(plane, earlier))
    beyond = before.passed_by_m(scan.returns, scan.camera) / before.depth_m
    return bool(np.count_nonzero(np.isfinite(beyond) & (beyond > SAME_SURFACE - 1)) < _FEWEST_GONE)


def _plane_through(returns: Returns) -> np.ndarray:
    """3x1: its product with a point on the plane is 1. It fits most of the returns."""
    fitted = np.ones(returns.size, bool)
    for _ in range(4):
        points_m = returns.points_m.T[fitted].astype(float)
        plane = cv2.solve(points_m, np.ones((len(points_m), 1)), flags=cv2.DECOMP_SVD)[1]
        off = np.abs(_ratios(plane, returns) - 1)
        fitted = off <= np.quantile(off, 1 - 2 * BLIND_SHARE)
    return plane


def _ratios(plane: np.ndarray, returns: Returns) -> np.ndarray:
    """Each return's depth over that of the plane along its ray."""
    return (plane * returns.points_m).sum(axis=0)


def _lie_on(plane: np.ndarray, returns: Returns) -> np.ndarray:
    tolerance = DEPTH_ERROR_SHARE + RANGE_NOISE_M / returns.depth_m
    return np.abs(_ratios(plane, returns) - 1) < tolerance
