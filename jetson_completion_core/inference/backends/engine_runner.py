"""Running a model's loaded TensorRT engines. One way of running serves 8.5, 10 and 11."""

from __future__ import annotations

import logging
import math
from typing import Any, Sequence

import numpy as np

from ...errors import BackendError
from .cuda import Buffer, Device, DeviceBuffer
from .cuda_graph import CudaGraph
from .engine_check import probe_inputs
from .inputs import INPUT_TYPES, feeds, input_shape

log = logging.getLogger(__name__)


class EngineRunner:
    """Engines that run in turn on one stream, with their buffers, which are allocated once.

    Tensors of the same name share a buffer, so what one engine hands to the next stays on the
    device. Use it while the device is current.
    """

    def __init__(
        self,
        device: Device,
        engines: Sequence[Any],
        inputs: Sequence[str],
        outputs: Sequence[str],
        shape: tuple[int, int],
    ) -> None:
        self.shape = shape
        self.graph: CudaGraph | None = None
        self._device, self._engines = device, engines
        self._contexts: list[Any] = []
        self._inputs = {
            name: Buffer(device, input_shape(name, *shape), INPUT_TYPES[name]) for name in inputs
        }
        self._outputs = {name: Buffer(device, shape, np.float32) for name in outputs}
        self._buffers: dict[str, DeviceBuffer] = {**self._inputs, **self._outputs}
        try:
            self._contexts = [self._bound_context(engine) for engine in engines]
            self._capture()
        except BaseException:
            self.close()
            raise

    def run(self, *frame: Any) -> tuple[np.ndarray, ...]:
        """The model's maps for the arguments of `Backend.infer`. The next call overwrites them."""
        for name, values in feeds(self._inputs, *frame).items():
            self._inputs[name].host[...] = values
        if self.graph:
            try:
                self.graph.launch()
            except BackendError as error:
                raise BackendError(f"TensorRT could not run the engine: {error}") from error
        else:
            self._enqueue()
        self._device.stream.synchronize()
        return tuple(buffer.host for buffer in self._outputs.values())

    def close(self) -> None:
        """Release the graph, the engines and the buffers."""
        self._drop_graph()
        del self._contexts, self._engines
        for buffer in self._buffers.values():
            buffer.free()
        self._inputs, self._outputs, self._buffers = {}, {}, {}

    def _bound_context(self, engine: Any) -> Any:
        context = engine.create_execution_context()
        if context is None:
            raise BackendError("TensorRT has too little GPU memory; lower pixel_budget")
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            if name not in self._buffers:  # It passes between two engines, in FP32.
                self._buffers[name] = DeviceBuffer(4 * math.prod(engine.get_tensor_shape(name)))
            if not context.set_tensor_address(name, self._buffers[name].address):
                raise BackendError(f"TensorRT refused the buffer of {name}; see its log above")
        return context

    def _enqueue(self) -> None:
        for buffer in self._inputs.values():
            buffer.upload()
        for context in self._contexts:
            if not context.execute_async_v3(self._device.stream.handle):
                raise BackendError("TensorRT could not run the engine; see its log above")
        for buffer in self._outputs.values():
            buffer.download()

    def _capture(self) -> None:
        """Use a CUDA graph from now on, if one can be captured and gives the same depth."""
        frame = probe_inputs(*self.shape)
        # TensorRT initialises itself in its first run, which must not be recorded.
        expected_m = self.run(*frame)[0].copy()
        self.run(frame[0], frame[1] / 2)  # So that a graph that does nothing cannot pass.
        try:
            self.graph = CudaGraph(self._device.stream.handle, self._enqueue)
            if not np.allclose(self.run(*frame)[0], expected_m, rtol=1e-3, equal_nan=True):
                raise BackendError("the graph gave another depth than the engine does")
        except BackendError as error:
            self._drop_graph()
            log.warning("launching without a CUDA graph, which takes more CPU time: %s", error)
        else:
            log.info("launching through a CUDA graph")

    def _drop_graph(self) -> None:
        graph, self.graph = self.graph, None
        if graph:
            graph.close()
