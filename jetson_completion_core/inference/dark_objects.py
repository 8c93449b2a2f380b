"""The pixels that an object without returns may cover, beyond the hole that it leaves in the scan.

A LiDAR on the roof sees a wall over a black car, where the camera sees the car. The wall's returns
land on the car's top, so the hole is smaller than the car, and the network gives that top the wall's
depth. Such an object is taken to stand on whatever lies under its hole.
"""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ..geometry.visibility import Parallax

_STRIP_PX = 3
_MIN_SHIFT_PX = 5.0
_MIN_RATIO = 1.3


def maybe_covered(
    valid: np.ndarray, depth_m: np.ndarray, top: int, parallaxes: Sequence[Parallax]
) -> np.ndarray | None:
    """HxW bool, or None for no pixel. `valid` and `depth_m` hold the image's rows from `top` on."""
    firsts, ends, columns = _holes(valid)
    foot_m, above_m = depth_m[ends, columns], depth_m[firsts - 1, columns]
    step, has_background = 1 / foot_m - 1 / above_m, above_m > _MIN_RATIO * foot_m
    covered = None
    for parallax in parallaxes:
        down, across = (shift * step for shift in parallax.at(firsts + top, columns))
        shifted = has_background & (np.hypot(down, across) > _MIN_SHIFT_PX)
        if not shifted.any():
            continue
        # Each strip of a hole goes back to where the camera would see it at its foot's depth.
        first = np.maximum(firsts + np.minimum(down, 0) - _STRIP_PX, 0)
        left = np.maximum(columns + np.minimum(across, 0) - _STRIP_PX, 0)
        right = columns + np.maximum(across, 0) + _STRIP_PX + 1
        boxes = np.column_stack([first, ends, left, right])[shifted].astype(int).tolist()
        covered = np.zeros_like(valid) if covered is None else covered
        for (upper, lower, start, stop), limit_m in zip(boxes, _MIN_RATIO * foot_m[shifted]):
            covered[upper:lower, start:stop] |= depth_m[upper:lower, start:stop] > limit_m
    return covered


def _holes(valid: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vertical runs that have valid pixels at both ends: first row, row after, and column."""
    strips = np.ascontiguousarray(valid[:, ::_STRIP_PX].T)
    strip, row = np.divmod(np.flatnonzero(strips[:, 1:] != strips[:, :-1]), max(len(valid) - 1, 1))
    opens = np.flatnonzero(strips[strip[:-1], row[:-1]] & (strip[:-1] == strip[1:]))
    return row[opens] + 1, row[opens + 1] + 1, strip[opens] * _STRIP_PX
