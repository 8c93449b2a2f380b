"""Three surfaces per pixel, with their probabilities, and the heads that choose them.

One regressed depth per pixel averages an object with its background, which puts a phantom
obstacle in the air between them. Here each pixel has the smooth fill, a near surface and a far
one. Their mean is the best guess by RMSE, and the most likely one is the best guess in 3D.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .base import Prediction
from .blocks import Pointwise
from .cells import channel_max, channel_sum, unpack
from .plane_fill import CANDIDATES, FARTHEST_CANDIDATE, NEAREST_CANDIDATE

# `confidence` is one half where the odds that the surface is right are e^this to 1.
HALF_CONFIDENCE_LOGIT = 5.0


def log_tolerance(log_depth: Tensor) -> Tensor:
    """How far a right surface may be from a real one, as the log of a share of its depth.

    That is 6 % up to 6 m, then 0.35 m up to 22 m, and then it grows with the square of the depth,
    as the gaps between a LiDAR's returns on the ground do.
    """
    share = torch.maximum(math.log(0.35) - log_depth, log_depth - math.log(1400))
    return share.clamp(max=math.log(0.06))


class Mixture(NamedTuple):
    """The surfaces' distribution, in cells of P pixels.

    Depths are log ratios to `log_base`.
    """

    log_base: Tensor  # Bx1.
    smooth: Tensor  # BxP.
    near: Tensor  # Bx1 or BxP.
    far: Tensor  # Bx1 or BxP.
    near_share: Tensor  # BxP: the near surface's probability, if it is not the far one.
    far_share: Tensor  # BxP: the far surface's probability.
    log_widths: Tensor  # Bx3: of each surface's distribution.
    candidates: Tensor  # Bx14: the depths that a pixel may take instead of the fill.


@dataclass
class SurfacePrediction(Prediction):
    """A `Prediction` whose `depth_m` is the surfaces' mean in log depth. Maps are Bx1xHxW."""

    surface_m: Tensor  # The most likely surface.
    logit: Tensor  # The log odds that it lies within `log_tolerance` of a real one.
    confidence: Tensor
    mixture: Mixture


def head(inputs: int, outputs: int, bias: float) -> nn.Conv2d:
    """A 1x1 convolution whose output starts close to `bias`."""
    layer = Pointwise(inputs, outputs, 1)
    layer.weight = nn.Parameter(layer.weight.detach() * 0.1)
    layer.bias = nn.Parameter(torch.full((outputs,), float(bias)))
    return layer


def surface_choices(inputs: int) -> nn.ModuleList:
    """Two heads that score the fill's candidates, and at first pick the nearest and the farthest."""
    choices = nn.ModuleList(head(inputs, CANDIDATES, 0) for _ in range(2))
    with torch.no_grad():
        choices.get_parameter("0.bias")[NEAREST_CANDIDATE] = 3
        choices.get_parameter("1.bias")[FARTHEST_CANDIDATE] = 3
    return choices


def picked(choice: Tensor, candidates: Tensor) -> Tensor:
    """The candidates' mean under a softmax. Written out, it spares a runtime two transposes."""
    odds = (choice - channel_max(choice).detach()).exp()
    return channel_sum(odds * candidates) / channel_sum(odds)


def predicted(mean: Tensor, surface: Tensor, logit: Tensor, mixture: Mixture) -> SurfacePrediction:
    """From a trunk's log ratios and logits in cells, to metres in pixels."""
    depth_m, surface_m = (
        unpack(ratio.float() + mixture.log_base).exp() for ratio in (mean, surface)
    )
    logit = unpack(logit.float())
    log_error, odds = math.log(0.1) - logit, logit + HALF_CONFIDENCE_LOGIT
    return SurfacePrediction(depth_m, log_error, surface_m, odds, logit.sigmoid(), mixture)
