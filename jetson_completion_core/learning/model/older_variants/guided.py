"""The `guided` variant, which corrects a geometric fill and gives one depth per pixel."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ..base import EncoderDecoder, Network, NetworkSettings, Prediction
from ..blocks import ConvNorm, RepSeBlock
from ..cells import unpack
from ..plane_fill import FEATURES
from ..surfaces import head, surface_choices
from . import fill


class FillTrunk(nn.Module):
    """From colour and the fill's features to one feature vector per cell, and the shared heads.

    Each of the two `choices` picks a surface among the fill's candidates: at first the nearest
    and the farthest. Each of the two `gates` says how far a pixel leans towards that surface.
    """

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width = settings.stages[0][0]
        colours = 16 if settings.variant == "guided" else max(16, width - 32)
        self.colour = nn.Sequential(ConvNorm(3, colours, fill.CELL, fill.CELL), nn.ReLU())
        self.colour_stem = ConvNorm(colours, width)
        self.depth_stem = ConvNorm(FEATURES, width)
        nn.init.constant_(self.colour_stem.norm.weight, 0.2)
        self.body = EncoderDecoder(settings)
        # Skip connections: they say which pixel of a cell had which return, and which colour.
        self.depth_skip = ConvNorm(FEATURES, width)
        self.colour_skip = ConvNorm(colours, width)
        nn.init.constant_(self.colour_skip.norm.weight, 0.2)
        self.refine = RepSeBlock(width, width, excite=False, activation=nn.ReLU, expansion=1)
        self.choices = surface_choices(width)
        self.gates = nn.ModuleList(head(width, fill.PIXELS, -2.5) for _ in range(2))
        self.residual = head(width, fill.PIXELS, 0)

    def decode(self, rgb: Tensor, features: Tensor) -> Tensor:
        """The features that the heads read, at a quarter of the resolution."""
        colour = self.colour(rgb)
        context = self.body(self.depth_stem(features) + self.colour_stem(colour))
        return self.refine(context + self.depth_skip(features) + self.colour_skip(colour))


class _GuidedTrunk(FillTrunk):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings)
        self.log_error = head(settings.stages[0][0], fill.PIXELS, -4)

    def forward(self, rgb: Tensor, features: Tensor) -> list[Tensor]:
        features = self.decode(rgb, features)
        heads = [*self.choices, *self.gates, self.residual, self.log_error]
        return [layer(features) for layer in heads]


class GuidedNetwork(Network):
    """Each cell picks two surfaces among the fill's candidates; each pixel leans towards them."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings)
        self.fill = fill.GeometricFill()
        self.trunk = _GuidedTrunk(settings)

    def forward(self, rgb: Tensor, sparse_m: Tensor) -> Prediction:
        with torch.autocast(sparse_m.device.type, enabled=False):
            start = self.fill(sparse_m)
        outputs = [output.float() for output in self.trunk(rgb, start.features)]
        choices, gates, (residual, log_error) = outputs[:2], outputs[2:4], outputs[4:]
        log_ratio = start.detail
        for choice, gate in zip(choices, gates):
            odds = choice.clamp(-20, 20).exp()
            surface = (odds * start.candidates).sum(1, keepdim=True) / odds.sum(1, keepdim=True)
            log_ratio = log_ratio + torch.sigmoid(gate) * (surface - log_ratio)
        log_depth = log_ratio + residual * 0.03 + start.log_base
        log_error = log_error + 0.5 * log_depth.detach()  # The trunk knows only ratios.
        return Prediction(unpack(log_depth.exp()), unpack(log_error))
