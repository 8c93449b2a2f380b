"""An INT8 trunk, as QuantizeLinear and DequantizeLinear (QDQ) nodes in the ONNX graph.

ONNX Runtime's quantisation tools choose the scales from generated scenes, so no data set is needed
and none affects the model's licence. They run in a process of their own: they configure the root
logger, their memory would stay with the node, and ONNX Runtime can abort on Arm.
"""

from __future__ import annotations

import logging
import tempfile
from pathlib import Path
from typing import Iterator, Sequence

import numpy as np
import onnx

from ...errors import BackendError
from ..model_file import TRUNK
from . import own_process
from .inputs import feeds
from .precision import input_names_of, load_graph

_OPERATORS = ["Conv", "Add", "Relu", "Resize"]
_SCENES = (("streets", 0), ("streets", 1), ("rooms", 2), ("streets", 3), ("halls", 4), ("halls", 5))
_REMEMBERED_SHARE = 0.1
_TIMEOUT_S = 600


def with_int8_trunk(model: Path, symmetric: bool) -> onnx.ModelProto:
    """The model file with its trunk in INT8. TensorRT reads only `symmetric` scales."""
    try:
        content = own_process.call(_quantised, model.resolve(), symmetric, timeout_s=_TIMEOUT_S)
    except BackendError as error:
        raise BackendError(
            f"ONNX Runtime could not quantise {model.name}: {error}. "
            "On a Jetson, bring all cores online with nvpmodel, or use precision fp16"
        ) from error
    return onnx.load_model_from_string(content)


def convolutional_nodes(graph: onnx.GraphProto) -> list[str]:
    """The names of the trunk's convolutions between features, and of the nodes that join them.

    The first and the last of each chain stay in FP32, because 256 steps cannot hold their values:
    the first read pixels and depth ratios, and the last give small corrections to those.
    An Add that reads a first convolution's output stays in FP32 too, or it would round that output.
    """
    candidates = []
    features: set[str] = set()
    first_results: set[str] = set()
    for node in graph.node:
        if TRUNK in node.name and node.op_type in _OPERATORS:
            inner = features.issuperset(node.input if node.op_type == "Add" else node.input[:1])
            if inner:
                candidates.append(node)
            elif node.op_type == "Conv":
                first_results.update(node.output)
            if inner or node.op_type == "Conv":
                features.update(node.output)
    names = []
    needed: set[str] = set()
    for node in reversed(candidates):
        exact = node.op_type == "Add" and not first_results.isdisjoint(node.input)
        if node.output[0] in needed and not exact:
            names.append(node.name)
        if node.output[0] in needed or node.op_type == "Conv":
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


def _quantised(path: Path, symmetric: bool) -> bytes:
    from onnxruntime import quantization

    logging.disable(logging.WARNING)  # The tools advise steps that this graph does not need.
    model = load_graph(path)
    inputs, nodes = _calibration_inputs(input_names_of(model)), convolutional_nodes(model.graph)
    if not nodes:  # The tools would take that to mean all.
        raise BackendError("it has no convolutions that suit 8 bits")

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(inputs, None)

    kinds = quantization.QuantType
    # The tools write scratch files beside their input, and an installed model's folder is read-only.
    with tempfile.TemporaryDirectory() as scratch:
        source, result = Path(scratch, "fp32.onnx"), Path(scratch, "int8.onnx")
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            result,
            Reader(),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=_OPERATORS,
            nodes_to_quantize=nodes,
            per_channel=True,
            # On x86 CPUs without VNNI, products of full 8-bit weights overflow their 16-bit sums.
            reduce_range=not symmetric,
            activation_type=kinds.QInt8 if symmetric else kinds.QUInt8,
            extra_options={
                # The mean of each frame's extremes wastes fewer steps on outliers than their maximum.
                "CalibMovingAverage": True,
                "ActivationSymmetric": symmetric,
                "QuantizeBias": not symmetric,  # TensorRT cannot dequantise an int32 bias.
                "AddQDQPairToWeight": symmetric,  # TensorRT 8 refuses weights stored as INT8.
                # The next layer quantises these results, so TensorRT can fuse a ReLU that follows.
                "OpTypesToExcludeOutputQuantization": ["Conv", "Add"] if symmetric else [],
            },
        )
        return result.read_bytes()
