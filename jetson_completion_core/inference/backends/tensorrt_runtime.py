"""The model on a GPU, through TensorRT: finding, building and checking its engines."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Sequence

import numpy as np
import tensorrt as trt

from ...errors import BackendError
from ..model_file import find_model
from . import own_process
from .base import BackendSettings, NetworkBackend
from .cuda import Device
from .engine_cache import EngineCache, engine_folder
from .engine_check import ParityError, check_engine
from .engine_runner import EngineRunner
from .precision import input_names_of, load_graph, metadata_of
from .quantisation import with_int8_trunk
from .tensorrt_builder import build_engines

log = logging.getLogger(__name__)

# TensorRT keeps the first logger that it is given for the life of the process.
_LOGGER = trt.Logger(trt.Logger.WARNING)


class TensorRtBackend(NetworkBackend):
    """Holds the engines of one shape at a time, from the cache or newly built and checked.

    With precision auto, an FP16 engine that cannot be built or fails its check gives way to FP32.
    """

    name = "tensorrt"
    any_shape = False

    def __init__(self, settings: BackendSettings) -> None:
        if tuple(map(int, trt.__version__.split(".")[:2])) < (8, 5):
            raise BackendError(f"TensorRT {trt.__version__} is too old; 8.5 came with JetPack 5.1")
        self._path = find_model(settings.model)
        self._model = load_graph(self._path)
        self.input_names, self.metadata = input_names_of(self._model), metadata_of(self._model)
        self._auto = settings.precision == "auto"
        self._device = Device()
        self._cache = EngineCache(engine_folder(settings), trt.__version__, self._device.name)
        self._runner: EngineRunner | None = None
        with self._device.current():
            self._runtime = trt.Runtime(_LOGGER)
        self._use("fp16" if self._auto else settings.precision)

    @property
    def uses_cuda_graph(self) -> bool:
        """Whether the present engine is launched through a CUDA graph."""
        return bool(self._runner and self._runner.graph)

    def prepare(self, height: int, width: int) -> None:
        if self._runner and self._runner.shape == (height, width):
            return
        if self._runtime is None:
            raise BackendError("the tensorrt backend has been closed")
        try:
            with self._device.current():
                self._drop_runner()
                if self._auto:
                    self._prepare_fastest(height, width)
                else:
                    self._prepare_in(self.precision, height, width)
        finally:
            self.activity = ""

    def infer(
        self, rgb: np.ndarray, sparse_m: np.ndarray, remembered_m: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        self.prepare(*sparse_m.shape)
        assert self._runner is not None
        with self._device.current():
            return self._runner.run(rgb, sparse_m, remembered_m)

    def close(self) -> None:
        if self._runtime is not None:
            with self._device.current():
                self._drop_runner()
                self._runtime = None
            self._device.close()

    def _use(self, precision: str) -> None:
        self.precision = precision
        what = f"{self._path.name}, {precision}"
        self.description = f"TensorRT {trt.__version__} on {self._device.name} ({what})"

    def _engine_path(self, precision: str, height: int, width: int) -> Path:
        return self._cache.engine_path(self._model.SerializeToString(), height, width, precision)

    def _prepare_fastest(self, height: int, width: int) -> None:
        path = self._engine_path("fp16", height, width)
        proven = bool(self._cache.read(path))
        try:
            self._prepare_in("fp16", height, width)
        except BackendError as error:
            if proven:  # That engine passed its check, so the fault is not one of precision.
                raise
            log.warning(
                "using FP32, which is slower, because %s",
                error,
            )
            self._prepare_in("fp32", height, width)
            # Only now: a failure of both, as when memory is short, may be gone at the next start.
            if not self._cache.failure(path):
                self._cache.note_failure(path, str(error))

    def _prepare_in(self, precision: str, height: int, width: int) -> None:
        path = self._engine_path(precision, height, width)
        self._runner = self._load(self._cache.read_plans(path), height, width)
        if self._runner is None:
            self.activity = f"building a TensorRT engine for {width}x{height}, which takes minutes"
            with self._cache.locked():
                # The process that held the lock may have built this same engine, or failed to.
                self._runner = self._load(self._cache.read_plans(path), height, width)
                self._runner = self._runner or self._build(precision, path, height, width)
        self._use(precision)
        log.info("engine: %s", path)

    def _drop_runner(self) -> None:
        if self._runner:
            self._runner.close()
        self._runner = None

    def _load(self, plans: Sequence[bytes], height: int, width: int) -> EngineRunner | None:
        engines = [self._runtime.deserialize_cuda_engine(plan) for plan in plans]
        if not engines or any(engine is None for engine in engines):
            return None
        outputs = [output.name for output in self._model.graph.output]
        return EngineRunner(self._device, engines, self.input_names, outputs, (height, width))

    def _build(self, precision: str, path: Path, height: int, width: int) -> EngineRunner:
        if self._auto and self._cache.failure(path):
            raise BackendError(
                f"at an earlier start, {self._cache.failure(path)} (precision {precision} builds it again)"
            )
        log.info("%s (%s)", self.activity, precision)
        model = with_int8_trunk(self._path, symmetric=True) if precision == "int8" else self._model
        half, timings = precision == "fp16", self._cache.read(self._cache.timings_path)
        try:
            plans, timings = own_process.call(build_engines, model, height, width, half, timings)
        except BackendError as error:
            raise BackendError(
                f"TensorRT {trt.__version__} could not build the {precision} engine: {error}"
            ) from error
        runner = self._load(plans, height, width)
        if runner is None:
            raise BackendError("TensorRT cannot load the engine that it built; see its log above")
        try:
            difference = check_engine(runner.run, self._path, height, width, precision)
        except BackendError as error:
            runner.close()
            if isinstance(error, ParityError):
                self._cache.note_failure(path, str(error))
            raise
        log.info("the engine's depth is within %.3f %% of FP32 on average", 100 * difference)
        self._cache.write_plans(path, plans)
        self._cache.write(self._cache.timings_path, timings)
        return runner
