"""Where the LiDAR supports a depth, and where any depth would be a guess."""

from __future__ import annotations

import cv2
import numpy as np

_STEP_PX = 3
_MAX_HALF_GAP_PX = 24.0
_MAX_DILATION_CELLS = 8  # Up to this radius a dilation is faster than a distance transform.


def _distance_px(empty: np.ndarray) -> np.ndarray:
    cells = cv2.distanceTransform(empty.view(np.uint8), cv2.DIST_L2, 3)
    if cells[0, 0] > 1e6:  # There is nothing to measure from.
        cells[:] = 1e6
    cells *= _STEP_PX
    return cells


def _farther_than(radius_px: float, empty: np.ndarray) -> np.ndarray:
    """The cells that have only `empty` ones within the radius."""
    reach = int(radius_px / _STEP_PX / 0.95)  # OpenCV counts a step between cells as 0.955.
    if reach > _MAX_DILATION_CELLS:
        return _distance_px(empty) > radius_px
    around = np.ones((2 * reach + 1, 2 * reach + 1), bool)
    around[reach, reach] = False
    disc = _distance_px(around) <= radius_px
    return cv2.erode(empty.view(np.uint8), disc.view(np.uint8)).view(bool)


class Coverage:
    """How the returns of an HxW sparse map or mask are spread, in cells of 3x3 pixels."""

    def __init__(self, sparse_m: np.ndarray) -> None:
        self._height, self._width = sparse_m.shape
        returned = sparse_m if sparse_m.dtype == bool else sparse_m > 0
        rows = returned[::_STEP_PX].copy()
        for offset in range(1, _STEP_PX):
            below = returned[offset::_STEP_PX]
            rows[: len(below)] |= below
        cells = cv2.dilate(rows.view(np.uint8), np.ones((1, _STEP_PX), np.uint8), anchor=(0, 0))
        self._distance_px = _distance_px(np.ascontiguousarray(cells[:, ::_STEP_PX]) == 0)

    @property
    def half_gap_px(self) -> float:
        """Half the usual gap between beams, or between the returns of any other pattern."""
        distance_px = self._distance_px
        peaks = distance_px >= cv2.dilate(distance_px, np.ones((3, 3), np.uint8))
        peaks[[0, -1]] = peaks[:, [0, -1]] = False
        heights_px = np.sort(distance_px.ravel()[np.flatnonzero(peaks)[::3]])
        heights_px = heights_px[heights_px < 2 * _MAX_HALF_GAP_PX]
        if not heights_px.any():
            return _STEP_PX / 2
        # Weighted by size, since a wide gap covers more of the image than a narrow one.
        covered = np.cumsum(heights_px)
        return min(float(heights_px[np.searchsorted(covered, covered[-1] * 0.6)]), _MAX_HALF_GAP_PX)

    def supported(self, radius_px: float = 0.0) -> np.ndarray:
        """HxW bool: False in every patch without returns that a disc of this radius fits into.

        Such a patch is unknown right up to the returns around it, so a dark car does not get the
        depth of the wall behind it. A radius of 0 follows the beam spacing.
        """
        radius_px = radius_px or 1.7 * self.half_gap_px + 5
        to_return_px = self._distance_px
        clear_of_patches = _farther_than(1.1 * radius_px, to_return_px <= radius_px)
        beside = to_return_px <= min(_STEP_PX, radius_px)
        down = np.arange(len(beside), dtype=np.int16)[:, None]
        up = down[::-1]
        between_beams = (down < (beside * down).max(0)) & (up < (beside * up).max(0))
        # Past the outermost beams there is no background to be mistaken for, so a margin is safe.
        margin = ~between_beams & (to_return_px <= 0.35 * radius_px + 1.5)
        supported = clear_of_patches | beside | margin
        wide = cv2.merge([supported.view(np.uint8)] * _STEP_PX).reshape(len(supported), -1)
        return wide[:, : self._width].repeat(_STEP_PX, axis=0)[: self._height].view(bool)
