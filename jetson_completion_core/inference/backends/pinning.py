"""Rewriting a graph so that TensorRT 8 can hold each of its constants to FP32.

Its parser adds an unnamed Shuffle to a constant of lower rank than its partner, and the builder is
reported to run that pair in FP16 whatever it is told. It also tells layers apart only by name.
"""

from __future__ import annotations

import onnx
from onnx import TensorProto, helper, numpy_helper

from ..model_file import TRUNK

_BROADCASTING = frozenset(
    "Add Sub Mul Div Pow Mod Max Min Sum Mean Where PRelu MatMul "
    "Equal Greater GreaterOrEqual Less LessOrEqual".split()
)


def pinnable(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of a folded model, whose constants have full rank and are named for where they are used."""
    model = onnx.load_model_from_string(model.SerializeToString())
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    ranks = {
        each.name: len(each.type.tensor_type.shape.dim)
        for each in (*graph.input, *graph.value_info, *graph.output)
    }
    ranks.update({name: len(tensor.dims) for name, tensor in constants.items()})
    for node in graph.node:
        _open_clip_as_one_bound(node)
        rank = max(ranks.get(name, 0) for name in node.input)
        for position, name in enumerate(node.input):
            if name not in constants or constants[name].data_type != TensorProto.FLOAT:
                continue
            values = numpy_helper.to_array(constants[name])
            # A vector in a matrix product is not broadcast in this way.
            if node.op_type in _BROADCASTING and (node.op_type, values.ndim) != ("MatMul", 1):
                values = values.reshape((1,) * (rank - values.ndim) + values.shape)
            # Export shares equal constants, so one may serve both the trunk and the metres.
            place = TRUNK if TRUNK in node.name else ""
            node.input[position] = own = f"{place}{name.replace('/', '.')}.{values.ndim}d"
            if own not in constants:
                constants[own] = numpy_helper.from_array(values, own)
    used = {name for node in graph.node for name in node.input}
    kept = [tensor for name, tensor in constants.items() if name in used]
    graph.CopyFrom(helper.make_graph(graph.node, graph.name, graph.input, graph.output, kept))
    return model


def _open_clip_as_one_bound(node: onnx.NodeProto) -> None:
    """For a Clip with a bound left out, the parser makes scalar constants of its own."""
    if node.op_type != "Clip":
        return
    values, lower, upper = (*node.input, "", "")[:3]
    if bool(lower) != bool(upper):
        node.op_type = "Max" if lower else "Min"
        node.input[:] = values, lower or upper
