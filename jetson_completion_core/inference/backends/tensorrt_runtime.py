"""The model on a GPU, through TensorRT. One way of running serves 8.5, 10 and 11."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt

from ...errors import BackendError
from ...files import cache_folder
from ..model_file import INPUTS, find_model
from .base import Backend, BackendSettings
from .cuda import Buffer, Device
from .engine_cache import EngineCache
from .engine_check import check_engine
from .precision import load_graph
from .tensorrt_builder import build_engine

log = logging.getLogger(__name__)

# TensorRT keeps the first logger that it is given for the life of the process.
_LOGGER = trt.Logger(trt.Logger.WARNING)


class _Runner:
    """A loaded engine with its buffers, which are allocated here and never again."""

    def __init__(
        self, device: Device, engine: Any, outputs: tuple[str, ...], height: int, width: int
    ) -> None:
        self.shape = height, width
        self._device, self._engine = device, engine
        self._context = engine.create_execution_context()
        if self._context is None:
            raise BackendError("TensorRT has too little GPU memory; lower pixel_budget")
        self._inputs = [Buffer(device, (1, height, width, 3), np.uint8)]
        self._inputs.append(Buffer(device, (1, 1, height, width), np.float32))
        self._outputs = [Buffer(device, (height, width), np.float32) for _ in outputs]
        for name, buffer in zip(INPUTS, self._inputs):
            self._context.set_input_shape(name, buffer.host.shape)
        for name, buffer in zip(INPUTS + outputs, self._inputs + self._outputs):
            self._context.set_tensor_address(name, buffer.address)

    def run(self, rgb: np.ndarray, sparse_m: np.ndarray) -> tuple[np.ndarray, ...]:
        for buffer, values in zip(self._inputs, (rgb, sparse_m)):
            buffer.upload(values)
        if not self._context.execute_async_v3(self._device.stream.handle):
            raise BackendError("TensorRT could not run the engine; see its log above")
        for buffer in self._outputs:
            buffer.download()
        self._device.stream.synchronize()
        return tuple(buffer.host for buffer in self._outputs)

    def close(self) -> None:
        del self._context, self._engine
        for buffer in self._inputs + self._outputs:
            buffer.free()
        self._inputs, self._outputs = [], []


class TensorRtBackend(Backend):
    """Holds the engine of one shape at a time, from the cache or newly built and checked."""

    name = "tensorrt"
    any_shape = False

    def __init__(self, settings: BackendSettings) -> None:
        if tuple(map(int, trt.__version__.split(".")[:2])) < (8, 5):
            raise BackendError(f"TensorRT {trt.__version__} is too old; 8.5 came with JetPack 5.1")
        self._path = find_model(settings.model)
        self._model = load_graph(self._path)
        self._precision = "fp32" if settings.precision == "fp32" else "fp16"
        self._device = Device()
        folder = Path(settings.engine_cache).expanduser() if settings.engine_cache else None
        self._cache = EngineCache(
            folder or cache_folder("engines"), trt.__version__, self._device.name
        )
        self._runner: _Runner | None = None
        with self._device.current():
            self._runtime = trt.Runtime(_LOGGER)
        what = f"{self._path.name}, {self._precision}"
        self.description = f"TensorRT {trt.__version__} on {self._device.name} ({what})"

    def prepare(self, height: int, width: int) -> None:
        if self._runner and self._runner.shape == (height, width):
            return
        path = self._cache.engine_path(
            self._model.SerializeToString(), height, width, self._precision
        )
        try:
            with self._device.current():
                self._drop_runner()
                self._runner = self._load(self._cache.read(path), height, width)
                if self._runner is None:
                    self.activity = (
                        f"building a TensorRT engine for {width}x{height}, which takes minutes"
                    )
                    log.info("%s", self.activity)
                    with (
                        self._cache.locked()
                    ):  # Whoever held the lock may have built this very one.
                        self._runner = self._load(self._cache.read(path), height, width)
                        self._runner = self._runner or self._build(path, height, width)
        finally:
            self.activity = ""
        log.info("engine: %s", path)

    def run(self, rgb: np.ndarray, sparse_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        depth_m, confidence = self.infer(rgb, sparse_m)[:2]
        return depth_m, confidence

    def infer(self, rgb: np.ndarray, sparse_m: np.ndarray) -> tuple[np.ndarray, ...]:
        self.prepare(*sparse_m.shape)
        assert self._runner is not None
        with self._device.current():
            return self._runner.run(rgb, sparse_m)

    def close(self) -> None:
        if self._runtime is not None:
            with self._device.current():
                self._drop_runner()
                self._runtime = None
            self._device.close()

    def _drop_runner(self) -> None:
        if self._runner:
            self._runner.close()
        self._runner = None

    def _load(self, plan: bytes, height: int, width: int) -> _Runner | None:
        engine = self._runtime.deserialize_cuda_engine(plan) if plan else None
        outputs = tuple(output.name for output in self._model.graph.output)
        return None if engine is None else _Runner(self._device, engine, outputs, height, width)

    def _build(self, path: Path, height: int, width: int) -> _Runner:
        half, timings = self._precision == "fp16", self._cache.read(self._cache.timings_path)
        plan, timings = build_engine(self._model, height, width, half, _LOGGER, timings)
        runner = self._load(plan, height, width)
        if runner is None:
            raise BackendError("TensorRT cannot load the engine that it built; see its log above")
        try:
            difference = check_engine(runner.run, self._path, height, width)
        except BackendError:
            runner.close()
            raise
        log.info(
            "the engine's depth is within %.3f %% of ONNX Runtime's on average", 100 * difference
        )
        self._cache.write(path, plan)
        self._cache.write(self._cache.timings_path, timings)
        return runner
