"""Where the LiDAR supports a depth, and where any depth would be a guess."""

from __future__ import annotations

import cv2
import numpy as np

_STEP_PX = 3
_MAX_HALF_GAP_PX = 24.0
_BLOCK_CELLS, _WINDOW_BLOCKS = 4, 9
_LEAST_OCCUPIED = 0.008


def _distance_px(empty: np.ndarray) -> np.ndarray:
    cells = cv2.distanceTransform(empty.view(np.uint8), cv2.DIST_L2, 3)
    if cells[0, 0] > 1e6:  # There is nothing to measure from.
        cells[:] = 1e6
    cells *= _STEP_PX
    return cells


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
        self._occupied = np.ascontiguousarray(cells[:, ::_STEP_PX])
        self._distance_px = _distance_px(self._occupied == 0)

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

    def local_half_gap_px(self) -> np.ndarray:
        """For each cell, `half_gap_px` of the part of the view around it.

        A hole among dense returns is not such a part: only what is sparse over a whole window is.
        """
        height, width = self._distance_px.shape
        size = max(width // _BLOCK_CELLS, 1), max(height // _BLOCK_CELLS, 1)
        blocks_px = cv2.resize(self._distance_px, size, interpolation=cv2.INTER_AREA)
        # On average a pixel lies a quarter of a gap from the nearest beam.
        half_gap_px = cv2.blur(2 * np.minimum(blocks_px, _MAX_HALF_GAP_PX), (5, 5))
        usual_px, window = self.half_gap_px, np.ones((_WINDOW_BLOCKS, _WINDOW_BLOCKS), np.uint8)
        void = cv2.dilate((blocks_px > 1.7 * _MAX_HALF_GAP_PX).view(np.uint8), window[:7, :7])
        occupied = cv2.resize(self._occupied * np.uint8(255), size, interpolation=cv2.INTER_AREA)
        stray = cv2.blur(occupied, window.shape) < 255 * _LEAST_OCCUPIED  # They have no spacing.
        half_gap_px[void.view(bool) | stray] = usual_px
        half_gap_px = cv2.morphologyEx(half_gap_px, cv2.MORPH_OPEN, window)
        return cv2.resize(half_gap_px.clip(0.7 * usual_px, _MAX_HALF_GAP_PX), (width, height))

    def supported(self, radius_px: float = 0.0) -> np.ndarray:
        """HxW bool: False in every patch without returns that a disc of this radius fits into.

        Such a patch is unknown right up to the returns around it, so a dark car does not get the
        depth of the wall behind it. A radius of 0 follows the spacing of the returns nearby.
        """
        radii_px = radius_px or 1.7 * self.local_half_gap_px() + 5
        to_return_px = self._distance_px
        clear_of_patches = _distance_px(to_return_px <= radii_px) > 1.1 * radii_px
        beside = to_return_px <= min(_STEP_PX, radius_px or _STEP_PX)
        down = np.arange(len(beside), dtype=np.int16)[:, None]
        up = down[::-1]
        between_beams = (down < (beside * down).max(0)) & (up < (beside * up).max(0))
        # Past the outermost beams there is no background to be mistaken for, so a margin is safe.
        margin = ~between_beams & (to_return_px <= 0.35 * radii_px + 1.5)
        supported = clear_of_patches | beside | margin
        wide = cv2.merge([supported.view(np.uint8)] * _STEP_PX).reshape(len(supported), -1)
        return wide[:, : self._width].repeat(_STEP_PX, axis=0)[: self._height].view(bool)
