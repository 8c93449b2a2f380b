"""The geometric fill of the `guided` and `surfaces` variants. It has no weights and stays in FP32.

It works on cells of 4x4 pixels. Each cell looks for its nearest returns above, below, left and
right, and interpolates inverse depth between the first two, which is exact on a plane
under level beams.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..cells import ROWS, bilinear, channel_sum, pack
from ..plane_fill import LEAK, REACH_PX, TINY, distance_of, extremes_of, reach_of, weight_at

CELL = ROWS
PIXELS = CELL * CELL
_MIN_DEPTH_M = 1e-3


class Fill(NamedTuple):
    """All at a quarter of the resolution; 16 channels are the pixels of a cell."""

    log_base: Tensor  # Bx1: log depth of each cell.
    detail: Tensor  # Bx16: the smoothly upsampled base, relative to the cell's.
    candidates: Tensor  # Bx14: log depths that a pixel may take instead, relative to the cell's.
    features: Tensor  # Bx64: bounded, and free of the scene's scale.


class Geometry(NamedTuple):
    """A `Fill` before its features are made. All but `log_base` is free of the scene's scale."""

    log_base: Tensor
    detail: Tensor
    candidates: Tensor
    mask: Tensor  # Bx16: 1 where there is a return.
    log_ratio: Tensor  # Bx16: each return, relative to the cell's base.
    reach: Tensor  # Bx4: how far away the returns above, below, left and right are.
    extremes: Tensor  # Bx6: the nearest and the farthest return in three windows; far off if none.

    def features(self) -> Tensor:
        """Those of `Fill`. This is safe in FP16."""
        residual = torch.tanh((self.log_ratio - self.detail) * 8) * self.mask
        fine, coarse = torch.tanh(self.candidates * 8), torch.tanh(self.candidates)
        return torch.cat([self.mask, residual, fine, coarse, self.reach], dim=1)


def _stencils() -> Tensor:
    """3x3 kernels: the 16 bilinear upsampling weights, then 4 neighbours, each less the centre."""
    kernels = torch.cat([bilinear(), torch.eye(9)[[1, 7, 3, 5]]]) - torch.eye(9)[4]
    return kernels.reshape(-1, 1, 3, 3)


class GeometricFill(nn.Module):
    """Sparse depth, Bx1xHxW in metres with 0 for no return, to a `Fill`."""

    stencils: Tensor
    row_sums: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("stencils", _stencils(), persistent=False)
        self.register_buffer(
            "row_sums", torch.eye(CELL).repeat_interleave(CELL, 1), persistent=False
        )

    def forward(self, sparse_m: Tensor) -> Fill:
        geometry = self.geometry(sparse_m)
        return Fill(geometry.log_base, geometry.detail, geometry.candidates, geometry.features())

    def geometry(self, sparse_m: Tensor) -> Geometry:
        """The part of the fill that needs FP32."""
        depth_m = pack(sparse_m)
        clamped_m = depth_m.clamp(min=_MIN_DEPTH_M)
        mask = depth_m / clamped_m
        inverse = mask / clamped_m

        base, sides, reach = self._look_around(self._by_row(mask), self._by_row(inverse))
        log_base = -base.log()
        padded = F.pad(log_base, (1, 1, 1, 1), mode="replicate")
        detail = F.conv2d(padded, self.stencils[:PIXELS])
        neighbours = F.conv2d(padded, self.stencils[PIXELS:])
        extremes = extremes_of(inverse, depth_m, base)
        signs = base.new_tensor([-1.0, 1.0] * 3).reshape(1, 6, 1, 1)
        beyond_base = F.relu(extremes) * signs
        candidates = torch.cat([-(sides / base).log(), beyond_base, neighbours], dim=1)

        base_m = 1 / base
        log_ratio = 2 - 4 * base_m / (clamped_m + base_m)  # Close to the logarithm, and cheaper.
        return Geometry(log_base, detail, candidates, mask, log_ratio, reach, extremes * signs)

    def _by_row(self, packed: Tensor) -> Tensor:
        """Bx16xhxw to Bx1x(4h)xw: the sum of each row of each cell, first rows first."""
        batch, _, rows, columns = packed.shape
        by_row = self.row_sums @ packed.reshape(batch, PIXELS, -1)
        return by_row.reshape(batch, 1, CELL * rows, columns)

    @staticmethod
    def _look_around(count: Tensor, inverse: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The base's inverse depth; that of the four sides; and how far away each side is."""
        rows = torch.arange(count.shape[2] // CELL, device=count.device).float() * CELL
        columns = torch.arange(count.shape[3], device=count.device).float() * CELL
        source_rows = torch.cat([rows + (row - (CELL - 1) / 2) for row in range(CELL)])
        rise, run = rows[:, None] - source_rows, columns - columns[:, None]
        vertical, horizontal = weight_at(rise.abs()), weight_at(run.abs())
        upward = (2 * rise).clamp(0, 1)
        kernels = torch.stack([vertical * upward, vertical * (1 - upward)])

        weights, sums = kernels @ count, kernels @ inverse
        spans = ((kernels * rise.abs()) @ count) @ horizontal
        both = torch.cat([channel_sum(weights), channel_sum(sums)], dim=1)
        left, right = (both @ (horizontal * side.clamp(0, 1)) for side in (run, -run))
        weights, sums = weights @ horizontal, sums @ horizontal

        # A side without returns borrows from the others, and so does a frame without any.
        spare_weight = channel_sum(weights) * LEAK + TINY
        spare_sum = channel_sum(sums) * LEAK + TINY
        weights = torch.cat([weights, left[:, :1], right[:, :1]], dim=1) + spare_weight
        sides = (torch.cat([sums, left[:, 1:], right[:, 1:]], dim=1) + spare_sum) / weights
        distance_px = distance_of(weights)
        gap_px = torch.maximum(spans / weights[:, :2], distance_px[:, :2] - REACH_PX) + 1e-3
        base = channel_sum(sides[:, :2] / gap_px) / channel_sum(1 / gap_px)
        return base, sides, reach_of(gap_px, distance_px)
