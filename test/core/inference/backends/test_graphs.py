"""Folding, the NumPy reference, and the FP16 and INT8 forms of a model's graph."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from jetson_completion_core.inference.backends.engine_check import probe_inputs
from jetson_completion_core.inference.backends.folding import folded
from jetson_completion_core.inference.backends.inputs import feeds as feeds_of
from jetson_completion_core.inference.backends.numpy_ops import run_model
from jetson_completion_core.inference.backends.precision import (
    input_names_of,
    load_graph,
    with_half_trunk,
)
from jetson_completion_core.inference.backends.quantisation import convolutional_nodes
from jetson_completion_core.inference.model_file import SHIPPED, find_model


def run(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def model_of(nodes, **weights):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xy")
    tensors = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    graph = helper.make_graph(nodes, "test", [x], [y], tensors)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def noise(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("name", SHIPPED)
def test_folding_and_numpy_give_the_maps_that_onnx_runtime_gives(name):
    model = load_graph(find_model(name))
    fixed = folded(model, 64, 96)
    onnx.checker.check_model(fixed, full_check=True)
    feeds = feeds_of(input_names_of(model), *probe_inputs(64, 96))
    expected = run(model, feeds)
    for maps in run(fixed, feeds), run_model(model, feeds):
        for values, expected_values in zip(maps, expected):
            assert np.isclose(values, expected_values, rtol=1e-3, atol=1e-4).mean() > 0.999
    assert len(fixed.graph.node) < 0.6 * len(model.graph.node)
    constants = {tensor.name for tensor in fixed.graph.initializer}
    for node in fixed.graph.node:
        assert node.op_type != "Shape" and not constants.issuperset(node.input)
        if node.op_type in ("Pad", "Reshape", "Slice"):  # Old TensorRT parsers need these constant.
            assert constants.issuperset(filter(None, node.input[1:]))


@pytest.mark.parametrize(
    ("operator", "weights", "attributes"),
    [
        ("Conv", (6, 4, 3, 2), {"strides": [2, 1], "pads": [1, 0, 2, 1]}),
        ("Conv", (6, 2, 3, 3), {"group": 2, "dilations": [2, 1]}),
        ("Conv", (8, 1, 3, 3), {"group": 4, "pads": [1, 1, 1, 1]}),
        ("ConvTranspose", (4, 3, 2, 4), {"strides": [2, 4]}),
        ("MaxPool", None, {"kernel_shape": [3, 2], "pads": [1, 1, 1, 0], "strides": [1, 2]}),
    ],
)
def test_the_array_operators_agree_with_onnx_runtime(operator, weights, attributes):
    tensors = {"w": noise(*weights)} if weights else {}
    model = model_of([helper.make_node(operator, ["x", *tensors], ["y"], **attributes)], **tensors)
    feeds = {"x": noise(1, 4, 9, 11)}
    assert run_model(model, feeds)[0] == pytest.approx(run(model, feeds)[0], abs=1e-4)


def test_the_half_precision_trunk_leaves_axes_and_casts_alone():
    nodes = [
        helper.make_node("Mul", ["x", "gain"], ["a"], "/trunk/Mul"),
        helper.make_node("ReduceSum", ["a", "axes"], ["b"], "/trunk/ReduceSum"),
        helper.make_node("Cast", ["b"], ["c"], "/trunk/Cast", to=onnx.TensorProto.FLOAT),
        helper.make_node("Exp", ["c"], ["y"], "/Exp"),
    ]
    model = model_of(nodes, gain=np.float32([0.1]), axes=np.array([1]))
    half, feeds = with_half_trunk(model), {"x": noise(2, 3)}
    assert {t.name: t.data_type for t in half.graph.initializer} == {
        "gain.fp16": onnx.TensorProto.FLOAT16,
        "axes": onnx.TensorProto.INT64,
    }
    assert run(half, feeds)[0] == pytest.approx(run(model, feeds)[0], rel=2e-3)


def test_int8_is_for_the_trunks_convolutions_and_what_joins_them():
    wiring = [
        ("/fill/Conv", "x w", "a"),
        ("/trunk/first/Conv", "a w", "b"),
        ("/trunk/first/Relu", "b", "c"),
        ("/trunk/middle/Conv", "c w", "m"),
        ("/trunk/skip/Add", "c m", "s"),
        ("/trunk/stems/Add", "b s", "d"),
        ("/trunk/head/Conv", "d w", "e"),
        ("/trunk/heads/Add", "e b", "f"),
        ("/trunk/ratio/Add", "f a", "y"),
    ]
    nodes = [
        helper.make_node(name.rpartition("/")[2], inputs.split(), [output], name)
        for name, inputs, output in wiring
    ]
    assert set(convolutional_nodes(model_of(nodes).graph)) == {name for name, _, _ in wiring[2:5]}
