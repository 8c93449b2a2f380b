"""Fixing a model's shapes for one working size, and folding what then is constant.

This removes the geometric fill's distance kernels and all arithmetic on shapes from every frame.
It does not use ONNX Runtime, because the TensorRT backend must work without that.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...errors import ModelError
from .inputs import input_shape
from .numpy_ops import opset_of, run_node

_QDQ = ("QuantizeLinear", "DequantizeLinear")
_MAX_SHAPE_VALUES = 16  # Shape inference reads only small constants, such as sizes and axes.


def folded(model: onnx.ModelProto, height: int, width: int) -> onnx.ModelProto:
    """A copy that takes only this size, whose nodes all depend on the pixels and have shapes."""
    graph, opset = model.graph, opset_of(model)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    types = {
        each.name: helper.make_tensor_type_proto(
            each.type.tensor_type.elem_type, input_shape(each.name, height, width)
        )
        for each in graph.input
    }
    nodes = []
    for node in graph.node:
        if node.op_type == "Shape" and node.input[0] in types:
            limits = {attribute.name: attribute.i for attribute in node.attribute}
            shape = _shape(node, types[node.input[0]])[limits.get("start") : limits.get("end")]
            constants[node.output[0]] = np.array(shape, np.int64)
        elif any(name in types for name in node.input) or node.op_type in _QDQ:
            # A backend needs these nodes of a weight to see that the weight is INT8.
            types.update(_output_types(node, types, constants, opset))
            nodes.append(node)
        else:
            inputs = [constants.get(name) for name in node.input]
            constants.update(zip(node.output, run_node(node, inputs, opset)))
    used = {name for node in nodes for name in node.input}
    ends = {each.name for each in (*graph.input, *graph.output)}
    fixed = helper.make_graph(
        nodes,
        graph.name,
        [helper.make_value_info(each.name, types[each.name]) for each in graph.input],
        [helper.make_value_info(each.name, types[each.name]) for each in graph.output],
        [numpy_helper.from_array(value, name) for name, value in constants.items() if name in used],
        value_info=[
            helper.make_value_info(name, kind) for name, kind in types.items() if name not in ends
        ],
    )
    result = helper.make_model(fixed, ir_version=model.ir_version, opset_imports=model.opset_import)
    result.metadata_props.extend(model.metadata_props)
    return result


def _shape(node: onnx.NodeProto, kind: onnx.TypeProto) -> list[int]:
    shape = [dimension.dim_value for dimension in kind.tensor_type.shape.dim]
    if not shape or not all(shape):
        raise ModelError(f"the shape at the model's node {node.name} depends on the pixels' values")
    return shape


def _output_types(
    node: onnx.NodeProto, types: dict[str, Any], constants: dict[str, np.ndarray], opset: int
) -> dict[str, onnx.TypeProto]:
    known, values = {}, {}
    for name in node.input:
        if name in constants:
            value = constants[name]
            element = helper.np_dtype_to_tensor_dtype(value.dtype)
            known[name] = helper.make_tensor_type_proto(element, value.shape)
            if value.size <= _MAX_SHAPE_VALUES:
                values[name] = numpy_helper.from_array(value, name)
        else:
            known[name] = types[name] if name else onnx.TypeProto()
    schema = onnx.defs.get_schema(node.op_type, opset)
    return onnx.shape_inference.infer_node_outputs(schema, node, known, values)
