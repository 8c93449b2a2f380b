"""Where the LiDAR supports a depth, and where any depth would be a guess."""

from __future__ import annotations

import cv2
import numpy as np

_MAX_HALF_GAP_PX = 24.0
_BLOCK_PX, _WINDOW = 12, np.ones((9, 9), np.uint8)
_LEAST_OCCUPIED = 0.008
_RIM_PX = 3  # A return supports the cells this close to it, even at the rim of a hole.


def _distance_px(empty: np.ndarray, step_px: int) -> np.ndarray:
    cells = cv2.distanceTransform(empty.view(np.uint8), cv2.DIST_L2, 3)
    if cells[0, 0] > 1e6:  # There is nothing to measure from.
        cells[:] = 1e6
    cells *= step_px
    return cells


class Coverage:
    """How the returns are spread over a map of square cells, each `step_px` wide."""

    def __init__(self, occupied: np.ndarray, step_px: int) -> None:
        self._step_px, self._occupied = step_px, occupied.view(np.uint8)
        self._distance_px = _distance_px(~occupied, step_px)

    @classmethod
    def of_map(cls, sparse_m: np.ndarray, step_px: int = 3) -> Coverage:
        """That of an HxW map in which 0 means no return."""
        window = np.ones((step_px, step_px), np.uint8)
        cells = cv2.dilate((sparse_m > 0).view(np.uint8), window, anchor=(0, 0))
        return cls(cells[::step_px, ::step_px] > 0, step_px)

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

    @property
    def local_half_gaps_px(self) -> tuple[np.ndarray, float]:
        """For each cell, `half_gap_px` of the part of the view around it; and the median of those.

        A hole among dense returns is not such a part: only what is sparse over a whole window is.
        """
        (height, width), cells = self._distance_px.shape, round(_BLOCK_PX / self._step_px)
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
        """Bool, by cell: False in every patch without returns that a disc of this radius fits into.

        Such a patch is unknown right up to the returns around it, so a dark car does not get the
        depth of the wall behind it. A radius of 0 follows the spacing of the returns nearby.
        """
        radii_px = radius_px or 1.7 * self.local_half_gaps_px[0] + 5
        to_return_px = self._distance_px
        clear_of_patches = _distance_px(to_return_px <= radii_px, self._step_px) > 1.1 * radii_px
        beside = to_return_px <= min(_RIM_PX, radius_px or _RIM_PX)
        down = np.arange(len(beside), dtype=np.int16)[:, None]
        up = down[::-1]
        between_beams = (down < (beside * down).max(0)) & (up < (beside * up).max(0))
        # Past the outermost beams there is no background to be mistaken for, so a margin is safe.
        margin = ~between_beams & (to_return_px <= np.maximum(0.35 * radii_px + 1.5, self._step_px))
        return clear_of_patches | beside | margin


def supported_pixels(sparse_m: np.ndarray) -> np.ndarray:
    """HxW bool: `Coverage.supported` for each pixel of a sparse map."""
    cells = Coverage.of_map(sparse_m, 3).supported()
    return cells.repeat(3, axis=0).repeat(3, axis=1)[: len(sparse_m), : sparse_m.shape[1]]
