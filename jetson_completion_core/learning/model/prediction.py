"""A network in torch, run on a whole frame."""

from __future__ import annotations

import numpy as np
import torch
from torch.nn import functional as F

from ...datasets import Frame
from .base import Network


@torch.no_grad()
def predict(network: Network, frame: Frame) -> np.ndarray:
    """HxW metres, at the frame's own size."""
    device, (height, width) = next(network.parameters()).device, frame.sparse_m.shape
    padding = (0, -width % 32, 0, -height % 32)
    rgb = torch.tensor(frame.rgb, device=device).permute(2, 0, 1)[None].float()
    sparse_m = torch.tensor(frame.sparse_m, device=device)[None, None]
    depth_m = network(F.pad(rgb, padding, mode="replicate"), F.pad(sparse_m, padding)).depth_m
    return depth_m[0, 0, :height, :width].cpu().numpy()
