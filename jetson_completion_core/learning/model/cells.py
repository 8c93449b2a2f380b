"""Maps as cells: 4 rows by 4 or 8 columns of pixels become the channels of one position."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F

ROWS = 4


def pack(pixels: Tensor, columns: int = ROWS) -> Tensor:
    """Bx1xHxW to Bx(4 `columns`)x(H/4)x(W/`columns`). Channels run along each row of a cell."""
    count = ROWS * columns
    if torch.onnx.is_in_onnx_export():  # Runtimes convolve far faster than they transpose.
        kernels = torch.eye(count).reshape(count, 1, ROWS, columns)
        return F.conv2d(pixels, kernels, stride=(ROWS, columns))
    blocks = pixels[:, 0].unflatten(2, (-1, columns)).unflatten(1, (-1, ROWS))
    return blocks.permute(0, 2, 4, 1, 3).flatten(1, 2)


def unpack(cells: Tensor) -> Tensor:
    """The reverse of `pack`. It is exported as two moves of one axis, which runtimes do fast."""
    batch, count, rows, across = cells.shape
    columns = int(count) // ROWS
    if torch.onnx.is_in_onnx_export():
        by_line = cells.reshape(batch * ROWS, columns, -1).transpose(1, 2)
        if columns > ROWS:  # A matrix product transposes twice as fast.
            by_line = by_line @ torch.eye(columns)
        lines = by_line.reshape(batch, ROWS, rows, columns * across).transpose(1, 2)
    else:
        lines = cells.unflatten(1, (ROWS, columns)).permute(0, 3, 1, 4, 2)
    return lines.reshape(batch, 1, ROWS * rows, columns * across)


def channel_max(cells: Tensor) -> Tensor:
    """BxCxhxw to Bx1xhxw. It is exported as maxima of halves, which runtimes do much faster."""
    if not torch.onnx.is_in_onnx_export():
        return cells.amax(1, keepdim=True)
    channels = int(cells.shape[1])
    while channels > 1:
        half = (channels + 1) // 2
        cells, channels = torch.maximum(cells[:, :half], cells[:, channels - half :]), half
    return cells


def channel_sum(cells: Tensor) -> Tensor:
    """As `channel_max`. It is exported as a matrix product."""
    if not torch.onnx.is_in_onnx_export():
        return cells.sum(1, keepdim=True)
    channels = int(cells.shape[1])
    return (torch.ones(1, channels) @ cells.reshape(channels, -1)).reshape(1, 1, *cells.shape[2:])


def differences(neighbours: list[int]) -> Tensor:
    """3x3 kernels, each for one of the 9 cells around a cell, less the cell itself."""
    return (torch.eye(9)[neighbours] - torch.eye(9)[4]).reshape(-1, 1, 3, 3)


def bilinear(columns: int = ROWS) -> Tensor:
    """(4 `columns`)x9: each pixel's weights on the 3x3 cells around its own."""

    def taps(count: int) -> Tensor:
        offset = (torch.arange(count) - (count - 1) / 2) / count
        return torch.stack([F.relu(-offset), 1 - offset.abs(), F.relu(offset)], dim=1)

    return torch.einsum("ay,bx->abyx", taps(ROWS), taps(columns)).reshape(-1, 9)
