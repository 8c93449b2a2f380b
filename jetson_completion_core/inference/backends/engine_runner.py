"""Running one loaded TensorRT engine. One way of running serves 8.5, 10 and 11."""

from __future__ import annotations

import logging
from typing import Any, Sequence

import numpy as np

from ...errors import BackendError
from .cuda import Buffer, Device
from .cuda_graph import CudaGraph
from .engine_check import probe_inputs
from .inputs import INPUT_TYPES, feeds, input_shape

log = logging.getLogger(__name__)


class EngineRunner:
    """An engine with its buffers, which are allocated once. Use it while the device is current."""

    def __init__(
        self,
        device: Device,
        engine: Any,
        inputs: Sequence[str],
        outputs: Sequence[str],
        shape: tuple[int, int],
    ) -> None:
        self.shape = shape
        self.graph: CudaGraph | None = None
        self._device, self._engine = device, engine
        self._context = engine.create_execution_context()
        if self._context is None:
            raise BackendError("TensorRT has too little GPU memory; lower pixel_budget")
        self._inputs = {
            name: Buffer(device, input_shape(name, *shape), INPUT_TYPES[name]) for name in inputs
        }
        self._outputs = {name: Buffer(device, shape, np.float32) for name in outputs}
        try:
            for name, buffer in {**self._inputs, **self._outputs}.items():
                if not self._context.set_tensor_address(name, buffer.address):
                    raise BackendError(f"TensorRT refused the buffer of {name}; see its log above")
            self._capture()
        except BaseException:
            self.close()
            raise

    def run(self, *frame: Any) -> tuple[np.ndarray, ...]:
        """The engine's maps for the arguments of `Backend.infer`. The next call overwrites them."""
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
        """Release the graph, the engine and the buffers."""
        self._drop_graph()
        del self._context, self._engine
        for buffer in (*self._inputs.values(), *self._outputs.values()):
            buffer.free()
        self._inputs, self._outputs = {}, {}

    def _enqueue(self) -> None:
        for buffer in self._inputs.values():
            buffer.upload()
        if not self._context.execute_async_v3(self._device.stream.handle):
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
