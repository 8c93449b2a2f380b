"""Putting the trunk's FP16 into the ONNX graph, which is where TensorRT 10 and later read it."""

from __future__ import annotations

from pathlib import Path
from typing import Collection

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from ...errors import ModelError
from ..model_file import TRUNK, check_format
from .inputs import known_inputs, read_model


def load_graph(path: Path) -> onnx.ModelProto:
    """A model file whose format this release reads."""
    try:
        model = onnx.load_model_from_string(read_model(path))
    except DecodeError as error:
        raise ModelError(f"{path} is damaged, or is not an ONNX model: {error}") from error
    check_format(path, metadata_of(model))
    known_inputs(path, input_names_of(model))
    return model


def metadata_of(model: onnx.ModelProto) -> dict[str, str]:
    """What `export` noted in the file."""
    return {entry.key: entry.value for entry in model.metadata_props}


def input_names_of(model: onnx.ModelProto) -> tuple[str, ...]:
    """The names of its inputs, in order."""
    return tuple(each.name for each in model.graph.input)


def with_half_trunk(model: onnx.ModelProto, in_fp32: Collection[str] = ()) -> onnx.ModelProto:
    """A copy whose trunk computes in FP16, with casts at its borders.

    Metres, the model's inputs and outputs, and the operators that `in_fp32` names stay FP32.
    """
    model = onnx.load_model_from_string(model.SerializeToString())
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    floats = _float_tensors(model)
    halves: set[str] = set()
    converted: dict[str, str] = {}
    nodes = []
    for node in graph.node:
        # Resize's other inputs say how to resize, and must stay as they are.
        inputs = node.input[:1] if node.op_type == "Resize" else node.input
        may_round = TRUNK in node.name and node.op_type not in ("Cast", *in_fp32)
        half = may_round and not floats.isdisjoint(inputs)
        for position, name in enumerate(inputs):
            if name not in floats or (name in halves) == half:
                continue
            if name not in converted:
                other = converted[name] = f"{name}.{'fp16' if half else 'fp32'}"
                if name in weights:
                    values = numpy_helper.to_array(weights[name]).astype(np.float16)
                    graph.initializer.append(numpy_helper.from_array(values, other))
                else:
                    kind = TensorProto.FLOAT16 if half else TensorProto.FLOAT
                    nodes.append(helper.make_node("Cast", [name], [other], other, to=kind))
            node.input[position] = converted[name]
        halves.update(node.output if half else ())
        nodes.append(node)
    # The trunk of a split model has outputs of its own. Each keeps its name, and is cast back.
    ends = {each.name: f"{each.name}.fp16" for each in graph.output if each.name in halves}
    for node in nodes:
        for names in node.input, node.output:
            names[:] = [ends.get(name, name) for name in names]
    for name, result in ends.items():
        nodes.append(helper.make_node("Cast", [result], [name], name, to=TensorProto.FLOAT))
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    return model


def _float_tensors(model: onnx.ModelProto) -> set[str]:
    """The names of the FP32 tensors, as opposed to shapes, axes and masks."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    types.update({tensor.name: tensor.data_type for tensor in graph.initializer})
    return {name for name, kind in types.items() if kind == TensorProto.FLOAT}
