"""Telling an object's own pattern from one on the lens, by its outline in the scan.

A van that keeps pace alongside keeps its pattern in the image while the rig moves. A cover does
the same, but it does not end where an object ends.
"""

from __future__ import annotations

import cv2
import numpy as np

from .returns import Returns, grown
from .tuning import BLIND_SHARE, DEPTH_ERROR_SHARE, PATTERN_BLOCK_PX, RANGE_NOISE_M, SAME_SURFACE

_PROBES = 2000
_FEWEST_RETURNS = 12  # Fewer may lie on a plane, or pass it, by chance.


def is_one_object(blocks: np.ndarray, returns: Returns) -> bool:
    """Whether these blocks hold one flat surface, which ends where they end."""
    returns = returns.sample(_PROBES)
    inside, near = (
        returns.look_up(each, PATTERN_BLOCK_PX) > 0 for each in (blocks, grown(blocks, 1))
    )
    if np.count_nonzero(inside) < _FEWEST_RETURNS:
        return False
    # Each return's depth over that of the plane, which is linear in its point.
    points_m, fitted = returns.points_m.T.astype(float), inside
    for _ in range(4):
        ones = np.ones((np.count_nonzero(fitted), 1))
        plane = cv2.solve(points_m[fitted], ones, flags=cv2.DECOMP_SVD)[1]
        ratios = (points_m * plane.T).sum(axis=1)
        off = np.abs(ratios - 1)
        fitted = inside & (off <= np.quantile(off[inside], 1 - 2 * BLIND_SHARE))
    on_it = off < DEPTH_ERROR_SHARE + RANGE_NOISE_M / returns.depth_m
    passing = np.count_nonzero(near & (ratios > SAME_SURFACE))
    goes_on = int(np.count_nonzero(on_it & ~near))
    return bool(on_it[inside].mean() > 1 - BLIND_SHARE and passing > max(goes_on, _FEWEST_RETURNS))
