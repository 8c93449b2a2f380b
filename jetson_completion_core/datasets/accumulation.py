"""Semi-dense labels for a drive, from the sweeps before and after each frame.

KITTI removes wrong labels with a stereo camera. Here the frame's own sweep does that: a point of
another sweep stays only where the returns around it, as the camera sees them, have its depth.
That removes what has moved and what is hidden, and it keeps poles and leaves.
"""

from __future__ import annotations

from collections import deque
from typing import Iterator, NamedTuple

import cv2
import numpy as np

from ..frame.neighbours import without_hidden
from ..geometry import transforms
from ..geometry.projection import z_buffer
from .frame import Dataset, PointFrame
from .registration import Planes

_MIN_FIT = 0.5  # If less of a sweep fits the one before, a new drive starts with it.
_WINDOW_PX = (9, 5)
_SAME_SURFACE = 1.02
_ONE_SURFACE = 1.2


class _Posed(NamedTuple):
    name: str
    frame: PointFrame
    drive: int
    drive_from_lidar: np.ndarray


def accumulated(
    dataset: Dataset, sweeps: int = 5, deskew: bool = True
) -> Iterator[tuple[str, PointFrame, np.ndarray]]:
    """Each frame's name, the frame, and HxW labels from up to `sweeps` sweeps on either side.

    Deskewing assumes KITTI's timing: a clockwise sweep that points ahead at the image's time.
    """
    before: deque[_Posed] = deque(maxlen=sweeps)
    ahead: deque[_Posed] = deque()
    posed = _posed(dataset, deskew)
    for _ in dataset.names:
        while len(ahead) <= sweeps and (following := next(posed, None)):
            ahead.append(following)
        own = ahead.popleft()
        others = [other for other in (*before, *ahead) if other.drive == own.drive]
        yield own.name, own.frame, _labels(own, others)
        before.append(own)


def _posed(dataset: Dataset, deskew: bool) -> Iterator[_Posed]:
    """The frames with their poses. A frame is deskewed by the motion from it to the next one."""
    frame = dataset.read_points(dataset.names[0])
    planes, drive, pose, step = Planes(frame.points_m), 0, np.eye(4), np.eye(4)
    for index, name in enumerate(dataset.names):
        own, continues = frame, False
        if index + 1 < len(dataset):
            frame = dataset.read_points(dataset.names[index + 1])
            previous, planes = planes, Planes(frame.points_m)
            # From rest, one pass does not reach a car's metre per sweep.
            guess = previous.register(planes, step)[0] if np.array_equal(step, np.eye(4)) else step
            motion, fit = previous.register(planes, guess)
            continues = fit > _MIN_FIT
            step = motion if continues else step
        if deskew:
            own = own._replace(points_m=_deskewed(own.points_m, step))
        yield _Posed(name, own, drive, pose)
        if continues:
            pose = pose @ step
        else:
            drive, pose, step = drive + 1, np.eye(4), np.eye(4)


def _deskewed(points_m: np.ndarray, motion_per_sweep: np.ndarray) -> np.ndarray:
    share = -np.arctan2(points_m[:, 1:2], points_m[:, :1]) / (2 * np.pi)
    return points_m + share * transforms.apply(motion_per_sweep - np.eye(4), points_m)


def _labels(own: _Posed, others: list[_Posed]) -> np.ndarray:
    _, points_m, camera, camera_from_lidar = own.frame
    shape, window = (camera.height, camera.width), np.ones(_WINDOW_PX, np.uint8)
    own_m = without_hidden(camera.project(transforms.apply(camera_from_lidar, points_m)))
    far_m = cv2.dilate(own_m, window).ravel()
    near_m = cv2.erode(np.where(own_m > 0, own_m, np.float32(1e6)), window).ravel()

    kept = [(np.flatnonzero(own_m), own_m[own_m > 0])]
    camera_from_drive = camera_from_lidar @ np.linalg.inv(own.drive_from_lidar)
    for other in others:
        pose = camera_from_drive @ other.drive_from_lidar
        _, pixels, depth_m = camera.locate(transforms.apply(pose, other.frame.points_m))
        nearest_m, farthest_m = near_m[pixels], far_m[pixels]
        between = (depth_m > nearest_m / _SAME_SURFACE) & (depth_m < farthest_m * _SAME_SURFACE)
        # At an edge only the near side counts: another sweep may have seen behind the object.
        agrees = between & ((farthest_m < nearest_m * _ONE_SURFACE) | (depth_m < nearest_m * 1.05))
        kept.append((pixels[agrees], depth_m[agrees]))
    pixels, depth_m = map(np.concatenate, zip(*kept))
    return z_buffer(pixels, depth_m, shape)
