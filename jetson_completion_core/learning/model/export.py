"""A trained network as the fused ONNX file that the robot runs."""

from __future__ import annotations

import io
import math
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from ...files import write_atomically
from ...inference.model_file import (
    INPUTS,
    LICENCE_KEY,
    OUTPUTS,
    REMEMBERED_INPUT,
    SURFACE_OUTPUT,
    VERSION_KEY,
)
from .blocks import fuse
from .networks import Network
from .surfaces import SurfacePrediction

_OPSET = 17  # The last that TensorRT 8.5 reads.


class Deployed(nn.Module):
    """A fused network behind the model file's inputs and outputs."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = fuse(network).cpu()

    def forward(self, rgb: Tensor, *returns_m: Tensor) -> tuple[Tensor, ...]:
        prediction = self.network(rgb.float().permute(0, 3, 1, 2), *returns_m)
        if isinstance(prediction, SurfacePrediction):
            return prediction.depth_m, prediction.confidence, prediction.surface_m
        # One half where the expected error is 0.1 sqrt(depth): 10 cm at 1 m, and 1 m at 100 m.
        return prediction.depth_m, torch.sigmoid(math.log(0.1) - prediction.log_error)


def export_onnx(network: Network, path: Path) -> None:
    """Write a model that takes any size that `inference.model_file` allows."""
    version = network.format_version
    inputs = [*INPUTS, *[REMEMBERED_INPUT] * (version > 2)]
    outputs = [*OUTPUTS, *[SURFACE_OUTPUT] * (version > 1)]
    example = (
        torch.zeros(1, 64, 96, 3, dtype=torch.uint8),
        *(torch.ones(1, 1, 64, 96) for _ in inputs[1:]),
    )
    axes = {name: {2: "height", 3: "width"} for name in (*inputs[1:], *outputs)}
    content = io.BytesIO()
    with warnings.catch_warnings():
        # torch warns that this exporter is its old one. The new one writes opset 18.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            Deployed(network).eval(),
            example,
            content,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=outputs,
            dynamic_axes={INPUTS[0]: {1: "height", 2: "width"}, **axes},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_model_from_string(content.getvalue())
    metadata = {VERSION_KEY: str(version), LICENCE_KEY: network.licence}
    onnx.helper.set_model_props(model, metadata)
    onnx.checker.check_model(model, full_check=True)
    write_atomically(path, model.SerializeToString())
