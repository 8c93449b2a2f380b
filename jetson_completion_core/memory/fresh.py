"""What the fresh scan says about remembered returns."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from ..geometry.visibility import Parallax
from .returns import Returns

_ACROSS_PX, _DOWN_PX = 4, 2
_MOST_GAP_PX = 64
_ONE_SURFACE = 1.25


class Between(NamedTuple):
    """For N remembered returns: the fresh ones above and below, as inverse depths."""

    covered: np.ndarray  # bool: there are both. Elsewhere the rest means nothing.
    nearer: np.ndarray
    farther: np.ndarray
    expected: np.ndarray  # On a plane through the two.
    numbers: tuple[np.ndarray, np.ndarray]  # Of the two among the fresh returns, from 1 on.

    @property
    def smooth(self) -> np.ndarray:
        """N bool: there are both, and they may lie on one surface."""
        return self.covered & (self.nearer < _ONE_SURFACE * self.farther)


def between(fresh: Returns, remembered: Returns, width: int, height: int) -> Between:
    """Look up and down from each remembered return, in columns of a few pixels."""
    shape = -(-height // _DOWN_PX), -(-width // _ACROSS_PX)
    # Fresh returns are in the order of their rows, so the nearest above has the greatest number.
    numbers = np.zeros(shape, np.float32)
    numbers.ravel()[fresh.cells(width, _ACROSS_PX, _DOWN_PX)] = np.arange(1, fresh.size + 1)
    reach, cells = _MOST_GAP_PX // _DOWN_PX, remembered.cells(width, _ACROSS_PX, _DOWN_PX)
    column = np.ones((reach, 1), np.uint8)
    above = cv2.dilate(numbers, column, anchor=(0, reach - 1)).take(cells).astype(np.intp)
    last = np.float32(fresh.size + 1)
    below = cv2.dilate((last - numbers) * (numbers > 0), column, anchor=(0, 0)).take(cells)
    below = (last - below).astype(np.intp)
    rows, inverse = (
        np.concatenate([part[:1], part, part[:1]]) for part in (fresh.rows, fresh.inverse)
    )
    top, upper, lower = rows.take(above), inverse.take(above), inverse.take(below)
    share = ((remembered.rows - top) / np.maximum(rows.take(below) - top, 1)).clip(0, 1)
    covered = (above > 0) & (below <= fresh.size)
    expected = upper + share * (lower - upper)
    return Between(
        covered, np.maximum(upper, lower), np.minimum(upper, lower), expected, (above, below)
    )


def on_the_same_ray(
    fresh: Returns, remembered: Returns, parallax: Parallax, at_rest: bool
) -> np.ndarray:
    """The inverse depth that a fresh shot measured on the way to each remembered return, or 0.

    Rays are the LiDAR's, since from beside the camera it looks past what the camera sees.
    """
    camera = parallax.camera

    def pixels(returns: Returns) -> np.ndarray:
        down, across = parallax.at(returns.rows, returns.columns)
        rows = (returns.rows - down * returns.inverse + 1.5).clip(0, camera.height + 1)
        columns = (returns.columns - across * returns.inverse + 2.5).clip(0, camera.width + 3) / 2
        return (rows.astype(np.int32) * shape[1] + columns.astype(np.int32)).astype(np.intp)

    shape = camera.height + 2, camera.width // 2 + 3
    measured = np.zeros(shape, np.float32)
    measured.ravel()[pixels(fresh)] = fresh.inverse
    measured[[0, -1]] = measured[:, [0, -2, -1]] = 0  # Those outside the view have landed here.
    if at_rest:  # The same beams come again, so one that misses by a rounding would miss for ever.
        cv2.dilate(measured, np.ones((3, 3), np.uint8), measured)
    return measured.take(pixels(remembered))
