"""Far fences, foliage and edges, where the network doubts its depth although a beam has hit them.

Beyond some 12 m the gap between 16 beams is wider than a costmap's cell, so NaN there leaves holes
in an obstacle. A doubtful pixel takes the depth of a return just above or below it, if that is
nearer than the network's guess. So it errs to the near side, and lies close to a measured point.
"""

from __future__ import annotations

import cv2
import numpy as np

FAR_M = 12.0
_NEARER = 1.02
_REACH = 1.5  # In half gaps between beams.
_DENSE_PX = 4.0  # With a smaller half gap, the returns themselves leave no holes.


def fill_far_obstacles(
    published_m: np.ndarray,
    guess_m: np.ndarray,
    doubtful: np.ndarray,
    returns: tuple[np.ndarray, np.ndarray],
    half_gap_px: float,
) -> None:
    """Write into `published_m`. The maps are HxW; `returns` are sorted flat pixels and depths."""
    if half_gap_px < _DENSE_PX:
        return
    far = np.flatnonzero(returns[1] > FAR_M)
    if not len(far):
        return
    pixels, return_m = (part[far] for part in returns)
    width, reach_px = published_m.shape[1], round(_REACH * half_gap_px)
    top = max(pixels[0] // width - reach_px, 0)
    rows = slice(top, pixels[-1] // width + reach_px + 1)
    nearest_m = np.full(published_m[rows].shape, np.inf, np.float32)
    nearest_m.ravel()[pixels - top * width] = return_m
    cv2.erode(nearest_m, np.ones((2 * reach_px + 1, 1), np.uint8), nearest_m)
    filled = doubtful[rows] & (nearest_m < guess_m[rows] * (1 / _NEARER))
    cv2.copyTo(nearest_m, filled.view(np.uint8), published_m[rows])
