"""The usual mistakes in writing down an extrinsic calibration, and how to undo each."""

from __future__ import annotations

from typing import Callable

import numpy as np

from ..geometry import transforms
from ..geometry.projection import Pinhole
from ..inference.validity import Coverage

_UPRIGHT = 0.7  # The cosine between the LiDAR's up and the camera's.

MISTAKES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ends in the camera's body frame (x forward), not in its optical frame (z forward, x right)": (
        lambda matrix: transforms.OPTICAL_FROM_BODY @ matrix
    ),
    "is inverted: it must take LiDAR points into the camera's frame": np.linalg.inv,
}


def pose_words(matrix: np.ndarray) -> list[str]:
    """x y z qx qy qz qw, in a form that YAML and the command line both read as numbers."""
    return [f"{round(value, 6) + 0:.6f}" for value in transforms.to_pose(matrix)]


def mistake_message(mistake: str, fixed: np.ndarray) -> str:
    """Names one of `MISTAKES`, and the transform without it."""
    pose = ", ".join(pose_words(fixed))
    return f"the transform probably {mistake}. Try camera_from_lidar: [{pose}]"


def covered_share(sparse_m: np.ndarray) -> float:
    """The share of the image that would get depth."""
    return float(Coverage(sparse_m).supported().mean()) if sparse_m.any() else 0.0


def evident_mistake(points_m: np.ndarray, camera_from_lidar: np.ndarray, camera: Pinhole) -> str:
    """The message for a mistake that one scan shows without the image; otherwise empty.

    The LiDAR then lies on its side or misses the view, and undoing the mistake sets that right.
    """

    def covered(matrix: np.ndarray) -> float:
        return covered_share(camera.project(transforms.apply(matrix, points_m)))

    given = covered(camera_from_lidar)
    if given and abs(camera_from_lidar[1, 2]) > _UPRIGHT:
        return ""
    for mistake, undo in MISTAKES.items():
        fixed = undo(camera_from_lidar)
        if abs(fixed[1, 2]) > _UPRIGHT and covered(fixed) > 1.3 * given + 0.02:
            return mistake_message(mistake, fixed)
    return ""
