"""Running one loaded TensorRT engine. One way of running serves 8.5, 10 and 11."""

from __future__ import annotations

import logging
from typing import Any, Sequence

import numpy as np

from ...errors import BackendError
from .cuda import Buffer, Device
from .cuda_graph import CudaGraph
from .engine_check import probe_frame
from .folding import input_shapes

log = logging.getLogger(__name__)


class EngineRunner:
    """An engine with its buffers, which are allocated once. Use it while the device is current."""

    def __init__(
        self, device: Device, engine: Any, outputs: Sequence[str], height: int, width: int
    ) -> None:
        self.shape = height, width
        self.graph: CudaGraph | None = None
        self._device, self._engine = device, engine
        self._context = engine.create_execution_context()
        if self._context is None:
            raise BackendError("TensorRT has too little GPU memory; lower pixel_budget")
        shapes = input_shapes(height, width)
        self._inputs = [
            Buffer(device, shape, dtype)
            for shape, dtype in zip(shapes.values(), (np.uint8, np.float32))
        ]
        self._outputs = [Buffer(device, self.shape, np.float32) for _ in outputs]
        try:
            for name, shape in shapes.items():  # Engines that release 0.1 cached have free shapes.
                self._context.set_input_shape(name, shape)
            for name, buffer in zip([*shapes, *outputs], self._inputs + self._outputs):
                if not self._context.set_tensor_address(name, buffer.address):
                    raise BackendError(f"TensorRT refused the buffer of {name}; see its log above")
            self._capture()
        except BaseException:
            self.close()
            raise

    def run(self, rgb: np.ndarray, sparse_m: np.ndarray) -> tuple[np.ndarray, ...]:
        """The engine's maps, which the next call overwrites."""
        for buffer, values in zip(self._inputs, (rgb, sparse_m)):
            buffer.host[...] = values
        if self.graph:
            try:
                self.graph.launch()
            except BackendError as error:
                raise BackendError(f"TensorRT could not run the engine: {error}") from error
        else:
            self._enqueue()
        self._device.stream.synchronize()
        return tuple(buffer.host for buffer in self._outputs)

    def close(self) -> None:
        """Release the graph, the engine and the buffers."""
        self._drop_graph()
        del self._context, self._engine
        for buffer in self._inputs + self._outputs:
            buffer.free()
        self._inputs, self._outputs = [], []

    def _enqueue(self) -> None:
        for buffer in self._inputs:
            buffer.upload()
        if not self._context.execute_async_v3(self._device.stream.handle):
            raise BackendError("TensorRT could not run the engine; see its log above")
        for buffer in self._outputs:
            buffer.download()

    def _capture(self) -> None:
        """Use a CUDA graph from now on, if one can be captured and gives the same depth."""
        frame = probe_frame(*self.shape)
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
