"""Where the returns support a depth, and how confident the network must be there."""

from __future__ import annotations

import cv2
import numpy as np

from ..geometry.coverage import Coverage
from .neighbours import Neighbours, parallax_px
from .returns import grown, in_cells
from .table import Recall
from .tuning import (
    CELL_PX,
    CONFIRMED_CONFIDENCE,
    DARK_OBJECT_PARALLAX_PX,
    OTHER_SURFACE,
    SURFACE_CONFIDENCE,
)

_MOST_HOLES = 400


def least_confidence(
    fresh: Neighbours,
    recall: Recall | None,
    blind: np.ndarray,
    in_doubt: np.ndarray,
    radius_px: float,
) -> np.ndarray:
    """Float32, by cell. It is infinite where no depth is published but the returns themselves."""
    returned = fresh.nearest_m > 0
    supported = Coverage(returned, CELL_PX).supported(radius_px)
    least = np.full(returned.shape, SURFACE_CONFIDENCE, np.float32)
    ruled_out = in_doubt
    if recall:
        remembered, confirmed = (
            recall.returns.drawn(returned.shape, each, CELL_PX) > 0
            for each in (recall.used, recall.confirmed)
        )
        measured = returned | remembered
        # Remembered returns lie unevenly, so their gaps are judged in cells of twice the size.
        coarse = cv2.dilate(measured.view(np.uint8), np.ones((2, 2), np.uint8), anchor=(0, 0))
        either = Coverage(coarse[::2, ::2] > 0, 2 * CELL_PX).supported(radius_px)
        either = in_cells(either, fresh.camera)
        supported |= either & grown(remembered, 4) & ~recall.changed
        # Something that has come in under the lowest beam must not get the floor from the margin.
        # A Livox's returns are scattered, so many columns of cells are looked at together.
        over_a_return = cv2.dilate((fresh.below >= 0).view(np.uint8), np.ones((1, 25), np.uint8))
        ruled_out = in_doubt | (recall.changed & ~over_a_return.view(bool))
        least[grown(confirmed, 2) & ~recall.changed] = CONFIRMED_CONFIDENCE
    supported &= ~(ruled_out | _under_dark_objects(fresh, supported))
    if blind.any():  # Without the image, only a LiDAR that leaves no gap rules out a thin obstacle.
        supported &= ~blind | cv2.erode(returned.view(np.uint8), np.ones((5, 1), np.uint8)).view(
            bool
        )
    least[~supported] = np.inf
    return least


def _under_dark_objects(fresh: Neighbours, supported: np.ndarray) -> np.ndarray:
    """Bool, by cell: what an object without returns may cover, beyond its hole in the scan.

    A LiDAR on the roof sees a wall over a black car, where the camera sees the car. The wall's
    returns land on the car's top, so the hole is smaller than the car. Such an object is taken to
    stand on whatever lies under its hole. Without this rule, its top is seen through.
    """
    covered = np.zeros_like(supported)
    rows, columns = np.nonzero(supported[:-1] & ~supported[1:])
    upper, lower = fresh.above[rows + 1, columns], fresh.below[rows + 1, columns]
    holes = np.flatnonzero((upper >= 0) & (lower >= 0))[:_MOST_HOLES]
    top, foot = fresh.returns.at(upper[holes]), fresh.returns.at(lower[holes])
    step = 1 / foot.depth_m - 1 / top.depth_m
    down, across = (shift * step for shift in parallax_px(top, fresh.camera))
    shifted = top.depth_m > OTHER_SURFACE * foot.depth_m
    shifted &= np.hypot(down, across) > DARK_OBJECT_PARALLAX_PX
    if not shifted.any():
        return covered
    # Each column of a hole goes back to where the camera would see it at its foot's depth.
    sides_px = [
        top.rows + np.minimum(down, 0) + CELL_PX / 2,
        foot.rows,
        top.columns + np.minimum(across, 0) - CELL_PX / 2,
        top.columns + np.maximum(across, 0) + 1.5 * CELL_PX,
    ]
    boxes = (np.column_stack(sides_px)[shifted] / CELL_PX).clip(0, 1e6).astype(int).tolist()
    behind_m = np.append(fresh.returns.depth_m, np.float32(0))[fresh.above]
    for (first, last, left, right), limit_m in zip(boxes, OTHER_SURFACE * foot.depth_m[shifted]):
        covered[first:last, left:right] |= behind_m[first:last, left:right] > limit_m
    return covered
