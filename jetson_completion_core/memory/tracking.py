"""Refining the camera's motion between two frames, from where the image shows the returns now.

Odometry seldom knows pitch, roll and height to the tenth of a degree and the centimetre that a
table's edge or the floor needs. Some returns are followed by optical flow from where odometry puts
them, and the motion that fits those best is found by robust least squares.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from ..geometry.projection import Pinhole
from ..geometry.transforms import rigid, rotation_about
from .returns import Returns

_TRACKS, _CANDIDATES = 112, 6
_FEWEST = 20
_ERROR_PX = 0.7
_WIDTHS_PX = (8.0, 3.0, 1.2, 1.0)  # A track that is farther off than this hardly counts.
_ODOMETRY_M, _ODOMETRY_SHARE, _ODOMETRY_RAD = 0.01, 0.1, 0.02


def small_grey(rgba: np.ndarray) -> np.ndarray:
    """At half the size, which is what is tracked."""
    height, width = (max(side // 2, 1) for side in rgba.shape[:2])
    grey = cv2.cvtColor(rgba[: 2 * height, : 2 * width], cv2.COLOR_RGBA2GRAY)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)


def refined_motion(
    returns: Returns, greys: tuple[np.ndarray, np.ndarray], camera: Pinhole, odometry: np.ndarray
) -> np.ndarray | None:
    """now_from_before, or None if the images do not show it.

    `returns` are those of the first of the two `small_grey` images, and `odometry` is a guess.
    """
    before, now = greys
    if returns.size < _FEWEST:
        return None
    returns = returns.only(_textured(returns, before))
    moved = returns.seen_from(camera, odometry)
    inside = np.flatnonzero(moved.in_view(camera))
    if len(inside) < _FEWEST:
        return None
    start, guess = (_small(each)[inside] for each in (returns, moved))
    gain = (cv2.mean(now[::4])[0] + 1) / (cv2.mean(before[::4])[0] + 1)
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        cv2.convertScaleAbs(before, alpha=gain),
        now,
        start,
        guess,
        winSize=(9, 9),
        maxLevel=2,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.03),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    followed = np.flatnonzero(status)
    if len(followed) < _FEWEST:
        return None
    return _fitted(moved.only(inside[followed]), 2 * found[followed] + 0.5, camera, odometry)


def _small(returns: Returns) -> np.ndarray:
    return (np.column_stack([returns.columns, returns.rows]) - np.float32(0.5)) / 2


def _textured(returns: Returns, grey: np.ndarray) -> np.ndarray:
    """Indices, spread over the image: of each few returns, the one with the most contrast."""
    groups = min(_TRACKS, returns.size)
    indices = np.arange(groups * _CANDIDATES) * returns.size // (groups * _CANDIDATES)
    rows, columns = (part[indices].astype(np.intp) // 2 for part in (returns.rows, returns.columns))
    width = grey.shape[1]
    around = rows * width + columns + np.array([[-2], [2], [-2 * width], [2 * width]])
    left, right, above, below = grey.take(around, mode="clip").astype(np.int16)
    contrast = np.minimum(np.abs(left - right), np.abs(above - below)).reshape(groups, -1)
    return indices.reshape(groups, -1)[np.arange(groups), contrast.argmax(1)]


def _fitted(
    moved: Returns, seen_px: np.ndarray, camera: Pinhole, odometry: np.ndarray
) -> np.ndarray | None:
    """The correction is small, so one linearisation about the odometry serves."""
    x, y = (moved.columns - camera.cx) / camera.fx, (moved.rows - camera.cy) / camera.fy
    inverse, zero = moved.inverse, np.zeros_like(x)
    across = np.array([inverse, zero, -x * inverse, -x * y, 1 + x * x, -y], float) * camera.fx
    down = np.array([zero, inverse, -y * inverse, -1 - y * y, x * y, x], float) * camera.fy
    slopes = np.hstack([across, down])
    errors_px = np.concatenate([seen_px[:, 0] - moved.columns, seen_px[:, 1] - moved.rows])
    spread_m = _ODOMETRY_M + _ODOMETRY_SHARE * math.hypot(*odometry[:3, 3].tolist())
    prior = np.diag((_ERROR_PX / np.repeat([spread_m, _ODOMETRY_RAD], 3)) ** 2)
    off_px = np.hypot(*errors_px.reshape(2, -1))
    for width_px in _WIDTHS_PX:
        weights = 1 / (1 + (off_px / width_px) ** 2) ** 2
        weighted = slopes * np.concatenate([weights, weights])
        step = cv2.solve(weighted @ slopes.T + prior, weighted @ errors_px[:, None])[1].ravel()
        off_px = np.hypot(*(errors_px - step @ slopes).reshape(2, -1))
    if (off_px < 2 * _ERROR_PX).sum() < max(_FEWEST, 0.4 * len(off_px)):
        return None
    return rigid(rotation_about(step[3:]), step[:3]) @ odometry
