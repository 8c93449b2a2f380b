"""Building a model's TensorRT engines for one shape, with TensorRT 8.5, 10 or 11.

Call it in a process of its own, so that the builder's memory is freed and its crash is survived.
"""

from __future__ import annotations

import logging
from typing import Any

import onnx
import tensorrt as trt

from ...errors import BackendError
from .folding import folded
from .precision import with_half_trunk
from .splitting import Part, split_at_trunk

log = logging.getLogger(__name__)

# The default is all of the GPU's memory, which on a Jetson is the system's.
_WORKSPACE_BYTES = 512 << 20


def build_engines(
    model: onnx.ModelProto, height: int, width: int, half: bool, timings: bytes = b""
) -> tuple[list[bytes], bytes]:
    """The serialised engines in their order, and the kernel timings that make the next build faster.

    With `half`, the trunk is an FP16 engine between FP32 ones. Otherwise there is one engine.
    """
    logger = trt.Logger(trt.Logger.WARNING)
    builder, model = trt.Builder(logger), folded(model, height, width)
    plans = []
    for part, is_trunk in split_at_trunk(model) if half else [Part(model, False)]:
        plan, timings = _build(builder, logger, part, is_trunk, timings)
        plans.append(plan)
    return plans, timings


def _build(
    builder: Any, logger: Any, model: onnx.ModelProto, half: bool, timings: bytes
) -> tuple[bytes, bytes]:
    creation = trt.NetworkDefinitionCreationFlag
    # From 8.6 to 9 strong typing is missing or new; flags work in all of those.
    by_flags = hasattr(trt.BuilderFlag, "FP16") and int(trt.__version__.split(".")[0]) < 10
    mode = creation.EXPLICIT_BATCH if by_flags else getattr(creation, "STRONGLY_TYPED", None)
    network = builder.create_network(0 if mode is None else 1 << int(mode))
    parser = trt.OnnxParser(network, logger)
    graph = with_half_trunk(model) if half and not by_flags else model
    content = graph.SerializeToString()  # Held until the build is over: weights may point into it.
    if not parser.parse(content):
        problems = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BackendError(f"it cannot read the model: {problems}")

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    config.clear_flag(trt.BuilderFlag.TF32)  # It keeps no more digits than FP16 does.
    if by_flags and half:
        config.set_flag(trt.BuilderFlag.FP16)
    if by_flags and any(node.op_type == "QuantizeLinear" for node in model.graph.node):
        config.set_flag(trt.BuilderFlag.INT8)
    cache = config.create_timing_cache(timings)
    if cache is None or not config.set_timing_cache(cache, False):
        cache = config.create_timing_cache(b"")  # TensorRT refuses timings from another device.
        config.set_timing_cache(cache, False)

    if by_flags:
        engine = _build_without_libraries(builder, network, config)
    else:  # From 10 on, those libraries are not used by default.
        engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise BackendError("see its log above")
    return bytes(engine), bytes(cache.serialize())


def _build_without_libraries(builder: Any, network: Any, config: Any) -> Any:
    """Leave out the tactics of cuDNN and cuBLAS, which take hundreds of MB, if that is possible."""
    sources, every_tactic = trt.TacticSource, config.get_tactic_sources()
    libraries = sum(1 << int(each) for each in (sources.CUDNN, sources.CUBLAS, sources.CUBLAS_LT))
    config.set_tactic_sources(every_tactic & ~libraries)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        log.warning("the build failed; trying again with cuDNN and cuBLAS, which need more memory")
        config.set_tactic_sources(every_tactic)
        engine = builder.build_serialized_network(network, config)
    return engine
