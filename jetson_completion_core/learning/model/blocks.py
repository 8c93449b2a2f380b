"""The paper's building blocks (section III-A) and their structural re-parameterisation."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

M = TypeVar("M", bound=nn.Module)


def fold_norm(kernel: Tensor, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """Eq. 3: the kernel and bias of one convolution that equals `kernel` followed by `norm`."""
    assert norm.running_mean is not None and norm.running_var is not None
    gain = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    return kernel * gain[:, None, None, None], norm.bias - norm.running_mean * gain


class Pointwise(nn.Conv2d):
    """A plain 1x1 convolution. On a CPU it trains as a matrix product, which is much faster."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not self.training or input.is_cuda:
            return super()._conv_forward(input, weight, bias)
        return F.linear(input.permute(0, 2, 3, 1), weight.flatten(1), bias).permute(0, 3, 1, 2)


class Foldable(nn.Module):
    """Branches and batch norms that equal one convolution, once their statistics are fixed."""

    conv: nn.Conv2d
    frozen = False

    def branches(self, features: Tensor) -> Tensor:
        """The output as it is computed in training."""
        raise NotImplementedError

    def folded(self) -> tuple[Tensor, Tensor]:
        """The kernel and bias of the equivalent convolution, shaped like `conv`'s."""
        raise NotImplementedError

    def forward(self, features: Tensor) -> Tensor:
        if self.frozen:
            return self.conv._conv_forward(features, *self.folded())
        return self.branches(features)

    def fuse(self) -> nn.Conv2d:
        """The equivalent plain convolution."""
        conv = copy.deepcopy(self.conv)
        conv.weight, conv.bias = (nn.Parameter(part.detach()) for part in self.folded())
        return conv


class ConvNorm(Foldable):
    """A convolution and its batch norm."""

    def __init__(
        self, inputs: int, outputs: int, size: Any = 1, stride: Any = 1, groups: int = 1
    ) -> None:
        super().__init__()
        padding = (size - 1) // 2 if size != stride else 0
        kind = Pointwise if size == stride == groups == 1 else nn.Conv2d
        self.conv = kind(inputs, outputs, size, stride, padding, groups=groups, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def branches(self, features: Tensor) -> Tensor:
        return self.norm(self.conv(features))

    def folded(self) -> tuple[Tensor, Tensor]:
        return fold_norm(self.conv.weight, self.norm)


class TokenMixer(ConvNorm):
    """Eq. 2: depth-wise 3x3, depth-wise 1x1 and identity. At stride 2 there is no identity."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__(width, width, 3, stride, groups=width)
        self.point = ConvNorm(width, width, 1, stride, groups=width)
        self.identity = nn.BatchNorm2d(width) if stride == 1 else None

    def forward(self, features: Tensor) -> Tensor:
        if self.identity is None and features.dtype == torch.bfloat16:
            # The gradient of a strided depth-wise convolution is ten times slower in bfloat16.
            with torch.autocast("cpu", enabled=False):
                return super().forward(features.float())
        return super().forward(features)

    def branches(self, features: Tensor) -> Tensor:
        mixed = super().branches(features) + self.point(features)
        return mixed if self.identity is None else mixed + self.identity(features)

    def folded(self) -> tuple[Tensor, Tensor]:
        kernel, bias = super().folded()
        centres = [self.point.folded()]
        if self.identity is not None:
            centres.append(fold_norm(torch.ones_like(self.point.conv.weight), self.identity))
        for centre, centre_bias in centres:
            kernel, bias = kernel + F.pad(centre, (1, 1, 1, 1)), bias + centre_bias
        return kernel, bias


class SqueezeExcite(nn.Module):
    """Channel recalibration from the mean of the whole map, at ratio 4."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(width, width // 4, 1)
        self.excite = nn.Conv2d(width // 4, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        summary = F.adaptive_avg_pool2d(features, 1)
        return features * torch.sigmoid(self.excite(F.relu(self.squeeze(summary))))


class StochasticDepth(nn.Module):
    """Drops a residual branch for a random share of the samples in a training batch."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, branch: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return branch
        return branch * F.dropout(branch.new_ones(len(branch), 1, 1, 1), self.rate)


class RepSeBlock(nn.Module):
    """Token mixer, squeeze-and-excitation, then a residual expand-contract MLP."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        stride: int = 1,
        *,
        excite: bool = True,
        activation: type[nn.Module] = nn.GELU,
        expansion: int = 2,
        drop_rate: float = 0.0,
    ) -> None:
        super().__init__()
        self.mixer = TokenMixer(inputs, stride)
        self.excite = SqueezeExcite(inputs) if excite else nn.Identity()
        self.align = ConvNorm(inputs, outputs) if inputs != outputs else nn.Identity()
        hidden = expansion * outputs
        contract = ConvNorm(hidden, outputs)
        nn.init.constant_(contract.norm.weight, 0.2)  # A deep stack starts near the identity.
        self.mlp = nn.Sequential(ConvNorm(outputs, hidden), activation(), contract)
        self.drop = StochasticDepth(drop_rate)

    def forward(self, features: Tensor) -> Tensor:
        features = self.align(self.excite(self.mixer(features)))
        return features + self.drop(self.mlp(features))


def separable(inputs: int, outputs: int) -> nn.Sequential:
    """A depth-wise separable 3x3 Conv-BN-ReLU."""
    depthwise = ConvNorm(inputs, inputs, 3, groups=inputs)
    return nn.Sequential(depthwise, ConvNorm(inputs, outputs), nn.ReLU())


class UpBlock(nn.Module):
    """Eq. 7: upsample, join the encoder's skip, and apply two separable convolutions.

    A `lean` block narrows before it upsamples, adds the skip, and has one convolution. One that
    `trims` takes a skip of an odd height or width too.
    """

    def __init__(self, coarse: int, skip: int, lean: bool, trims: bool = False) -> None:
        super().__init__()
        self.lean, self.trims = lean, trims
        self.narrow = ConvNorm(coarse, skip) if lean else nn.Identity()
        joined = skip if lean else coarse + skip
        self.convs = nn.Sequential(separable(joined, skip))
        if not lean:
            self.convs.append(separable(skip, skip))

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        upsampled = F.interpolate(self.narrow(coarse), scale_factor=2.0, mode="bilinear")
        if self.trims:
            upsampled = upsampled[..., : skip.shape[2], : skip.shape[3]]
        return self.convs(upsampled + skip if self.lean else torch.cat([upsampled, skip], dim=1))


def fuse(network: M) -> M:
    """A copy of `network` for inference, with every branch and batch norm folded away."""
    fused = copy.deepcopy(network).eval()
    for parent in list(fused.modules()):
        if not isinstance(parent, Foldable):
            for name, child in list(parent.named_children()):
                if isinstance(child, Foldable):
                    setattr(parent, name, child.fuse())
    return fused


def freeze_norms(network: nn.Module) -> None:
    """Fix the batch statistics. Training goes on through the folded kernels, and much faster."""
    for module in network.modules():
        if isinstance(module, Foldable):
            module.frozen = True
