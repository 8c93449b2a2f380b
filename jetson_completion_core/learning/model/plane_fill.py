"""The geometric fill that the `guarded` network corrects. It has no weights and stays in FP32.

Each cell finds the weighted centre of its nearest returns above, below, left and right, in
position and in inverse depth. Those four centres lie on any plane that the returns lie on, so the
plane through them is exact for every scan pattern. A cell has 4x4 slots for returns. In a cell of
8 columns, a slot holds the nearer of two pixels.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .cells import ROWS, channel_max, channel_sum, differences, pack

SLOTS = ROWS * ROWS
AROUND = [1, 7, 3, 5, 0, 2, 6, 8]  # Of 3x3 cells: above, below, left, right, and the corners.
_NO_DEPTH_M, _FARTHEST_M = 1e-6, 1e6
# The depths that a pixel may take instead of the fill: 4 sides, 6 extremes and 4 neighbours.
CANDIDATES = 14
NEAREST_CANDIDATE, FARTHEST_CANDIDATE = 6, 7
WIDE_NEAREST_CANDIDATE = 8
# These turn the results of `extremes_of` into log ratios to the base.
EXTREME_SIGNS = torch.tensor([-1.0, 1.0] * 3).reshape(1, 6, 1, 1)
FEATURES = 2 * SLOTS + 2 * CANDIDATES + 4

# A return's weight is (1 + distance / reach) ** -8: the nearest wins, as with an exponential,
# but the tail crosses a whole image without underflow.
REACH_PX = 12.0
_GAIN = 1e6
LEAK = 1e-12
TINY = 1e-24


class PlaneGeometry(NamedTuple):
    """All but `log_base` is free of the scene's scale. Depths are log ratios to the base."""

    log_base: Tensor  # Bx1.
    mask: Tensor  # Bx16: 1 where a slot has a return.
    behind: Tensor  # Bx16: each return; close to its log ratio while that is small.
    sides: Tensor  # Bx4: the centres above, below, left and right.
    reach: Tensor  # Bx4: how far away those are.
    extremes: Tensor  # Bx6: the nearest and the farthest return in three windows; far off if none.
    around: Tensor  # Bx8: the base of the cells in `AROUND`.


def weight_at(distance_px: Tensor) -> Tensor:
    """Of a return at this distance."""
    falloff = REACH_PX / (REACH_PX + distance_px)
    for _ in range(3):
        falloff = falloff * falloff
    return _GAIN * falloff


def distance_of(weight: Tensor) -> Tensor:
    """How far away a single return with this weight would be, plus the reach."""
    return (REACH_PX * _GAIN**0.25) / weight.sqrt().sqrt().sqrt()


def extremes_of(inverse: Tensor, depth_m: Tensor, base: Tensor, borrows: bool = False) -> Tensor:
    """The nearest and the farthest return within 1, 3 and 7 cells.

    Each is the log of how many times nearer, or farther, than the base it is. If it `borrows`, a
    cell without returns takes those above and below it as its own.
    """
    own = torch.cat([channel_max(inverse), channel_max(depth_m)], dim=1)
    close = F.max_pool2d(own, 3, 1, 1)
    wide = F.max_pool2d(close, 5, 1, 2)
    if borrows:
        own = own + F.max_pool2d(own, (7, 1), 1, (3, 0)) * (1 - (own * 1e6).clamp(max=1))
    unit = torch.cat([1 / base, base], dim=1)
    return torch.cat([own * unit, close * unit, wide * unit], dim=1).clamp(min=1e-4).log()


def reach_of(gap_px: Tensor, distance_px: Tensor) -> Tensor:
    """Bounded features of the gaps above and below, and of the distances left and right."""
    reach = torch.cat([gap_px + 2, distance_px[:, 2:] / 2], dim=1)
    return 2 - 32 / (reach + 8)


class PlaneFill(nn.Module):
    """Sparse depth, Bx1xHxW in metres with 0 for no return, to a `PlaneGeometry`."""

    neighbours: Tensor
    row_sums: Tensor
    row_moments: Tensor
    signs: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.columns = columns
        row_sums = torch.eye(ROWS).repeat_interleave(ROWS, 1)
        constants = {
            "neighbours": differences(AROUND),
            "row_sums": row_sums,
            "row_moments": row_sums * (torch.arange(SLOTS) % ROWS - (ROWS - 1) / 2),
            "signs": EXTREME_SIGNS,
        }
        for name, values in constants.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, sparse_m: Tensor) -> PlaneGeometry:
        inverse = (sparse_m - _NO_DEPTH_M).reciprocal()  # Negative where there is no return.
        if self.columns > ROWS:
            inverse = F.max_pool2d(inverse, (1, self.columns // ROWS))
        inverse = F.relu(pack(inverse))
        mask = (inverse * _FARTHEST_M).clamp(max=1)
        base, sides, reach = self._look_around(mask, inverse)
        base_m = base.reciprocal()
        log_base = base_m.log()
        around = F.conv2d(
            F.pad(log_base, (1, 1, 1, 1), mode="replicate"), self.neighbours
        ).contiguous()
        extremes = extremes_of(inverse, mask / (inverse + TINY), base, borrows=True) * self.signs
        behind = (base - inverse) * base_m
        return PlaneGeometry(log_base, mask, behind, (base / sides).log(), reach, extremes, around)

    def _look_around(self, mask: Tensor, inverse: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The base's inverse depth; that of the four sides; and how far away each side is."""
        weights, *moments = self._moments(mask, inverse)
        # A side without returns borrows from the others, and so does a frame without any.
        weights, sides, across, down = (
            part + (channel_sum(part[:, :2]) * LEAK + TINY) for part in (weights, *moments)
        )
        sides, across, down = sides / weights, across / weights, down / weights
        distance_px = distance_of(weights)
        gap_px = torch.maximum(down[:, :2].abs(), distance_px[:, :2] - REACH_PX) + 1e-3

        # A point between the centres above and below, and from there along the plane to the cell.
        above_px, below_px = gap_px.split(1, dim=1)
        share = above_px / (above_px + below_px)
        points, falls, runs = [], [], []
        for part in (sides, across, down):
            above, below, left, right = part.split(1, dim=1)
            falls.append(below - above)
            runs.append(right - left)
            points.append(above + share * falls[-1])
        (level, x, y), (fall, fall_x, fall_y), (run, run_x, run_y) = points, falls, runs
        area = run_x * fall_y - run_y * fall_x
        rise = run * (x * fall_y - y * fall_x) + fall * (y * run_x - x * run_y)
        base = level - rise * area / (area * area + 1)
        # At an edge the centres lie on no one plane, and that through them must not overshoot.
        base = torch.minimum(torch.maximum(base, -channel_max(-sides)), channel_max(sides))
        return base, sides, reach_of(gap_px, distance_px)

    def _moments(self, mask: Tensor, inverse: Tensor) -> list[Tensor]:
        """For each side, Bx4 each: the sum of weights, and of inverse depth, x and y under them."""
        batch, _, height, width = mask.shape

        def by_row(sums: Tensor, slots: Tensor) -> Tensor:
            return (sums @ slots.reshape(batch, SLOTS, -1)).reshape(batch, 1, ROWS * height, width)

        rows, columns = (
            torch.arange(n, device=mask.device).float() * ROWS for n in (height, width)
        )
        source_rows = torch.cat([rows + (row - (ROWS - 1) / 2) for row in range(ROWS)])
        drop, run = source_rows - rows[:, None], columns[:, None] - columns
        vertical, horizontal = weight_at(drop.abs()), weight_at(run.abs())
        halves = torch.stack([vertical * (side * 2).clamp(0, 1) for side in (-drop, drop)])
        left, right = (horizontal * side.clamp(0, 1) for side in (-run, run))

        def sideways(parts: Tensor, factor: Tensor | float = 1.0) -> Tensor:
            both = channel_sum(parts)
            sums = [parts @ (horizontal * factor), both @ (left * factor), both @ (right * factor)]
            return torch.cat(sums, dim=1)

        count = by_row(self.row_sums, mask)
        weights = halves @ count
        return [
            sideways(weights),
            sideways(halves @ by_row(self.row_sums, inverse)),
            sideways(halves @ by_row(self.row_moments, mask)) + sideways(weights, run),
            sideways((halves * drop) @ count),
        ]
