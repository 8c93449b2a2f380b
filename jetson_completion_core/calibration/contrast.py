"""The image's side of the evidence: how well each place in it would explain a depth edge."""

from __future__ import annotations

import cv2
import numpy as np

from .pacing import pause

# A depth edge lies somewhere in the gap between two shots. Gaps are rounded to these many cells.
_SPANS = np.array([1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 28])
_COLOUR_WEIGHTS = np.array([1, 2, 2], np.float32)  # Of L, a and b: shadows change L alone.
_FAINT = 8.0
_NOISE = 0.2
# The maps are most of the live watch's memory, so they are 16-bit numbers of this unit.
_UNIT = np.float32(1 / 512)


class Contrast:
    """Maps of an image, one for each direction and width of gap that the edges have.

    A value is high where the gap holds a stronger image edge than the gaps on either side of it.
    It is scaled by its surroundings, so foliage counts no more than a wall, and it averages 0.
    An edge therefore gains nothing by moving to a busy part of the image, or out of the image.
    """

    def __init__(
        self, rgb: np.ndarray, cell_px: float, gaps_px: np.ndarray, vertical: np.ndarray
    ) -> None:
        """`gaps_px` and `vertical` give each edge's gap, and whether it is crossed up and down."""
        height, width = rgb.shape[:2]
        self.size = max(round(width / cell_px), 2), max(round(height / cell_px), 2)
        lab = cv2.cvtColor(
            cv2.resize(rgb, self.size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2Lab
        )
        lab = lab.astype(np.float32) * _COLOUR_WEIGHTS
        spans = _SPANS[np.abs(gaps_px[:, None] / cell_px - _SPANS).argmin(axis=1)]
        kinds, self.layers = np.unique(2 * spans + vertical, return_inverse=True)
        steps = _steps(cv2.transpose(lab)), _steps(lab)
        # Each map has a border of zeros, which is what an edge outside the image reads.
        self._maps = np.zeros((max(len(kinds), 1), self.size[1] + 2, self.size[0] + 2), np.int16)
        for layer, kind in zip(self._maps, kinds):
            pause()
            values = np.rint(_standing_out(steps[kind % 2], int(kind // 2)) / _UNIT)
            layer[1:-1, 1:-1] = values if kind % 2 else values.T

    @property
    def maps(self) -> np.ndarray:
        """Float32, with one map for each layer."""
        return self._maps[:, 1:-1, 1:-1] * _UNIT

    def at(self, columns: np.ndarray, rows: np.ndarray, rough: bool = False) -> np.ndarray:
        """The values at KxN float32 places, in cells, for the first N edges. Both are overwritten.

        A `rough` value is that of the nearest cell, which is quicker than interpolating.
        """
        height, width = self._maps.shape[1:]
        np.clip(columns, -1, width - 2, out=columns)
        np.clip(rows, -1, height - 2, out=rows)
        columns += 1
        rows += (self.layers[: rows.shape[1]] * height + 1).astype(np.float32)
        method = cv2.INTER_NEAREST if rough else cv2.INTER_LINEAR
        return cv2.remap(self._maps.reshape(-1, width), columns, rows, method) * _UNIT


def _steps(lab: np.ndarray) -> np.ndarray:
    """The change of colour from each row to the next, compressed so that no edge dominates."""
    pause()
    change = cv2.transform(np.diff(lab, axis=0) ** 2, np.ones((1, 3)))
    return np.log1p(np.sqrt(change) / _FAINT)


def _standing_out(steps: np.ndarray, span: int) -> np.ndarray:
    """For each row, how the strongest step in the `span` rows around it exceeds its neighbours'."""
    strongest = cv2.dilate(steps, np.ones((span, 1), np.uint8))
    padded = cv2.copyMakeBorder(strongest, span, span, 0, 0, cv2.BORDER_REFLECT)
    excess = strongest - (padded[: -2 * span] + padded[2 * span :]) / 2
    excess = excess / np.sqrt(np.abs(cv2.blur(excess * excess, (15, 4 * span + 11))) + _NOISE**2)
    excess = cv2.copyMakeBorder(excess, 1, 1, 0, 0, cv2.BORDER_CONSTANT)
    # The steps lie between rows, so only an even span is centred on a row.
    return (excess[:-1] + excess[1:]) / 2 if span % 2 else excess[1:]
