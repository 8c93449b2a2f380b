"""What the fresh scan says about remembered returns."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from ..geometry.visibility import CELL_PX, Front, Parallax
from .appearance import alike
from .returns import Returns

_ACROSS_PX, _DOWN_PX = 4, 2
_MOST_GAP_PX = 64
_ONE_SURFACE = 1.25
_AT_REST_M, _AWAY_M_S, _WALKING_M_S = 0.005, 0.5, 3.0


class Verdict(NamedTuple):
    """N bool each, but for the last two."""

    between: np.ndarray  # There are fresh returns above and below it.
    in_front: np.ndarray  # Of the nearer of those two.
    outstanding: np.ndarray  # Well in front of the farther one, and off the plane through both.
    behind: np.ndarray
    on_a_ray: np.ndarray  # A fresh shot went its way.
    gone: np.ndarray  # That shot passed through it, or what it lay on has moved away.
    hidden: np.ndarray
    agreeing: np.ndarray  # For those on a smooth fresh surface: whether they have its depth.
    cells: np.ndarray  # Of `CELL_PX` squared.


def against_scan(
    old: Returns,
    fresh: Returns,
    shots: Returns,
    parallax: Parallax,
    step_m: float,
    elapsed_s: float,
) -> Verdict:
    """`shots` are the fresh returns that `parallax` is true for."""
    camera = parallax.camera
    beams = _between(fresh, old, camera.width, camera.height)
    margin = 0.02 + (0.05 + 2 * old.doubt_m) * old.inverse
    agrees, leeway = np.abs(beams.expected / old.inverse - 1) < margin, 1 + margin
    in_front = beams.covered & (old.inverse > beams.nearer * leeway)
    measured = _on_the_same_ray(shots, old, parallax, at_rest=step_m < _AT_REST_M)
    on_a_ray = measured > 0
    gone = on_a_ray & (measured * (leeway + 0.05) < old.inverse)
    gone[_left_behind(old, np.flatnonzero(in_front), beams, fresh, step_m / elapsed_s)] = True
    cells, fresh_cells = (each.cells(camera.width, CELL_PX, CELL_PX) for each in (old, fresh))
    front = Front(Front.nearest_m(camera, fresh_cells, 1 / fresh.inverse))
    return Verdict(
        beams.covered,
        in_front,
        beams.covered & (old.inverse > beams.farther * _ONE_SURFACE) & ~agrees,
        beams.covered & (old.inverse * leeway < beams.nearer),
        on_a_ray,
        gone,
        front.hides(cells, 1 / old.inverse),
        agrees.compress(beams.smooth),
        cells,
    )


class _Between(NamedTuple):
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


def _between(fresh: Returns, remembered: Returns, width: int, height: int) -> _Between:
    """Look up and down from each remembered return, in columns of a few pixels."""
    shape = -(-height // _DOWN_PX), -(-width // _ACROSS_PX)
    # Fresh returns are in the order of their rows, so the nearest above has the greatest number.
    numbers = np.zeros(shape, np.uint16)
    order = np.arange(1, fresh.size + 1, dtype=np.uint16)
    numbers.ravel()[fresh.cells(width, _ACROSS_PX, _DOWN_PX)] = order
    reach, cells = _MOST_GAP_PX // _DOWN_PX, remembered.cells(width, _ACROSS_PX, _DOWN_PX)
    column = np.ones((reach, 1), np.uint8)
    above = cv2.dilate(numbers, column, anchor=(0, reach - 1)).ravel()[cells].astype(np.intp)
    # Less 1, an empty cell wraps round to the greatest number.
    below = cv2.erode(numbers - np.uint16(1), column, anchor=(0, 0)).ravel()[cells]
    below = np.minimum(below, fresh.size).astype(np.intp) + 1
    rows, inverse = (
        np.concatenate([part[:1], part, part[:1]]) for part in (fresh.rows, fresh.inverse)
    )
    top, upper, lower = rows[above], inverse[above], inverse[below]
    share = ((remembered.rows - top) / np.maximum(rows[below] - top, 1)).clip(0, 1)
    covered = (above > 0) & (below <= fresh.size)
    expected = upper + share * (lower - upper)
    return _Between(
        covered, np.maximum(upper, lower), np.minimum(upper, lower), expected, (above, below)
    )


def _left_behind(
    old: Returns, in_front: np.ndarray, beams: _Between, fresh: Returns, speed_m_s: float
) -> np.ndarray:
    """Of these indices, the returns on what has since moved away, such as a car ahead.

    Their pixels still show it. They lie in front of its fresh returns, by no more than it may have
    gone. At a walking pace they must also have its colour, or a bar near a wall would be lost.
    """
    reach_m = old.age_s[in_front] * np.float32(1.3 * speed_m_s + _AWAY_M_S)
    suspects = in_front[1 / beams.nearer[in_front] - 1 / old.inverse[in_front] < reach_m]
    if speed_m_s > _WALKING_M_S:
        return suspects
    colours = old.colours[suspects]
    above, below = (alike(colours, fresh.colours[each[suspects] - 1]) for each in beams.numbers)
    return suspects[above | below]


def _on_the_same_ray(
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
    return measured.ravel()[pixels(remembered)]
