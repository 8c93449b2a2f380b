"""`Neighbours`: the index of a scan, which says what lies above, below and in front of a place."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..geometry.projection import Pinhole
from . import _native
from .returns import Returns, cell_shape
from .tuning import (
    CELL_PX,
    DEPTH_ERROR_SHARE,
    LEARNED_PARALLAX_PX,
    OTHER_SURFACE,
    RANGE_NOISE_M,
    WIDEST_GAP_PX,
)


class Between(NamedTuple):
    """For N places, the scan's returns above and below. All are 0 unless there are both."""

    nearer_m: np.ndarray
    farther_m: np.ndarray
    plane_m: np.ndarray  # The depth at that place of a plane through the two.
    colour_levels: np.ndarray  # How much the place's colour differs from the more similar one's.


def front_of(nearest_m: np.ndarray, window: tuple[int, int]) -> np.ndarray:
    """The inverse depth of the nearest surface in a map of returns, with smaller gaps closed."""
    inverse = np.empty_like(nearest_m)
    _native.close_gaps(nearest_m, window[0] // 2, window[1] // 2, inverse)
    return inverse


def without_hidden(sparse_m: np.ndarray) -> np.ndarray:
    """An HxW map less its hidden returns, where the LiDAR's position is not known."""
    return sparse_m * (
        front_of(np.ascontiguousarray(sparse_m, np.float32), (9, 9)) * sparse_m <= OTHER_SURFACE
    )


def parallax_px(returns: Returns, camera: Pinhole) -> tuple[np.ndarray, np.ndarray]:
    """How far down and across each one's LiDAR ray moves in the image, per 1/m of inverse depth."""
    x_m, y_m, z_m = returns.lidar_m
    down = camera.fy * y_m - (returns.rows - camera.cy) * z_m
    return down, camera.fx * x_m - (returns.columns - camera.cx) * z_m


class Neighbours:
    """Maps of cells, for the `chosen` returns or all."""

    def __init__(self, returns: Returns, camera: Pinhole, chosen: np.ndarray | None = None) -> None:
        self.returns, self.camera = returns, camera
        self._chosen = np.ones(returns.size, bool) if chosen is None else chosen
        shape = cell_shape(camera.height, camera.width)
        self.nearest_m = np.empty(shape, np.float32)  # 0 in a cell without a return.
        # The number of the closest return in the same column of cells, or -1.
        self.above, self.below = np.empty((2, *shape), np.int32)
        _native.index_returns(
            returns.table, self._chosen, CELL_PX, self.nearest_m, self.above, self.below
        )
        filled = (self.nearest_m[:, ::8].T > 0).ravel().nonzero()[0]
        gaps = filled[1:] - filled[:-1]
        gaps.sort()
        usual = int(gaps[len(gaps) * 9 // 10]) if len(gaps) else 1
        self.gap_cells = min(usual, WIDEST_GAP_PX // CELL_PX - 2)  # From one beam to the next.
        self._front: np.ndarray | None = None

    @property
    def front(self) -> np.ndarray:
        """The inverse depth of the nearest surface. It spans beams, but not the bars of a railing."""
        if self._front is None:
            self._front = front_of(self.nearest_m, (self.gap_cells + 1 | 1, 3))
        return self._front

    def hides(self, others: Returns) -> np.ndarray:
        """N bool: those that lie well behind `front`."""
        return others.look_up(self.front) * others.depth_m > OTHER_SURFACE

    def hidden(self) -> np.ndarray:
        """N bool: the scan's own returns that only the LiDAR sees, from where it is mounted."""
        hidden = self.hides(self.returns)
        behind = self.returns.only(hidden)
        step = behind.look_up(self.front) - 1 / behind.depth_m
        down, across = (np.abs(shift * step) for shift in parallax_px(behind, self.camera))
        explained, vertical = np.hypot(down, across) > LEARNED_PARALLAX_PX, down > 2 * across
        if (explained & vertical).any():  # That cannot hide what is seen between upright bars.
            in_column = front_of(self.nearest_m, (self.gap_cells + 1 | 1, 1))
            explained &= ~vertical | (behind.look_up(in_column) * behind.depth_m > OTHER_SURFACE)
        hidden[hidden] = explained
        return hidden

    def between(self, places: Returns) -> Between:
        """What the scan shows above and below each of these."""
        found = np.empty((4, places.size), np.float32)
        index = self.returns.table, self.above, self.below
        _native.between(places.table, *index, CELL_PX, WIDEST_GAP_PX, found)
        return Between(*found)

    def bears_out(self, places: Returns, unknown: bool = False) -> np.ndarray:
        """N bool: those that lie on the surface which the scan shows around them.

        Where the scan shows no surface, the answer is `unknown`.
        """
        plane_m, depth_m = self.between(places).plane_m, places.depth_m
        on_it = np.abs(plane_m - depth_m) < RANGE_NOISE_M + DEPTH_ERROR_SHARE * depth_m
        return np.where(plane_m > 0, on_it, unknown)

    def next_beams_m(self, places: Returns) -> np.ndarray:
        """2xN: the depths of the closest returns above and below each one, or infinity.

        The adjacent cells are passed over, since a slanting beam runs through them itself.
        """
        shape = self.above.shape
        columns, rows = ((places.pixels + 0.5) / CELL_PX).astype(np.intp)
        above = self.above.take(np.ravel_multi_index((rows - 2, columns), shape, "clip"))
        below = self.below.take(np.ravel_multi_index((rows + 2, columns), shape, "clip"))
        return np.append(self.returns.depth_m, np.float32(np.inf))[np.array([above, below])]

    def groups(self, gap_m: float, gap_share: float) -> np.ndarray:
        """N int32: the same number for the returns that neighbours of a similar depth connect."""
        groups, reach_px = np.empty(self.returns.size, np.int32), 2 * CELL_PX * (self.gap_cells + 1)
        index = self.returns.table, self._chosen, self.above
        _native.group(*index, CELL_PX, reach_px, gap_m, gap_share, groups)
        return groups
