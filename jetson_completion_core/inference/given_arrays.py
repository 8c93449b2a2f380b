"""Checking the arrays that a Python caller gives, and turning them into the sensors' classes."""

from __future__ import annotations

import numpy as np

from ..errors import DataError, FrameError
from ..geometry.projection import Pinhole
from ..sensors.camera import Calibration, CameraView
from ..sensors.clouds import Scan
from ..sensors.messages import as_records
from ..sensors.sparse_depth import PlacedScan


def checked_rgb(rgb: np.ndarray) -> np.ndarray:
    """The image as contiguous HxWx3 uint8."""
    rgb = np.asarray(rgb)
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
        raise DataError(f"the image must be HxWx3 uint8, not {rgb.shape} {rgb.dtype}")
    return np.ascontiguousarray(rgb)


def view_of(k: np.ndarray, width: int, height: int) -> CameraView:
    """The view of a rectified camera with this 3x3 K."""
    k = np.asarray(k, float)
    if k.shape != (3, 3) or not np.allclose(k[2], (0, 0, 1)):
        raise DataError(f"k must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], not {k.tolist()}")
    try:
        calibration = Calibration.from_pinhole(Pinhole.from_matrix(k, width, height))
        return CameraView(calibration, width, height, rectified=True)
    except FrameError as error:
        raise DataError(
            f"k must be in pixels of the {width}x{height} image, which {k.tolist()} is not"
        ) from error


def placed_points(points_m: np.ndarray, camera_from_lidar: np.ndarray) -> PlacedScan:
    """Nx3 points with their 4x4 transform. A fourth column, such as intensity, is ignored."""
    points_m, matrix = np.asarray(points_m), np.asarray(camera_from_lidar, float)
    if points_m.ndim != 2 or points_m.shape[1] not in (3, 4) or points_m.dtype.kind != "f":
        raise DataError(
            f"the points must be Nx3 float metres, not {points_m.shape} {points_m.dtype}"
        )
    if matrix.shape != (4, 4):
        raise DataError(f"camera_from_lidar must be a 4x4 matrix, not of shape {matrix.shape}")
    rotation = matrix[:3, :3]
    if not (
        np.isfinite(matrix).all()
        and np.allclose(matrix[3], (0, 0, 0, 1))
        and np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02)
        and np.linalg.det(rotation) > 0
    ):
        raise DataError(
            "camera_from_lidar must hold a rotation, with the translation in its last column and "
            "0 0 0 1 as its last row"
        )
    return PlacedScan(Scan(as_records(points_m[:, :3]), 0), matrix)
