"""The `paper` variant, which regresses metres directly."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .base import EncoderDecoder, Network, NetworkSettings, Prediction
from .blocks import ConvNorm


class _PaperTrunk(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width = settings.stages[0][0]
        half = width // 2
        inputs = 5 if settings.mask_channel else 4
        self.stem = nn.Sequential(
            ConvNorm(inputs, half, 3, 2), nn.GELU(), ConvNorm(half, width, 3, 2)
        )
        self.body = EncoderDecoder(settings)
        if settings.upsampling == "deconv":
            head = [nn.ConvTranspose2d(width, 8, 4, 4), nn.ReLU(), nn.Conv2d(8, 2, 3, padding=1)]
        else:  # A linear head commutes with the upsampling, and costs a sixteenth before it.
            head = [nn.Conv2d(width, 2, 3, padding=1), nn.Upsample(scale_factor=4, mode="bilinear")]
        self.head = nn.Sequential(*head)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.body(self.stem(inputs)))


class PaperNetwork(Network):
    """Section III-A: regresses depth from colour and sparse depth."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings)
        self.trunk = _PaperTrunk(settings)

    def forward(self, rgb: Tensor, sparse_m: Tensor) -> Prediction:
        unit_m = self.settings.depth_unit_m
        inputs = [rgb / 127.5 - 1, sparse_m / unit_m]
        if self.settings.mask_channel:
            inputs.append((sparse_m * 1e3).clamp(max=1))
        outputs = self.trunk(torch.cat(inputs, dim=1)).float()
        return Prediction((F.softplus(outputs[:, :1]) + 1e-3) * unit_m, outputs[:, 1:] - 2)
