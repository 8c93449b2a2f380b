"""Adam, as in the paper, or Muon, which gets further in the same number of steps."""

from __future__ import annotations

import functools
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from .model.blocks import ConvNorm
from .recipe import OptimiserSettings

_MOMENTUM = 0.95


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, with each kernel's update made orthogonal (Jordan et al., 2024).

    torch's own takes only matrices, and works in bfloat16, which most CPUs emulate slowly.
    """

    def __init__(self, kernels: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            alike = defaultdict(list)  # Kernels of one shape are worked on together.
            for kernel in group["params"]:
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
                alike[kernel.shape].append((kernel, kernel.grad.lerp(momentum, _MOMENTUM)))
            kept = 1 - group["lr"] * group["weight_decay"]
            for pairs in alike.values():
                kernels, directions = zip(*pairs)
                updates = _orthogonalised(torch.stack(directions).flatten(2)).float()
                size = 0.2 * max(updates.shape[1:]) ** 0.5  # That of Adam's updates.
                for kernel, update in zip(kernels, updates * (group["lr"] * size)):
                    kernel.mul_(kept).sub_(update.reshape(kernel.shape))


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value of each matrix close to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices


def build_optimisers(
    network: nn.Module, settings: OptimiserSettings
) -> list[torch.optim.Optimizer]:
    """Optimisers that between them hold every parameter once."""
    convs = [module.conv for module in network.modules() if isinstance(module, ConvNorm)]
    kernels: list[Any] = [conv.weight for conv in convs if conv.groups == 1]
    taken = set(map(id, kernels))
    others = [parameter for parameter in network.parameters() if id(parameter) not in taken]
    rate, decay = settings.learning_rate, settings.weight_decay
    adam = functools.partial(torch.optim.AdamW, fused=True, capturable=others[0].is_cuda)
    for_kernels: Any = Muon if settings.name == "muon" else adam
    return [for_kernels(kernels, lr=rate, weight_decay=decay), adam(others, rate, weight_decay=0)]
