"""Rigid transforms as 4x4 matrices. `a_from_b` takes points in frame b to frame a."""

from __future__ import annotations

import math
from typing import Any, Sequence

import cv2
import numpy as np

from ..errors import SettingsError

# A body frame has x forward, y left and z up; an optical frame x right, y down and z forward.
OPTICAL_FROM_BODY = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]], float)
_FARTHEST_M = 1e9


def rigid(rotation: Any = None, translation_m: Any = (0, 0, 0)) -> np.ndarray:
    """From a 3x3 rotation and a translation."""
    matrix = np.eye(4)
    matrix[:3, 3] = np.ravel(translation_m)
    if rotation is not None:
        matrix[:3, :3] = rotation
    return matrix


def rotation_about(axis_rad: Any) -> np.ndarray:
    """The 3x3 rotation about a vector, by its length."""
    return cv2.Rodrigues(np.asarray(axis_rad, float))[0]


def rotation_from_angles(roll_rad: float, pitch_rad: float, yaw_rad: float) -> np.ndarray:
    """The 3x3 rotation about x, then y, then z."""
    roll, pitch, yaw = map(rotation_about, np.diag([roll_rad, pitch_rad, yaw_rad]))
    return yaw @ pitch @ roll


def from_pose(pose: Sequence[float]) -> np.ndarray:
    """From x y z qx qy qz qw."""
    if len(pose) != 7:
        raise SettingsError(f"a transform is 7 numbers, x y z qx qy qz qw, not {len(pose)}")
    if not all(abs(value) < _FARTHEST_M for value in pose):  # Also true of NaN.
        raise SettingsError(f"{list(pose)} is not x y z qx qy qz qw: a number is NaN or too large")
    norm = math.hypot(*pose[3:])
    if not abs(norm - 1) < 0.02:
        raise SettingsError(
            f"{list(pose)} is not x y z qx qy qz qw: the last four must be a unit quaternion"
        )
    return from_unit_pose(*pose[:3], *(value / norm for value in pose[3:]))


def from_unit_pose(*pose: float) -> np.ndarray:
    """As `from_pose`, without its checks, for a quaternion whose length is exactly 1."""
    # In plain numbers, since odometry comes at 100 Hz and each NumPy call costs more than this.
    x, y, z, w = pose[3:]
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), pose[0]],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), pose[1]],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), pose[2]],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )


def inverse(a_from_b: np.ndarray) -> np.ndarray:
    """b_from_a. On a 4x4 matrix, NumPy's own spends most of its time on checks."""
    return cv2.invert(a_from_b)[1]


def differ_by(first: np.ndarray, second: np.ndarray) -> float:
    """The largest difference between two transforms' entries, in metres or about in radians."""
    return 0.0 if first is second else float(np.abs(first - second).max())


def to_pose(matrix: np.ndarray) -> tuple[float, ...]:
    """As x y z qx qy qz qw."""
    axis_rad = cv2.Rodrigues(np.ascontiguousarray(matrix[:3, :3]))[0].ravel()
    angle_rad = np.linalg.norm(axis_rad)
    vector = axis_rad * np.sinc(angle_rad / (2 * np.pi)) / 2
    return tuple(map(float, (*matrix[:3, 3], *vector, np.cos(angle_rad / 2))))


def pose_numbers(translation: Any, rotation: Any) -> tuple[float, ...]:
    """x y z qx qy qz qw, from a geometry_msgs Vector3 or Point and a Quaternion."""
    position = (translation.x, translation.y, translation.z)
    return (*position, rotation.x, rotation.y, rotation.z, rotation.w)


def from_message(translation: Any, rotation: Any) -> np.ndarray:
    """From a geometry_msgs Vector3 or Point, and a Quaternion."""
    return from_pose(pose_numbers(translation, rotation))


def apply(a_from_b: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """Nx3 points in frame b, as float32 in frame a."""
    if not len(points_m):
        return np.zeros((0, 3), np.float32)
    # Unlike a matrix product, this wakes no BLAS threads to spin against the network's.
    points_m = np.ascontiguousarray(points_m, np.float32)
    return cv2.transform(points_m[None], a_from_b[:3])[0]
