"""An INT8 trunk, as QuantizeLinear and DequantizeLinear (QDQ) nodes in the ONNX graph.

ONNX Runtime's quantisation tools choose the scales from generated scenes, so no data set is needed
and none affects the model's licence. They run in a process of their own: they configure the root
logger, their memory would stay with the node, and ONNX Runtime can abort on Arm.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterator, Sequence

import numpy as np
import onnx

from ...errors import BackendError
from ..model_file import TRUNK
from .inputs import feeds
from .precision import input_names_of

_OPERATORS = ["Conv", "Add", "Relu", "Resize"]
_SCENES = (("streets", 0), ("streets", 1), ("rooms", 2), ("streets", 3))
_REMEMBERED_SHARE = 0.1
_TIMEOUT_S = 600


def with_int8_trunk(model: Path, symmetric: bool) -> onnx.ModelProto:
    """The model file with its trunk in INT8. TensorRT reads only `symmetric` scales."""
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch) / "int8.onnx"
        form = "symmetric" if symmetric else "asymmetric"
        try:
            subprocess.run(
                [sys.executable, "-m", __name__, str(model.resolve()), str(result), form],
                cwd=Path(__file__).parents[3],
                capture_output=True,
                timeout=_TIMEOUT_S,
                check=True,
            )
        except subprocess.SubprocessError as error:
            printed = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()
            cause = printed.splitlines()[-1] if printed else error
            raise BackendError(
                f"ONNX Runtime could not quantise {model.name}: {cause}. "
                "On a Jetson, bring all cores online with nvpmodel, or use precision fp16"
            ) from error
        return onnx.load_model_from_string(result.read_bytes())


def convolutional_nodes(graph: onnx.GraphProto) -> list[str]:
    """The names of the trunk's convolutions and of the nodes that join them.

    The arithmetic after the last convolution stays in FP32: it adds small corrections to depth
    ratios, and 256 steps cannot hold those.
    """
    candidates = []
    features: set[str] = set()
    for node in graph.node:
        inputs = node.input if node.op_type == "Add" else node.input[:1]
        if TRUNK in node.name and node.op_type in _OPERATORS:
            if node.op_type == "Conv" or features.issuperset(inputs):
                candidates.append(node)
                features.update(node.output)
    names = []
    needed: set[str] = set()
    for node in reversed(candidates):
        if node.op_type == "Conv" or node.output[0] in needed:
            names.append(node.name)
            needed.update(node.input)
    return names


def _calibration_inputs(names: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
    """Every other scene has remembered returns, as a random share of its true depth."""
    from ...simulation.views import random_view

    for kind, seed in _SCENES:
        view = random_view(kind, seed)
        draws = np.random.default_rng(seed).random(view.depth_m.shape)
        remembered_m = view.depth_m.astype(np.float32) * (draws < _REMEMBERED_SHARE * (seed % 2))
        yield feeds(names, view.rgb, view.scans[0][0], remembered_m)


def _quantise(model: str, result: str, form: str) -> None:
    from onnxruntime import quantization

    graph = onnx.load(model)
    inputs, symmetric = _calibration_inputs(input_names_of(graph)), form == "symmetric"

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(inputs, None)

    # The tools write scratch files beside their input, and an installed model's folder is read-only.
    source = Path(result).with_name("fp32.onnx")
    source.write_bytes(Path(model).read_bytes())
    quantization.quantize_static(
        source,
        result,
        Reader(),
        quant_format=quantization.QuantFormat.QDQ,
        op_types_to_quantize=_OPERATORS,
        nodes_to_quantize=convolutional_nodes(graph.graph),
        per_channel=True,
        # On x86 CPUs without VNNI, products of full 8-bit weights overflow their 16-bit sums.
        reduce_range=not symmetric,
        activation_type=quantization.QuantType.QInt8
        if symmetric
        else quantization.QuantType.QUInt8,
        extra_options={
            # The mean of each frame's extremes wastes fewer steps on outliers than their maximum.
            "CalibMovingAverage": True,
            "ActivationSymmetric": symmetric,
            "QuantizeBias": not symmetric,  # TensorRT cannot dequantise an int32 bias.
        },
    )


if __name__ == "__main__":
    _quantise(*sys.argv[1:])
