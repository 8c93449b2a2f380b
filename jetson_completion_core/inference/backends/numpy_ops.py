"""Running ONNX nodes with NumPy and OpenCV, which needs neither ONNX Runtime nor a GPU.

The onnx package's reference implementation does most of the work. Its convolutions, pooling and
resizing go pixel by pixel and would take minutes a frame, so those are written here on arrays.
"""

from __future__ import annotations

from typing import Any, Iterator, Sequence

import cv2
import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator


def run_model(model: onnx.ModelProto, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    """The model's outputs. Each intermediate tensor is freed after its last use."""
    graph = model.graph
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    values.update(inputs)
    last_use = {name: index for index, node in enumerate(graph.node) for name in node.input}
    last_use.update({output.name: len(graph.node) for output in graph.output})
    for index, node in enumerate(graph.node):
        results = run_node(node, [values.get(name) for name in node.input], opset_of(model))
        values.update(zip(node.output, results))
        for name in node.input:
            if last_use[name] == index:
                values.pop(name, None)
    return [values[output.name] for output in graph.output]


def opset_of(model: onnx.ModelProto) -> int:
    """The version of the standard operators that the model uses."""
    return next(entry.version for entry in model.opset_import if not entry.domain)


def run_node(node: onnx.NodeProto, inputs: Sequence[Any], opset: int) -> list[np.ndarray]:
    """The outputs of one node. An optional input that is left out is None."""
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if node.op_type == "Constant" and "value" in attributes:
        return [numpy_helper.to_array(attributes["value"])]
    if node.op_type in _ON_ARRAYS and inputs[0].ndim == 4 and len(node.output) == 1:
        result = _ON_ARRAYS[node.op_type](attributes, *inputs)
        if result is not None:
            return [result]
    feeds = {name: value for name, value in zip(node.input, inputs) if name}
    graph = helper.make_graph(
        [node],
        "node",
        [onnx.ValueInfoProto(name=name) for name in feeds],
        [onnx.ValueInfoProto(name=name) for name in node.output],
    )
    with np.errstate(all="ignore"):
        outputs: Any = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
    return [np.asarray(output) for output in outputs]


def _taps(
    image: np.ndarray, kernel: Sequence[int], attributes: dict[str, Any], border: float
) -> Iterator[tuple[int, int, np.ndarray]]:
    """For each row and column of a kernel, the pixels that it meets as the kernel slides."""
    top, left, bottom, right = attributes.get("pads", (0, 0, 0, 0))
    stride_y, stride_x = attributes.get("strides", (1, 1))
    gap_y, gap_x = attributes.get("dilations", (1, 1))
    padded = np.pad(image, ((0, 0), (0, 0), (top, bottom), (left, right)), constant_values=border)
    rows = padded.shape[2] - gap_y * (kernel[0] - 1)
    columns = padded.shape[3] - gap_x * (kernel[1] - 1)
    for row, column in np.ndindex(*kernel):
        y, x = row * gap_y, column * gap_x
        yield row, column, padded[:, :, y : y + rows : stride_y, x : x + columns : stride_x]


def _conv(
    attributes: dict[str, Any], image: np.ndarray, weights: np.ndarray, bias: Any = None
) -> np.ndarray:
    groups = attributes.get("group", 1)
    grouped = weights.reshape(groups, -1, *weights.shape[1:])
    multiply: Any = np.multiply if weights.shape[1] == 1 else np.matmul
    total: Any = 0
    for row, column, pixels in _taps(image, weights.shape[2:], attributes, 0):
        flat = np.ascontiguousarray(pixels).reshape(len(image), groups, weights.shape[1], -1)
        total += multiply(np.ascontiguousarray(grouped[..., row, column]), flat)
    total = total.reshape(len(image), len(weights), *pixels.shape[2:])
    return total if bias is None else total + bias[:, None, None]


def _max_pool(attributes: dict[str, Any], image: np.ndarray) -> np.ndarray | None:
    if attributes.get("ceil_mode"):
        return None
    largest = None
    for _, _, pixels in _taps(image, attributes["kernel_shape"], attributes, -np.inf):
        largest = pixels if largest is None else np.maximum(largest, pixels)
    return largest


def _conv_transpose(
    attributes: dict[str, Any], image: np.ndarray, weights: np.ndarray, bias: Any = None
) -> np.ndarray | None:
    """Only where the kernel is as large as the stride, so that its copies do not overlap."""
    kernel = list(weights.shape[2:])
    padded = any(attributes.get("pads", ())) or any(attributes.get("output_padding", ()))
    if attributes.get("strides") != kernel or attributes.get("group", 1) != 1 or padded:
        return None
    cells = np.einsum("nihw,ioyx->nohywx", image, weights, optimize=True)
    result = cells.reshape(*cells.shape[:2], image.shape[2] * kernel[0], -1)
    return result if bias is None else result + bias[:, None, None]


def _resize(
    attributes: dict[str, Any], image: np.ndarray, _: Any, scales: Any, sizes: Any = None
) -> np.ndarray | None:
    """Only bilinear resizing between pixel centres, which is how OpenCV does it."""
    centres = attributes.get("coordinate_transformation_mode", b"half_pixel") == b"half_pixel"
    if attributes.get("mode") != b"linear" or not centres:
        return None
    shape = [int(length) for length in (image.shape * scales if sizes is None else sizes)]
    planes = image.reshape(-1, *image.shape[2:])
    return np.stack([cv2.resize(plane, (shape[3], shape[2])) for plane in planes]).reshape(shape)


# Each returns None for a form of its operator that it does not handle.
_ON_ARRAYS: dict[str, Any] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
    "Resize": _resize,
}
