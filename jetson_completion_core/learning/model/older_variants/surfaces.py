"""The `surfaces` variant: three surfaces per pixel, on the fill and the trunk of `guided`."""

from __future__ import annotations

import functools

import torch
from torch import Tensor, nn

from ..base import Network, NetworkSettings
from ..blocks import ConvNorm
from ..cells import channel_max
from ..surfaces import (
    HALF_CONFIDENCE_LOGIT,
    Mixture,
    SurfacePrediction,
    head,
    log_tolerance,
    picked,
    predicted,
)
from . import fill
from .guided import FillTrunk


class _SurfaceTrunk(FillTrunk):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings)
        width = settings.stages[0][0]
        self.offsets = head(width, 2, 0)
        self.log_widths = head(width, 3, -4)
        # For each surface a logit, and the weight of its support; then a logit for each pixel.
        self.doubt = nn.Sequential(ConvNorm(width, 32), nn.ReLU())
        self.surface_logits = head(32, 6, 2)
        self.pixel_logits = head(32, fill.PIXELS, 0)

    def forward(self, rgb: Tensor, *parts: Tensor) -> tuple[Tensor, Tensor, Tensor, Mixture]:
        """The mean and the most likely surface as log ratios, that surface's logit, and all three."""
        geometry = fill.Geometry(*parts)
        features = self.decode(rgb, geometry.features())
        sides = [picked(choice(features), geometry.candidates) for choice in self.choices]
        near, far = (torch.cat(sides, dim=1) + self.offsets(features) * 0.1).split(1, dim=1)
        smooth = geometry.detail + self.residual(features) * 0.03
        shares = [torch.sigmoid(gate(features)) for gate in self.gates]
        mixture = Mixture(
            geometry.log_base,
            smooth,
            near,
            far,
            shares[0],
            shares[1],
            self.log_widths(features),
            geometry.candidates,
        )

        # The fill needs a majority, since at an edge it lies in the air. In a tie, near beats far.
        is_far = shares[1]
        is_near = shares[0] - shares[0] * is_far
        half = 0.5 * (is_near + is_far).detach()
        chosen = torch.ceil(half - 0.25), torch.ceil(is_far.detach() - half)
        hidden = self.doubt(features)
        of_smooth, of_near, of_far = _logits(
            self.surface_logits(hidden), mixture, geometry.extremes
        )
        logit = _chosen(of_smooth, of_near, of_far, *chosen) + self.pixel_logits(hidden)
        mean = smooth + is_near * (near - smooth) + is_far * (far - smooth)
        return mean, _chosen(smooth, near, far, *chosen), logit, mixture


def _logits(learned: Tensor, mixture: Mixture, extremes: Tensor) -> list[Tensor]:
    """For each surface, the logit of its confidence: the log odds that it is right, less a constant.

    The strongest evidence is measured, not learned: a surface that has the depth of a return
    close by is hardly ever a phantom. The tolerance is added too, since features hold no metres.
    """
    smooth, near, far = (s.detach() for s in (mixture.smooth, mixture.near, mixture.far))
    base = mixture.log_base
    tolerance = log_tolerance(torch.cat([base, base + near, base + far], dim=1))
    gaps = [
        functools.reduce(torch.minimum, [(smooth - e).abs() for e in extremes[:, 2:].split(1, 1)])
    ]
    gaps += [-channel_max(-(side - extremes).abs()) for side in (near, far)]
    offsets = learned[:, :3] + (tolerance + (3.5 - HALF_CONFIDENCE_LOGIT))
    weights, reaches = 2 * learned[:, 3:], (tolerance + 0.5).exp()
    # The support falls from 1 to 0 over the reach. In this form, the least work is done per pixel.
    parts = (part.split(1, dim=1) for part in (offsets + weights, weights / reaches, reaches))
    logits = [
        peak - slope * torch.minimum(gap, reach) for peak, slope, reach, gap in zip(*parts, gaps)
    ]
    # A surface that is too far erases an obstacle, so the far one must also be likely.
    return [logits[0], logits[1], (logits[2] - 3) + 3 * mixture.far_share.detach()]


def _chosen(smooth: Tensor, near: Tensor, far: Tensor, to_side: Tensor, to_far: Tensor) -> Tensor:
    """One of the three, by two maps of 0 and 1."""
    return smooth + to_side * (near + to_far * (far - near) - smooth)


class SurfaceNetwork(Network):
    """See the module's description."""

    format_version = 2

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings)
        self.fill = fill.GeometricFill()
        self.trunk = _SurfaceTrunk(settings)

    def forward(self, rgb: Tensor, sparse_m: Tensor) -> SurfacePrediction:
        with torch.autocast(sparse_m.device.type, enabled=False):
            geometry = self.fill.geometry(sparse_m)
        parts = geometry
        if self.training:  # The layout of the trunk's features; mixing layouts is slow.
            parts = fill.Geometry(*(p.contiguous(memory_format=torch.channels_last) for p in parts))
        return predicted(*self.trunk(rgb, *parts))
