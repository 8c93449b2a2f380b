import onnx
import pytest
from doubles import tensorrt_8

from jetson_completion_core import DepthCompleter
from jetson_completion_core.errors import ModelError
from jetson_completion_core.inference.backends.precision import load_graph, with_half_trunk
from jetson_completion_core.inference.model_file import SHIPPED, TRUNK, VERSION_KEY, find_model


@pytest.mark.parametrize("name", SHIPPED)
def test_the_saved_file_suits_tensorrt_8_5(name):
    model = load_graph(find_model(name))
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 17)]
    assert model.ir_version <= 8
    assert not list(tensorrt_8.refusals(onnx.shape_inference.infer_shapes(model)))


def test_only_the_trunk_becomes_half_precision():
    model = with_half_trunk(load_graph(find_model("default")))
    onnx.checker.check_model(model, full_check=True)
    values = onnx.shape_inference.infer_shapes(model).graph.value_info
    halves = {
        value.name
        for value in values
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    }
    integers = {v.name for v in values if v.type.tensor_type.elem_type == onnx.TensorProto.INT64}
    for node in model.graph.node:
        if node.op_type not in ("Cast", "Constant") and node.output[0] not in integers:
            assert (node.output[0] in halves) == (TRUNK in node.name)


def test_missing_damaged_foreign_and_newer_models_are_refused(tmp_path):
    whole, path = find_model("default").read_bytes(), tmp_path / "model.onnx"
    foreign, newer = onnx.load_model_from_string(whole), onnx.load_model_from_string(whole)
    onnx.helper.set_model_props(foreign, {})
    onnx.helper.set_model_props(newer, {VERSION_KEY: "99"})
    with pytest.raises(ModelError, match="there is no model"):
        DepthCompleter(path)
    for content, cause in (
        (whole[:5000], "damaged"),
        (foreign.SerializeToString(), "was not written by"),
        (newer.SerializeToString(), "format version 99.*upgrade"),
    ):
        path.write_bytes(content)
        for opener in DepthCompleter, load_graph:
            with pytest.raises(ModelError, match=cause):
                opener(path)
