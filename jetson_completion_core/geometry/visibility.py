"""Hidden returns: those that lie behind what the camera sees.

There is one rule. Gaps between returns that are narrower than the gap between beams are closed,
and a return that lies well behind the surface so made is hidden.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from .projection import Pinhole, z_buffer

CELL_PX = 4
HIDDEN_RATIO = 1.3
# The network has learned to correct less parallax than this, and does it more finely.
_MIN_PARALLAX_PX = 14.0
_MAX_GAP_CELLS = 15
_WINDOW_CELLS = 3


class Parallax(NamedTuple):
    """A camera, and a LiDAR's position in its frame: 3 numbers, or 3xN with one for each pixel."""

    camera: Pinhole
    lidar_m: np.ndarray

    def at(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far down and across, in pixels, the LiDAR's ray moves per 1/m of inverse depth."""
        camera, lidar_m = self
        x_m, y_m, z_m = lidar_m.tolist() if lidar_m.ndim == 1 else lidar_m
        down = camera.fy * y_m - (rows - camera.cy) * z_m
        return down, camera.fx * x_m - (columns - camera.cx) * z_m


class Front:
    """The nearest surface that a map of returns shows, as inverse depth."""

    def __init__(self, nearest_m: np.ndarray, window: tuple[int, int] | None = None) -> None:
        """The default `window` is as tall as a beam gap, and too narrow to close a railing."""
        occupied = nearest_m > 0
        self._returns = occupied / np.maximum(nearest_m, np.float32(1e-3))
        self.window = window or (_beam_gap(occupied), _WINDOW_CELLS)
        kernel = np.ones(self.window, np.uint8)
        self.inverse = cv2.morphologyEx(self._returns, cv2.MORPH_CLOSE, kernel)

    @staticmethod
    def nearest_m(camera: Pinhole, cells: np.ndarray, depth_m: np.ndarray) -> np.ndarray:
        """The map of returns in flat cells of `CELL_PX` squared."""
        return z_buffer(cells, depth_m, (-(-camera.height // CELL_PX), -(-camera.width // CELL_PX)))

    def hides(self, cells: np.ndarray, depth_m: np.ndarray) -> np.ndarray:
        """N bool, for returns at flat indices of the map."""
        return self.inverse.ravel()[cells] * depth_m > HIDDEN_RATIO


def without_hidden(sparse_m: np.ndarray) -> np.ndarray:
    """An HxW map less its hidden returns, where the LiDAR's position is not known."""
    return sparse_m * (Front(sparse_m, (9, 9)).inverse * sparse_m <= HIDDEN_RATIO)


def hidden(
    camera: Pinhole, pixels: np.ndarray, depth_m: np.ndarray, lidar_m: np.ndarray
) -> np.ndarray:
    """N bool: a scan's hidden returns, where parallax explains them.

    `pixels` are flat indices, and `lidar_m` is the LiDAR's position in the camera's frame:
    one for all returns, or Nx3 with one for each.
    """
    rows = pixels.astype(np.int32) // camera.width  # np.divmod is several times slower.
    columns = pixels.astype(np.int32) - rows * camera.width
    cells = (rows // CELL_PX * -(-camera.width // CELL_PX) + columns // CELL_PX).astype(np.intp)
    nearest_m = Front.nearest_m(camera, cells, depth_m)
    front = Front(nearest_m)
    suspects = np.flatnonzero(front.hides(cells, depth_m))
    cells, depth_m = cells[suspects], depth_m[suspects]
    parallax = Parallax(camera, lidar_m if lidar_m.ndim == 1 else lidar_m[suspects].T)
    step = front.inverse.ravel()[cells] - 1 / depth_m
    down, across = (shift * step for shift in parallax.at(rows[suspects], columns[suspects]))
    is_hidden = np.hypot(across, down) > _MIN_PARALLAX_PX
    # Vertical parallax cannot hide what is seen between the bars of a railing.
    vertical = np.flatnonzero(is_hidden & (np.abs(down) > 2 * np.abs(across)))
    if len(vertical):
        in_column = Front(nearest_m, (front.window[0], 1))
        is_hidden[vertical] = in_column.hides(cells[vertical], depth_m[vertical])
    result = np.zeros(len(pixels), bool)
    result[suspects] = is_hidden
    return result


def _beam_gap(occupied: np.ndarray) -> int:
    """An odd number of rows that spans the usual gap between beams."""
    gaps = np.append(np.diff(np.flatnonzero(np.ascontiguousarray(occupied[:, ::8].T))), 1)
    return min(int(np.sort(gaps)[len(gaps) * 9 // 10]) + 1, _MAX_GAP_CELLS) | 1
