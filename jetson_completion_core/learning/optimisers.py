"""Adam, as in the paper, or Muon, which gets further in the few steps that a CPU can afford."""

from __future__ import annotations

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
            for kernel in group["params"]:
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
                update = _orthogonalised(kernel.grad.lerp(momentum, _MOMENTUM).flatten(1))
                size = 0.2 * max(update.shape) ** 0.5  # That of Adam's updates.
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.reshape(kernel.shape), alpha=group["lr"] * size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value close to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def build_optimisers(
    network: nn.Module, settings: OptimiserSettings
) -> list[torch.optim.Optimizer]:
    """Optimisers that between them hold every parameter once."""
    convs = [module.conv for module in network.modules() if isinstance(module, ConvNorm)]
    kernels: list[Any] = [conv.weight for conv in convs if conv.groups == 1]
    taken = set(map(id, kernels))
    others = [parameter for parameter in network.parameters() if id(parameter) not in taken]
    rate, decay = settings.learning_rate, settings.weight_decay
    for_kernels: Any = Muon if settings.name == "muon" else torch.optim.AdamW
    return [
        for_kernels(kernels, lr=rate, weight_decay=decay),
        torch.optim.Adam(others, rate, fused=True),
    ]
