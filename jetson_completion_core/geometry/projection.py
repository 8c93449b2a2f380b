"""Pinhole geometry: points to depth maps and back. Pixel centres are at whole coordinates."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

MIN_DEPTH_M, MAX_DEPTH_M = 0.05, 10_000.0
_WIDEST_RAD = 1.55


@dataclass(frozen=True)
class Pinhole:
    """A camera without distortion."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, width: int, height: int) -> Pinhole:
        """From a 3x3 K or a 3x4 P."""
        return cls(width, height, *(float(matrix[at]) for at in ((0, 0), (1, 1), (0, 2), (1, 2))))

    @property
    def matrix(self) -> np.ndarray:
        """The 3x3 K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def resized(self, width: int, height: int) -> Pinhole:
        """The same view at another resolution."""
        x_scale, y_scale = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * x_scale - 0.5, (self.cy + 0.5) * y_scale - 0.5
        return Pinhole(width, height, self.fx * x_scale, self.fy * y_scale, cx, cy)

    def rays(self) -> np.ndarray:
        """HxWx3 float32: the point at a depth of 1 m behind each pixel."""
        rays = np.ones((self.height, self.width, 3), np.float32)
        rays[..., 0] = (np.arange(self.width) - self.cx) / self.fx
        rays[..., 1] = ((np.arange(self.height) - self.cy) / self.fy)[:, None]
        return rays

    def ahead(
        self, points_m: np.ndarray, spare_rad: float = 0.0, spare_m: float = 0.0
    ) -> np.ndarray:
        """The indices of Nx3 points that lie between the view's sides, with so much to spare.

        Most of a sweep lies beside or behind the camera, and this cheap test leaves it out.
        """
        half_rad = math.atan((max(abs(self.cx), abs(self.width - self.cx)) + 2) / abs(self.fx))
        half_rad += spare_rad
        if half_rad > _WIDEST_RAD:
            return np.arange(len(points_m))
        with np.errstate(invalid="ignore", over="ignore"):
            limit_m = points_m[:, 2] * math.tan(half_rad)
            limit_m += spare_m / math.cos(half_rad)
            return np.flatnonzero(np.abs(points_m[:, 0]) < limit_m)

    def sees(self, points_m: np.ndarray) -> np.ndarray:
        """N bool: the Nx3 optical-frame points that are in view."""
        return self._pixels(points_m)[0]

    def locate(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of Nx3 optical-frame points, those in view: their indices, flat pixels and depths."""
        ahead = self.ahead(points_m)
        seen, pixels, depth_m = self.projected(points_m.take(ahead, axis=0))
        return ahead[seen], pixels, depth_m

    def projected(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `locate`, for points of which most are in view."""
        inside, column, row, depth_m = self._pixels(points_m)
        seen = np.flatnonzero(inside)
        pixels = row[seen].astype(np.intp) * self.width + column[seen].astype(np.intp)
        return seen, pixels, depth_m[seen].astype(np.float32, copy=False)

    def _pixels(self, points_m: np.ndarray) -> tuple[np.ndarray, ...]:
        """Which points are in view, their places from the image's corner, and their depths."""
        x_m, y_m, depth_m = np.ascontiguousarray(points_m.T)
        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            column = x_m / depth_m * self.fx + (self.cx + 0.5)
            row = y_m / depth_m * self.fy + (self.cy + 0.5)
        inside = (column >= 0) & (column < self.width) & (row >= 0) & (row < self.height)
        return inside & (depth_m > MIN_DEPTH_M) & (depth_m < MAX_DEPTH_M), column, row, depth_m

    def project(self, points_m: np.ndarray) -> np.ndarray:
        """Nx3 optical-frame points to HxW float32 metres, 0 where there is none."""
        _, pixels, depth_m = self.locate(points_m)
        return z_buffer(pixels, depth_m, (self.height, self.width))

    def project_beams(
        self, points_m: np.ndarray, beams: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `project`, and an HxW int16 map of the beam behind each pixel, -1 for none."""
        indices, pixels, depth_m = self.locate(points_m)
        sparse_m = z_buffer(pixels, depth_m, (self.height, self.width))
        won = sparse_m.ravel()[pixels] == depth_m
        beam_map = np.full(sparse_m.shape, -1, np.int16)
        beam_map.ravel()[pixels[won]] = beams[indices[won]]
        return sparse_m, beam_map


def z_buffer(pixels: np.ndarray, depth_m: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The nearest depth on each flat pixel index."""
    # np.minimum.at is slow before NumPy 1.25, and so is sorting everything: only the few
    # points that two writes have left hidden are sorted.
    buffer = np.zeros(shape[0] * shape[1], np.float32)
    for _ in range(2):
        buffer[pixels] = depth_m
        hidden = np.flatnonzero(depth_m < buffer[pixels])
        pixels, depth_m = pixels[hidden], depth_m[hidden]
    far_to_near = np.argsort(-depth_m)
    buffer[pixels[far_to_near]] = depth_m[far_to_near]
    return buffer.reshape(shape)


def resize_sparse(sparse_m: np.ndarray, width: int, height: int) -> np.ndarray:
    """Move each return to its pixel at another resolution. Returns are never averaged."""
    if sparse_m.shape == (height, width):
        return sparse_m
    rows, columns = np.divmod(np.flatnonzero(sparse_m > 0), sparse_m.shape[1])
    new_rows = ((rows + 0.5) * (height / sparse_m.shape[0])).astype(np.intp)
    new_columns = ((columns + 0.5) * (width / sparse_m.shape[1])).astype(np.intp)
    return z_buffer(new_rows * width + new_columns, sparse_m[rows, columns], (height, width))


def size_within(width: int, height: int, pixel_budget: int) -> tuple[int, int]:
    """The largest width and height of the same shape with no more pixels than the budget."""
    scale = math.sqrt(pixel_budget / (width * height))
    if scale >= 1:
        return width, height
    return max(1, int(width * scale + 1e-6)), max(1, int(height * scale + 1e-6))
