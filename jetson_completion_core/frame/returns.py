"""`Returns`: the table that holds measured points, fresh or remembered, as a camera sees them now."""

from __future__ import annotations

from typing import Sequence

import cv2
import numpy as np

from ..geometry.projection import MIN_DEPTH_M, Pinhole
from . import _native
from .tuning import CELL_PX, COLOUR_LEVELS, COLOUR_SHARE


def cell_shape(height: int, width: int, cell_px: int = CELL_PX) -> tuple[int, int]:
    """The shape of a map with a value for each cell of an image."""
    return -(-height // cell_px), -(-width // cell_px)


def in_cells(blocks: np.ndarray, camera: Pinhole) -> np.ndarray:
    """A map of blocks that are two cells wide and high, as a map of cells."""
    rows, columns = cell_shape(camera.height, camera.width)
    return np.repeat(np.repeat(blocks, 2, axis=0), 2, axis=1)[:rows, :columns]


def grown(cells: np.ndarray, reach: int) -> np.ndarray:
    """A bool map in which each True has spread to all cells within this many rows and columns."""
    return cv2.dilate(cells.view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)).view(bool)


class Returns:
    """N returns. The attributes are views of `table`, in the order of `Field` in native/arrays.h."""

    def __init__(self, table: np.ndarray) -> None:
        self.table = table
        self.size = table.shape[1]
        self.points_m = table[0:3]  # In the optical frame, at the present image's time.
        self.depth_m, self.columns, self.rows = table[2], table[3], table[4]
        self.pixels = table[3:5]  # The columns and the rows.
        # The colour in the image nearest its own time, at the present exposure. NaN is unknown.
        self.colours = table[5:8]
        self.age_s = table[8]  # How long before the present image it was measured.
        self.sigma_m = table[9]  # How far the errors in the rig's motion may have displaced it.
        self.between_beams = table[10]  # 1 if no shot of the newest scan went its way, or else 0.
        self.lidar_m = table[11:14]  # Where the LiDAR was when it measured this return.

    @classmethod
    def blank(cls, size: int = 0) -> Returns:
        """With zeros in every field."""
        return cls(np.zeros((_native.FIELDS, size), np.float32))

    @classmethod
    def of_map(cls, sparse_m: np.ndarray) -> Returns:
        """Those of an HxW map. Only their pixels and depths are known."""
        pixels = np.flatnonzero(sparse_m > 0)
        returns, rows = cls.blank(len(pixels)), pixels // sparse_m.shape[1]
        returns.rows[:], returns.columns[:] = rows, pixels - rows * sparse_m.shape[1]
        returns.depth_m[:] = sparse_m.ravel()[pixels]
        return returns

    @classmethod
    def joined(cls, parts: Sequence[Returns]) -> Returns:
        """A copy of all the parts, in their order."""
        return cls(np.concatenate([each.table for each in parts], axis=1)) if parts else cls.blank()

    def copy(self) -> Returns:
        """The same returns in a table of their own."""
        return Returns(self.table.copy())

    def only(self, chosen: np.ndarray) -> Returns:
        """A copy of those for which N bool are True."""
        table = np.empty((_native.FIELDS, np.count_nonzero(chosen)), np.float32)
        _native.copy_chosen(self.table, chosen, table)
        return Returns(table)

    def at(self, numbers: np.ndarray) -> Returns:
        """A copy of a few, by their indices."""
        return Returns(self.table.take(numbers, axis=1))

    def sample(self, most: int) -> Returns:
        """A copy of at most so many, from all over the table."""
        count = min(most, self.size)
        # The golden ratio keeps the choice from falling into step with the number of beams.
        places = np.arange(count) + np.arange(count) * 0.618 % 1
        return self.at((places * (self.size / max(count, 1))).astype(np.intp))

    def move(self, after_from_before: np.ndarray, camera: Pinhole) -> np.ndarray:
        """Carry them into another view, in place. Returns N bool: those that are in that view."""
        in_view = np.empty(self.size, bool)
        _native.move(self.table, after_from_before, camera, MIN_DEPTH_M, in_view)
        return in_view

    def drawn(
        self, shape: tuple[int, int], chosen: np.ndarray | None = None, cell_px: int = 1
    ) -> np.ndarray:
        """A map with the nearest depth in each pixel or cell, and 0 where there is none."""
        depth_m = np.zeros(shape, np.float32)
        chosen = np.ones(self.size, bool) if chosen is None else chosen
        _native.draw(self.table, chosen, cell_px, depth_m)
        return depth_m

    def look_up(self, values: np.ndarray, cell_px: int = CELL_PX) -> np.ndarray:
        """N float32: the value of a map of cells at each return, and 0 outside the map."""
        found = np.empty(self.size, np.float32)
        _native.look_up(self.table, np.asarray(values, np.float32), cell_px, found)
        return found

    def shown_in(self, depth_m: np.ndarray) -> np.ndarray:
        """N bool: those whose pixel in a full-size map has exactly their depth."""
        return self.look_up(depth_m, 1) == self.depth_m

    def summed(
        self, weights: np.ndarray, shape: tuple[int, int], cell_px: int = CELL_PX
    ) -> np.ndarray:
        """A map with the sum of the returns' weights in each cell."""
        sums = np.zeros(shape, np.float32)
        _native.add_up(self.table, np.asarray(weights, np.float32), cell_px, sums)
        return sums

    def take_colours(self, rgb: np.ndarray) -> None:
        """Give each the colour of its pixel."""
        _native.take_colours(self.table, rgb)

    def compared(self, rgb: np.ndarray, reach_px: int = 1) -> np.ndarray:
        """3xN: each return's misfit in colour, and the darkest and brightest level around its pixel.

        A misfit of up to 1 is the same colour. An unknown colour has no misfit.
        """
        found = np.empty((3, self.size), np.float32)
        _native.compare_colours(self.table, rgb, reach_px, COLOUR_SHARE, COLOUR_LEVELS, found)
        return found

    def passed_by_m(self, scan: Returns, camera: Pinhole, spread: int = 0) -> np.ndarray:
        """N float32: how far beyond each return a shot of `scan` ended that went its way.

        It is infinite where none did. The rays are the LiDAR's, which sees past what the camera
        sees. Each is two pixels wide and one high, and grows by `spread` times that on every side.
        """
        beyond_m = np.full(self.size, np.inf, np.float32)
        if scan.size:
            lidar_m = scan.lidar_m[:, scan.size // 2].copy()
            _native.along_rays(self.table, scan.table, lidar_m, camera, 2, 1, spread, beyond_m)
        return beyond_m
