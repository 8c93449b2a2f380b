"""The `guarded` variant, which is shipped: three surfaces a pixel, and doubt where none will do.

Each pixel chooses between the smooth fill, a near surface and a far one, and its own brightness
sways that choice. The network takes fresh and remembered returns, and works on cells of 4x8 or 4x4
pixels. Its confidence falls where the image shows something that no return explains, since the
depth behind that thing would be false free space.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .base import EncoderDecoder, Network, NetworkSettings
from .blocks import ConvNorm, RepSeBlock
from .cells import ROWS, bilinear, differences, pack
from .plane_fill import AROUND, EXTREME_SIGNS, FEATURES, SLOTS, PlaneFill, PlaneGeometry
from .surfaces import (
    Mixture,
    SurfacePrediction,
    head,
    log_tolerance,
    picked,
    predicted,
    surface_choices,
)

_DOUBT_WIDTH = 32
_EVIDENCE = 16
_STEEPEST = 0.1  # In log depth across a cell.


class _GuardedTrunk(nn.Module):
    to_slots: Tensor
    to_pixels: Tensor
    steps: Tensor
    planes: Tensor
    contrast: Tensor
    slot_sums: Tensor
    signs: Tensor

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width, columns = settings.stages[0][0], settings.cell_columns
        colours, pixels, self.cell = max(4 * columns, width - 32), ROWS * columns, (ROWS, columns)
        self.colour = nn.Sequential(ConvNorm(3, colours, self.cell, self.cell), nn.ReLU())
        self.colour_stem = ConvNorm(colours, width)
        self.depth_stem = ConvNorm(FEATURES, width)
        self.memory_stem = head(SLOTS, width, 0)
        self.body = EncoderDecoder(settings)
        # Skip connections: they say which pixel of a cell had which return, and which colour.
        self.depth_skip = ConvNorm(FEATURES, width)
        self.colour_skip = ConvNorm(colours, width)
        for layer in (self.colour_stem, self.colour_skip):
            nn.init.constant_(layer.norm.weight, 0.2)
        self.refine = RepSeBlock(width, width, excite=False, activation=nn.ReLU, expansion=1)
        self.choices = surface_choices(width)
        self.offsets = head(width, 2, 0)
        self.gates = nn.ModuleList(head(width, pixels, -2.5) for _ in range(2))
        self.gains = head(width, 2, 0)
        self.residual = head(width, pixels, 0)
        self.log_widths = head(width, 3, -4)
        self.doubt = nn.Sequential(ConvNorm(width, _DOUBT_WIDTH))
        self.evidence = head(_EVIDENCE, _DOUBT_WIDTH, 0)
        self.pixel_logits = head(_DOUBT_WIDTH, pixels, -1)
        # What the near and the far surface add to a pixel's logit, then its brightness and dissent.
        self.cell_logits = head(_DOUBT_WIDTH, 4, 0)

        slots = torch.eye(SLOTS).reshape(SLOTS, 1, ROWS, ROWS)
        contrast = (torch.eye(pixels) - 1 / pixels).reshape(pixels, 1, ROWS, columns)
        offsets = torch.cartesian_prod(*((torch.arange(n) - (n - 1) / 2) / n for n in self.cell))
        constants = {
            "to_slots": bilinear()[:, AROUND],
            "to_pixels": bilinear(columns)[:, AROUND],
            "steps": differences(AROUND[:4]),
            "planes": F.pad(offsets, (1, 0), value=1),
            "contrast": contrast.repeat(1, 3, 1, 1) / 96,
            "slot_sums": slots.repeat_interleave(columns // ROWS, 3),
            "signs": EXTREME_SIGNS,
        }
        for name, values in constants.items():
            self.register_buffer(name, values, persistent=False)

    def forward(
        self, rgb: Tensor, remembered_m: Tensor, *parts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Mixture]:
        """The mean and the most likely surface as log ratios, that surface's logit, and all three."""
        geometry = PlaneGeometry(*parts)
        candidates, features = self._described(geometry)
        colour, brightness = self._seen(rgb)
        remembered = F.conv2d(remembered_m, self.slot_sums * 20, stride=self.cell).clamp(0, 1)
        features = [_interleaved(part, colour) for part in features]
        stem = self.colour_stem(colour) + self.memory_stem(_interleaved(remembered, colour))
        context = self.body(_added(stem, self.depth_stem, features))
        hidden = self.refine(_added(context + self.colour_skip(colour), self.depth_skip, features))

        # Each cell picks a near and a far surface, and each pixel says how likely they are.
        *choices, offsets, gains = _heads(
            hidden, *((each, 1) for each in self.choices), (self.offsets, 0.1), (self.gains, 4)
        )
        sides = torch.cat([picked(choice, candidates) for choice in choices], dim=1) + offsets
        near_plane, far_plane = (self._tilted(each, geometry.around) for each in sides.split(1, 1))
        near, onward = (_mixed(each, self.planes) for each in (near_plane, far_plane - near_plane))
        smooth = _heads(hidden, (self.residual, 0.03))[0] + _mixed(geometry.around, self.to_pixels)
        near_share, is_far = (
            torch.sigmoid(_planar(gate(hidden)) + gain * brightness)
            for gate, gain in zip(self.gates, gains.split(1, dim=1))
        )
        widths = _planar(self.log_widths(hidden))
        mixture = Mixture(
            geometry.log_base, smooth, near, near + onward, near_share, is_far, widths, candidates
        )

        # The fill needs a majority, since at an edge it lies in the air. The far surface must be
        # half as likely again as the near one, so that a fence or a bush is published as solid.
        either, to_near = near_share + is_far - near_share * is_far, near - smooth
        mean = smooth + either * to_near + is_far * onward
        with torch.no_grad():
            at_side, at_far = torch.ceil(either - 0.5), torch.ceil(is_far - 0.6 * either)
            surface = smooth + at_side * (to_near + at_far * onward)
            dissent = torch.tanh((surface - mean).abs() * 8)  # Another surface is likely too.
            evidence = _evidence(geometry, *sides.split(1, dim=1))

        doubt = F.relu(self.doubt(hidden) + self.evidence(_interleaved(evidence, colour)))
        of_near, of_far, of_bright, of_dissent = _heads(doubt, (self.cell_logits, 4))[0].split(1, 1)
        logit = _planar(self.pixel_logits(doubt)) + at_side * (
            of_near + at_far * (of_far - of_near)
        )
        return mean, surface, logit + of_bright * brightness + (of_dissent - 2) * dissent, mixture

    def _described(self, geometry: PlaneGeometry) -> tuple[Tensor, list[Tensor]]:
        """The depths that a pixel may take instead of the fill, and the bounded features of the fill."""
        beyond_base = F.relu(geometry.extremes * self.signs) * self.signs
        candidates = torch.cat([geometry.sides, beyond_base, geometry.around[:, :4]], dim=1)
        detail = _mixed(geometry.around, self.to_slots)
        residual = torch.tanh((geometry.behind - detail) * 8) * geometry.mask
        fine, coarse = torch.tanh(candidates * 8), torch.tanh(candidates)
        parts = [geometry.mask, residual], [fine, coarse, geometry.reach]
        return candidates, [torch.cat(part, dim=1) for part in parts]

    def _tilted(self, surface: Tensor, around: Tensor) -> Tensor:
        """A cell's surface with its two slopes, each the lesser of those to either side.

        Without that, a wall that is seen at a grazing angle would be a row of separate steps.
        """
        centre = surface.detach()
        beside = F.conv2d(F.pad(centre, (1, 1, 1, 1), mode="replicate"), self.steps)
        beside = beside + around[:, :4]
        before, after = -beside[:, 0::2], beside[:, 1::2]
        slopes = torch.minimum(torch.maximum(before, after.clamp(max=0)), after.clamp(min=0))
        slopes = slopes.clamp(-_STEEPEST, _STEEPEST)
        return torch.cat([surface, slopes], dim=1)

    def _seen(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's colour features, and how much brighter than its cell each pixel is."""
        if not torch.onnx.is_in_onnx_export():
            grey = pack((rgb[:, :1] + rgb[:, 1:2] + rgb[:, 2:]) / 96, self.cell[1])
            return self.colour(rgb), torch.tanh(grey - grey.mean(1, keepdim=True))
        # As one grey image three times as wide, the camera's own layout needs no transposing.
        wide, stride = rgb.permute(0, 2, 3, 1).flatten(2)[:, None], (ROWS, 3 * self.cell[1])
        fused: Any = self.colour[0]
        colour, brightness = (
            F.conv2d(wide, kernel.permute(0, 2, 3, 1).flatten(2)[:, None], bias, stride)
            for kernel, bias in (
                (fused.weight, fused.bias),
                (self.contrast, None),
            )
        )
        return F.relu(colour), torch.tanh(brightness)


def _planar(values: Tensor) -> Tensor:
    """In training, convolutions want channels last and half precision, and all else neither."""
    if torch.onnx.is_in_onnx_export() or not values.requires_grad:
        return values
    return values.to(torch.float32, memory_format=torch.contiguous_format, copy=True)


def _interleaved(values: Tensor, like: Tensor) -> Tensor:
    """The reverse of `_planar`."""
    if torch.onnx.is_in_onnx_export() or not like.requires_grad:
        return values
    return values.to(like.dtype, memory_format=torch.channels_last)


def _added(total: Tensor, layer: Any, parts: list[Tensor]) -> Tensor:
    """`total` plus a 1x1 layer of the joined parts. ONNX Runtime is twice as fast part by part."""
    if not torch.onnx.is_in_onnx_export():
        return total + layer(torch.cat(parts, dim=1))
    for part, kernel, bias in zip(parts, layer.weight.chunk(2, dim=1), (layer.bias, None)):
        total = total + F.conv2d(part, kernel, bias)
    return total


def _heads(hidden: Tensor, *scaled: tuple[Any, float]) -> tuple[Tensor, ...]:
    """Heads, each times its scale, as one convolution. Runtimes fold its weights to a constant."""
    kernel = torch.cat([layer.weight * scale for layer, scale in scaled])
    bias = torch.cat([layer.bias * scale for layer, scale in scaled])
    outputs = _planar(scaled[0][0]._conv_forward(hidden, kernel, bias))
    sizes = [layer.out_channels for layer, _ in scaled]
    return outputs.split(sizes, dim=1) if len(sizes) > 1 else (outputs,)


def _mixed(values: Tensor, matrix: Tensor) -> Tensor:
    """A 1x1 convolution that keeps its input's precision and layout."""
    with torch.autocast(values.device.type, enabled=False):
        return (matrix @ values.flatten(2)).reshape(values.shape[0], -1, *values.shape[2:])


def _evidence(geometry: PlaneGeometry, near: Tensor, far: Tensor) -> Tensor:
    """What is measured about each surface: its tolerance, and how close a return's depth is.

    A surface with the depth of a return close by is hardly ever a phantom.
    """
    surfaces = torch.cat([0 * near, near, far], dim=1)
    tolerance = log_tolerance(geometry.log_base + surfaces)
    apart = geometry.extremes.transpose(0, 1).flatten(2)[:, :, None] - surfaces.flatten(2)
    gap = -functools.reduce(torch.minimum, apart.abs().split(1)).reshape(surfaces.shape)
    bends = geometry.around[:, 0:4:2] + geometry.around[:, 1:4:2]
    ratios = [
        gap * 0.5 / tolerance.exp(),
        gap * 6,
        surfaces[:, 1:] * 4,
        surfaces[:, 1:],
        far - near,
    ]
    return 2 * torch.tanh(torch.cat([*ratios, bends.abs() * 20, tolerance + 3.5], dim=1))


class GuardedNetwork(Network):
    """See the module's description."""

    remembers = True
    format_version = 3

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__(settings)
        self.fill = PlaneFill(settings.cell_columns)
        self.trunk = _GuardedTrunk(settings)

    def forward(
        self, rgb: Tensor, sparse_m: Tensor, remembered_m: Tensor | None = None
    ) -> SurfacePrediction:
        """`remembered_m` is as `sparse_m`, and 0 wherever that has a return."""
        remembered_m = torch.zeros_like(sparse_m) if remembered_m is None else remembered_m
        with torch.autocast(sparse_m.device.type, enabled=False):
            parts = self.fill(sparse_m + remembered_m)
        return predicted(*self.trunk(rgb, remembered_m, *parts))
