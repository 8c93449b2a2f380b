"""Run this file to write the baseline's graph again."""

import tempfile
from pathlib import Path

import onnx
import pytest

from jetson_completion_core.commands.benchmark.baseline import SHAPE_FILE, paper_model


def exported():
    from jetson_completion_core.learning.model.export import export_onnx
    from jetson_completion_core.learning.model.networks import NetworkSettings, build_network

    network = build_network(NetworkSettings("paper")).eval()
    for parameter in network.parameters():
        parameter.data.normal_()  # The exporter would merge equal ones.
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(network, Path(folder, "paper.onnx"))
        return onnx.load(Path(folder, "paper.onnx"))


def outline(model):
    shapes = {
        tensor.name: (tuple(tensor.dims), len(tensor.raw_data))
        for tensor in model.graph.initializer
    }
    return [(node.op_type, [shapes.get(name) for name in node.input]) for node in model.graph.node]


def test_the_baseline_is_the_paper_variant():
    pytest.importorskip("torch")
    assert outline(onnx.load_model_from_string(paper_model())) == outline(exported())


if __name__ == "__main__":
    model = exported()
    for tensor in model.graph.initializer:
        tensor.ClearField("raw_data")
    onnx.save(model, SHAPE_FILE)
