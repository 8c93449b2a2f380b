"""The two variants: the paper's direct regression, and ours, which corrects a geometric fill.

Everything under a network's `trunk` is free of metres and may run in FP16; the rest may not.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Tuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import SettingsError
from ...settings import Settings, setting
from . import fill
from .blocks import ConvNorm, RepSeBlock, UpBlock

_STAGES = {
    "paper": ((48, 96, 192, 384), (2, 2, 14, 2)),
    "guided": ((48, 64, 96, 128), (1, 2, 3, 2)),
}


@dataclass(frozen=True)
class NetworkSettings(Settings):
    """Which network to build. It is stored with the weights."""

    variant: str = setting("guided", "guided corrects a geometric fill", choices=tuple(_STAGES))
    widths: Tuple[int, ...] = setting((), "Channels of each stage", within=(4, 2048))
    depths: Tuple[int, ...] = setting((), "Blocks of each stage", within=(1, 64))
    upsampling: str = setting("bilinear", "paper's last step", choices=("bilinear", "deconv"))
    drop_rate: float = setting(0.0, "Stochastic depth of the last block", within=(0, 0.9))
    depth_unit_m: float = setting(20.0, "paper's typical depth", within=(0.01, 1000))

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(len(stages) not in (0, 4) for stages in (self.widths, self.depths)):
            raise SettingsError("'widths' and 'depths' take four numbers, or [] for the variant's")

    @property
    def stages(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The widths and depths in force."""
        widths, depths = _STAGES[self.variant]
        return self.widths or widths, self.depths or depths


class Prediction(NamedTuple):
    """Both Bx1xHxW. `log_error` is the log of the expected error over the root of the depth."""

    depth_m: Tensor
    log_error: Tensor


class EncoderDecoder(nn.Module):
    """Four stages of RepSeBlocks at strides 4 to 32, and the separable decoder back to 4."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        widths, depths = settings.stages
        # Squeeze-and-excitation pools over the whole map, so it would tie the guided variant to
        # the size of its training crops and to how much sky they held.
        lean = settings.variant == "guided"
        drop_rates = iter(torch.linspace(0, settings.drop_rate, sum(depths)).tolist())
        self.stages = nn.ModuleList()
        for stage, (width, depth) in enumerate(zip(widths, depths)):
            blocks = [
                RepSeBlock(
                    widths[stage - 1] if stage and not index else width,
                    width,
                    stride=2 if stage and not index else 1,
                    excite=not lean,
                    activation=nn.ReLU if lean else nn.GELU,
                    expansion=1 if lean and not stage else 2,  # Stride 4 is bound by memory.
                    drop_rate=next(drop_rates),
                )
                for index in range(depth)
            ]
            self.stages.append(nn.Sequential(*blocks))
        self.ups = nn.ModuleList(UpBlock(widths[i + 1], widths[i], lean) for i in (2, 1, 0))

    def forward(self, features: Tensor) -> Tensor:
        pyramid = []
        for stage in self.stages:
            features = stage(features)
            pyramid.append(features)
        for up, skip in zip(self.ups, pyramid[-2::-1]):
            features = up(features, skip)
        return features


class Network(nn.Module):
    """Bx3xHxW colour from 0 to 255, and Bx1xHxW sparse metres, to a `Prediction`.

    H and W are multiples of 32.
    """

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.settings = settings


class _PaperTrunk(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width = settings.stages[0][0]
        half = width // 2
        self.stem = nn.Sequential(ConvNorm(5, half, 3, 2), nn.GELU(), ConvNorm(half, width, 3, 2))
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
        inputs = torch.cat(
            [rgb / 127.5 - 1, sparse_m / unit_m, (sparse_m * 1e3).clamp(max=1)], dim=1
        )
        outputs = self.trunk(inputs).float()
        return Prediction((F.softplus(outputs[:, :1]) + 1e-3) * unit_m, outputs[:, 1:] - 2)


class _GuidedTrunk(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width = settings.stages[0][0]
        self.colour = nn.Sequential(ConvNorm(3, 16, fill.CELL, fill.CELL), nn.ReLU())
        self.colour_stem = ConvNorm(16, width)
        self.depth_stem = ConvNorm(fill.FEATURES, width)
        nn.init.constant_(self.colour_stem.norm.weight, 0.2)
        self.body = EncoderDecoder(settings)
        self.reminder = ConvNorm(fill.FEATURES, width)  # Which pixel of a cell had which return.
        self.colour_reminder = ConvNorm(16, width)
        nn.init.constant_(self.colour_reminder.norm.weight, 0.2)
        self.refine = RepSeBlock(width, width, excite=False, activation=nn.ReLU, expansion=1)
        self.choices = nn.ModuleList(_head(width, fill.CANDIDATES, 0) for _ in range(2))
        self.gates = nn.ModuleList(_head(width, fill.PIXELS, -2.5) for _ in range(2))
        self.residual = _head(width, fill.PIXELS, 0)
        self.log_error = _head(width, fill.PIXELS, -4)
        with torch.no_grad():
            self.get_parameter("choices.0.bias")[fill.NEAREST_CANDIDATE] = 3
            self.get_parameter("choices.1.bias")[fill.FARTHEST_CANDIDATE] = 3

    def forward(self, rgb: Tensor, features: Tensor) -> list[Tensor]:
        colour = self.colour(rgb)
        context = self.body(self.depth_stem(features) + self.colour_stem(colour))
        features = self.refine(context + self.reminder(features) + self.colour_reminder(colour))
        heads = [*self.choices, *self.gates, self.residual, self.log_error]
        return [head(features) for head in heads]


def _head(inputs: int, outputs: int, bias: float) -> nn.Conv2d:
    head = nn.Conv2d(inputs, outputs, 1)
    head.weight = nn.Parameter(head.weight.detach() * 0.1)
    head.bias = nn.Parameter(torch.full((outputs,), float(bias)))
    return head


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
        return Prediction(fill.unpack(log_depth.exp()), fill.unpack(log_error))


def build_network(settings: NetworkSettings) -> Network:
    """A network with fresh weights."""
    return (PaperNetwork if settings.variant == "paper" else GuidedNetwork)(settings)
