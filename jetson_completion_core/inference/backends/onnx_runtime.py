"""The model on the CPU, through ONNX Runtime."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
from collections import deque
from typing import Any

import numpy as np
import onnxruntime

from ...errors import BackendError, ModelError
from ..model_file import check_format, find_model
from .base import BackendSettings, NetworkBackend
from .engine_cache import EngineCache, engine_folder
from .inputs import feeds, known_inputs, read_model

log = logging.getLogger(__name__)

_MAX_FIXED_SHAPES = 4
_IDLE_FRAMES = 100  # A shape that has not come for this many frames gives way to a new one.
_RECURRING_FRAMES = 50
_FREE = ()  # In place of a shape: the session that takes any.
_CHECKED_SHAPE = 192, 448
# ONNX Runtime 1.19, the last for Python 3.8, gets these wrong in FP16. They round nothing.
_NOT_IN_FP16 = ("Min", "Max", "Clip")


class OnnxRuntimeBackend(NetworkBackend):
    """Takes any shape. The few shapes that keep coming each get a session with fixed shapes.

    ONNX Runtime folds the constants of such a session itself. That gives the same graph as
    `folding.folded` does, and spares the node the memory of the onnx package. All other shapes
    share one session with free shapes, so memory is bounded, and a LiDAR whose rows vary does not
    cause a new session with every frame.
    """

    name = "onnxruntime"
    reuses_outputs = False

    def __init__(self, settings: BackendSettings) -> None:
        self._path = find_model(settings.model)
        self._threads = settings.threads or _usable_cores()
        self._sessions: dict[tuple[int, ...], Any] = {}
        self._last_used: dict[tuple[int, ...], int] = {}
        self._frames = 0
        self._recent: deque[tuple[int, ...]] = deque(maxlen=_IDLE_FRAMES)
        self._content = read_model(self._path)
        session = self._open(self._content, optimised=False)
        self.metadata = session.get_modelmeta().custom_metadata_map
        check_format(self._path, self.metadata)
        self.input_names = known_inputs(self._path, (each.name for each in session.get_inputs()))
        self._axes = session.get_inputs()[1].shape[2:]
        self.precision = "fp32" if settings.precision == "auto" else settings.precision
        if self.precision == "fp16":
            from .precision import load_graph, with_half_trunk

            self._content = with_half_trunk(
                load_graph(self._path), _NOT_IN_FP16
            ).SerializeToString()
        elif self.precision == "int8":
            self._content = self._quantised(settings)
        what = f"{self._path.name}, {self.precision}, threads: {self._threads}"
        self.description = f"ONNX Runtime on the CPU ({what})"

    def infer(
        self, rgb: np.ndarray, sparse_m: np.ndarray, remembered_m: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        return self._run(self._session_for(sparse_m.shape), rgb, sparse_m, remembered_m)

    def close(self) -> None:
        self._content = b""
        self._sessions.clear()

    def _run(self, session: Any, *frame: Any) -> tuple[np.ndarray, ...]:
        try:
            outputs = session.run(None, feeds(self.input_names, *frame))
        except Exception as error:
            raise BackendError(f"ONNX Runtime failed: {error}") from error
        return tuple(output[0, 0] for output in outputs)

    def _session_for(self, shape: tuple[int, ...]) -> Any:
        if not self._content:
            raise BackendError("the onnxruntime backend has been closed")
        self._frames += 1
        self._recent.append(shape)
        if shape not in self._sessions:
            for old, frame in list(self._last_used.items()):
                if self._frames - frame > _IDLE_FRAMES:
                    del self._sessions[old], self._last_used[old]
            # While the memory fills, the rows grow. Each new session would cost a frame.
            passing = self._sessions and self._recent.count(shape) < _RECURRING_FRAMES
            if passing or len(self._sessions) >= _MAX_FIXED_SHAPES:
                shape = _FREE
        if shape not in self._sessions:
            self._sessions[shape] = self._open(self._content, shape)
        self._last_used[shape] = self._frames
        return self._sessions[shape]

    def _open(self, content: bytes, shape: tuple[int, ...] = _FREE, optimised: bool = True) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = 3
        if not optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False  # It would hold a second copy of the activations.
        _register_shared_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        # Between frames the cores belong to the rest of the robot.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if os.environ.get("OMP_WAIT_POLICY", "").upper() == "PASSIVE":  # As the node sets it.
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        for index, length in enumerate(shape):
            options.add_free_dimension_override_by_name(str(self._axes[index]), length)
        try:
            return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no narrower base class.
            raise ModelError(
                f"{self._path} is damaged, or is not an ONNX model: {error}"
            ) from error

    def _quantised(self, settings: BackendSettings) -> bytes:
        """The INT8 model from the cache, or a new one that has passed the parity check."""
        cache = EngineCache(engine_folder(settings), onnxruntime.__version__, "cpu")
        path = cache.quantised_path(self._content)
        content = cache.read(path)
        if content:
            return content
        from .engine_check import check_engine
        from .quantisation import with_int8_trunk

        log.info(
            "quantising %s to INT8, which takes some seconds and is done once", self._path.name
        )
        content = with_int8_trunk(self._path, symmetric=False).SerializeToString()
        run = functools.partial(self._run, self._open(content))
        difference = check_engine(run, self._path, *_CHECKED_SHAPE, "int8")
        log.info("the INT8 model's depth is within %.2f %% of FP32 on average", 100 * difference)
        cache.write(path, content)
        return content


@functools.lru_cache(maxsize=None)
def _register_shared_arena() -> None:
    """One pool for the activations of all sessions, which otherwise would each keep their own."""
    arena, default = (
        onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR,
        onnxruntime.OrtMemType.DEFAULT,
    )
    with contextlib.suppress(RuntimeError):  # The user's program has registered one, which serves.
        onnxruntime.create_and_register_allocator(
            onnxruntime.OrtMemoryInfo("Cpu", arena, 0, default), onnxruntime.OrtArenaCfg({})
        )


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 4)
