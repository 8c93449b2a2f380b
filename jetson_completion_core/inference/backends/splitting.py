"""Cutting a model at the borders of its trunk, so that each part can become an engine of its own.

Once TensorRT 8 is allowed FP16, it may use it for any layer, even for one that is marked as FP32.
An engine that is not allowed FP16 has no such freedom, so the metres get engines of their own.
"""

from __future__ import annotations

from typing import NamedTuple, Sequence

import onnx
from onnx import helper

from ..model_file import TRUNK


class Part(NamedTuple):
    """A model that reads the whole model's inputs and the outputs of earlier parts, by name."""

    model: onnx.ModelProto
    is_trunk: bool


def split_at_trunk(model: onnx.ModelProto) -> list[Part]:
    """The parts of a folded model in the order in which they run: the fill, the trunk, the metres."""
    # Odd stages are the trunk's. Each node joins the first stage of its kind that has all its inputs.
    stage_of: dict[str, int] = {}
    stages: dict[int, list[onnx.NodeProto]] = {}
    for node in model.graph.node:
        stage = max(stage_of.get(name, 0) for name in node.input)
        if stage % 2 != (TRUNK in node.name):
            stage += 1
        stages.setdefault(stage, []).append(node)
        stage_of.update(dict.fromkeys(node.output, stage))

    parts: list[Part] = []
    needed = {output.name for output in model.graph.output}
    for stage in sorted(stages, reverse=True):
        part = _extracted(model, stages[stage], needed)
        needed.update(each.name for each in part.graph.input)
        parts.insert(0, Part(part, stage % 2 == 1))
    return parts


def _extracted(
    model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], needed: set[str]
) -> onnx.ModelProto:
    """A model of these nodes alone, whose outputs are those of their results that are `needed`."""
    graph = model.graph
    read = {name for node in nodes for name in node.input}
    written = {name for node in nodes for name in node.output}
    tensors = (*graph.input, *graph.value_info, *graph.output)
    part = helper.make_graph(
        nodes,
        graph.name,
        [each for each in tensors if each.name in read and each.name not in written],
        [each for each in tensors if each.name in written and each.name in needed],
        [each for each in graph.initializer if each.name in read],
    )
    return helper.make_model(part, ir_version=model.ir_version, opset_imports=model.opset_import)
