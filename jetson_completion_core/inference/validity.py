"""Where the LiDAR supports a depth, and where any depth would be a guess."""

from __future__ import annotations

from functools import cached_property

import cv2
import numpy as np

_MAX_HALF_GAP_PX = 24.0
_BLOCK_PX, _WINDOW = 12, np.ones((9, 9), np.uint8)
_LEAST_OCCUPIED = 0.008


def _distance_px(empty: np.ndarray, step_px: int) -> np.ndarray:
    cells = cv2.distanceTransform(empty.view(np.uint8), cv2.DIST_L2, 3)
    if cells[0, 0] > 1e6:  # There is nothing to measure from.
        cells[:] = 1e6
    cells *= step_px
    return cells


class Coverage:
    """How the returns of an HxW sparse map or mask are spread, in square cells of `step_px`."""

    def __init__(self, sparse_m: np.ndarray, step_px: int = 3) -> None:
        self._height, self._width = sparse_m.shape
        self._step_px = step_px
        returned = sparse_m if sparse_m.dtype == bool else sparse_m > 0
        rows = returned[::step_px].copy()
        for offset in range(1, step_px):
            below = returned[offset::step_px]
            rows[: len(below)] |= below
        cells = cv2.dilate(rows.view(np.uint8), np.ones((1, step_px), np.uint8), anchor=(0, 0))
        self._occupied = np.ascontiguousarray(cells[:, ::step_px])
        self._distance_px = _distance_px(self._occupied == 0, step_px)

    @property
    def half_gap_px(self) -> float:
        """Half the usual gap between beams, or between the returns of any other pattern."""
        distance_px = self._distance_px
        peaks = distance_px >= cv2.dilate(distance_px, np.ones((3, 3), np.uint8))
        peaks[[0, -1]] = peaks[:, [0, -1]] = False
        heights_px = np.sort(distance_px.ravel()[np.flatnonzero(peaks)[::3]])
        heights_px = heights_px[heights_px < 2 * _MAX_HALF_GAP_PX]
        if not heights_px.any():
            return self._step_px / 2
        # Weighted by size, since a wide gap covers more of the image than a narrow one.
        covered = np.cumsum(heights_px)
        return min(float(heights_px[np.searchsorted(covered, covered[-1] * 0.6)]), _MAX_HALF_GAP_PX)

    @cached_property
    def local_half_gaps_px(self) -> tuple[np.ndarray, float]:
        """For each cell, `half_gap_px` of the part of the view around it; and the median of those.

        A hole among dense returns is not such a part: only what is sparse over a whole window is.
        """
        (height, width), cells = self._distance_px.shape, _BLOCK_PX // self._step_px
        size = max(width // cells, 1), max(height // cells, 1)
        whole = np.s_[: size[1] * cells, : size[0] * cells]  # Whole blocks shrink much faster.
        blocks_px, occupied = (
            cv2.resize(values[whole], size, interpolation=cv2.INTER_AREA)
            for values in (self._distance_px, self._occupied * np.uint8(255))
        )
        # On average a pixel lies a quarter of a gap from the nearest beam.
        half_gap_px = cv2.blur(2 * np.minimum(blocks_px, _MAX_HALF_GAP_PX), (5, 5))
        # Neither the rim of a void nor a few stray returns have a spacing.
        void = cv2.dilate((blocks_px > 1.7 * _MAX_HALF_GAP_PX).view(np.uint8), _WINDOW[:7, :7])
        spaced = (void == 0) & (
            cv2.blur(occupied, _WINDOW.shape, borderType=cv2.BORDER_CONSTANT)
            >= 255 * _LEAST_OCCUPIED
        )
        usual_px = (
            np.sort(half_gap_px[spaced])[spaced.sum() // 2] if spaced.any() else self.half_gap_px
        )
        half_gap_px[~spaced] = usual_px
        half_gap_px = cv2.morphologyEx(half_gap_px, cv2.MORPH_OPEN, _WINDOW)
        least_px = max(0.7 * usual_px, self._step_px / 2)
        half_gap_px = cv2.resize(half_gap_px.clip(least_px, _MAX_HALF_GAP_PX), (width, height))
        return half_gap_px, float(usual_px)

    def supported(self, radius_px: float = 0.0) -> np.ndarray:
        """HxW bool: False in every patch without returns that a disc of this radius fits into.

        Such a patch is unknown right up to the returns around it, so a dark car does not get the
        depth of the wall behind it. A radius of 0 follows the spacing of the returns nearby.
        """
        radii_px = radius_px or 1.7 * self.local_half_gaps_px[0] + 5
        to_return_px = self._distance_px
        clear_of_patches = _distance_px(to_return_px <= radii_px, self._step_px) > 1.1 * radii_px
        beside = to_return_px <= min(self._step_px, radius_px or self._step_px)
        down = np.arange(len(beside), dtype=np.int16)[:, None]
        up = down[::-1]
        between_beams = (down < (beside * down).max(0)) & (up < (beside * up).max(0))
        # Past the outermost beams there is no background to be mistaken for, so a margin is safe.
        margin = ~between_beams & (to_return_px <= 0.35 * radii_px + 1.5)
        supported = clear_of_patches | beside | margin
        wide = cv2.merge([supported.view(np.uint8)] * self._step_px).reshape(len(supported), -1)
        return wide[:, : self._width].repeat(self._step_px, axis=0)[: self._height].view(bool)
