"""A network in torch, run on whole frames."""

from __future__ import annotations

from typing import Sequence

import numpy as np
import torch
from torch.nn import functional as F

from ..datasets import Frame
from ..errors import DataError
from ..evaluation.metrics import Averages, depth_errors
from .data.sources import OpenSource
from .model.blocks import fuse
from .model.networks import Network


@torch.no_grad()
def predict(network: Network, frame: Frame) -> np.ndarray:
    """HxW metres, at the frame's own size."""
    device, (height, width) = next(network.parameters()).device, frame.sparse_m.shape
    padding = (0, -width % 32, 0, -height % 32)
    rgb = torch.tensor(frame.rgb, device=device).permute(2, 0, 1)[None].float()
    sparse_m = torch.tensor(frame.sparse_m, device=device)[None, None]
    depth_m = network(F.pad(rgb, padding, mode="replicate"), F.pad(sparse_m, padding)).depth_m
    return depth_m[0, 0, :height, :width].cpu().numpy()


def validate(
    network: Network, sources: Sequence[OpenSource]
) -> tuple[dict[str, float], tuple[Frame, np.ndarray]]:
    """The mean scores over the sources' frames, and the first frame with its depth."""
    fused, averages, example = fuse(network), Averages(), None
    for source in sources:
        for frame in source.scored_frames():
            assert frame.truth_m is not None
            depth_m = predict(fused, frame)
            averages.add(depth_errors(depth_m, frame.truth_m))
            example = example or (frame, depth_m)
    if example is None or not averages.count:
        raise DataError("the validation frames have no labelled pixel")
    return averages.means(), example
