"""Returns that the LiDAR sees, from its own position, behind things that hide them from the camera."""

from __future__ import annotations

import cv2
import numpy as np

from .projection import Pinhole, z_buffer

_CELL_PX = 4
# The network has learned to correct less parallax than this, and does it more finely.
_MIN_PARALLAX_PX = 14.0
_MIN_RATIO = 1.3
_MAX_GAP_CELLS = 15


def hidden(
    camera: Pinhole, pixels: np.ndarray, depth_m: np.ndarray, lidar_m: np.ndarray
) -> np.ndarray:
    """N bool: the returns that lie among much nearer ones, where parallax explains it.

    `pixels` are flat indices, and `lidar_m` is the LiDAR's position in the camera's frame:
    one for all returns, or Nx3 with one for each.
    """
    rows = pixels.astype(np.int32) // camera.width  # np.divmod is several times slower.
    columns = pixels.astype(np.int32) - rows * camera.width
    shape = -(-camera.height // _CELL_PX), -(-camera.width // _CELL_PX)
    cells = (rows // _CELL_PX * shape[1] + columns // _CELL_PX).astype(np.intp)
    nearest_m = z_buffer(cells, depth_m, shape)
    occupied = (nearest_m > 0).view(np.uint8)
    inverse, square = occupied / np.maximum(nearest_m, 1e-3), _kernel(occupied)
    front = cv2.morphologyEx(inverse, cv2.MORPH_CLOSE, square).ravel()[cells]
    suspects = np.flatnonzero(front * depth_m > _MIN_RATIO)
    lidar_m = lidar_m if lidar_m.ndim == 1 else lidar_m[suspects].T
    across = camera.fx * lidar_m[0] - (columns[suspects] - camera.cx) * lidar_m[2]
    down = camera.fy * lidar_m[1] - (rows[suspects] - camera.cy) * lidar_m[2]
    parallax_px = np.hypot(across, down) * (front[suspects] - 1 / depth_m[suspects])
    result = np.zeros(len(pixels), bool)
    result[suspects] = parallax_px > _MIN_PARALLAX_PX
    # Vertical parallax cannot hide what is seen between the bars of a railing.
    vertical = suspects[result[suspects] & (np.abs(down) > 2 * np.abs(across))]
    if len(vertical):
        in_column = cv2.morphologyEx(inverse, cv2.MORPH_CLOSE, square[:, :1].copy()).ravel()
        result[vertical] = in_column[cells[vertical]] * depth_m[vertical] > _MIN_RATIO
    return result


def _kernel(occupied: np.ndarray) -> np.ndarray:
    """A square that spans the usual gap between returns."""
    sampled = np.ascontiguousarray(occupied[:, ::8].T).view(bool)
    gaps = np.append(np.diff(np.flatnonzero(sampled)), 1)
    gap = int(np.sort(gaps)[len(gaps) * 9 // 10])
    return np.ones((min(gap + 1, _MAX_GAP_CELLS) | 1,) * 2, np.uint8)
