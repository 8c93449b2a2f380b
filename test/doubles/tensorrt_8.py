"""What TensorRT 8.5's ONNX parser refuses, and what its builder does with FP16."""

from types import SimpleNamespace

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_BROADCASTING = """Add And Div Equal Greater GreaterOrEqual Less LessOrEqual MatMul Max Mean Min Mod Mul Or
Pow PRelu Sub Sum Where Xor""".split()
# Those of its operators that a feed-forward network could have.
_OTHERS = """Abs ArgMax ArgMin AveragePool BatchNormalization Cast Ceil Clip Concat Constant
ConstantOfShape Conv ConvTranspose Cos CumSum DepthToSpace DequantizeLinear Einsum Elu Erf Exp Expand
Flatten Floor Gather GatherElements Gemm GlobalAveragePool GlobalMaxPool GridSample HardSigmoid HardSwish
Identity IsNaN LeakyRelu Log LogSoftmax MaxPool Neg Not Pad QuantizeLinear Range Reciprocal ReduceMax
ReduceMean ReduceMin ReduceSum Relu Reshape Resize Round ScatterElements ScatterND Shape Sigmoid Sign Sin
Slice Softmax Softplus SpaceToDepth Split Sqrt Squeeze Tanh Tile TopK Transpose Unsqueeze""".split()
_ARITHMETIC = "Add Div Greater Less Max MatMul Min Mul Pow Sub Sum".split()
_MAX_RANK = 8


def tensors_of(graph):
    """The name, type and rank of each tensor of a graph whose shapes have been inferred."""
    kinds = [
        (each.name, each.type.tensor_type.elem_type, len(each.type.tensor_type.shape.dim))
        for each in (*graph.value_info, *graph.input, *graph.output)
    ]
    kinds += [(each.name, each.data_type, len(each.dims)) for each in graph.initializer]
    return {name: SimpleNamespace(name=name, dtype=kind, rank=rank) for name, kind, rank in kinds}


def refusals(model):
    """Why 8.5 would refuse this graph, or read it wrongly without a word."""
    tensors = tensors_of(model.graph)
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    if model.opset_import[0].version > 17:
        yield "an opset after 17"
    if any(tensor.rank > _MAX_RANK for tensor in tensors.values()):
        yield "a tensor with too many dimensions"
    for node in model.graph.node:
        for problem in _refusals_of(node, tensors, constants):
            yield f"{node.op_type} {node.name}: {problem}"


def _refusals_of(node, tensors, constants):
    operator, kinds = node.op_type, [tensors[name].dtype for name in node.input if name]
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    quantises = operator.endswith("uantizeLinear")
    if operator not in _BROADCASTING + _OTHERS:
        yield "no importer"
    if TensorProto.UINT8 in kinds and attributes.get("to") not in (
        TensorProto.FLOAT,
        TensorProto.FLOAT16,
    ):
        yield "uint8 goes only into a Cast to a float"
    if TensorProto.BOOL in kinds and operator in _ARITHMETIC:
        yield "arithmetic on bool"
    if operator.endswith("Pool") and (
        set(attributes.get("dilations", [1])) != {1} or node.output[1:]
    ):
        yield "pooling with dilations or indices"
    if operator.startswith("Scatter") and attributes.get("reduction", b"none") != b"none":
        yield "the reduction is ignored"
    if attributes.get("coordinate_transformation_mode") == b"tf_crop_and_resize":
        yield "an unknown way of resizing"
    for name in node.input[:2] if quantises else node.input:
        if name in constants and constants[name].dtype == np.int8:
            yield f"the weights {name} are INT8"
    if quantises:
        scale, zero = (constants.get(name) for name in (*node.input, "")[1:3])
        if zero is None or zero.dtype != np.int8 or zero.any() or not (scale > 0).all():
            yield "only symmetric INT8 with positive scales"
        if kinds[0] == TensorProto.INT32:
            yield "int32 cannot be dequantised"


def with_fp16(model):
    """The graph as the FP16 flag may run it: every input, constant and result is rounded."""
    model = onnx.load_model_from_string(model.SerializeToString())
    graph, nodes = model.graph, []
    tensors, given = tensors_of(graph), {each.name for each in (*graph.input, *graph.initializer)}

    def rounding(source, result):
        return [
            helper.make_node("Cast", [source], [f"{result}.half"], to=TensorProto.FLOAT16),
            helper.make_node("Cast", [f"{result}.half"], [result], to=TensorProto.FLOAT),
        ]

    for index, node in enumerate(graph.node):
        after = []
        for position, name in enumerate(node.input[: 1 if node.op_type == "Resize" else None]):
            if name in given and tensors[name].dtype == TensorProto.FLOAT:
                node.input[position] = f"{name}.{index}.{position}"
                nodes += rounding(name, node.input[position])
        for position, name in enumerate(node.output):
            if tensors[name].dtype == TensorProto.FLOAT:
                node.output[position] = f"{name}.exact"
                after += rounding(node.output[position], name)
        nodes += [node, *after]
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
    return model
