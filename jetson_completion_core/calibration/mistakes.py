"""The usual mistakes in writing down a calibration, and how to undo each."""

from __future__ import annotations

import dataclasses
from typing import Callable, NamedTuple

import numpy as np

from ..geometry import transforms
from ..inference.validity import Coverage
from .frames import Frame

_UPRIGHT = 0.7  # The cosine between the LiDAR's up and the camera's.


class Mistake(NamedTuple):
    """`cause` is a row of the table of causes."""

    cause: str
    words: str
    undo: Callable[[Frame], Frame]


def _of_transform(words: str, undo: Callable[[Frame], np.ndarray]) -> Mistake:
    return Mistake("transform", f"the transform probably {words}", lambda f: f.mounted(undo(f)))


def _mirrored_cloud(frame: Frame) -> Frame:
    flip = np.array([1, -1, 1], np.float32)
    return dataclasses.replace(
        frame, measured_m=frame.measured_m * flip, points_m=frame.points_m * flip, velocity=None
    )


MISTAKES = (
    _of_transform(
        "ends in the camera's body frame (x forward), not in its optical frame (z forward, x right)",
        lambda frame: transforms.OPTICAL_FROM_BODY @ frame.camera_from_lidar,
    ),
    _of_transform(
        "is inverted: it must take LiDAR points into the camera's frame",
        lambda frame: np.linalg.inv(frame.camera_from_lidar),
    ),
    _of_transform(
        "ends in a camera frame as OpenGL has it (y up, z back), not in the optical frame",
        lambda frame: np.diag([1.0, -1, -1, 1]) @ frame.camera_from_lidar,
    ),
    _of_transform(
        "holds the stereo baseline that CameraInfo's P holds too",
        lambda frame: np.linalg.inv(frame.view_from_camera) @ frame.camera_from_lidar,
    ),
    Mistake(
        "mirrored",
        "the edges meet if the cloud's y is negated, or the image mirrored",
        _mirrored_cloud,
    ),
    Mistake(
        "mirrored",
        "the edges meet if the image is mirrored, or the cloud's handedness changed",
        lambda frame: dataclasses.replace(frame, rgb=frame.rgb[:, ::-1].copy()),
    ),
)


def pose_words(matrix: np.ndarray) -> list[str]:
    """x y z qx qy qz qw, in a form that YAML and the command line both read as numbers."""
    return [f"{round(value, 6) + 0:.6f}" for value in transforms.to_pose(matrix)]


def covered_share(sparse_m: np.ndarray) -> float:
    """The share of the image that would get depth."""
    return float(Coverage(sparse_m).supported().mean()) if sparse_m.any() else 0.0


def evident_mistake(frame: Frame) -> Mistake | None:
    """A mistake that one scan shows without the image.

    The LiDAR then lies on its side or misses the view, and undoing the mistake sets that right.
    """
    given, up = covered_share(frame.sparse_m()), -frame.camera_from_lidar[1, 2]
    if given and abs(up) > _UPRIGHT:
        return None
    for mistake in (each for each in MISTAKES if each.cause == "transform"):
        fixed = mistake.undo(frame)
        fixed_up = -fixed.camera_from_lidar[1, 2]
        level = fixed_up > _UPRIGHT or (fixed_up < -_UPRIGHT and up < _UPRIGHT)
        if level and covered_share(fixed.sparse_m()) > 1.3 * given + 0.02:
            return mistake
    return None
