"""Which returns the memory keeps, so that its size is bounded."""

from __future__ import annotations

import math

import numpy as np

from ..geometry.projection import Pinhole, z_buffer
from .returns import Returns

MOST_RETURNS = 32_000  # What they cover is divided into about so many cells, and each keeps one.
_AGEING_PER_S = 0.1  # In a cell, a return a second older must be so much nearer to stay.
_MOST_SPARED = 3000
_FAILED_RANK = np.float32(1e3)


def thinned(
    returns: Returns,
    kept: np.ndarray,
    failed: np.ndarray,
    occluded: np.ndarray,
    outstanding: np.ndarray,
    camera: Pinhole,
) -> Returns:
    """Of the `kept` returns, one in each cell: the nearest that holds, unless it is much older.

    Occluded returns have cells of their own, so that a bar is still there when a walker has passed.
    `outstanding` ones are spared, since few beams ever hit a thin thing.
    The masks are for the first returns. All after those are new.
    """
    old, rows, columns = len(kept), returns.rows, returns.columns
    area_px = (rows.max() - rows.min() + 1) * (columns.max() - columns.min() + 1)
    area_px = max(float(area_px) / MOST_RETURNS, 2)
    down_px = int(math.sqrt(area_px / 1.5))  # Flat cells, since what lies between beams is flat.
    across_px = math.ceil(area_px / down_px)
    count = -(-camera.height // down_px) * -(-camera.width // across_px)
    cells = returns.cells(camera.width, across_px, down_px)
    cells[:old] += count * occluded
    rank = (1 + _AGEING_PER_S * returns.age_s) / returns.inverse
    rank[:old] *= 1 + _FAILED_RANK * (failed & ~occluded)
    spared = np.flatnonzero(kept & outstanding & ~(failed | occluded))
    spared = spared[:: len(spared) // _MOST_SPARED + 1]
    cells[spared] = 2 * count + np.arange(len(spared))
    entered = np.concatenate([np.flatnonzero(kept), np.arange(old, returns.size)])
    cells, rank = cells[entered], rank[entered]
    best = z_buffer(cells, rank, (1, 2 * count + len(spared))).ravel()
    won = np.flatnonzero(best[cells] == rank)
    # Of two with the same rank, the one that writes last has the cell.
    cells, winners = cells[won], entered[won]
    best[cells] = winners
    return returns.only(winners[best[cells] == winners])
