"""Returns that the LiDAR sees, from its own position, behind things that hide them from the camera."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from .projection import Pinhole, z_buffer

_CELL_PX = 4
# The network has learned to correct less parallax than this, and does it more finely.
_MIN_PARALLAX_PX = 14.0
_MIN_RATIO = 1.3
_MAX_GAP_CELLS = 15
_WINDOW_CELLS = 3


class Parallax(NamedTuple):
    """A camera, and a LiDAR's position in its frame: 3 numbers, or 3xN with one for each pixel."""

    camera: Pinhole
    lidar_m: np.ndarray

    def at(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far down and across, in pixels, the LiDAR's ray moves per 1/m of inverse depth."""
        camera, (x_m, y_m, z_m) = self
        down = camera.fy * y_m - (rows - camera.cy) * z_m
        return down, camera.fx * x_m - (columns - camera.cx) * z_m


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
    inverse, window = occupied / np.maximum(nearest_m, 1e-3), _kernel(occupied)
    front = cv2.morphologyEx(inverse, cv2.MORPH_CLOSE, window).ravel()[cells]
    suspects = np.flatnonzero(front * depth_m > _MIN_RATIO)
    cells, front, depth_m = cells[suspects], front[suspects], depth_m[suspects]
    parallax = Parallax(camera, lidar_m if lidar_m.ndim == 1 else lidar_m[suspects].T)
    step = front - 1 / depth_m
    down, across = (shift * step for shift in parallax.at(rows[suspects], columns[suspects]))
    is_hidden = np.hypot(across, down) > _MIN_PARALLAX_PX
    # Vertical parallax cannot hide what is seen between the bars of a railing.
    vertical = np.flatnonzero(is_hidden & (np.abs(down) > 2 * np.abs(across)))
    if len(vertical):
        in_column = cv2.morphologyEx(inverse, cv2.MORPH_CLOSE, window[:, :1].copy()).ravel()
        is_hidden[vertical] = in_column[cells[vertical]] * depth_m[vertical] > _MIN_RATIO
    result = np.zeros(len(pixels), bool)
    result[suspects] = is_hidden
    return result


def _kernel(occupied: np.ndarray) -> np.ndarray:
    """As tall as the usual gap between beams, and narrow, so as not to close a railing's gaps."""
    sampled = np.ascontiguousarray(occupied[:, ::8].T).view(bool)
    gaps = np.append(np.diff(np.flatnonzero(sampled)), 1)
    gap = int(np.sort(gaps)[len(gaps) * 9 // 10])
    return np.ones((min(gap + 1, _MAX_GAP_CELLS) | 1, _WINDOW_CELLS), np.uint8)
