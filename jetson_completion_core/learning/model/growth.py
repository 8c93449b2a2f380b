"""Starting a wider or deeper network from a trained one, so that it computes the same at first."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ...errors import ModelError
from .base import Network
from .blocks import RepSeBlock


@torch.no_grad()
def grow(trained: Network, network: Network) -> None:
    """Copy `trained` into the first channels and blocks of `network`.

    New channels keep their random weights, but the trained channels do not read them yet. New
    blocks start as the identity. Heads that only one of the two has are left as they are.
    """
    (old_widths, old_depths), (widths, depths) = trained.settings.stages, network.settings.stages
    old_sizes = (*old_widths, *old_depths, trained.settings.columns)
    if any(old > new for old, new in zip(old_sizes, (*widths, *depths, network.settings.columns))):
        raise ModelError(
            f"a network with widths {old_widths} and depths {old_depths} cannot start a smaller "
            f"one, with widths {widths} and depths {depths}, or one with narrower cells"
        )
    known = dict(trained.named_modules())
    for name, module in network.named_modules():
        if isinstance(module, RepSeBlock) and name not in known:
            _make_identity(module)
    weights = network.state_dict()
    widened = network.settings.columns // trained.settings.columns
    for name, old in trained.state_dict().items():
        if name in weights:
            _copy_into(weights[name], _for_wider_cells(name, old, widened))


def _for_wider_cells(name: str, old: Tensor, factor: int) -> Tensor:
    """Weights that read or write a cell's pixels, for cells that are so many times as wide."""
    if name == "trunk.colour.0.conv.weight":
        return old.repeat_interleave(factor, 3) / factor
    if name.startswith(("trunk.gates.", "trunk.residual.", "trunk.pixel_logits.")):
        return old.repeat_interleave(factor, 0)
    return old


def _copy_into(new: Tensor, old: Tensor) -> None:
    if new.ndim == 4:
        new[: len(old)] = 0
    new[tuple(slice(size) for size in old.shape)] = old


def _make_identity(block: RepSeBlock) -> None:
    for name in ("mixer.norm", "mixer.point.norm", "mlp.2.norm"):
        nn.init.zeros_(block.get_parameter(f"{name}.weight"))
