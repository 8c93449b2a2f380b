"""Mistakes in a scan or its transform that one frame shows, for the node and `complete_points` alike."""

from __future__ import annotations

import math

import cv2
import numpy as np

from ..errors import FrameError
from ..geometry.coverage import Coverage
from ..geometry.projection import Pinhole
from ..sensors.camera import CameraView
from ..sensors.clouds import Scan
from .neighbours import Neighbours
from .picture import Picture
from .scans import Deskewing, PlacedScan
from .tuning import CELL_PX, OTHER_SURFACE

INVERTED = "is inverted: it must take LiDAR points into the camera's frame"
UPRIGHT = 0.7  # The cosine between the LiDAR's up and the camera's.
_IMPOSSIBLE_RANGE, _UNLIKELY_RANGE, _TINY_RANGE = 400.0, 120.0, 0.05
_CENTIMETRES_UP_TO = 2000.0  # A median range of 20 m, or of 2 m if the unit is millimetres.
_FEW_RETURNS = 30


def check_unit(scan: Scan) -> str:
    """Raise a `FrameError` if the ranges make no sense as metres. Returns a doubt, or ""."""
    sample = scan.thinned()
    glance = [math.hypot(*point) for point in sample.points_m[:: len(sample) // 32 + 1].tolist()]
    glance = [value for value in glance if value > 0]
    if glance and all(
        _TINY_RANGE < value < _UNLIKELY_RANGE for value in glance
    ):  # As nearly always.
        return ""
    ranges = np.sort(np.linalg.norm(sample.points_m[sample.returned].astype(float), axis=1))
    if len(ranges) < _FEW_RETURNS:
        return ""
    median, farthest = ranges[len(ranges) // 2], ranges[len(ranges) * 99 // 100]
    if median > _UNLIKELY_RANGE:
        units = "millimetres", "centimetres"
        likely, other = units if median > _CENTIMETRES_UP_TO else units[::-1]
        said = (
            f"the cloud's unit seems to be {likely} (or {other}): its median range is {median:.0f}"
        )
        if median > _IMPOSSIBLE_RANGE or farthest > 1.5 * _IMPOSSIBLE_RANGE:
            raise FrameError("unit", said)
        return said
    if median < _TINY_RANGE and farthest < 6 * _TINY_RANGE:
        said = f"the cloud's unit seems to be kilometres: its median range is {median:.3f}"
        raise FrameError("unit", said)
    return ""


def check_direction(
    placed: PlacedScan, view: CameraView, camera: Pinhole, picture: Picture
) -> None:
    """Raise a `FrameError` if the LiDAR lies on its side, and the inverse transform fits far better.

    A LiDAR may be mounted so. The inverse must cover more of the image, or meet more of its edges.
    """
    inverted = placed._replace(camera_from_lidar=np.linalg.inv(placed.camera_from_lidar))
    if (
        abs(placed.camera_from_lidar[1, 2]) > UPRIGHT
        or abs(inverted.camera_from_lidar[1, 2]) < UPRIGHT
    ):
        return
    (covered, met), (covered_instead, met_instead) = (
        _fit(each, view, camera, picture) for each in (placed, inverted)
    )
    if covered_instead > 1.3 * covered + 0.02 or met_instead > met + 0.25:
        raise FrameError("transform", f"the transform probably {INVERTED}")


def _fit(
    placed: PlacedScan, view: CameraView, camera: Pinhole, picture: Picture
) -> tuple[float, float]:
    """The share of the image that gets depth, and the share of the depth edges that it shows."""
    returns = placed.projected(view, camera, Deskewing())[0]
    nearest_m = Neighbours(returns, camera).nearest_m
    behind_m = returns.look_up(cv2.dilate(nearest_m, np.ones((3, 3), np.uint8)))
    shown = picture.shows_something(returns.only(behind_m > OTHER_SURFACE * returns.depth_m))
    covered = Coverage(nearest_m > 0, CELL_PX).supported().mean() if returns.size else 0
    return float(covered), np.count_nonzero(shown) / max(len(shown), _FEW_RETURNS)
