"""What every network shares: its settings, its interface, and the paper's encoder and decoder."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Tuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import SettingsError
from ...settings import Settings, setting
from .blocks import RepSeBlock, UpBlock

SHIPPED_VARIANT = "guarded"
OLDER_VARIANTS = ("guided", "surfaces")
_STAGES = {
    SHIPPED_VARIANT: ((32, 64, 96, 128), (1, 2, 3, 2)),
    "paper": ((48, 96, 192, 384), (2, 2, 14, 2)),
    **dict.fromkeys(OLDER_VARIANTS, ((48, 64, 96, 128), (1, 2, 3, 2))),
}


@dataclass(frozen=True)
class NetworkSettings(Settings):
    """Which network to build. It is stored with the weights."""

    variant: str = setting(
        SHIPPED_VARIANT,
        "guarded is the shipped network, and paper is the paper's. auto is the variant of the "
        "stored run or of --init, and otherwise guarded. The others only open stored checkpoints",
        choices=("auto", *_STAGES),
    )
    widths: Tuple[int, ...] = setting((), "Channels of each stage", within=(4, 2048))
    depths: Tuple[int, ...] = setting((), "Blocks of each stage", within=(1, 64))
    upsampling: str = setting("bilinear", "paper's last step", choices=("bilinear", "deconv"))
    drop_rate: float = setting(0.0, "Stochastic depth of the last block", within=(0, 0.9))
    depth_unit_m: float = setting(20.0, "paper's typical depth", within=(0.01, 1000))
    mask_channel: bool = setting(True, "paper is also given the mask of the returns")
    cell_columns: int = setting(8, "guarded's cells are 4 or 8 pixels wide", within=(4, 8))

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(len(stages) not in (0, 4) for stages in (self.widths, self.depths)):
            raise SettingsError("'widths' and 'depths' take four numbers, or [] for the variant's")
        if self.cell_columns % 4:
            raise SettingsError("'cell_columns' is 4 or 8")

    @property
    def columns(self) -> int:
        """The width of a cell in force."""
        return self.cell_columns if self.variant == "guarded" else 4

    @property
    def stages(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The widths and depths in force."""
        widths, depths = _STAGES[self.variant]
        return self.widths or widths, self.depths or depths


@dataclass
class Prediction:
    """Both Bx1xHxW. `log_error` is the log of the expected error over the root of the depth."""

    depth_m: Tensor
    log_error: Tensor


class EncoderDecoder(nn.Module):
    """Four stages of RepSeBlocks at strides 4 to 32, and the separable decoder back to 4."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        widths, depths = settings.stages
        # Squeeze-and-excitation pools over the whole map, so it would tie a network to the size
        # of its training crops and to how much sky they held. Only the paper's variant has it.
        lean = settings.variant != "paper"
        drop_rates = iter(torch.linspace(0, settings.drop_rate, sum(depths)).tolist())
        self.stages = nn.ModuleList()
        for stage, (width, depth) in enumerate(zip(widths, depths)):
            blocks = []
            for index in range(depth):
                downsamples = stage > 0 and index == 0
                block = RepSeBlock(
                    widths[stage - 1] if downsamples else width,
                    width,
                    stride=2 if downsamples else 1,
                    excite=not lean,
                    activation=nn.ReLU if lean else nn.GELU,
                    expansion=1 if lean and stage == 0 else 2,  # Stride 4 is bound by memory.
                    drop_rate=next(drop_rates),
                )
                blocks.append(block)
            self.stages.append(nn.Sequential(*blocks))
        # `guarded` takes sizes that end in half a position of the last stage.
        self.ups = nn.ModuleList(
            UpBlock(widths[i + 1], widths[i], lean, trims=i == 2 and settings.variant == "guarded")
            for i in (2, 1, 0)
        )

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

    H and W are multiples of 32. A network that `remembers` also takes remembered returns.
    """

    remembers = False
    format_version = 1  # The lowest version of the model file that holds its inputs and outputs.

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.settings = settings
        self.licence = "unknown"  # Of the weights. It is stored with them.

    def inputs(self, rgb: Tensor, sparse_m: Tensor, remembered_m: Tensor) -> tuple[Tensor, ...]:
        """Its arguments. One that does not remember takes remembered returns as fresh ones."""
        return (rgb, sparse_m, remembered_m) if self.remembers else (rgb, sparse_m + remembered_m)

    @torch.no_grad()
    def predict_maps(self, rgb: np.ndarray, sparse_m: np.ndarray) -> dict[str, np.ndarray]:
        """The `Prediction`'s HxW maps by name, for a frame of any size: HxWx3 uint8, and HxW metres."""
        device, (height, width) = next(self.parameters()).device, sparse_m.shape
        padding = (0, -width % 32, 0, -height % 32)
        image = torch.tensor(rgb, device=device).permute(2, 0, 1)[None].float()
        returns_m = F.pad(torch.tensor(sparse_m, device=device)[None, None], padding)
        prediction = self(F.pad(image, padding, mode="replicate"), returns_m)
        return {
            name: values[0, 0, :height, :width].cpu().numpy()
            for name, values in vars(prediction).items()
            if isinstance(values, Tensor)
        }

    def predict(self, rgb: np.ndarray, sparse_m: np.ndarray) -> np.ndarray:
        """Only the depth of `predict_maps`."""
        return self.predict_maps(rgb, sparse_m)["depth_m"]
